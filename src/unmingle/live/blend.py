"""How far to trust the long filters over the short frames."""

import numpy as np

_KEPT = 0.99  # from one tick to the next
# Errors that differ average out, so even poor filters get a share. Those that leave less than
# `_GOOD` of the talk unexplained get more.
_USUAL, _MORE, _GOOD = 0.25, 0.55, 0.04
_OVERCONFIDENCE = 20  # of the short frames' model


class Blend:
    """Long filters win where they account for all the talk, and there is something to separate."""

    def __init__(self, talkers: int) -> None:
        self.doubts = np.zeros(talkers)
        """The energy of each quick output's recent error, as its model has it."""
        self._gaps, self._misfit, self._energy = np.zeros(talkers), 0.0, 0.0

    def shares(self, quick: np.ndarray, change: np.ndarray) -> np.ndarray:
        """Return how much to make of the `change` that the long filters propose, by talker."""
        unexplained = change.sum(axis=0)
        self.doubts *= _KEPT
        self._gaps = _KEPT * self._gaps + np.vecdot(change, change)
        self._misfit = _KEPT * self._misfit + float(unexplained @ unexplained)
        self._energy = _KEPT * self._energy + float(np.vdot(quick, quick))
        misfit = min(self._misfit / (self._energy + 1e-60), 100)
        trust = _USUAL / (1 + misfit**2) ** 2 + _MORE / (1 + (misfit / _GOOD) ** 2)
        return np.minimum(trust, _OVERCONFIDENCE * self.doubts / (self._gaps + 1e-60)).astype("f")
