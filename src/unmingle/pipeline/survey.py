"""Finds who and what is in a block, and names the situation."""

from enum import Flag, auto

import numpy as np

from unmingle.io import rttm
from unmingle.pipeline.confirmation import confirmed
from unmingle.pipeline.estimate import Context, Estimate
from unmingle.pipeline.seats import Seat, Seating
from unmingle.pipeline.stages.masks import cluster
from unmingle.scene.activity import Speaking, frame_powers, overlap
from unmingle.scene.speech import SPEECH, speechiness

_IN_TURNS = 0.1  # the most `overlap` of people who take turns


class Situation(Flag):
    NAMED = auto()  # the user chose a method
    ALONE = auto()  # one source
    CROWDED = auto()  # more sources than microphones
    IN_TURNS = auto()
    MOVING = auto()
    NOISY = auto()  # a source is no talker
    DRY = auto()
    LINEAR = auto()
    BEST = auto()


def survey(context: Context, seating: Seating) -> tuple[Estimate, Situation]:
    """Return a block's sources and, for the default, first signals. New sources get a seat."""
    options, prepared = context.options, context.prepared
    if not options.staged:
        return _for_named_method(context, seating), Situation.NAMED
    if options.guide:
        estimate = _guided(context, seating.seats)
    elif found := seating.census(prepared, options.count or 0):
        estimate, found = confirmed(found, context)
        estimate = estimate.seated(seating.seat(found, prepared))
    elif prepared.block.whole and speechiness(context.audio[:1], prepared.rate)[0] >= SPEECH:
        # Too brief or too faint to show where it comes from.
        estimate = cluster(Estimate(seating.fresh(1), _throughout(context)), context)
    else:
        estimate = Estimate(())
    if not estimate.sources:
        return estimate, Situation(0)
    timed = context.ample or options.guide or not prepared.block.whole
    several = estimate.sources > 1
    facts = {
        Situation.ALONE: not several,
        Situation.CROWDED: context.crowded(estimate.sources),
        Situation.IN_TURNS: timed
        and several
        and overlap(estimate.signals, prepared.rate) < _IN_TURNS,
        Situation.MOVING: estimate.moving,
        Situation.NOISY: not estimate.talking.all(),
        Situation.DRY: options.dereverb,
        Situation.LINEAR: options.choices.get("linear"),
        Situation.BEST: options.effort == "best",
    }
    return estimate, Situation(sum(flag.value for flag, holds in facts.items() if holds))


def _throughout(context: Context) -> Speaking:
    """One source, wherever the sound is loud."""
    powers = frame_powers(context.audio[:1], round(0.02 * context.prepared.rate))
    return Speaking(powers / (powers.mean() + 1e-30), certain=False)


def _guided(context: Context, seats: list[Seat]) -> Estimate:
    prepared, rate = context.prepared, context.prepared.rate
    start = round(prepared.start * rate)
    weights = rttm.speaking(context.options.guide, start, prepared.samples, rate)
    weights = prepared.shortened(weights)
    present = np.flatnonzero(weights.any(axis=1))
    estimate = Estimate(tuple(seats[n] for n in present), Speaking(weights[present], certain=True))
    return cluster(estimate, context) if len(present) else estimate


def _for_named_method(context: Context, seating: Seating) -> Estimate:
    """Such a method returns every source, in an order that only its outputs will show."""
    options, prepared = context.options, context.prepared
    limited, whole = options.preset.needs_microphones(), prepared.block.whole
    found = [] if whole and options.count else seating.census(prepared, options.count or 0, False)
    count = options.count if whole else options.preset.implied_talkers()
    count = count or min(max(len(found), whole), len(prepared.audio) if limited else len(found) + 1)
    if count:
        prepared.channels.screening.talkers(count, limited)
    if whole:
        return Estimate(seating.fresh(count))
    return Estimate(
        (None,) * count, found=dict(zip(seating.seat(found, prepared), found, strict=True))
    )
