"""Which microphone each talker is nearest to, judged by level, whatever the microphones' gains."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unmingle.core import fourier, threads

# Heads and casings cast little shadow in this band, in Hz, so levels there tell of distance.
_BAND = (150, 800)
_FRAME_SECONDS, _MOST_FRAMES = 0.064, 300
# Of a channel's mean level over all talkers, this share is put down to its gain.
_GAIN_SHARE = 0.7
_FAR_LOUDER_DB = 7
_MUTED_DB = 45  # no room makes such a difference: a gate or a dropout does


@dataclass(frozen=True)
class Loudness:
    """A source's level at each microphone, as sums that add up as more is heard."""

    sums: Any = 0
    weights: Any = 0

    def __add__(self, other: "Loudness") -> "Loudness":
        return Loudness(self.sums + other.sums, self.weights + other.weights)

    @property
    def levels(self) -> np.ndarray:
        """In dB; NaN at a microphone that was never in use."""
        return self.sums / np.where(self.weights > 0, self.weights, np.nan)


def loudness_of(
    audio: np.ndarray, signals: np.ndarray, rate: float, used: np.ndarray
) -> list[Loudness]:
    """Measure each signal where it stands alone. `used` marks the microphones in `audio`."""
    size = min(fourier.size_from(round(_FRAME_SECONDS * rate)), audio.shape[1])
    step, window = max(size // 2, audio.shape[1] // _MOST_FRAMES), np.hanning(size).astype("f4")
    band = slice(*(round(edge * size / rate) for edge in _BAND))

    def sizes(row: np.ndarray) -> np.ndarray:
        frames = sliding_window_view(row, size)[::step]
        return np.abs(fourier.rfft(frames * window)[:, band]).ravel()

    rows = np.array(threads.for_each(sizes, [*audio, *signals]), float)
    heard, own = np.split(rows, [len(audio)])
    levels = 20 * np.log10(heard + 1e-15)
    levels -= levels.mean(axis=0)
    weights = own * (own**2 / (np.sum(own**2, axis=0) + 1e-60)) ** 16
    weights = weights * np.where(np.ptp(levels, axis=0) > _MUTED_DB, 1e-4, 1) + 1e-30
    sums = np.zeros((len(signals), len(used)))
    sums[:, used] = weights @ levels.T
    return [Loudness(*each) for each in zip(sums, np.outer(weights.sum(1), used), strict=True)]


def claims(levels: np.ndarray) -> np.ndarray:
    """Return how much each talker stands out at each microphone, given their `levels`."""
    known = np.isfinite(levels)
    gains = np.nansum(levels, axis=0) / np.maximum(1, known.sum(axis=0))
    return np.where(known, levels - _GAIN_SHARE * gains, -np.inf)


def own_microphones(levels: np.ndarray) -> bool:
    """Whether talkers are each far louder at a different microphone. Some may be guests.

    Between two talkers and two microphones, gains and the strength of voices cancel.
    """
    if len(levels) < 2:
        return False
    strengths = claims(levels)
    nearest = strengths.argmax(axis=1)
    owners = {m: np.where(nearest == m, strengths[:, m], -np.inf).argmax() for m in set(nearest)}
    if len(owners) < max(2, min(levels.shape) / 1.5):
        return False
    leads = np.nan_to_num(
        [
            (levels[one, m] - levels[one, k], levels[other, k] - levels[other, m])
            for (m, one), (k, other) in combinations(owners.items(), 2)
        ]
    )
    contrasts = np.where(leads.max(axis=1) > _MUTED_DB, leads.min(axis=1), leads.mean(axis=1))
    return bool(np.median(contrasts) >= _FAR_LOUDER_DB)
