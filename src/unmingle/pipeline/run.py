"""The pipeline. A recording goes through it once, and a short one is a single block."""

import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import IO

import numpy as np

from unmingle.core import blas, checks
from unmingle.core.errors import InputError, NothingToSeparate
from unmingle.core.threads import limited_to
from unmingle.io import rttm
from unmingle.io.audio import Source
from unmingle.pipeline.blocks import Block
from unmingle.pipeline.estimate import Context, Estimate
from unmingle.pipeline.meeting import describe, talkers_and_sounds
from unmingle.pipeline.microphones import Microphones
from unmingle.pipeline.nearest import heard_nearby, nearest_wanted
from unmingle.pipeline.options import Options
from unmingle.pipeline.outcome import Outcome
from unmingle.pipeline.playback import unmixed, without_residue
from unmingle.pipeline.prepared import Prepared
from unmingle.pipeline.seats import Seating
from unmingle.pipeline.skew import Skew
from unmingle.pipeline.stretches import Spools, block_seconds, blocks_in
from unmingle.pipeline.survey import Situation, survey
from unmingle.pipeline.table import stages_for
from unmingle.pipeline.treble import with_treble, without_treble
from unmingle.scene.talkers import nearest, usual_order


@contextmanager
def separated(
    source: Source,
    options: Options,
    views: Collection[str] = (),
    scratch: Callable[[], IO[bytes]] = tempfile.TemporaryFile,
) -> Iterator[Outcome]:
    """Yield the outcome. The tracks of a long recording lie in the file that `scratch` opens."""
    microphones, seating, refusal = Microphones(source, options), Seating(), None
    seating.fresh(len(options.guide or ()))
    width, rate = len(microphones.numbers), source.rate
    seconds = options.block or block_seconds(source, width)
    checks.size(round(source.channels * min(seconds * rate, source.stated_samples)))
    skew, done = Skew(width, options.microphone), 0
    with limited_to(options.threads), blas.single_threaded(), closing(Spools(scratch)) as spool:
        outcome = Outcome(options, source, microphones, skew, spool, frozenset(views))
        for block in map(skew.removed, map(microphones.picked, blocks_in(source, seconds))):
            if options.array:
                skew.refuse(rate)
            if not done:
                _tell(options, block, 0, source)
            try:
                with _seats_kept(seating, block):
                    _separate(microphones.prepared(block), seating, outcome)
            except NothingToSeparate as error:
                sounding = np.ptp(block.audio, axis=1).any()
                outcome.unseparated += [block.span] * bool(sounding)
                refusal = error if sounding else refusal or error
                outcome.keep(block, block.audio[[_heard(block, outcome.reference)]], [])
            done += block.own[1] - block.own[0]
            _tell(options, block, done, source)
        if refusal and not outcome.fft:
            raise refusal
        rttm.check_duration(options.guide or {}, done / rate)
        del block
        _choose(seating, outcome)
        yield outcome


def _separate(prepared: Prepared, seating: Seating, outcome: Outcome) -> None:
    """Survey a block, run its stages, describe its sources and store them."""
    context = Context(prepared, outcome.options, outcome.options.tally())
    low = without_treble(context)
    estimate = (unmixed if len(prepared.audio) == 1 else _staged)(low, seating)
    if estimate.sources:
        nearby = heard_nearby(estimate, low, context, seating.seats)
        # Beside tracks at their own microphones, these only serve to leave the rest.
        rough = estimate.in_turns or (nearby is not None and prepared.block.whole)
        signals = with_treble(estimate.signals, low.prepared.rate, context, rough=rough)
        full = without_residue(replace(estimate, signals=signals), context)
        if full.signals is not signals:
            estimate = replace(full, signals=low.brought_to_rate(full.signals, prepared.rate))
        describe(estimate, low)
        estimate = replace(full, nearby=nearby)
    else:
        estimate = estimate.improved(np.zeros((0, prepared.audio.shape[1]), np.float32))
    outcome.note(estimate, context)
    views = [prepared.restored(estimate.signals), estimate.nearby]
    heard = prepared.block.audio[prepared.channels.reference]
    sounds = np.vstack([*(view for view in views if view is not None), heard], dtype=np.float32)
    sounds[:-1] *= prepared.peak
    del views
    outcome.keep(prepared.block, sounds, estimate.seats)


def _staged(context: Context, seating: Seating) -> Estimate:
    if context.options.staged:
        context = replace(context, novelty=context.prepared.onsets.novelty())
    estimate, situation = survey(context, seating)
    masks = estimate.signals if len(estimate.signals) else None
    estimate = replace(estimate, masks=masks, in_turns=Situation.IN_TURNS in situation)
    estimate = stages_for(situation)(estimate, context) if estimate.sources else estimate
    context.spectra.clear()
    return estimate


def _choose(seating: Seating, outcome: Outcome) -> None:
    """Put the people in order, and keep those who were asked for."""
    options, whole = outcome.options, len(outcome.blocks) == 1
    people, sounds = talkers_and_sounds(seating, options, whole)
    names = options.guide or [None] * len(people)
    talkers = [person.talker(name) for person, name in zip(people, names, strict=True)]
    if options.array:
        talkers = [replace(talker, path=talker.path or []) for talker in talkers]
    if nearest_wanted(options, people):
        outcome.nearest = True
        talkers = [replace(t, channel=p.microphone) for t, p in zip(talkers, people, strict=True)]
    order = list(range(len(people))) if options.ordered else usual_order(talkers)
    if options.array and options.toward is not None:
        usable = [n for n in range(len(options.array)) if not (whole and n in outcome.left_out)]
        try:
            order = nearest(talkers, options.toward, options.array.subset(usable))
        except InputError as error:
            if whole:
                raise
            outcome.unmatched = error  # too much work to throw away
    outcome.people, outcome.talkers = [people[n] for n in order], [talkers[n] for n in order]
    outcome.sounds = sounds if options.sounds else []


def _heard(block: Block, reference: int) -> int:
    """Return the reference, or where that has no sound the loudest channel."""
    spreads = np.ptp(block.audio, axis=1)
    return reference if spreads[reference] else int(spreads.argmax())


@contextmanager
def _seats_kept(seating: Seating, block: Block) -> Iterator[None]:
    """Keep a block that lacks recorders from changing how the seats sound on all of them."""
    known = {seat: (seat.sample, [*seat.courses]) for seat in seating.seats if block.absent}
    yield
    for seat, before in known.items():
        seat.sample, seat.courses = before


def _tell(options: Options, block: Block, samples: int, source: Source) -> None:
    done, total = samples / source.rate, source.stated_seconds
    if options.progress and not block.whole:
        options.progress(done, done if block.final else total and max(total, done))
