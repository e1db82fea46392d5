"""Where sound comes from in each quarter second, without knowing the array.

The delays of the census's sources span a plane, which holds every other direction around the array
too. Its unit is the longest of those delays, so that distances in it are about radians.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np

from unmingle.core import threads
from unmingle.scene.courses import Course
from unmingle.scene.delays import odds_for, radius_of, steering
from unmingle.scene.onsets import Onsets

A_FIX = 20  # the least log likelihood that one explains
ONE_PLACE = 0.22  # fixes this close are of one source
_STEP_FRAMES, _FIXES_A_STEP, _STEPS_AT_ONCE = 32, 3, 128
_GRID, _RADII = 0.1, (1, 0.75, 1.2)  # of the points that are tried
_OFF_THE_LINE = 0.18
_ONSETS_AT_ONCE = 1000


@dataclass(frozen=True)
class Plane:
    axes: np.ndarray  # (1 or 2, channels): the delays of a unit step along each
    points: np.ndarray  # to try

    @classmethod
    def through(cls, delays: np.ndarray, weights: np.ndarray) -> "Plane":
        weights = np.sqrt(weights / weights.mean()).clip(max=1)  # a faint source's may be wrong
        radius = radius_of(delays[weights > 0.5])
        _, extents, axes = np.linalg.svd(delays * weights[:, None] / radius, full_matrices=False)
        axes *= radius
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

    def fixes(self, onsets: Onsets, spacing: float, times: np.ndarray) -> Course:
        """Return those of all steps, given the bins' `spacing` in Hz and the frames' `times`."""
        positions = self._levelled(self.points)
        near = np.linalg.norm(positions[:, None] - positions, axis=2) < ONE_PLACE

        def within(frames: slice) -> list[tuple[float, np.ndarray, float]]:
            some = onsets[(frames.start <= onsets.frames) & (onsets.frames < frames.stop)]
            evidence, order = self._evidence(some, spacing), np.argsort(some.frames, kind="stable")
            steps = np.split(order, np.flatnonzero(np.diff(some.frames[order] // _STEP_FRAMES)) + 1)
            return [
                (times[some.frames[step[len(step) // 2]]], *peak)
                for step in steps
                for peak in _peaks(evidence[step], positions, near)
            ]

        parts = threads.even_parts(len(times), _STEP_FRAMES * _STEPS_AT_ONCE, _STEP_FRAMES)
        found = list(chain(*threads.for_each(within, parts)))
        return Course(*(np.array([fix[n] for fix in found]) for n in range(3)))

    def _evidence(self, onsets: Onsets, spacing: float) -> np.ndarray:
        """Return log odds (onsets, points), where over one. The onsets are in order of bins."""
        evidence, phases = np.empty((len(onsets), len(self.points)), "f4"), np.sign(onsets.vectors)
        delays = self.points @ self.axes

        def weigh(rows: slice) -> None:
            bins, firsts = np.unique(onsets.bins[rows], return_index=True)
            fits = np.empty(evidence[rows].shape, np.complex64)
            spans = pairwise([*firsts, len(fits)])
            for turns, span in zip(steering(bins * spacing, delays), spans, strict=True):
                np.dot(phases[rows][slice(*span)], turns.T, fits[slice(*span)])
            odds = odds_for(fits)
            odds /= odds.mean(axis=1, keepdims=True)
            np.log(np.maximum(odds, 1, out=odds), out=evidence[rows])

        threads.for_each(weigh, threads.even_parts(len(onsets), _ONSETS_AT_ONCE))
        return evidence


def _peaks(
    evidence: np.ndarray, positions: np.ndarray, near: np.ndarray
) -> Iterator[tuple[np.ndarray, float]]:
    """Yield the positions that best explain a step's onsets, and how much each explains."""
    for _ in range(_FIXES_A_STEP):
        gains = np.ones(len(evidence), np.float32) @ evidence
        if gains[best := gains.argmax()] < A_FIX:
            break
        weights = np.maximum(0, gains - 0.9 * gains[best]) * near[best]
        yield weights @ positions / weights.sum(), gains[best]
        evidence = np.maximum(0, evidence - evidence[:, near[best]].max(axis=1, keepdims=True))
