"""Fits a clock to the changes of lag: a slowly wandering pace, and steps where samples are lost."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from unmingle.scene.clocks.clock import Clock
from unmingle.scene.clocks.comparing import WINDOW, Pair, middles, prints
from unmingle.scene.clocks.echoes import Evidence, evidence_of
from unmingle.scene.clocks.offset import LEAP, rough_clock, share_sound
from unmingle.scene.skew import LONGEST_DELAY

_KNOT_SECONDS, _MOST_KNOTS = 15, 1500
# What is expected, in seconds: the error of a perfect match, of a window's own delay, and the bend
# at a knot.
_MATCH_ERROR, _DELAY_ERROR, _BEND = 10e-6, 5e-3, 2e-6
_SHARPNESS = 6  # of the preference for like echoes: whoever sways passes the same place again
# The fit takes in pairs this many windows apart, in turn, so that it never has far to guess.
_REACHES = (4, 12, 48, np.inf)
_STRAY, _STRAY_PACE = 120e-6, 2e-6  # a pair fits within so many seconds, and this share of its span
_SMALLEST_STEP, _WITNESSES = 0.3e-3, 2  # seconds, and windows on each side that show it
_CONVINCING = 0.75  # of the usual likeness


class _Proof(NamedTuple):
    """What it takes to believe in a drift."""

    pairs: int
    change: float  # of the lag between the windows of a usual pair, in seconds
    gain: float  # that change over what the drift leaves of it


_DOUBTS = {
    "none": _Proof(2, 3e-6, 1.5),  # tapes that start apart
    "some": _Proof(4, 12e-6, 2.5),  # that start together
    # Those that also end together are most likely one recorder's. Somebody who leans slowly passes
    # for a drift, but only so far: then their echoes no longer match.
    "much": _Proof(4, 80e-6, 2.5),
}


def clock_of(pair: Pair) -> Clock | None:
    """Return the own tape's clock, or None if the tapes share too little sound.

    It has no drift unless the sound shows one, and the delays of the talkers lie around zero.
    """
    if (rough := rough_clock(pair)) is None:
        return None
    evidence = evidence_of(pair, rough.lags)
    apart = abs(rough.span[0]) > LONGEST_DELAY
    if apart and len(evidence.changes) < _DOUBTS["none"].pairs:
        return None
    clock = _fitted(evidence, _first_guess(evidence, rough))
    doubt = "none" if apart else "some" if pair.own.samples != pair.common.samples else "much"
    if len(clock.breaks) or _drifts(evidence, clock, doubt):
        evidence = evidence_of(pair, clock.lags)  # now the drift does not blur the windows
        clock = _fitted(evidence, clock)
        places = [_located(pair, clock, n) for n in range(len(clock.breaks))]
        clock = replace(clock, breaks=np.maximum.accumulate(np.array(places)))
    else:
        clock = Clock.steady(pair.own.seconds, clock.smooth.mean())
    return clock.later(_middle_delay(evidence, clock))


def in_step(pair: Pair) -> bool | None:
    """Whether two short tapes began together and share a clock. None if that cannot be told."""
    still = Clock.steady(pair.own.seconds)
    if not share_sound(pair, still.lags):
        return None
    evidence = evidence_of(pair, still.lags)
    clock = _fitted(evidence, _first_guess(evidence, still))
    if abs(_middle_delay(evidence, still)) > LONGEST_DELAY:
        return False
    if _drifts(evidence, clock, "much"):
        return False
    return None if _drifts(evidence, clock, "some") else True


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    if not len(values):
        return 0
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _trust(evidence: Evidence) -> np.ndarray:
    """Weigh the pairs: the best by how clear they are, and the others far less."""
    best = np.percentile(evidence.likeness, 95) if len(evidence.likeness) else 1
    return best**2 * (evidence.likeness / best) ** _SHARPNESS


def _misfits(evidence: Evidence, clock: Clock) -> np.ndarray:
    fitted = clock.lags(middles(evidence.later)) - clock.lags(middles(evidence.earlier))
    return evidence.changes - fitted


def _delays(evidence: Evidence, clock: Clock) -> np.ndarray:
    return evidence.lags - clock.lags(middles(evidence.clear))


def _middle_delay(evidence: Evidence, clock: Clock) -> float:
    """Return the delay halfway between those of the talkers on either side."""
    delays = _delays(evidence, clock)
    return float(np.percentile(delays, [10, 90]).mean()) if len(delays) else 0


def _drifts(evidence: Evidence, clock: Clock, doubt: str) -> bool:
    """Whether the clock's drift is real."""
    weights, proof = _trust(evidence) * (evidence.later - evidence.earlier), _DOUBTS[doubt]
    change = _median(np.abs(evidence.changes), weights)
    left = _median(np.abs(_misfits(evidence, clock)), weights)
    return len(weights) >= proof.pairs and change > max(proof.change, proof.gain * left)


