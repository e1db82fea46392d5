"""Long FIR filters with a short delay: overlap-save, with the filters cut into partitions."""

import numpy as np

from unmingle.core import tiles
from unmingle.kernels.ticks import convolve, partition
from unmingle.live.frames import fourier_plan


class Convolver:
    """Turns `hop` samples of each channel into as many of each output."""

    def __init__(self, taps: np.ndarray, hop: int) -> None:
        """`taps` are shaped (outputs, channels, length), and the length is a multiple of `hop`."""
        outputs, channels, length = taps.shape
        self._hop, self._count = hop, length // hop
        self._recent = np.zeros((channels, 2 * hop), np.float32)
        self._past = tiles.complexes(tiles.blocks_for(hop + 1), self._count, channels)
        spectra, sums = (np.zeros((rows, 2 * hop + 2), np.float32) for rows in (channels, outputs))
        self._room = *fourier_plan(2 * hop), spectra, sums
        self._shape = outputs, hop + hop % 2  # transforms give samples in pairs
        self._newest = 0
        self._filters, self._spare = tiles.complexes(2, *self._past.shape[:2], outputs * channels)
        self._fade = np.linspace(0, 1, hop, dtype=np.float32)
        self.change(taps)
        self._swap()

    def change(self, taps: np.ndarray) -> None:
        """Fade to other filters during the next hop."""
        parts = np.ascontiguousarray(taps).reshape(-1, self._count, self._hop)
        spectra = np.empty((self._count, 2 * self._hop + 2), np.float32)
        partition(parts, *self._room[:2], spectra, self._spare)
        self._changing = True

    def _swap(self) -> None:
        self._filters, self._spare, self._changing = self._spare, self._filters, False

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        self._newest = (self._newest - 1) % self._count
        outputs = self._filtered(samples)
        if self._changing:
            self._swap()
            outputs += self._fade * (self._filtered(samples[:0]) - outputs)
        return outputs

    def _filtered(self, samples: np.ndarray) -> np.ndarray:
        out, samples = np.empty(self._shape, np.float32), np.ascontiguousarray(samples, np.float32)
        convolve(samples, self._recent, self._newest, self._past, self._filters, *self._room, out)
        return out[:, 1:].copy() if self._hop % 2 else out
