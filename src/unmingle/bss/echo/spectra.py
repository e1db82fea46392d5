"""Powers of spectra, and their sums over neighbouring bins."""

import numpy as np

TINY = 1e-30


def power(spectra: np.ndarray) -> np.ndarray:
    """Return the mean over the first axis of the squared magnitudes."""
    return np.einsum("m...->...", spectra.real**2 + spectra.imag**2) / len(spectra)


def smoothed(values: np.ndarray, width: int) -> np.ndarray:
    """Return the running mean over `width` bins, an odd number."""
    return np.convolve(values, np.full(width, 1 / width, np.float32), "same")


def by_band(values: np.ndarray, width: int) -> np.ndarray:
    """Sum the last axis over bands of `width` bins. The last band takes what is left over."""
    return np.add.reduceat(values, np.arange(0, values.shape[-1] - width // 2, width), axis=-1)


def by_bin(values: np.ndarray, width: int, bins: int) -> np.ndarray:
    """Give each bin the value of its band."""
    return values.take(np.arange(bins) // width, axis=-1, mode="clip")
