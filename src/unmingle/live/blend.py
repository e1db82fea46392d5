"""How far to trust the long filters over the short frames."""

import numpy as np

from unmingle.kernels.ticks import blend


class Blend:
    """Long filters win where they account for all the talk, and there is something to separate."""

    def __init__(self, talkers: int) -> None:
        self.doubts = np.zeros(talkers)
        """The energy of each quick output's recent error, as its model has it."""
        self._sums = np.zeros(talkers + 2)

    def __call__(self, quick: np.ndarray, steady: np.ndarray) -> np.ndarray:
        """Return the blend of two estimates (talkers, samples), in place of the second."""
        blend(quick.copy(), steady, self.doubts, self._sums)
        return steady
