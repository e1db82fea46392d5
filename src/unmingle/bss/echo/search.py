"""Finds roughly how late the echo of the playback is, by cross-correlation."""

import numpy as np

from unmingle.bss.echo.spectra import TINY
from unmingle.core import fourier

LONGEST_SECONDS = 0.55
_BAND_HZ = (100, 6000)
_KEPT = 0.87  # from one piece to the next
_STANDS_OUT = 9  # times the correlation's usual size


class Search:
    """Takes a piece of a microphone at a time, and remembers the last few. Only phases count."""

    def __init__(self, rate: float, piece: int, delays: range) -> None:
        self._piece, self._delays = piece, delays
        self._size = fourier.size_from(len(delays) + piece)
        self._band = slice(*(round(min(hz / rate, 0.45) * self._size) for hz in _BAND_HZ))
        self.forget()

    def forget(self) -> None:
        self._cross = np.zeros(1, np.complex64)

    def _phases(self, audio: np.ndarray) -> np.ndarray:
        audio = audio - audio.mean(axis=1, keepdims=True)
        # Abrupt ends would match each other.
        fade = np.sin(np.linspace(0, np.pi / 2, self._piece // 8, dtype=np.float32)) ** 2
        audio[:, : len(fade)] *= fade
        audio[:, -len(fade) :] *= fade[::-1]
        spectra = fourier.rfft(audio, self._size)[:, self._band]
        sizes = np.abs(spectra)
        return spectra * (1 / (sizes + 1e-5 * sizes.max() + TINY))

    def hear(self, heard: np.ndarray, played: np.ndarray, end: int) -> int | None:
        """Take the piece that ends at sample `end` of both, and return the delay if it shows."""
        first, last = end - self._piece - self._delays[-1], end - self._delays[0]
        source, piece = played[:, max(0, first) : last], heard[:, max(0, end - self._piece) : end]
        if piece.shape[1] < self._piece or not (np.ptp(source, axis=1).any() and piece.any()):
            return None
        source = np.pad(source, [(0, 0), (max(0, -first), max(0, last - played.shape[1]))])
        cross = self._phases(source) * self._phases(piece[[piece.std(axis=1).argmax()]]).conj()
        self._cross = _KEPT * self._cross + cross
        spectra = np.pad(self._cross, [(0, 0), (self._band.start, 0)])
        fits = np.sum(fourier.irfft(spectra, self._size)[:, : len(self._delays)] ** 2, axis=0)
        return self._delays[~fits.argmax()] if fits.max() > _STANDS_OUT**2 * fits.mean() else None
