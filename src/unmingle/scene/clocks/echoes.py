"""Measures how the lag changes between moments at which sound came from the very same place."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unmingle.core import fourier
from unmingle.scene.clocks.clock import Clock
from unmingle.scene.clocks.comparing import CLEAR, Lags, Pair, middles, peaks, prints
from unmingle.scene.clocks.tape import RATE

# Each window is compared with those so many before it. Neighbours share a frame, and so its noise.
_APART = np.r_[2:48, np.geomspace(48, 600, 24).astype(int)]
_ALIKE = 0.22  # the prints of different places stay under this
_NEARLY = 0.6  # as alike as the best
_ECHOING = 1.7  # times the likeness that the direct sound alone gives
_SHARPNESS = 6  # of the preference for like echoes: whoever sways passes the same place again
_BATCH, _PAIRS = 32, 256  # windows, and pairs of them, at a time


@dataclass(frozen=True)
class Evidence:
    """Pairs of windows with like echoes, and the windows that have one clear delay."""

    earlier: np.ndarray
    later: np.ndarray
    changes: np.ndarray  # of the lag from one to the other, in seconds
    likeness: np.ndarray  # from 0 to 1
    echoing: np.ndarray  # whether more than the direct sound matches, as that would for anybody
    clear: np.ndarray
    lags: np.ndarray  # of the clear windows: the clock's lag plus the delay of the sound

    @cached_property
    def apart(self) -> np.ndarray:
        return self.later - self.earlier

    @cached_property
    def trust(self) -> np.ndarray:
        """The weight of each pair: the best by how alike they are, and the others far less."""
        best = np.percentile(self.likeness, 95) if len(self.likeness) else 1
        return best**2 * (self.likeness / best) ** _SHARPNESS

    def misfits(self, clock: Clock) -> np.ndarray:
        """Return what a clock leaves of each pair's change."""
        return self.changes - clock.lags(middles(self.later)) + clock.lags(middles(self.earlier))

    def delays(self, clock: Clock) -> np.ndarray:
        """Return what a clock leaves of each clear window's lag."""
        return self.lags - clock.lags(middles(self.clear))


def median(values: np.ndarray, weights: np.ndarray) -> float:
    if not len(values):
        return 0
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def evidence_of(pair: Pair, lags: Lags) -> Evidence:
    """Compare the tapes, given lags that are right to within some tens of milliseconds."""
    assumed = lags(middles(range(pair.windows)))
    numbers, recent = np.zeros(0, int), None
    matches, delays, direct = [], [], np.zeros(pair.windows)
    for start in range(0, pair.windows, _BATCH):
        windows = range(start, min(start + _BATCH, pair.windows))
        spectra = pair.spectra(windows, lags)
        delay, height = peaks(spectra)
        clear = start + np.flatnonzero(height > CLEAR)
        delays.append([clear, assumed[clear] + delay[clear - start]])
        fresh, direct[clear] = prints(spectra[clear - start])
        recent = fresh if recent is None else np.vstack([recent[-_APART[-1] :], fresh])
        numbers = np.append(numbers[-_APART[-1] :], clear)
        pairs = np.argwhere(np.isin(clear[:, None] - numbers, _APART))
        for new, old in map(np.transpose, np.array_split(pairs, len(pairs) // _PAIRS + 1)):
            shifts, likeness = _best_shifts(fresh[new] * recent[old].conj())
            found = np.array([numbers[old], clear[new], shifts, likeness])
            matches.append(found[:, likeness > _ALIKE])
    earlier, later, shifts, likeness = _of_one_place(np.hstack(matches), pair.windows)
    earlier, later, (clear, heard) = earlier.astype(int), later.astype(int), np.hstack(delays)
    changes = shifts + assumed[later] - assumed[earlier]
    echoing = likeness > _ECHOING * np.sqrt(direct[earlier] * direct[later])
    return Evidence(earlier, later, changes, likeness, echoing, clear.astype(int), heard)


def _of_one_place(matches: np.ndarray, windows: int) -> np.ndarray:
    """Drop matches far poorer than their windows' best: in a dry room, all places are akin."""
    ends, likeness, best = matches[:2].astype(int), matches[3], np.zeros(windows)
    for side in ends:
        np.maximum.at(best, side, likeness)
    return matches[:, likeness > _NEARLY * best[ends].mean(axis=0)]


def _best_shifts(crosses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each correlation peaks, in seconds, and how high."""
    size = 4 * (crosses.shape[1] - 1)  # twice as dense as the tape, for a parabola to fit
    correlations = fourier.irfft(crosses, size)
    best, rows = correlations.argmax(axis=1), np.arange(len(crosses))
    left, top, right = (correlations[rows, (best + n) % size] for n in (-1, 0, 1))
    place = (best + size // 2) % size - size // 2 + (right - left) / (4 * top - 2 * (left + right))
    return place / (2 * RATE), top * size / 2
