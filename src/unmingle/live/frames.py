"""Short frames with a short delay, and what stands out in them."""

import numpy as np

from unmingle.bss.echo.spectra import TINY, power, smoothed
from unmingle.core import tiles
from unmingle.kernels.ticks import analyse, follow_levels, synthesise

FRAME_HOPS = 4
_DEAD, _VERDICT = 1e-3, 8  # of the loudest microphone's power, in so many frames with sound


def fourier_plan(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the roots and the room that kernels need for transforms of an even size."""
    roots = np.exp(-2j * np.pi * np.arange(size) / size).astype(np.complex64)
    return roots, tiles.complexes(2, size // 2 + 1)


class Analysis:
    """Frames whose window ends steeply, so that only their last two hops need resynthesis."""

    def __init__(self, channels: int, hop: int) -> None:
        self._audio, self._windowed = np.zeros((2, channels, FRAME_HOPS * hop), np.float32)
        self._window, self._plan = _window(hop), fourier_plan(FRAME_HOPS * hop)

    def __call__(self, audio: np.ndarray) -> np.ndarray:
        """Take a hop (channels, samples), and return spectra (channels, bins)."""
        spectra = np.empty((len(audio), len(self._window) + 2), np.float32)
        analyse(audio.copy(), self._audio, self._window, self._windowed, *self._plan, spectra)
        return spectra.view(np.complex64)


class Synthesis:
    """The way back. Each frame completes the hop before its last."""

    def __init__(self, channels: int, hop: int) -> None:
        self._hop, self._ends = hop, np.zeros((channels, 2 * hop), np.float32)
        self._plan = fourier_plan(FRAME_HOPS * hop)
        whole = np.hanning(2 * hop + 1)[:-1].astype(np.float32)
        self._window = whole / _window(hop)[-2 * hop :]

    def __call__(self, spectra: np.ndarray) -> np.ndarray:
        done = np.empty((len(spectra), self._hop), np.float32)
        synthesise(spectra.view(np.float32), self._window, *self._plan, self._ends, done)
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
