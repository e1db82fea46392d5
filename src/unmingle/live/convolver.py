"""Long FIR filters with a short delay: overlap-save, with the filters cut into partitions."""

import numpy as np
import scipy.fft

from unmingle.core import tiles
from unmingle.kernels.ticks import convolve, partition


class Convolver:
    """Turns `hop` samples of each channel into as many of each output."""

    def __init__(self, taps: np.ndarray, hop: int) -> None:
        """`taps` are shaped (outputs, channels, length), and the length is a multiple of `hop`."""
        outputs, channels, length = taps.shape
        self._hop, self._count = hop, length // hop
        self._recent = np.zeros((channels, 2 * hop), np.float32)
        self._past = tiles.complexes(tiles.blocks_for(hop + 1), self._count, channels)
        self._sums = np.zeros((outputs, 2 * hop + 2), np.float32)
        self._newest = 0
        self._filters, self._spare = tiles.complexes(2, *self._past.shape[:2], outputs * channels)
        self._fade = np.linspace(0, 1, hop, dtype=np.float32)
        self.change(taps)
        self._swap()

    def change(self, taps: np.ndarray) -> None:
        """Fade to other filters during the next hop."""
        parts = taps.astype(np.float32, "C", copy=False).reshape(-1, self._count, self._hop)
        partition(scipy.fft.rfft(parts, 2 * self._hop).view(np.float32), self._spare)
        self._changing = True

    def _swap(self) -> None:
        self._filters, self._spare, self._changing = self._spare, self._filters, False

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        self._newest = (self._newest - 1) % self._count
        self._recent = np.concatenate([self._recent[:, self._hop :], samples], 1, dtype=np.float32)
        spectra = scipy.fft.rfft(self._recent).view(np.float32)
        outputs = self._filtered(spectra)
        if self._changing:
            self._swap()
            outputs += self._fade * (self._filtered(spectra) - outputs)
        return outputs

    def _filtered(self, spectra: np.ndarray) -> np.ndarray:
        convolve(spectra, self._newest, self._past, self._filters, self._sums)
        return scipy.fft.irfft(self._sums.view(np.complex64))[:, self._hop :].copy()
