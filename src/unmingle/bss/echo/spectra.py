"""Powers of spectra, and their sums over neighbouring bins."""

import numpy as np

from unmingle.kernels import bins as sums

TINY = 1e-30


def power(spectra: np.ndarray) -> np.ndarray:
    """Return the mean over the rows of the squared magnitudes."""
    out = np.zeros(spectra.shape[1], np.float32)
    sums.mean_power(spectra, out)
    return out


def crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the mean over the rows of first * conj(second)."""
    out = np.zeros(first.shape[1], np.complex64)
    sums.mean_cross(first, second, out)
    return out


def smoothed(powers: np.ndarray, width: int) -> np.ndarray:
    """Return the running mean over `width` bins, an odd number."""
    out = np.empty(len(powers), np.float32)
    sums.running_mean(powers, width, out)
    return out


def by_band(values: np.ndarray, width: int) -> np.ndarray:
    """Sum the last axis over bands of `width` bins. The last band takes what is left over."""
    return np.add.reduceat(values, np.arange(0, values.shape[-1] - width // 2, width), axis=-1)


def by_bin(values: np.ndarray, width: int, bins: int) -> np.ndarray:
    """Give each bin the value of its band."""
    return values.take(np.arange(bins) // width, axis=-1, mode="clip")
