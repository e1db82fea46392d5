"""NumPy's transforms, called so that they take several rows at once and keep single precision.

SciPy's are no quicker, and importing them would be a seventh of a short command.
"""

from bisect import bisect_left, bisect_right
from itertools import product

import numpy as np

_QUICK_SIZES = sorted(2**a * 3**b * 5**c for a, b, c in product(range(33), range(12), range(9)))


def size_from(least: int) -> int:
    """Return the first size from `least` on that is quick to transform."""
    return _QUICK_SIZES[bisect_left(_QUICK_SIZES, least)]


def size_within(most: int) -> int:
    """Return the last such size up to `most`."""
    return _QUICK_SIZES[bisect_right(_QUICK_SIZES, most) - 1]


def _padded(values: np.ndarray, size: int, axis: int) -> np.ndarray:
    """NumPy would pad by itself, but then transform row by row. Its result takes this layout."""
    if values.shape[axis] >= size:
        return np.ascontiguousarray(values)
    shape = list(values.shape)
    shape[axis] = size
    padded = np.zeros(shape, values.dtype)
    padded[tuple(map(slice, values.shape))] = values
    return padded


def rfft(signals: np.ndarray, size: int = 0, axis: int = -1) -> np.ndarray:
    size = size or signals.shape[axis]
    # Unless it has to scale, NumPy works in double precision.
    spectra = np.fft.rfft(_padded(signals, size, axis), size, axis, "forward")
    spectra *= size
    return spectra


def irfft(spectra: np.ndarray, size: int = 0, axis: int = -1) -> np.ndarray:
    size = size or 2 * spectra.shape[axis] - 2
    return np.fft.irfft(_padded(spectra, size // 2 + 1, axis), size, axis)


def ifft(spectra: np.ndarray, size: int, axis: int = -1) -> np.ndarray:
    return np.fft.ifft(_padded(spectra, size, axis), size, axis)


def turned(turns: np.ndarray) -> np.ndarray:
    """Return exp(2j pi turns) in single precision, which a complex `exp` is slow to give."""
    angles = (2 * np.pi * turns).astype(np.float32)
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1).view(np.complex64)[..., 0]
