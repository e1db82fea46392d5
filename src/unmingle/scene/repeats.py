"""Finds what a block holds more than once, as when sound is played in a loop."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_PASSAGE, _STEP = 128, 2  # frames that are compared at once, and between the places tried
_MARKS = 16  # random sums that stand for a spectrum
_SWELL = np.sin(np.arange(0.5, 12) * np.pi / 6).astype(np.float32)  # passes changes over 100 ms
_ALIKE = 0.75  # a correlation. Copies reach 0.9, even between two steps; speech alone, about 0.5.


def _passages(powers: np.ndarray) -> np.ndarray:
    """Return a unit vector for the passage from each step: how its harmonics come and go."""
    lines = np.diff(np.log(powers), 2, axis=0)
    marks = lines.T @ np.random.default_rng(0).standard_normal((len(lines), _MARKS), np.float32)
    swells = sliding_window_view(marks, len(_SWELL), axis=0)[::_STEP] @ _SWELL
    passages = sliding_window_view(swells, _PASSAGE // _STEP, axis=0).mT[:, ::2]
    passages = passages.reshape(len(passages), -1)
    passages /= np.sqrt(np.vecdot(passages, passages))[:, None] + 1e-9
    return passages


def _matches(powers: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield the first frame of each passage that was heard before, and how many frames before."""
    passages, steps = _passages(powers), _PASSAGE // _STEP
    likeness = passages[steps::steps] @ passages.T
    for start, row in zip(range(steps, len(passages), steps), likeness, strict=True):
        match = int(row[: start - steps + 1].argmax())
        if row[match] > _ALIKE:
            yield _STEP * start, _STEP * (start - match)


def first_heard(powers: np.ndarray) -> np.ndarray:
    """Return the frame that each of powers (bins, frames) first sounded in; NaN if only once."""
    firsts = np.arange(powers.shape[1])
    for start, lag in _matches(powers) if len(firsts) > 2 * _PASSAGE else ():
        # A copy may begin and end within the passages on either side.
        copies = np.arange(max(lag, start - _PASSAGE), min(len(firsts), start + 2 * _PASSAGE))
        firsts[copies] = copies - lag
    while (firsts[firsts] < firsts).any():
        firsts = firsts[firsts]
    return np.where(np.bincount(firsts)[firsts] > 1, firsts, np.nan).astype(np.float32)
