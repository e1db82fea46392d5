"""Short frames with a short delay, and what stands out in them."""

import numpy as np
import scipy.fft

from unmingle.bss.echo.spectra import TINY, power, smoothed

FRAME_HOPS = 4
_SETTLING, _FLOOR_RISE, _OVER_FLOOR = 5, 1.008, 2  # frames; with each; the noise's mean
_RISE, _ABOVE_NOISE = 3, 4  # an onset is so many times the power before it, and the noise
_DEAD, _VERDICT = 1e-3, 8  # of the loudest microphone's power, in so many frames with sound


class Analysis:
    """Frames whose window ends steeply, so that only their last two hops need resynthesis."""

    def __init__(self, channels: int, hop: int) -> None:
        self._audio = np.zeros((channels, FRAME_HOPS * hop), np.float32)
        self._hop, self._window = hop, _window(hop)

    def __call__(self, audio: np.ndarray) -> np.ndarray:
        """Take a hop (channels, samples), and return spectra (channels, bins)."""
        self._audio = np.concatenate([self._audio[:, self._hop :], audio], axis=1)
        return scipy.fft.rfft(self._audio * self._window)


class Synthesis:
    """The way back. Each frame completes the hop before its last."""

    def __init__(self, channels: int, hop: int) -> None:
        self._hop, self._tail = hop, np.zeros((channels, hop), np.float32)
        whole = np.hanning(2 * hop + 1)[:-1].astype(np.float32)
        self._window = whole / _window(hop)[-2 * hop :]

    def __call__(self, spectra: np.ndarray) -> np.ndarray:
        audio = scipy.fft.irfft(spectra)[:, -2 * self._hop :] * self._window
        done, self._tail = self._tail + audio[:, : self._hop], audio[:, self._hop :]
        return done


def _window(hop: int) -> np.ndarray:
    rise = (FRAME_HOPS - 1) * hop
    halves = np.hanning(2 * rise + 1)[:rise], np.hanning(2 * hop + 1)[hop:-1]
    return np.sqrt(np.concatenate(halves), dtype=np.float32)


class Levels:
    """Follows each bin's steady noise, and tells of the latest frame what rises above it."""

    def __init__(self, channels: int, bins: int) -> None:
        self.alive = np.ones(channels, bool)
        self.power = self.noise = self.presence = self._recent = np.zeros(bins, np.float32)
        self.onsets = np.zeros(bins, bool)
        self._before = [self.power] * 2
        self._frames, self._doubts = 0, np.zeros(channels, int)

    def hear(self, spectra: np.ndarray) -> None:
        self.power = power(spectra) + TINY
        around = smoothed(self.power, 3)
        self._recent = 0.7 * self._recent + 0.3 * around
        # Digital silence says nothing about the room.
        self._frames = self._frames + 1 if spectra.any() else 0
        if self._frames > _SETTLING:
            self.noise = np.minimum(_FLOOR_RISE * self.noise, _OVER_FLOOR * self._recent)
        elif self._frames:
            self.noise = _OVER_FLOOR * around
        self.presence = (1 - self.noise / np.maximum(self.power, self._recent)).clip(0.01)
        before = np.maximum(*self._before)
        self.onsets = self.power > np.maximum(_RISE * before, _ABOVE_NOISE * self.noise)
        self._before = [*self._before[1:], around]
        if self._frames and self.power.sum() > self.noise.sum():
            self._check(np.vecdot(spectra[:, 4:], spectra[:, 4:]).real)

    @property
    def quiet(self) -> np.ndarray:
        """The bins that hold only the noise."""
        return self._recent < 1.5 * self.noise

    def _check(self, powers: np.ndarray) -> None:
        self._doubts = (self._doubts + 1) * (self.alive != (powers > _DEAD * powers.max()))
        if (changed := self._doubts >= _VERDICT).any():
            self.alive = self.alive ^ changed
            self.alive[powers.argmax()] = True
