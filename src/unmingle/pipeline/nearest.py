"""Hears each source at its own microphone as well as at the reference.

Only the whole recording shows whether people have a microphone each, so a block keeps both.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unmingle.bss import wiener
from unmingle.pipeline.estimate import Context, Estimate
from unmingle.pipeline.options import Options
from unmingle.pipeline.people import Person
from unmingle.pipeline.seats import Seat
from unmingle.pipeline.spatial import images_of
from unmingle.pipeline.treble import with_treble
from unmingle.scene.activity import frame_powers
from unmingle.scene.nearness import claims, loudness_of, own_microphones

_COMPACT_METRES = 0.4
_UNEVEN_DB = 4  # a source's levels differ by less than this on a compact array
_SYLLABLE_SECONDS = 0.1


def _possible(options: Options) -> bool:
    if options.reference is None:
        return options.staged and not (options.array and options.array.aperture < _COMPACT_METRES)
    return options.reference == "nearest"


def nearest_wanted(options: Options, people: Sequence[Person]) -> bool:
    """Whether the tracks of these people are to be taken at their own microphones."""
    if options.reference is not None or not _possible(options):
        return _possible(options)
    levels = [each.loudness.levels for each in people if each.microphone is not None]
    return own_microphones(np.array(levels))


def heard_nearby(
    estimate: Estimate, context: Context, full: Context, seats: Sequence[Seat]
) -> np.ndarray | None:
    """Return `Estimate.nearby`, if it may be wanted, at the rate of the `full` context.

    `seats` are all that have been heard.
    """
    options, prepared = context.options, context.prepared
    if not _possible(options) or len(context.audio) == 1:
        return None
    used = np.isin(range(len(prepared.block.audio)), prepared.channels.screening.kept)
    measured = loudness_of(context.audio, estimate.signals, prepared.rate, used)
    present = [seat or Seat() for seat in estimate.seats]
    for seat, loudness in zip(present, measured, strict=True):
        seat.loudness += loudness
    absent = [seat for seat in seats if seat not in present and np.any(seat.loudness.weights)]
    levels = np.array([seat.loudness.levels for seat in [*present, *absent]])
    if options.reference is None and not _promising(levels, estimate, context):
        return None
    strengths = np.where(used, claims(levels), -np.inf)[: estimate.sources]
    microphones = strengths.argmax(axis=1)
    for seat, microphone, signal in zip(present, microphones, estimate.signals, strict=True):
        seat.microphones[int(microphone)] += prepared.peak**2 * float(signal @ signal)
    if options.staged and not options.choices.get("linear"):
        return _filtered(estimate, context, full, strengths)
    signals = images_of(estimate, context)[range(estimate.sources), microphones]
    return prepared.restored(signals)


def _promising(levels: np.ndarray, estimate: Estimate, context: Context) -> bool:
    if context.prepared.block.whole:
        return own_microphones(levels) or own_microphones(levels[estimate.talking])
    return bool(np.max(np.nanmax(levels, axis=1) - np.nanmin(levels, axis=1)) > _UNEVEN_DB)


def _filtered(
    estimate: Estimate, low: Context, context: Context, strengths: np.ndarray
) -> np.ndarray:
    """Share each microphone out among the sources, so that one who is alone gets all of it."""
    prepared, microphones = context.prepared, strengths.argmax(axis=1)
    rate, rounds = low.prepared.rate, 3 if context.hurried else 10

    def heard(signals: np.ndarray, working: Context, frame: float, rounds: int) -> np.ndarray:
        seconds = frame * context.frame_seconds
        stft, fitting = working.transformed(seconds, estimate.sources, also=microphones)
        ears = fitting.white.hearing(fitting.channels.screening.expansion[microphones])
        powers = stft.analyse(signals).powers()
        return low.signals(stft, wiener.filtered(fitting.white, powers, ears, rounds, rate))

    if context.options.dereverb:
        dry = context.dry()
        return prepared.restored(heard(heard(estimate.signals, dry, 0.25, 3), dry, 0.5, rounds))
    # The other stages leave out the rumble, but a close microphone's lowest notes are the voice's.
    signals = heard(estimate.signals, low, 0.25, 3)
    recorded = prepared.recorded()
    whole = (prepared.shortened(recorded) - recorded.mean(axis=1, keepdims=True)).astype(np.float32)
    rumbling = replace(low, altered=low.brought_to_rate(whole, prepared.rate))
    expansion = prepared.channels.screening.expansion[microphones].astype(np.float32)
    signals += _shares(signals, rate) * (expansion @ (rumbling.audio - low.audio))
    signals = heard(signals, rumbling, 0.85, rounds)
    tracks = prepared.restored(with_treble(signals, rate, context, microphones.tolist()))
    low.spectra.clear()
    for microphone in set(microphones):  # its owner keeps the room's tone in the pauses
        owner = np.where(microphones == microphone, strengths[:, microphone], -np.inf).argmax()
        tracks[owner] += expansion[owner] @ recorded - prepared.restored(expansion[owner] @ whole)
    return tracks


def _shares(signals: np.ndarray, rate: float) -> np.ndarray:
    """Return each signal's share in their power, from moment to moment."""
    size = round(_SYLLABLE_SECONDS * rate)
    powers = frame_powers(signals, size) + 1e-30
    middles, times = size * (np.arange(powers.shape[1]) + 0.5), np.arange(signals.shape[1])
    return np.array([np.interp(times, middles, row) for row in powers / powers.sum(axis=0)], "f4")
