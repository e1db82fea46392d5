"""Tells an error that comes from a wrong filter from one that comes from talk."""

import numpy as np

from unmingle.bss.echo.spectra import TINY, by_band, by_bin

_BAND_BINS, _KEPT = 64, 0.75
_SIGNIFICANT = 2.5  # deviations of chance


class Misfit:
    """Talk pulls the filter a new way in every frame. A changed room keeps pulling one way."""

    def __init__(self) -> None:
        self._last = self._earlier = (np.zeros(1, np.complex64), np.zeros(1, np.float32))
        self._sums = np.zeros(1, np.float32)

    def __call__(self, error: np.ndarray, past: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Return the squared error of the filter (lags, bins), as far as it is beyond doubt."""
        weighted = past.conj() / levels
        pull, mass = error[:, None] * weighted, (weighted * past).real
        pulls, masses = self._earlier
        agreement = (pull * pulls.conj()).sum(axis=0).real / len(error)
        now = by_band(np.array([agreement, agreement**2, mass * masses]), _BAND_BINS)
        total, chance, weight = self._sums = _KEPT * self._sums + now
        # The last frame overlaps this one, so it would agree in any case.
        self._earlier = _KEPT * pulls + self._last[0], _KEPT * masses + self._last[1]
        self._last = pull, mass
        wrong = (total - _SIGNIFICANT * np.sqrt(chance)).clip(0) / (weight + TINY)
        return by_bin(wrong, _BAND_BINS, len(levels))
