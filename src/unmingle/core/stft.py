"""A short-time Fourier transform that reconstructs exactly, and reads and writes tiles directly."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unmingle.core import fourier, threads
from unmingle.core.tiles import Tiles
from unmingle.kernels import layout
from unmingle.kernels.statistics import FRAME_GROUP

OVERLAP = 4
# Samples that one task transforms: few enough to stay in cache from window to tile.
_TASK_SAMPLES = 3 << 16
_ALL = slice(None)


def frame_length(seconds: float, rate: float) -> int:
    """Return a quick FFT size of at least about `seconds`."""
    return OVERLAP * fourier.size_from(max(4, round(seconds * rate / OVERLAP)))


@dataclass(frozen=True)
class Stft:
    """Hann frames of `size` samples, a multiple of four, of which `overlap` cover each sample.

    Frame t ends with sample (t + 1) * hop - 1, so the first and last samples are covered as
    fully as any other.
    """

    size: int
    overlap: int = OVERLAP

    @property
    def hop(self) -> int:
        return self.size // self.overlap

    @property
    def bins(self) -> int:
        return self.size // 2 + 1

    @cached_property
    def window(self) -> np.ndarray:
        return np.hanning(self.size + 1)[:-1].astype(np.float32)

    def frames(self, samples: int) -> int:
        return -(-samples // self.hop) + self.overlap - 1

    def middles(self, frames: np.ndarray) -> np.ndarray:
        """Return the sample in the middle of each of these frames."""
        return (frames + 1) * self.hop - self.size // 2

    def analyse(
        self, audio: np.ndarray, gain: float = 1, centred: bool = False, bins: slice = _ALL
    ) -> Tiles:
        """Transform audio (channels, samples) times `gain`; if `centred`, less its mean.

        With `bins`, only those are kept.
        """
        channels, samples = audio.shape
        tiles = Tiles.unfilled(len(range(self.bins)[bins]), channels, self.frames(samples))
        offsets = (gain * audio.mean(axis=1, keepdims=True)).astype(np.float32) if centred else None
        # This is `fourier.rfft`, with its scaling done in the window.
        window = self.size * self.window

        def transform(task: slice) -> None:
            start, stop = (task.start + 1 - self.overlap) * self.hop, task.stop * self.hop
            piece, inside = np.zeros((channels, stop - start), np.float32), max(start, 0)
            source = audio[:, inside:stop]
            filled = np.multiply(source, gain, out=piece[:, inside - start :][:, : source.shape[1]])
            if offsets is not None:
                filled -= offsets
            frames = sliding_window_view(piece, self.size, axis=1)[:, :: self.hop] * window
            spectra = np.ascontiguousarray(np.fft.rfft(frames, norm="forward")[..., bins])
            layout.tile_by_frame(spectra.view(np.float32), task.start, tiles.grid)

        threads.for_each(transform, self._tasks(tiles.frames, channels, 2))
        tiles.grid[:, tiles.frames :] = 0
        return tiles

    def synthesise(self, tiles: Tiles, filters: np.ndarray | None, samples: int) -> np.ndarray:
        """Return audio (outputs, samples), after any filters [block, output, channel]."""
        filters = tiles.identity() if filters is None else filters
        outputs, hops = filters.shape[1], -(-samples // self.hop)
        audio = np.empty((outputs, samples), np.float32)
        quarters = self.window.reshape(self.overlap, self.hop)
        dual = quarters / np.sum(quarters**2, axis=0)

        def transform(task: slice) -> None:
            # Frames shared with the next task are transformed twice, so that no writes overlap.
            first, count = task.start, task.stop - task.start
            spectra = np.empty((outputs, count + self.overlap - 1, self.bins), np.complex64)
            layout.filter_by_frame(tiles.grid, filters, first, spectra.view(np.float32))
            frames = fourier.irfft(spectra, self.size)
            frames = frames.reshape(outputs, -1, self.overlap, self.hop)
            frames *= dual
            piece = frames[:, :count, -1].copy()
            for later in range(1, self.overlap):
                piece += frames[:, later : later + count, -1 - later]
            target = audio[:, first * self.hop : (first + count) * self.hop]
            target[:] = piece.reshape(outputs, -1)[:, : target.shape[1]]

        threads.for_each(transform, self._tasks(hops, outputs, 12))
        return audio

    def _tasks(self, frames: int, channels: int, least_groups: int) -> list[slice]:
        most = max(least_groups * FRAME_GROUP, _TASK_SAMPLES / (channels * self.size))
        return threads.even_parts(frames, most, FRAME_GROUP)