def _first_guess(evidence: Evidence, rough: Clock) -> Clock:
    """Return a clock of one pace, with only the great steps of a rough one."""
    seconds, apart = rough.knots[-1], evidence.later - evidence.earlier
    near = apart <= max(_REACHES[0], apart.min(initial=0))
    pace = _median((evidence.changes / apart / WINDOW)[near], evidence.likeness[near] ** 2)
    knots = np.linspace(0, seconds, min(int(seconds / _KNOT_SECONDS) + 2, _MOST_KNOTS))
    great = np.abs(rough.steps) > LEAP
    return Clock(knots, rough.smooth[0] + pace * knots, rough.breaks[great], rough.steps[great])


def _fitted(evidence: Evidence, clock: Clock) -> Clock:
    apart = evidence.later - evidence.earlier
    for reach in _REACHES:
        weights = _trust(evidence) * (apart <= reach)
        for scale in (_STRAY, _STRAY / 3, _MATCH_ERROR):
            misfits = _misfits(evidence, clock)
            clock = _improved(evidence, clock, weights / (1 + (misfits / scale) ** 2) ** 2)
        if np.isfinite(reach):
            clock = _with_steps(evidence, clock, reach)
    real = np.abs(clock.steps) > _SMALLEST_STEP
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
    misfits = _misfits(evidence, clock)
    add(np.vstack([later, earlier]), np.vstack([plus, -minus]), misfits, weights / _MATCH_ERROR**2)
    delays = _delays(evidence, clock)
    add(*lag_in(evidence.clear), delays, 1 / (_DELAY_ERROR**2 + delays**2))
    bends = np.outer([1, -2, 1], np.ones(knots - 2))
    add(np.arange(3)[:, None] + np.arange(knots - 2), bends, -np.diff(clock.smooth, 2), _BEND**-2)
    change = np.linalg.solve(normal, pull)
    smooth, steps = change[:knots] + change[knots], np.diff(change[knots:])
    return replace(clock, smooth=clock.smooth + smooth, steps=clock.steps + steps)


def _with_steps(evidence: Evidence, clock: Clock, reach: float) -> Clock:
    """Add a step wherever the pairs that reach across agree on one."""
    used = evidence.later - evidence.earlier <= _REACHES[-2]
    earlier, later = evidence.earlier[used], evidence.later[used]
    slack, near = _STRAY + _STRAY_PACE * WINDOW * (later - earlier), later - earlier <= reach
    misfits, weights = _misfits(evidence, clock)[used], evidence.likeness[used] ** 4
    size = later.max(initial=0) + 1

    def across(votes: np.ndarray) -> np.ndarray:
        """Sum the votes of the pairs that span the end of each window."""
        return np.cumsum(np.bincount(earlier, votes, size) - np.bincount(later, votes, size))

    untried = near & (np.abs(misfits) > slack)
    while untried.any():
        fitting = np.abs(misfits) <= slack
        tally = across(weights * (untried - 2.0 * fitting))
        if tally[window := tally.argmax()] < 1e-9:
            break
        spanning = untried & (earlier <= window) & (window < later)
        step = _median(misfits[spanning], weights[spanning])
        agreeing = near & ~fitting & (np.abs(misfits - step) <= slack)
        tally = across(weights * (agreeing - 2.0 * fitting))
        inside = slice(earlier[spanning].min(), later[spanning].max())
        window = inside.start + tally[inside].argmax()
        affected = (earlier <= window) & (window < later)
        witnessed = _witnessed(evidence, clock, np.flatnonzero(used)[agreeing & affected])
        untried &= ~(spanning & agreeing)
        if tally[window] > 0 and witnessed and abs(step) > _SMALLEST_STEP:
            clock = clock.broken((window + 1) * WINDOW, step)
            misfits = misfits - step * affected
            untried &= np.abs(misfits) > slack
    return clock


def _witnessed(evidence: Evidence, clock: Clock, pairs: np.ndarray) -> bool:
    """Whether these pairs show a step, and not just one talker who follows another.

    Without echoes the two look alike, unless several talkers have stepped at once.
    """
    pairs = pairs[evidence.likeness[pairs] > _CONVINCING * np.median(evidence.likeness)]
    delays = _delays(evidence, clock)[np.searchsorted(evidence.clear, evidence.earlier[pairs])]
    if len(pairs) and np.ptp(np.percentile(delays, [20, 80])) < _SMALLEST_STEP:
        pairs = pairs[evidence.echoing[pairs]]
    return min(len(set(side[pairs])) for side in (evidence.earlier, evidence.later)) >= _WITNESSES


def _located(pair: Pair, clock: Clock, number: int) -> float:
    """Return the time of a step, from which lag the echoes in each frame near it fit."""
    time, step = clock.breaks[number], clock.steps[number]
    window = round(time / WINDOW)
    around = range(max(0, window - 30), min(window + 30, pair.windows))
    known = prints(pair.spectra(around, clock.lags))[0][np.abs(middles(around) - time) > WINDOW]
    times = np.arange(max(0, time - 2 * WINDOW), min(time + 2 * WINDOW, pair.own.seconds), 0.02)
    before = clock.lags(times) - step * (times >= time)

    def fits(lags: np.ndarray) -> np.ndarray:
        likeness = (prints(pair.phases(times, lags))[0] @ known.conj().T).real
        return likeness.max(axis=1, initial=0) ** 2

    return float(times[np.cumsum(fits(before) - fits(before + step)).argmax()])
