"""What subtraction leaves of an echo: odd distortion, late reverberation, bands not on record."""

from functools import cache

import numpy as np

from unmingle.bss.echo.spectra import TINY, by_band, smoothed

_SPILL, _SPILL_HZ = 0.3, 1000  # distortion moves so much of the power so far
_BAND_BINS = 16
_STEP, _UNRELATED_STEP, _MOST_SURPRISE = 0.4, 0.8, 2.5
_MARGIN, _LEAST_GAIN = 1.5, 0.03


def spilt(echo: np.ndarray, rate: float) -> np.ndarray:
    """Return the shape of the residue, given an echo's powers (bins)."""
    return echo + _SPILL * smoothed(echo, 2 * round(_SPILL_HZ / rate * 2 * len(echo)) + 1)


def gains(left: np.ndarray, residue: np.ndarray) -> np.ndarray:
    """Return Wiener gains, given the powers of what is left and of the residue in it."""
    return np.maximum(1 - _MARGIN * residue / (left + TINY), _LEAST_GAIN)


@cache
def _bands(own_bins: int, bins: int) -> np.ndarray:
    return np.arange(bins) * own_bins // bins // _BAND_BINS


class Leak:
    """Explains what is left in each band as a share of the `spilt` echo, plus something unrelated.

    Both follow the gradient of the likelihood. The second is quicker, and so takes up the talk.
    """

    def __init__(self, bins: int) -> None:
        self._bins, self._unrelated = bins, np.zeros(1, np.float32)
        self._shares = np.ones_like(by_band(np.zeros(bins, np.float32), _BAND_BINS))

    def shares(self, bins: int) -> np.ndarray:
        """Return the share for frames with so many bins."""
        return self._shares.take(_bands(self._bins, bins), mode="clip")

    def learn(self, left: np.ndarray, shape: np.ndarray) -> None:
        left, shape = by_band(left, _BAND_BINS), by_band(shape, _BAND_BINS)
        unrelated, residue = np.maximum(self._unrelated, 0.01 * left), self._shares * shape
        expected = unrelated + residue + TINY
        surprise = (np.minimum(left / expected, _MOST_SURPRISE) - 1) / expected
        self._unrelated = unrelated * np.exp(_UNRELATED_STEP * unrelated * surprise)
        self._shares = (self._shares * np.exp(_STEP * residue * surprise)).clip(1e-4, 30)
