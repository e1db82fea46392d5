"""Two tapes, compared second by second."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unmingle.core import fourier
from unmingle.scene.clocks.tape import RATE, TICKS, Tape

FRAME, _FRAMES = 2048, 8  # samples in a frame, and frames in a window
WINDOW = _FRAMES * FRAME / 2 / RATE  # seconds
CLEAR = 4.8  # deviations: a window with no higher peak holds no shared sound

_BAND = slice(25, 930)  # 100 to 3,630 Hz

_NOISE = 2.3  # times the lower quartile of a bin's size: below this its phase counts for little
_CLIP = 1.1  # deviations
_DIRECT = 0.004  # seconds around the highest peak

Lags = Callable[[np.ndarray], np.ndarray]  # of the common time behind these own times


@dataclass(frozen=True)
class Pair:
    """A recorder's own tape, and the tape whose time it is to follow."""

    common: Tape
    own: Tape

    @property
    def windows(self) -> int:
        return int(np.ceil(self.own.seconds / WINDOW))

    def agreement(self, start: float, end: float, lags: Lags) -> tuple[float, float]:
        """Return the correlation of the envelopes between these own times, and over how long."""
        own = np.arange(round(start * TICKS), min(round(end * TICKS), self.own.rises.shape[1]))
        common = own + np.round(lags(own / TICKS) * TICKS).astype(int)
        both = (common >= 0) & (common < self.common.rises.shape[1])
        a, b = self.own.rises[:, own[both]], self.common.rises[:, common[both]]
        return float(
            np.vdot(a, b) / np.sqrt(np.vdot(a, a) * np.vdot(b, b) + 1e-9)
        ), both.sum() / TICKS

    def phases(self, times: np.ndarray, lags: np.ndarray) -> np.ndarray:
        """Return the phase differences (frames, bins) that these lags leave around these times."""
        own = np.round(times * RATE).astype(int) - FRAME // 2
        whole, fraction = np.divmod(lags * RATE, 1)
        crosses = _phases(self.common, own + whole.astype(int)) * _phases(self.own, own).conj()
        turns = np.outer(fraction.astype("f4"), np.fft.rfftfreq(FRAME).astype("f4"))
        return crosses * fourier.turned(turns)

    def spectra(self, windows: range, lags: Lags) -> np.ndarray:
        """Return the mean of those phases in each window."""
        frames = np.arange(windows.start * _FRAMES, windows.stop * _FRAMES)
        times = (frames + 0.5) * WINDOW / _FRAMES
        return self.phases(times, lags(times)).reshape(len(windows), _FRAMES, -1).mean(axis=1)


def fixed(lag: float) -> Lags:
    return lambda times: np.full(len(times), lag)


def middles(windows: np.ndarray | range) -> np.ndarray:
    return (np.asarray(windows) + 0.5) * WINDOW


def _phases(tape: Tape, starts: np.ndarray) -> np.ndarray:
    """Return the spectra of some frames, at unit size where they stand out from the noise."""
    sound = tape.read(starts.min(), np.ptp(starts) + FRAME)
    sound /= np.abs(sound).max() or 1
    frames = sliding_window_view(sound, FRAME)[starts - starts.min()]
    spectra = fourier.rfft(frames * np.hanning(FRAME).astype(np.float32))
    spectra[:, : _BAND.start] = spectra[:, _BAND.stop :] = 0
    sizes = np.abs(spectra)
    heard = sizes[::4][sizes[::4, _BAND.start] > 0]
    floor = np.sort(heard, axis=0)[len(heard) // 4] if len(heard) else 0 * sizes[0]
    floor = np.convolve(floor, np.full(17, _NOISE / 17, "f4"), "same")
    return spectra * (sizes / (sizes**2 + floor**2 + 1e-30))


def _correlations(spectra: np.ndarray) -> np.ndarray:
    """Return analytic signals, with no delay in the middle, in units of their deviation."""
    analytic = np.fft.fftshift(fourier.ifft(spectra, FRAME), axes=1)
    power = np.vecdot(analytic, analytic).real / (2 * FRAME)
    # Further out, the frames barely overlap.
    return analytic[:, FRAME // 4 : -FRAME // 4] * (1 / np.sqrt(power[:, None] + 1e-30))


def peaks(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the strongest delay in each spectrum, in seconds, and its height in deviations."""
    heights = np.abs(_correlations(spectra))
    return (heights.argmax(axis=1) - FRAME // 4) / RATE, heights.max(axis=1)


def prints(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each spectrum's pattern of echoes, and the share of the direct sound in it.

    The direct sound's delay differs from talker to talker and follows their sway, so its peak is
    cut down to the size of the echoes. What remains matches only the same place in the room. A
    pattern is a shorter spectrum, of unit length.
    """
    middle = _correlations(spectra)
    heights = np.abs(middle)
    clipped = middle.real / np.maximum(heights, _CLIP)
    clipped /= np.linalg.norm(clipped, axis=1, keepdims=True) + 1e-30
    direct = np.abs(np.arange(FRAME // 2) - heights.argmax(axis=1)[:, None]) < _DIRECT * RATE
    return fourier.rfft(clipped) / (FRAME / 4) ** 0.5, np.vecdot(clipped, clipped * direct)
