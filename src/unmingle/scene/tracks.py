"""Strings fixes into tracks, and tells those that move from those that stay."""

from collections import defaultdict
from functools import cache
from itertools import combinations, pairwise

import numpy as np

from unmingle.scene.courses import Course, carried, leap
from unmingle.scene.fixes import A_FIX, ONE_PLACE

A_WORD = 300  # the weight of its fixes
_LONGEST_SILENCE = 4  # seconds for which a walker's pace says where they are
_SETTING_OFF = 0.16  # the pace, each second, of one who starts or stops in silence
_SHORTEST_WALK, _A_WALK = 0.4, 14  # its length, and the evidence for it
_RECENT_FIXES, _MOST_TRACKS = 16, 40


def _leeway(silence: float | np.ndarray) -> np.ndarray:
    """Return how far from where they were expected somebody may be, after so many seconds."""
    return ONE_PLACE + _SETTING_OFF * np.minimum(silence, 1.5) * (silence < _LONGEST_SILENCE)


class _Growing:
    """Tracks as they are strung. Each has the number of the fix that began it."""

    def __init__(self, fixes: Course) -> None:
        self._fixes, self.members = fixes, defaultdict[int, list[int]](list)
        self.weights, self._heard = np.zeros((2, len(fixes.times)))
        self._headings = np.zeros((2, *fixes.positions.shape))

    def add(self, track: int, fix: int) -> None:
        self.members[track].append(fix)
        self.weights[track] += self._fixes.weights[fix]
        self._heard[track] = self._fixes.times[fix]
        recent = self._fixes[np.array(self.members[track][-_RECENT_FIXES:])]
        self._headings[:, track] = recent.heading(-1)

    def misses(self, tracks: list[int], step: Course) -> np.ndarray:
        """Return how unlikely each of a step's fixes is to be each track's next."""
        silence = step.times[0] - self._heard[tracks, None]
        position, velocity = self._headings[:, tracks]
        expected = position + carried(velocity, silence) * (silence < _LONGEST_SILENCE)
        gaps = np.linalg.norm(step.positions - expected[:, None], axis=2)
        # Of two tracks that both fit, the one that is better known and was heard lately wins.
        doubt = silence / (silence + _LONGEST_SILENCE)
        doubt += A_WORD / (A_WORD + self.weights[tracks, None])
        return np.where(gaps < _leeway(silence), gaps / ONE_PLACE + doubt, np.inf)


def _strung(fixes: Course) -> list[Course]:
    """Give each fix to the track that expects it most, or else to a new one."""
    growing, tracks = _Growing(fixes), list[int]()
    firsts = np.unique(fixes.times, return_index=True)[1].tolist()
    for first, last in pairwise([*firsts, len(fixes.times)]):
        step, waiting = fixes[first:last], list(range(first, last))
        misses = growing.misses(tracks, step) + A_FIX / step.weights
        while misses.min(initial=np.inf) < np.inf:
            n, fix = divmod(int(misses.argmin()), last - first)
            growing.add(tracks[n], first + fix)
            misses[n] = misses[:, fix] = np.inf
            waiting.remove(first + fix)
        tracks = sorted(tracks, key=lambda n: -growing.weights[n])[:_MOST_TRACKS] + waiting
        for fix in waiting:
            growing.add(fix, fix)
    return [fixes[np.array(growing.members[n])] for n in tracks if growing.weights[n] > A_WORD / 4]


def _apart(first: Course, second: Course) -> float:
    """Return less than one for tracks of one source. The second begins later."""
    silence = second.times[0] - first.times[-1]
    if silence > 0:
        return float(leap(first, second, silence) / _leeway(silence + 0.5))
    both = second[second.times <= first.times[-1]]
    gaps = np.linalg.norm(both.positions - first.at(both.times), axis=1)
    return float(np.average(gaps, weights=both.weights) / _leeway(0.5))


def tracks_of(fixes: Course) -> list[Course]:
    """Return tracks, with those joined that run side by side or whose pace leads to another."""
    tracks, apart = _strung(fixes), cache(_apart)
    while len(tracks) > 1:
        tracks.sort(key=lambda track: track.times[0])
        pair = min(combinations(tracks, 2), key=lambda pair: apart(*pair))
        if apart(*pair) > 1:
            break
        tracks = [Course.joined(pair), *(track for track in tracks if track not in pair)]
    return tracks


def has_moved(track: Course) -> bool:
    """Whether it was heard all along some way. Neighbours in turn are heard only at its ends."""
    return any(_walking(*track.around(seconds)).max() > _A_WALK for seconds in (1, 2, 4, 8))


def _walking(lags: np.ndarray, positions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return how much better each row of fixes fits an even walk than any two places in turn."""
    totals = weights.sum(axis=1)
    shares = weights / totals[:, None]
    lags, offsets = lags - np.vecdot(shares, lags)[:, None], positions - shares[:, None] @ positions
    # The variances that the two explain.
    even = np.sum(((shares * lags)[:, None] @ offsets) ** 2, axis=(1, 2))
    even /= np.vecdot(shares, lags**2) + 1e-9
    early, pulls = shares.cumsum(axis=1), np.cumsum(shares[..., None] * offsets, axis=1)
    stepped = np.max(np.sum(pulls**2, axis=2) / (np.abs(early * (1 - early)) + 1e-6), axis=1)
    return totals * (even - stepped) * (even > _SHORTEST_WALK**2 / 12)
