"""Where a source has been in the course of time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# The pace is read from so many seconds, and is taken to be kept up for as long in silence.
_PACE_SECONDS = 2.5
_STEADYING = 0.06  # square seconds: it draws the pace toward none where there is little to go on
_SMOOTHING_SECONDS = 0.5
_MOST_COMPARED = 500


@dataclass(frozen=True, eq=False)
class Course:
    """Positions at rising times. A still source needs only one."""

    times: np.ndarray
    positions: np.ndarray  # (times, dimensions)
    weights: np.ndarray

    @classmethod
    def still(cls, position: np.ndarray, time: float = 0) -> "Course":
        return cls(np.array([time]), position[None], np.ones(1))

    @classmethod
    def joined(cls, courses: Sequence["Course"]) -> "Course":
        parts = zip(*(course._parts() for course in courses), strict=True)
        whole = cls(*map(np.concatenate, parts))
        return whole[np.argsort(whole.times, kind="stable")]

    def __getitem__(self, which: np.ndarray | slice) -> "Course":
        return Course(*(part[which] for part in self._parts()))

    def _parts(self) -> tuple[np.ndarray, ...]:
        return self.times, self.positions, self.weights

    @property
    def moves(self) -> bool:
        return len(self.times) > 1

    def at(self, times: np.ndarray) -> np.ndarray:
        return np.stack([np.interp(times, self.times, each) for each in self.positions.T], axis=-1)

    def around(self, seconds: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the lags, positions and weights of each point's neighbours within `seconds`."""
        ends = np.searchsorted(self.times, self.times + seconds, "right")
        starts = np.searchsorted(self.times, self.times - seconds)
        rows = starts[:, None] + np.arange((ends - starts).max())
        inside, rows = rows < ends[:, None], rows.clip(max=len(self.times) - 1)
        lags = self.times[rows] - self.times[:, None]
        return lags, self.positions[rows], self.weights[rows] * inside

    def smoothed(self) -> "Course":
        lags, positions, weights = self.around(3 * _SMOOTHING_SECONDS)
        weights = weights * np.exp(-0.5 * (lags / _SMOOTHING_SECONDS) ** 2)
        means = (weights[:, None] @ positions)[:, 0] / weights.sum(axis=1, keepdims=True)
        return Course(self.times, means, self.weights)

    def heading(self, end: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the position and the velocity at its first point (0) or its last (-1)."""
        lags = self.times - self.times[end]
        near = np.abs(lags) <= _PACE_SECONDS
        lags, weights = lags[near], self.weights[near] / self.weights[near].sum()
        centre = weights @ lags
        spread = weights * (lags - centre)
        velocity = spread @ self.positions[near] / (spread @ lags + _STEADYING)
        return weights @ self.positions[near] - centre * velocity, velocity

    def landmarks(self, reach: float) -> np.ndarray:
        """Return a few of its positions, such that every other is within `reach` of one."""
        some = self[:: 1 + len(self.times) // _MOST_COMPARED]
        gaps = np.linalg.norm(some.positions[:, None] - some.positions, axis=2)
        chosen, left = [], some.weights.copy()
        while left.any():
            chosen.append(((gaps < reach) * (2 * reach - gaps) @ left).argmax())
            left[gaps[chosen[-1]] < reach] = 0
        return some.positions[chosen]


def carried(velocity: np.ndarray, seconds: float | np.ndarray) -> np.ndarray:
    """Return how far somebody is expected to go on in silence."""
    return velocity * np.clip(seconds, 0, _PACE_SECONDS)


def leap(earlier: Course, later: Course, seconds: float) -> float:
    """Return how far apart two courses stay in the silence between them, if each keeps its pace."""
    (start, leaving), (end, arriving) = earlier.heading(-1), later.heading(0)
    shares = np.linspace(0, 1, 9)[:, None]
    onward, back = carried(leaving, seconds * shares), carried(arriving, seconds * (1 - shares))
    return float(np.linalg.norm(start + onward - end + back, axis=1).min())
