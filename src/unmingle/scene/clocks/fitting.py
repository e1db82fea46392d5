"""Fits a clock to the changes of lag: a slowly wandering pace, and steps where samples are lost."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from unmingle.scene.clocks.clock import Clock
from unmingle.scene.clocks.comparing import WINDOW, middles
from unmingle.scene.clocks.echoes import Evidence, median
from unmingle.scene.clocks.offset import LEAP
from unmingle.scene.clocks.steps import SMALLEST_STEP, STRAY, with_steps

_KNOT_SECONDS, _MOST_KNOTS = 15, 1500
# What is expected, in seconds: the error of a perfect match, of a window's own delay, and the bend
# at a knot.
_MATCH_ERROR, _DELAY_ERROR, _BEND = 10e-6, 5e-3, 2e-6
# The fit takes in pairs this many windows apart, in turn, so that it never has far to guess.
_REACHES = (4, 12, 48, np.inf)


def first_guess(evidence: Evidence, rough: Clock) -> Clock:
    """Return a clock of one pace, with only the great steps of a rough one."""
    seconds, apart = rough.knots[-1], evidence.apart
    near = apart <= _REACHES[0]
    pace = median((evidence.changes / apart / WINDOW)[near], evidence.likeness[near] ** 2)
    knots = np.linspace(0, seconds, min(int(seconds / _KNOT_SECONDS) + 2, _MOST_KNOTS))
    great = np.abs(rough.steps) > LEAP
    return Clock(knots, rough.smooth[0] + pace * knots, rough.breaks[great], rough.steps[great])


def fitted(evidence: Evidence, clock: Clock) -> Clock:
    """Improve a clock, heeding each pair the less the worse it fits."""

    def refined(clock: Clock, reach: float) -> Clock:
        for scale in (STRAY, STRAY / 3, _MATCH_ERROR):
            heeded = (evidence.apart <= reach) / (1 + (evidence.misfits(clock) / scale) ** 2) ** 2
            clock = _improved(evidence, clock, evidence.trust * heeded)
        return clock

    for reach in _REACHES:
        smooth = refined(clock, reach)
        if (clock := with_steps(evidence, smooth, reach)) is not smooth:
            clock = refined(clock, reach)
    real = np.abs(clock.steps) > SMALLEST_STEP
    return replace(clock, breaks=clock.breaks[real], steps=clock.steps[real])


def _improved(evidence: Evidence, clock: Clock, weights: np.ndarray) -> Clock:
    """Take one step of weighted least squares, for the lag at each knot and in each run."""
    knots = len(clock.knots)
    size = knots + len(clock.breaks) + 1
    normal, pull = np.eye(size) / LEAP**2, np.zeros(size)

    def add(unknowns: np.ndarray, shares: np.ndarray, errors: np.ndarray, trust: ArrayLike) -> None:
        """Take in equations, each of a few unknowns with their shares: (few, equations)."""
        for unknown, share in zip(unknowns, np.multiply(trust, shares), strict=True):
            np.add.at(normal.ravel(), (size * unknown + unknowns).ravel(), (share * shares).ravel())
            np.add.at(pull, unknown, share * errors)

    def lag_in(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        times = middles(windows)
        place = np.interp(times, clock.knots, np.arange(knots))
        left = np.minimum(place.astype(int), knots - 2)
        run = knots + np.searchsorted(clock.breaks, times, "right")
        shares = [left + 1 - place, place - left, np.ones(len(times))]
        return np.array([left, left + 1, run]), np.array(shares)

    (later, plus), (earlier, minus) = lag_in(evidence.later), lag_in(evidence.earlier)
    misfits = evidence.misfits(clock)
    add(np.vstack([later, earlier]), np.vstack([plus, -minus]), misfits, weights / _MATCH_ERROR**2)
    delays = evidence.delays(clock)
    add(*lag_in(evidence.clear), delays, 1 / (_DELAY_ERROR**2 + delays**2))
    bends = np.outer([1, -2, 1], np.ones(knots - 2))
    add(np.arange(3)[:, None] + np.arange(knots - 2), bends, -np.diff(clock.smooth, 2), _BEND**-2)
    change = np.linalg.solve(normal, pull)
    smooth, steps = change[:knots] + change[knots], np.diff(change[knots:])
    return replace(clock, smooth=clock.smooth + smooth, steps=clock.steps + steps)
