"""Long FIR filters with a short delay: overlap-save, with the filters cut into partitions."""

import numpy as np

from unmingle.core import fourier, tiles
from unmingle.kernels.ticks import convolve, partition


class Convolver:
    """Turns `hop` samples of each channel into as many of each output."""

    def __init__(self, taps: np.ndarray, hop: int) -> None:
        """`taps` are shaped (outputs, channels, length), and the length is a multiple of `hop`."""
        outputs, channels, length = taps.shape
        self._hop, self._count, self._newest = hop, length // hop, 0
        self._recent = np.zeros((channels, 2 * hop), np.float32)
        self._past = tiles.complexes(tiles.blocks_for(hop + 1), self._count, channels)
        self._sums = np.zeros((outputs, hop + 1), np.complex64)
        self._parts = np.zeros((outputs, channels, self._count, 2 * hop), np.float32)
        self._filters, self._next = tiles.complexes(2, *self._past.shape[:2], outputs * channels)
        self._fade, self._fading = np.linspace(0, 1, hop, dtype=np.float32), False
        self.replace(taps)

    def replace(self, taps: np.ndarray) -> None:
        """Use other filters from now on."""
        self._lay_out(taps, self._filters)

    def fade_to(self, taps: np.ndarray) -> None:
        """Go over to other filters during the next hop."""
        self._lay_out(taps, self._next)
        self._fading = True

    def _lay_out(self, taps: np.ndarray, filters: np.ndarray) -> None:
        self._parts[..., : self._hop] = taps.reshape(*taps.shape[:2], -1, self._hop)
        spectra = fourier.rfft(self._parts.reshape(-1, self._count, 2 * self._hop))
        partition(spectra.view(np.float32), filters)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        self._newest = (self._newest - 1) % self._count
        self._recent = np.concatenate([self._recent[:, self._hop :], samples], 1, dtype=np.float32)
        spectra = fourier.rfft(self._recent).view(np.float32)
        outputs = self._filtered(spectra)
        if self._fading:
            self._filters, self._next, self._fading = self._next, self._filters, False
            outputs += self._fade * (self._filtered(spectra) - outputs)
        return outputs

    def _filtered(self, spectra: np.ndarray) -> np.ndarray:
        convolve(spectra, self._newest, self._past, self._filters, self._sums.view(np.float32))
        return fourier.irfft(self._sums)[:, self._hop :].copy()
