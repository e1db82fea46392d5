"""Where sound comes from in each quarter second, without knowing the array.

The delays of the census's sources span a plane, which holds every other direction around the array
too. Its unit is the longest of those delays, so that distances in it are about radians.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from unmingle.scene.courses import Course
from unmingle.scene.delays import plane_wave_odds, radius_of
from unmingle.scene.onsets import Onsets

A_FIX = 20  # the least log likelihood that one explains
ONE_PLACE = 0.22  # fixes this close are of one source
_STEP_FRAMES, _FIXES_A_STEP, _STEPS_AT_ONCE = 32, 3, 128
_GRID, _RADII = 0.1, (1, 0.75, 1.2)  # of the points that are tried
_OFF_THE_LINE = 0.18


@dataclass(frozen=True)
class Plane:
    axes: np.ndarray  # (1 or 2, channels): the delays of a unit step along each
    points: np.ndarray  # to try

    @classmethod
    def through(cls, delays: np.ndarray, weights: np.ndarray) -> "Plane":
        weights = np.sqrt(weights / weights.mean()).clip(max=1)[:, None] / radius_of(delays)
        _, extents, axes = np.linalg.svd(delays * weights, full_matrices=False)
        axes *= radius_of(delays)
        if len(extents) < 2 or extents[1] < _OFF_THE_LINE:
            # The census's sources may all be near the middle of a line of microphones.
            return cls(axes[:1], np.arange(-2.5, 2.5, _GRID / 2)[:, None])
        angles = np.arange(0, 2 * np.pi, _GRID)
        circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        return cls(axes[:2], np.vstack([radius * circle for radius in _RADII]))

    def positions(self, delays: np.ndarray) -> np.ndarray:
        return self._levelled(delays @ np.linalg.pinv(self.axes))

    def _levelled(self, points: np.ndarray) -> np.ndarray:
        """Drop the elevation, in which a source and its echo from the ceiling differ."""
        lengths = np.linalg.norm(points, axis=1, keepdims=True) + 1e-9
        return points / lengths if len(self.axes) > 1 else points

    def fixes(self, onsets: Onsets, spacing: float, times: np.ndarray) -> Iterator[Course]:
        """Yield those of each step, given the bins' `spacing` in Hz and the frames' `times`."""
        positions, order = self._levelled(self.points), np.argsort(onsets.frames, kind="stable")
        for part in _grouped(order, onsets.frames // (_STEP_FRAMES * _STEPS_AT_ONCE)):
            some = onsets[np.sort(part)]
            evidence, order = self._evidence(some, spacing), np.argsort(some.frames, kind="stable")
            for step in _grouped(order, some.frames // _STEP_FRAMES):
                if found := _peaks(evidence[step], positions):
                    moment = np.full(len(found), times[some.frames[step[len(step) // 2]]])
                    yield Course(moment, *map(np.array, zip(*found, strict=True)))

    def _evidence(self, onsets: Onsets, spacing: float) -> np.ndarray:
        """Return log odds (onsets, points), where over one. The onsets are in order of bins."""
        odds, delays = np.empty((len(onsets), len(self.points)), "f4"), self.points @ self.axes
        bins, firsts = np.unique(onsets.bins, return_index=True)
        for number, (first, last) in zip(bins, pairwise([*firsts, len(onsets)]), strict=True):
            phases = np.sign(onsets.vectors[first:last]).T[None]
            odds[first:last] = plane_wave_odds(phases, np.array([number * spacing]), delays)[0].T
        odds /= odds.mean(axis=1, keepdims=True)
        return np.log(odds.clip(1, out=odds), out=odds)


def _grouped(order: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _peaks(evidence: np.ndarray, positions: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Return the positions that best explain a step's onsets, and how much each explains."""
    peaks: list[tuple[np.ndarray, float]] = []
    while len(peaks) < _FIXES_A_STEP:
        gains = evidence.sum(axis=0)
        if gains[best := gains.argmax()] < A_FIX:
            break
        near = np.linalg.norm(positions - positions[best], axis=1) < ONE_PLACE
        weights = (gains - 0.9 * gains[best]).clip(0) * near
        peaks.append((weights @ positions / weights.sum(), gains[best]))
        evidence = (evidence - evidence[:, near].max(axis=1, keepdims=True)).clip(0)
    return peaks
