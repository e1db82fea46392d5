"""Short frames with a short delay, and what stands out in them."""

import numpy as np

from unmingle.core import fourier
from unmingle.kernels.ticks import follow_levels

FRAME_TICKS = 4
_DEAD, _VERDICT = 1e-3, 8  # of the loudest microphone's power, in so many frames with sound


class Analysis:
    """Frames whose window ends steeply, so that only their last two ticks need resynthesis."""

    def __init__(self, tick: int) -> None:
        self._window, self._ticks = _window(tick), list[np.ndarray]()

    def __call__(self, audio: np.ndarray) -> np.ndarray:
        """Take a tick (channels, samples), and return spectra (channels, bins)."""
        self._ticks = [*(self._ticks[1:] or [0 * audio] * (FRAME_TICKS - 1)), audio.copy()]
        return fourier.rfft(np.concatenate(self._ticks, axis=1) * self._window)


class Synthesis:
    """The way back. Each frame completes the tick before its last."""

    def __init__(self, channels: int, tick: int) -> None:
        self._tick, self._end = tick, np.zeros((channels, tick), np.float32)
        whole = np.hanning(2 * tick + 1)[:-1].astype(np.float32)
        self._window = whole / _window(tick)[-2 * tick :]

    def __call__(self, spectra: np.ndarray) -> np.ndarray:
        ends = fourier.irfft(spectra)[:, -2 * self._tick :] * self._window
        done, self._end = self._end + ends[:, : self._tick], ends[:, self._tick :]
        return done


def _window(tick: int) -> np.ndarray:
    rise = (FRAME_TICKS - 1) * tick
    halves = np.hanning(2 * rise + 1)[:rise], np.hanning(2 * tick + 1)[tick:-1]
    return np.sqrt(np.concatenate(halves), dtype=np.float32)


class Levels:
    """Follows each bin's steady noise, and tells of the latest frame what rises above it."""

    def __init__(self, channels: int, bins: int) -> None:
        self._levels, self.onsets = np.zeros((7, bins), np.float32), np.zeros(bins, bool)
        self.power, self.around, self.noise, self.presence, self._recent = self._levels[:5]
        self._frames, self._doubts = 0, [0] * channels
        self._strengths = np.zeros(channels, np.float32)
        self._wire(np.ones(channels, bool))

    def _wire(self, alive: np.ndarray) -> None:
        self.alive, self.reference, self.lone = alive, int(alive.argmax()), bool(alive.sum() == 1)

    def hear(self, spectra: np.ndarray) -> bool:
        """Take a frame, and say whether a microphone has just died or come back."""
        state = self._levels, self.onsets, self._strengths
        self._frames, loud = follow_levels(spectra, self._frames, *state)
        if not loud:
            return False
        least = _DEAD * max(strengths := self._strengths.tolist())
        self._doubts = [
            (doubt + 1) * (alive != (own > least))
            for doubt, alive, own in zip(self._doubts, self.alive.tolist(), strengths, strict=True)
        ]
        if max(self._doubts) < _VERDICT:
            return False
        alive = self.alive ^ (np.array(self._doubts) >= _VERDICT)
        alive[self._strengths.argmax()] = True
        self._wire(alive)
        return True

    @property
    def quiet(self) -> np.ndarray:
        """The bins that hold only the noise."""
        return self._recent < 1.5 * self.noise
