"""Carries a separation up from the band that holds nearly all of speech.

Above it a voice has little but hisses, which come and go with those just below. So the stages work
at a low rate, and their result says when each source sounds in the treble.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unmingle.bss.fitting import Fitting
from unmingle.bss.projection import project
from unmingle.bss.whitening import Whitened
from unmingle.core import fourier, threads, tiles
from unmingle.core.rates import resampled
from unmingle.core.stft import OVERLAP, Stft, frame_length
from unmingle.core.tiles import Tiles
from unmingle.kernels.simd.lanes import LANES
from unmingle.methods.guided import guided
from unmingle.methods.iva import polished
from unmingle.methods.masking import Cacgmm
from unmingle.pipeline.estimate import Context
from unmingle.scene.activity import Speaking

_RATE, _WORTH_IT = 16000, 20000
_GUIDE_HZ, _TREBLE_HZ, _END_HZ = 5200, 7200, 2000  # where two bands start, and a width
_AIR = 0.01  # the highest part of the treble's speech is not worth separating by direction
_FRAME_SECONDS, _MICROPHONES, _ITERATIONS = 0.2, 5, 14
_ALWAYS = 0.05  # the least share that a source starts from
_TAPS, _ROOM_FRAMES, _FRAMES_PER_COEFFICIENT = 3, 5, 8
_LINEAR = 0.25  # the filters' share of the result
_BAND_BYTES = 24 << 20  # of spectra that are separated at once


def without_treble(context: Context) -> Context:
    """Return the context for the stages: the same, unless the treble can be left for later."""
    options = context.options
    plain = options.staged and not (options.dereverb or options.choices.get("linear"))
    if not plain or context.prepared.rate < _WORTH_IT or len(context.audio) == 1:
        return context
    return replace(context, prepared=context.prepared.at(_RATE))


def _missing(stft: Stft, rate: float) -> np.ndarray:
    """Return the share of each bin that the way down and up again loses."""
    click = np.eye(1, stft.size, stft.size // 2)
    kept = resampled(resampled(click, rate, _RATE, stft.size), _RATE, rate, stft.size)
    return 1 - np.abs(fourier.rfft(kept[0]))


def _in_frames(spectra: Tiles) -> np.ndarray:
    """Return the power of a band, as (frames, channels)."""
    return spectra.powers().sum(axis=0).sum(axis=-1) + 1e-30


def _reach(spectra: Tiles) -> int:
    """Return how many blocks hold nearly all of the sound that comes and goes."""
    powers = spectra.powers().reshape(len(spectra.grid), spectra.frames, -1).sum(axis=2)
    speech = (powers - 3 * np.median(powers, axis=1, keepdims=True)).clip(0).sum(axis=1)
    return int(np.sum(np.cumsum(speech[::-1]) > _AIR * speech.sum()))


def _separated(fitting: Fitting, speaking: Speaking, ears: np.ndarray | None, rough: bool) -> Tiles:
    """Do to a band what the stages do, in short: masks, filters with taps, the Wiener filter."""
    white = fitting.white
    taps = min(_TAPS, white.frames // (_FRAMES_PER_COEFFICIENT * white.channels) - 1)
    if rough or taps < 1:
        masked = Cacgmm().cluster(fitting, _ITERATIONS, speaking)
        return polished(fitting, masked, None if ears is None else white.hearing(ears))
    speaking = speaking._replace(weights=speaking.weights[:, ::2])  # these frames will do to learn
    powers = Cacgmm().cluster(fitting.thinned(2), _ITERATIONS, speaking).powers().repeat(2, axis=1)
    tapped = fitting.with_taps(taps, 2)
    dry = tapped.white.outputs(guided(tapped.thinned(2), powers))
    del tapped, powers
    linear = project(dry, white.outputs(fitting.microphone()), _ROOM_FRAMES)
    separated = polished(fitting, linear, rounds=3)
    separated.grid[:] += _LINEAR * (linear.grid - separated.grid)
    return separated


def with_treble(
    signals: np.ndarray,
    rate: float,
    context: Context,
    microphones: Sequence[int] = (),
    rough: bool = False,
) -> np.ndarray:
    """Return signals from that `rate` in full, at the reference or each at its own microphone.

    `rough` ones go without linear filters.
    """
    prepared, count = context.prepared, len(signals)
    if rate == prepared.rate:
        return signals
    signals = context.brought_to_rate(signals, rate)
    rough |= bool(microphones) or context.hurried or context.crowded(count)
    stft = Stft(frame_length(_FRAME_SECONDS, prepared.rate), 2 if rough else OVERLAP)
    edges = np.array([_GUIDE_HZ, _TREBLE_HZ, _END_HZ]) * stft.size / prepared.rate
    guide, treble, end = (edges // LANES).astype(int).tolist()

    below = stft.analyse(
        signals if microphones else context.with_rest(signals), bins=treble * LANES
    )
    powers = _in_frames(below.band(guide))
    speaking = Speaking((powers / powers.sum(axis=1, keepdims=True)).T[:count] + _ALWAYS, False)
    del below

    wanted = _MICROPHONES - 1 if rough else max(_MICROPHONES, count + 1)
    rows, channels = prepared.channels.spread(wanted, microphones)
    ears = channels.screening.expansion[list(microphones) or [channels.reference] * count]
    heard = stft.analyse(context.audio if len(rows) == len(context.audio) else context.audio[rows])
    outputs = heard.mixed(ears)
    air = min(len(heard.grid), treble + max(end, _reach(outputs.band(treble))))
    before = _in_frames(outputs.band(air - end, air))
    for band in threads.even_parts(air - treble, _BAND_BYTES / heard.grid[0].nbytes):
        first, last = treble + band.start, treble + band.stop
        fitting = context.fitting(Whitened(heard.band(first, last)), count)
        width = prepared.rate * fitting.white.bins / stft.bins
        fitting = replace(fitting, channels=replace(channels, rate=width))
        separated = _separated(fitting, speaking, ears if microphones else None, rough)
        outputs.grid[first:last] = separated.grid
    del heard, fitting, separated

    # Each source keeps as much of the air as of the band just below.
    kept = _in_frames(outputs.band(air - end, air)) / before
    outputs.grid[air:, : outputs.frames] *= kept.clip(max=1)[..., None, None]
    gains = _missing(stft, prepared.rate)[:, None, None] * np.eye(count)
    signals += context.signals(stft, outputs, tiles.filters_to_lanes(gains))
    return signals
