"""A signal's power in bands of frequency, frame by frame."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unmingle.core import fourier

_FRAMES_AT_ONCE = 256


def band_powers(
    signal: np.ndarray, rate: float, size: int, hop: int, edges: np.ndarray
) -> np.ndarray:
    """Return (bands, frames) for the whole frames of `size` samples, `hop` apart.

    The bands lie between `edges`, in Hz. One that holds no bin is left out.
    """
    bands = np.digitize(np.fft.rfftfreq(size, 1 / rate), edges)
    members = np.arange(1, len(edges))[:, None] == bands[bands < len(edges)]
    members = members[members.any(axis=1)].astype(np.float32)
    frames, window = sliding_window_view(signal, size)[::hop], np.hanning(size).astype(np.float32)
    spectra = (
        fourier.rfft(frames[first : first + _FRAMES_AT_ONCE] * window)[:, : members.shape[1]]
        for first in range(0, len(frames), _FRAMES_AT_ONCE)
    )
    return np.hstack([members @ np.abs(some).T ** 2 for some in spectra])
