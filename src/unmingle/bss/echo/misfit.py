"""Tells an error that comes from a wrong filter from one that comes from talk."""

import numpy as np

from unmingle.bss.echo.spectra import TINY, by_band, by_bin
from unmingle.kernels.echo import agree

_BAND_BINS, _KEPT = 64, 0.75
_SIGNIFICANT = 2.5  # deviations of chance


class Misfit:
    """Talk pulls the filter a new way in every frame. A changed room keeps pulling one way."""

    def __init__(self, microphones: int, lags: int, bins: int) -> None:
        self._last_pull, self._pulls = np.zeros((2, microphones, 2 * lags * bins), np.float32)
        self._last_mass, self._masses = np.zeros((2, lags, bins), np.float32)
        self._sums = np.zeros(1, np.float32)

    def __call__(self, error: np.ndarray, past: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Return the squared error of the filter (lags, bins), as far as it is beyond doubt."""
        weighted = past.conj() * (1 / levels)
        pull = (error[:, None] * weighted).view(np.float32).reshape(len(error), -1)
        mass, now = (weighted * past).real, np.zeros((3, *past.shape), np.float32)
        # The last frame overlaps this one, so it would agree in any case.
        agree(pull, self._last_pull, self._pulls, _KEPT, now[0].ravel())
        now[1], now[2] = now[0] ** 2, mass * self._masses
        total, chance, weight = self._sums = _KEPT * self._sums + by_band(now, _BAND_BINS)
        self._masses = _KEPT * self._masses + self._last_mass
        self._last_pull, self._last_mass = pull, mass
        wrong = (total - _SIGNIFICANT * np.sqrt(chance)).clip(0) / (weight + TINY)
        return by_bin(wrong, _BAND_BINS, len(levels))
