"""Short frames with a short delay, and what stands out in them."""

import numpy as np
import scipy.fft

from unmingle.bss.echo.spectra import TINY, power, smoothed
from unmingle.kernels.ticks import follow_levels

FRAME_HOPS = 4
_DEAD, _VERDICT = 1e-3, 8  # of the loudest microphone's power, in so many frames with sound


class Analysis:
    """Frames whose window ends steeply, so that only their last two hops need resynthesis."""

    def __init__(self, channels: int, hop: int) -> None:
        self._audio, self._window = np.zeros((channels, FRAME_HOPS * hop), np.float32), _window(hop)

    def __call__(self, audio: np.ndarray) -> np.ndarray:
        """Take a hop (channels, samples), and return spectra (channels, bins)."""
        self._audio = np.concatenate([self._audio[:, audio.shape[1] :], audio], 1, dtype=np.float32)
        return scipy.fft.rfft(self._audio * self._window)


class Synthesis:
    """The way back. Each frame completes the hop before its last."""

    def __init__(self, channels: int, hop: int) -> None:
        self._hop, self._end = hop, np.zeros((channels, hop), np.float32)
        whole = np.hanning(2 * hop + 1)[:-1].astype(np.float32)
        self._window = whole / _window(hop)[-2 * hop :]

    def __call__(self, spectra: np.ndarray) -> np.ndarray:
        ends = scipy.fft.irfft(spectra)[:, -2 * self._hop :] * self._window
        done, self._end = self._end + ends[:, : self._hop], ends[:, self._hop :]
        return done


def _window(hop: int) -> np.ndarray:
    rise = (FRAME_HOPS - 1) * hop
    halves = np.hanning(2 * rise + 1)[:rise], np.hanning(2 * hop + 1)[hop:-1]
    return np.sqrt(np.concatenate(halves), dtype=np.float32)


class Levels:
    """Follows each bin's steady noise, and tells of the latest frame what rises above it."""

    def __init__(self, channels: int, bins: int) -> None:
        self.alive = np.ones(channels, bool)
        self._levels = np.zeros((5, bins), np.float32)
        self.noise, self.presence, self._recent = self._levels[:3]
        self.power, self.onsets = np.zeros(bins, np.float32), np.zeros(bins, bool)
        self._frames, self._doubts = 0, [0] * channels

    def hear(self, spectra: np.ndarray) -> None:
        level = power(spectra)
        self.power = level + TINY
        # Digital silence says nothing about the room.
        self._frames = self._frames + 1 if np.count_nonzero(level) else 0
        around = smoothed(self.power, 3)
        loud = follow_levels(self.power, around, self._frames, self._levels, self.onsets)
        if loud and self._frames:
            self._check(np.vecdot(spectra[:, 4:], spectra[:, 4:]).real)

    @property
    def quiet(self) -> np.ndarray:
        """The bins that hold only the noise."""
        return self._recent < 1.5 * self.noise

    def _check(self, powers: np.ndarray) -> None:
        least = _DEAD * max(levels := powers.tolist())
        self._doubts = [
            (doubt + 1) * (alive != (level > least))
            for doubt, alive, level in zip(self._doubts, self.alive.tolist(), levels, strict=True)
        ]
        if max(self._doubts) >= _VERDICT:
            self.alive = self.alive ^ (np.array(self._doubts) >= _VERDICT)
            self.alive[powers.argmax()] = True
