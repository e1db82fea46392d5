"""Strings fixes into tracks, and tells those that move from those that stay."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations

import numpy as np

from unmingle.scene.courses import Course, carried, leap
from unmingle.scene.fixes import A_FIX, ONE_PLACE

A_WORD = 300  # the weight of its fixes
_LONGEST_SILENCE = 4  # seconds for which a walker's pace says where they are
_SETTING_OFF = 0.16  # the pace, each second, of one who starts or stops in silence
_SHORTEST_WALK = 0.4
_RECENT_FIXES, _MOST_TRACKS = 16, 40


def _leeway(silence: float) -> float:
    """Return how far from where they were expected somebody may be, after so many seconds."""
    return ONE_PLACE + _SETTING_OFF * min(silence, 1.5) * (silence < _LONGEST_SILENCE)


@dataclass
class _Growing:
    fixes: list[Course] = field(default_factory=list)
    weight: float = 0

    def add(self, fix: Course) -> None:
        self.fixes.append(fix)
        self.weight += fix.weights[0]
        self._position, self._velocity = Course.joined(self.fixes[-_RECENT_FIXES:]).heading(-1)

    def misses(self, step: Course) -> np.ndarray:
        """Return how unlikely each of a step's fixes is to be its next."""
        silence = step.times[0] - self.fixes[-1].times[0]
        expected = self._position + carried(self._velocity, silence) * (silence < _LONGEST_SILENCE)
        gaps = np.linalg.norm(step.positions - expected, axis=1)
        # Of two tracks that both fit, the one that is better known and was heard lately wins.
        doubt = silence / (silence + _LONGEST_SILENCE) + A_WORD / (A_WORD + self.weight)
        return np.where(gaps < _leeway(silence), gaps / ONE_PLACE + doubt, np.inf)


def _strung(steps: Iterable[Course]) -> list[Course]:
    """Give each fix to the track that expects it most, or else to a new one."""
    tracks: list[_Growing] = []
    for step in steps:
        count = len(step.times)
        misses = np.reshape([track.misses(step) for track in tracks], (-1, count))
        misses, waiting = misses + A_FIX / step.weights, set(range(count))
        while np.isfinite(misses).any():
            n, fix = divmod(int(misses.argmin()), count)
            tracks[n].add(step[fix : fix + 1])
            misses[n] = misses[:, fix] = np.inf
            waiting.remove(fix)
        tracks = sorted(tracks, key=lambda track: -track.weight)[:_MOST_TRACKS]
        for fix in waiting:
            tracks.append(_Growing())
            tracks[-1].add(step[fix : fix + 1])
    return [Course.joined(track.fixes) for track in tracks if track.weight > A_WORD / 4]


def _apart(first: Course, second: Course) -> float:
    """Return less than one for tracks of one source. The second begins later."""
    silence = second.times[0] - first.times[-1]
    if silence > 0:
        return leap(first, second, silence) / _leeway(silence)
    both = second[second.times <= first.times[-1]]
    gaps = np.linalg.norm(both.positions - first.at(both.times), axis=1)
    return float(np.average(gaps, weights=both.weights) / _leeway(0.5))


def tracks_of(steps: Iterable[Course]) -> list[Course]:
    """Return tracks, with those joined that run side by side or whose pace leads to another."""
    tracks, apart = _strung(steps), cache(_apart)
    while len(tracks) > 1:
        tracks.sort(key=lambda track: track.times[0])
        pair = min(combinations(tracks, 2), key=lambda pair: apart(*pair))
        if apart(*pair) > 1:
            break
        tracks = [Course.joined(pair), *(track for track in tracks if track not in pair)]
    return tracks


def has_moved(track: Course) -> bool:
    """Whether it was heard all along some way. Neighbours in turn are heard only at its ends."""
    return any(_walks(*track.around(seconds)).any() for seconds in (1, 2, 4, 8))


def _walks(lags: np.ndarray, positions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return whether each row of fixes lies along a line, at an even pace."""
    shares = weights / weights.sum(axis=1, keepdims=True)
    lags = lags - np.vecdot(shares, lags)[:, None]
    offsets, spread = positions - shares[:, None] @ positions, np.vecdot(shares, lags**2) + 1e-9
    velocities = (shares * lags)[:, None] @ offsets / spread[:, None, None]
    steady = np.sum(velocities**2, axis=(1, 2)) * spread  # the variance that the line explains
    scatter = np.vecdot(shares, np.sum(offsets**2, axis=2)) - steady
    halfway = weights * (np.abs(np.vecdot(offsets, velocities)).T < steady / spread**0.5 / 2).T
    heard = (halfway.sum(axis=1) > A_WORD / 2) & (np.count_nonzero(halfway, axis=1) > 2)
    return heard & (steady > _SHORTEST_WALK**2 / 12) & (scatter < steady / 6)
