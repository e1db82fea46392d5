"""Carries a separation up from the band that holds nearly all of speech.

Above it a voice has little but hisses, which come and go with those just below. So the stages work
at a low rate, and their result says when each source sounds in the treble.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unmingle.bss.fitting import Fitting
from unmingle.bss.projection import project
from unmingle.bss.whitening import Whitened, unit_rows
from unmingle.core import fourier, threads, tiles
from unmingle.core.rates import resampled
from unmingle.core.stft import OVERLAP, Stft, frame_length
from unmingle.core.tiles import Tiles
from unmingle.kernels.simd.lanes import LANES
from unmingle.methods.guided import guided, refine
from unmingle.methods.iva import polished
from unmingle.methods.masking import Cacgmm
from unmingle.pipeline.estimate import Context
from unmingle.scene.activity import Speaking

_RATE, _WORTH_IT = 16000, 20000
_GUIDE_HZ, _TREBLE_HZ, _END_HZ = 5200, 7200, 2000  # where two bands start, and a width
_AIR = 0.003  # the highest part of the treble's speech is not worth separating by direction
_FRAME_SECONDS, _ITERATIONS = 0.18, 14
_ALWAYS = 0.05  # the least share that a source starts from
_FEW = 4  # microphones, where there are no filters
# For filters, another microphone is worth more than another tap.
_SECONDS_PER_MICROPHONE, _COEFFICIENTS, _FRAMES_PER_COEFFICIENT = 0.65, 12, 8
_ROOM_FRAMES, _LINEAR = 5, 0.4  # the filters' reach, and their share of the result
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


def _masked(fitting: Fitting, speaking: Speaking, ears: np.ndarray | None) -> Tiles:
    """Separate a band by masks and the Wiener filter."""
    masked = Cacgmm().cluster(fitting, _ITERATIONS, speaking)
    return polished(fitting, masked, None if ears is None else fitting.white.hearing(ears))


def _filtered(fitting: Fitting, speaking: Speaking) -> Tiles:
    """Do to a band what the stages do, in short: masks, filters with taps, the Wiener filter."""
    speaking = speaking._replace(weights=speaking.weights[:, ::2])  # these frames will do to learn
    masked = Cacgmm().cluster(fitting.thinned(2), _ITERATIONS, speaking)
    width = min(_COEFFICIENTS, fitting.white.frames // _FRAMES_PER_COEFFICIENT)
    tapped = fitting.with_taps(max(1, width // fitting.white.channels - 1), 2)
    filters = guided(tapped.thinned(2), masked.powers().repeat(2, axis=1))
    refine(tapped.thinned(2), filters, 4, 1)
    dry = tapped.white.outputs(unit_rows(filters))
    del tapped, masked
    linear = project(dry, fitting.white.outputs(fitting.microphone()), _ROOM_FRAMES)
    separated = polished(fitting, linear, rounds=2)
    separated.grid[:] += _LINEAR * (linear.grid - separated.grid)
    return separated


def _speaking(signals: np.ndarray, rate: float, times: np.ndarray, overlap: int) -> np.ndarray:
    """Return each signal's share in the band below the treble, at these times."""
    stft = Stft(frame_length(_FRAME_SECONDS, rate), overlap)
    band = slice(*(round(edge * stft.size / rate) for edge in (_GUIDE_HZ, _TREBLE_HZ)))
    powers = _in_frames(stft.analyse(signals, bins=band))
    own, shares = stft.middles(np.arange(len(powers))) / rate, powers.T / powers.sum(axis=1)
    return np.array([np.interp(times, own, each) for each in shares], np.float32)


def _separated(
    context: Context, stft: Stft, bins: slice, speaking: Speaking, own: Sequence[int], rough: bool
) -> np.ndarray:
    """Return a grid of the sources in those bins, at the reference or their `own` microphones."""
    prepared, count = context.prepared, len(speaking.weights)
    rows, channels = prepared.channels.spread(_FEW if rough else _teachable(context, count), own)
    ears = channels.screening.expansion[list(own)] if own else None
    heard = stft.analyse(
        context.audio[rows if len(rows) < len(context.audio) else slice(None)], bins=bins
    )
    # Where they fit, the sources take the microphones' place: a long block has no room for both.
    room = heard if count <= heard.channels else Tiles.unfilled(heard.bins, count, heard.frames)
    for band in threads.even_parts(len(heard.grid), _BAND_BYTES / heard.grid[0].nbytes):
        fitting = context.fitting(Whitened(heard.band(band.start, band.stop)), count)
        width = prepared.rate * fitting.white.bins / stft.bins
        fitting = replace(fitting, channels=replace(channels, rate=width))
        room.grid[band, :, :count] = (
            _masked(fitting, speaking, ears) if rough else _filtered(fitting, speaking)
        ).grid
    return room.grid[:, :, :count]


def _teachable(context: Context, sources: int) -> int:
    """Return for how many microphones the block can teach filters."""
    return min(
        context.microphones(sources), int(context.prepared.seconds / _SECONDS_PER_MICROPHONE)
    )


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
    rough |= bool(microphones) or context.hurried or _teachable(context, count) < max(2, count)
    stft = Stft(frame_length(_FRAME_SECONDS, prepared.rate), 2 if rough else OVERLAP)
    treble, end = (int(hz * stft.size / prepared.rate) // LANES for hz in (_TREBLE_HZ, _END_HZ))

    whole = np.array([context.heard(each) for each in microphones] or [context.heard()])
    guides, heard = signals, stft.analyse(whole)
    if not microphones:
        rest = resampled(whole, prepared.rate, rate, signals.shape[1]) - signals.sum(axis=0)
        guides = np.vstack([signals, rest])
    times = stft.middles(np.arange(heard.frames)) / prepared.rate
    speaking = Speaking(_speaking(guides, rate, times, stft.overlap)[:count] + _ALWAYS, False)
    del whole, guides

    air = min(len(heard.grid), treble + max(end, _reach(heard.band(treble))))
    bins = slice(treble * LANES, air * LANES)
    separated = _separated(context, stft, bins, speaking, microphones, rough)
    gains = tiles.filters_to_lanes(_missing(stft, prepared.rate)[:, None, None])
    full = context.brought_to_rate(signals, rate)
    for n, row in enumerate(full):
        spectra = heard.mixed(np.eye(1, heard.channels, n if microphones else 0))
        before = _in_frames(spectra.band(air - end, air))
        spectra.grid[treble:air, :, 0] = separated[:, :, n]
        # Each source keeps as much of the air as of the band just below.
        kept = _in_frames(spectra.band(air - end, air)) / before
        spectra.grid[air:, : spectra.frames] *= kept.clip(max=1)[..., None, None]
        row += context.signals(stft, spectra, gains)[0]
        del spectra
    return full
