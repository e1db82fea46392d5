"""Two tapes, compared second by second."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from unmingle.scene.clocks.tape import RATE, Tape

FRAME, _FRAMES = 2048, 8  # samples in a frame, and frames in a window
WINDOW = _FRAMES * FRAME / 2 / RATE  # seconds
CLEAR = 4.8  # deviations: chance puts a peak this high in about one window in a hundred

_BAND = slice(25, 930)  # 100 to 3,630 Hz
_CLIP = 1.5  # deviations

Lags = Callable[[np.ndarray], np.ndarray]  # of the common time behind these own times


@dataclass(frozen=True)
class Pair:
    """A recorder's own tape, and the tape whose time it is to follow."""

    common: Tape
    own: Tape

    @property
    def windows(self) -> int:
        return int(np.ceil(self.own.seconds / WINDOW))

    def phases(self, times: np.ndarray, lags: np.ndarray) -> np.ndarray:
        """Return the phase differences (frames, bins) that these lags leave around these times."""
        own = np.round(times * RATE).astype(int) - FRAME // 2
        whole, fraction = np.divmod(lags * RATE, 1)
        crosses = _phases(self.common, own + whole.astype(int)) * _phases(self.own, own).conj()
        turns = np.outer(fraction.astype("f4"), 2 * np.pi * scipy.fft.rfftfreq(FRAME).astype("f4"))
        return crosses * (np.cos(turns) + 1j * np.sin(turns))

    def spectra(self, windows: range, lags: Lags) -> np.ndarray:
        """Return the mean of those phases in each window."""
        frames = np.arange(windows.start * _FRAMES, windows.stop * _FRAMES)
        times = (frames + 0.5) * WINDOW / _FRAMES
        return self.phases(times, lags(times)).reshape(len(windows), _FRAMES, -1).mean(axis=1)


def middles(windows: np.ndarray | range) -> np.ndarray:
    return (np.asarray(windows) + 0.5) * WINDOW


def _phases(tape: Tape, starts: np.ndarray) -> np.ndarray:
    sound = tape.read(starts.min(), np.ptp(starts) + FRAME)
    frames = sliding_window_view(sound, FRAME)[starts - starts.min()]
    spectra = scipy.fft.rfft(frames * np.hanning(FRAME).astype(np.float32))
    spectra[:, : _BAND.start] = spectra[:, _BAND.stop :] = 0
    return spectra * (1 / (np.abs(spectra) + 1e-30))


def _correlations(spectra: np.ndarray) -> np.ndarray:
    """Return analytic signals, with no delay in the middle, in units of their deviation."""
    analytic = scipy.fft.fftshift(scipy.fft.ifft(spectra, FRAME), axes=1)
    power = np.vecdot(analytic, analytic).real / (2 * FRAME)
    return analytic * (1 / np.sqrt(power[:, None] + 1e-30))


def peaks(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the strongest delay in each spectrum, in seconds, and its height in deviations."""
    heights = np.abs(_correlations(spectra))
    return (heights.argmax(axis=1) - FRAME // 2) / RATE, heights.max(axis=1)


def prints(spectra: np.ndarray) -> np.ndarray:
    """Return each spectrum's pattern of echoes, as a shorter spectrum of unit length.

    The direct sound's delay differs from talker to talker and follows their sway, so its peak is
    cut down to the size of the echoes. What remains matches only the same place in the room.
    """
    middle = _correlations(spectra)[:, FRAME // 4 : -FRAME // 4]
    echoes = scipy.fft.rfft(middle.real / np.maximum(np.abs(middle), _CLIP))
    return echoes * (1 / (np.linalg.norm(echoes, axis=1, keepdims=True) + 1e-30))
