"""What is left to do about the playback, once its echo has been subtracted."""

from dataclasses import replace

import numpy as np

from unmingle.bss.dereverberation import dry_audio
from unmingle.bss.echo.search import LONGEST_SECONDS
from unmingle.pipeline.estimate import Context, Estimate
from unmingle.pipeline.microphones import Picked
from unmingle.pipeline.prepared import Prepared
from unmingle.pipeline.seats import Seating
from unmingle.scene.activity import frame_powers, swings_of

_LOUDSPEAKER = 0.6  # the most of its energy that a source keeps, if it is only the echo's residue
_FRAME_SECONDS, _IN_STEP = 0.05, 0.5


def unmixed(context: Context, seating: Seating) -> Estimate:
    """One microphone has nothing to separate: its one track is all that is left."""
    audio, rate = context.audio, context.prepared.rate
    signals = dry_audio(audio, rate) if context.options.dereverb else audio
    return Estimate(tuple(seating.seats) or seating.fresh(1), signals=signals)


def _follows_playback(signals: np.ndarray, prepared: Prepared) -> np.ndarray:
    """Mark the signals that swell and fade with what was played, at any delay that it may have."""
    assert isinstance(prepared.block, Picked)
    size, reach = round(_FRAME_SECONDS * prepared.rate), round(LONGEST_SECONDS / _FRAME_SECONDS)
    played = frame_powers(prepared.block.played.astype(float), size).sum(axis=0)
    levels = swings_of(np.vstack([played, frame_powers(prepared.restored(signals), size)]))
    delayed = np.array([np.roll(levels[0], lag) for lag in range(-reach, reach + 1)])
    return np.max(delayed @ levels[1:].T, axis=0) > _IN_STEP


def without_residue(estimate: Estimate, context: Context) -> Estimate:
    """Suppress the residue, and unseat any source that is little else.

    This comes after separation, to which the holes would look like the onsets of a new source.
    """
    prepared, options, signals = context.prepared, context.options, estimate.signals
    if prepared.residue is None or options.choices.get("linear") or not options.staged:
        return estimate
    cleaned = prepared.shortened(prepared.residue.suppressed(prepared.restored(signals)))
    kept = np.vecdot(cleaned, cleaned) / (np.vecdot(signals, signals) + 1e-30)
    echoes = kept < _LOUDSPEAKER
    if echoes.all():  # poor cancelling costs a talker as much, so it takes more to leave nobody
        echoes = _follows_playback(signals, prepared) | (kept < _LOUDSPEAKER * kept.max())
    if len(prepared.audio) > 1 and not options.guide:
        seats = zip(estimate.seats, echoes, strict=True)
        estimate = estimate.seated(tuple(None if echo else seat for seat, echo in seats))
    return replace(estimate, signals=cleaned)
