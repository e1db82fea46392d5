"""Finds the stretches in which a room holds nothing but its steady noise."""

import numpy as np

from unmingle.core import fourier, threads
from unmingle.scene.bands import band_powers

_FRAME_SECONDS, _MOST_CHANNELS = 0.032, 4
_EDGES = np.geomspace(500, 8400, 15) - 400  # of bands, in Hz
_SMOOTHING_FRAMES, _FLOOR_PERCENTILE = 4, 5
# Noise alone stays below these levels over its floor, in dB: in any one band, and on average.
_IN_A_BAND, _ON_AVERAGE = 6.5, 3
# A pause keeps this far from sound, whose first and last moments are under the noise.
_BEFORE_SECONDS, _AFTER_SECONDS, _SHORTEST_SECONDS = 0.15, 0.25, 0.25


def _powers(audio: np.ndarray, size: int, rate: float) -> np.ndarray:
    """Return (frames, bands), summed over some of the channels."""
    some = list(audio[:: -(-len(audio) // _MOST_CHANNELS)])
    each = threads.for_each(lambda channel: band_powers(channel, rate, size, size, _EDGES).T, some)
    return np.sum([powers / (powers.mean() + 1e-30) for powers in each], axis=0, dtype=float)


def _sums(values: np.ndarray, before: int, after: int) -> np.ndarray:
    """Add to each frame so many of its neighbours, with the first and last repeated."""
    padded = np.pad(values, [(before + 1, after)] + [(0, 0)] * (values.ndim - 1), "edge")
    running = np.cumsum(padded, axis=0)
    return running[before + after + 1 :] - running[: len(values)]


def sounding(audio: np.ndarray, rate: float) -> np.ndarray:
    """Return for each sample of audio (channels, samples) whether it lies outside the pauses."""
    size = fourier.size_from(round(_FRAME_SECONDS * rate))
    powers = _sums(_powers(audio, size, rate), _SMOOTHING_FRAMES // 2, _SMOOTHING_FRAMES // 2)
    levels = 10 * np.log10(powers.clip(0) + 1e-7 * powers.mean() + 1e-30)
    levels -= np.percentile(levels, _FLOOR_PERCENTILE, axis=0)
    loud = (levels.max(axis=1) > _IN_A_BAND) | (levels.mean(axis=1) > _ON_AVERAGE)
    before, after, half = (
        round(seconds * rate / size)
        for seconds in (_BEFORE_SECONDS, _AFTER_SECONDS, _SHORTEST_SECONDS / 2)
    )
    deep = _sums(loud, after + half, before + half) == 0
    marks = _sums(deep, half, half) == 0
    return np.repeat(np.append(marks, marks[-1]), size)[: audio.shape[1]]
