"""Lets a model of still sources follow one who moves: each leg of the way is a source of its own.

The legs fade into each other, so the walker's spatial model changes smoothly.
"""

import numpy as np

from unmingle.core import tiles
from unmingle.core.tiles import Tiles
from unmingle.pipeline.estimate import Estimate
from unmingle.scene.delays import radius_of


class Legs:
    def __init__(self, estimate: Estimate, reach: float) -> None:
        """A leg holds what is within `reach` of its middle, in about radians."""
        self._courses, self.owners = estimate.courses, np.arange(estimate.sources)
        if self._courses:
            self._reach = reach * radius_of(np.vstack([each.positions for each in self._courses]))
            middles = [course.landmarks(self._reach) for course in self._courses]
            self.owners = np.repeat(self.owners, list(map(len, middles)))
            self.delays = np.vstack(middles)
        self._members = self.owners == np.arange(estimate.sources)[:, None]

    def shares(self, times: np.ndarray) -> np.ndarray:
        """Return each leg's share in its source at each time."""
        if len(self.owners) == len(self._members):
            return np.ones((len(self.owners), len(times)), np.float32)
        positions = np.array([course.at(times) for course in self._courses])[self.owners]
        gaps = np.linalg.norm(positions - self.delays[:, None], axis=2) / self._reach
        near = np.exp(-(gaps**2)) + 1e-4
        return (near / (self._members @ near)[self.owners]).astype(np.float32)

    def summing(self, spectra: Tiles) -> np.ndarray:
        """Return filters that add up each source's legs."""
        return tiles.repeated(self._members.astype(np.float32), len(spectra.grid))
