"""Fits a clock to the changes of lag: a slowly wandering pace, and steps where samples are lost."""

from dataclasses import replace

import numpy as np

from unmingle.scene.clocks.clock import Clock
from unmingle.scene.clocks.comparing import WINDOW, Pair, middles, prints
from unmingle.scene.clocks.echoes import Evidence, evidence_of
from unmingle.scene.clocks.offset import LEAP, confirmed, rough_clock
from unmingle.scene.skew import LONGEST_DELAY

_KNOT_SECONDS = 15
# What is expected, in seconds: the error of a perfect match, of a window's own delay, and the bend
# at a knot.
_MATCH_ERROR, _DELAY_ERROR, _BEND = 10e-6, 5e-3, 1e-6
_SHARPNESS = 6  # of the preference for like echoes: whoever sways passes the same place again
# The fit takes in pairs this many windows apart, in turn, so that it never has far to guess.
_REACHES = (4, 12, 48, np.inf)
_STRAY, _STRAY_PACE = 120e-6, 2e-6  # a pair fits within so many seconds, and this share of its span
_SMALLEST_STEP, _WITNESSES = 0.3e-3, 2  # seconds, and windows on each side that show it
_EXPLAINED, _FINEST = 2.5, 2e-6  # a drift is real if it leaves errors so many times smaller


def clock_of(pair: Pair) -> Clock | None:
    """Return the own tape's clock, or None if the tapes share no sound.

    It has no drift unless that is beyond doubt, and the delays of the talkers lie around zero.
    """
    if (rough := rough_clock(pair)) is None:
        return None
    evidence = evidence_of(pair, rough.lags)
    clock = _fitted(evidence, _first_guess(evidence, rough))
    if len(clock.breaks) or _drifts(evidence, clock):
        evidence = evidence_of(pair, clock.lags)  # now the drift does not blur the windows
        clock = _fitted(evidence, clock)
        places = [_located(pair, clock, n) for n in range(len(clock.breaks))]
        clock = replace(clock, breaks=np.maximum.accumulate(np.array(places)))
    else:
        clock = Clock.steady(pair.own.seconds, clock.smooth.mean())
    return clock.later(_middle_delay(evidence, clock))


def in_step(pair: Pair) -> bool | None:
    """Whether two short tapes began together and share a clock. None if that cannot be told."""
    if confirmed(pair, range(pair.windows), 0) is None:
        return None
    still = Clock.steady(pair.own.seconds)
    evidence = evidence_of(pair, still.lags)
    clock = _fitted(evidence, _first_guess(evidence, still))
    near = abs(_middle_delay(evidence, still)) < LONGEST_DELAY
    return near and not (len(clock.breaks) or _drifts(evidence, clock))


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    if not len(values):
        return 0
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _misfits(evidence: Evidence, clock: Clock) -> np.ndarray:
    fitted = clock.lags(middles(evidence.later)) - clock.lags(middles(evidence.earlier))
    return evidence.changes - fitted


def _middle_delay(evidence: Evidence, clock: Clock) -> float:
    """Return the delay halfway between those of the talkers on either side."""
    delays = evidence.lags - clock.lags(middles(evidence.clear))
    return float(np.percentile(delays, [10, 90]).mean()) if len(delays) else 0


def _drifts(evidence: Evidence, clock: Clock) -> bool:
    weights = evidence.likeness**_SHARPNESS * (evidence.later - evidence.earlier)
    left = _median(np.abs(_misfits(evidence, clock)), weights)
    return _median(np.abs(evidence.changes), weights) > _EXPLAINED * max(left, _FINEST)


def _first_guess(evidence: Evidence, rough: Clock) -> Clock:
    """Return a clock of one pace, with only the great steps of a rough one."""
    seconds, apart = rough.knots[-1], evidence.later - evidence.earlier
    near = apart <= max(_REACHES[0], apart.min(initial=0))
    pace = _median((evidence.changes / apart / WINDOW)[near], evidence.likeness[near] ** 2)
    knots = np.linspace(0, seconds, int(np.ceil(seconds / _KNOT_SECONDS)) + 1)
    great = np.abs(rough.steps) > LEAP
    return Clock(knots, rough.smooth[0] + pace * knots, rough.breaks[great], rough.steps[great])


def _fitted(evidence: Evidence, clock: Clock) -> Clock:
    apart = evidence.later - evidence.earlier
    slack = _STRAY + _STRAY_PACE * WINDOW * apart
    for reach in _REACHES:
        weights = evidence.likeness**_SHARPNESS * (apart <= reach)
        for scale in (_STRAY, _STRAY / 3, _MATCH_ERROR):
            misfits = _misfits(evidence, clock)
            clock = _improved(evidence, clock, weights / (1 + (misfits / scale) ** 2) ** 2)
        if np.isfinite(reach):
            clock = _with_steps(evidence, clock, apart <= reach, slack)
    real = np.abs(clock.steps) > _SMALLEST_STEP
    return replace(clock, breaks=clock.breaks[real], steps=clock.steps[real])


def _improved(evidence: Evidence, clock: Clock, weights: np.ndarray) -> Clock:
    """Take one step of weighted least squares, for the lag at each knot and in each run."""
    import scipy.sparse.linalg  # slow to import, and a single file never needs it

    knots, runs = len(clock.knots), len(clock.breaks) + 1

    def design(windows: np.ndarray) -> scipy.sparse.csr_array:
        times = middles(windows)
        place = np.interp(times, clock.knots, np.arange(knots))
        left = np.minimum(place.astype(int), knots - 2)
        columns = np.c_[left, left + 1, knots + np.searchsorted(clock.breaks, times, "right")]
        shares = np.c_[left + 1 - place, place - left, np.ones(len(times))]
        entries = (shares.ravel(), columns.ravel(), 3 * np.arange(len(times) + 1))
        return scipy.sparse.csr_array(entries, (len(times), knots + runs))

    delays = evidence.lags - clock.lags(middles(evidence.clear))
    bends = scipy.sparse.diags_array([1.0, -2, 1], offsets=[0, 1, 2], shape=(knots, knots + runs))
    terms = [
        (
            design(evidence.later) - design(evidence.earlier),
            _misfits(evidence, clock),
            weights / _MATCH_ERROR**2,
        ),
        (design(evidence.clear), delays, 1 / (_DELAY_ERROR**2 + delays**2)),
        (bends.tocsr()[:-2], -np.diff(clock.smooth, 2), np.full(knots - 2, _BEND**-2)),
    ]
    normal, pull = scipy.sparse.eye_array(knots + runs) / LEAP**2, np.zeros(knots + runs)
    for rows, errors, trust in terms:
        normal, pull = normal + rows.T @ (rows * trust[:, None]), pull + rows.T @ (trust * errors)
    change = scipy.sparse.linalg.spsolve(normal.tocsc(), pull)
    smooth, steps = change[:knots] + change[knots], np.diff(change[knots:])
    return replace(clock, smooth=clock.smooth + smooth, steps=clock.steps + steps)


def _with_steps(evidence: Evidence, clock: Clock, used: np.ndarray, slack: np.ndarray) -> Clock:
    """Add a step wherever the pairs that reach across agree on one."""
    earlier, later, slack = evidence.earlier[used], evidence.later[used], slack[used]
    misfits, weights = _misfits(evidence, clock)[used], evidence.likeness[used] ** 4
    size = later.max(initial=0) + 1

    def across(votes: np.ndarray) -> np.ndarray:
        """Sum the votes of the pairs that span the end of each window."""
        return np.cumsum(np.bincount(earlier, votes, size) - np.bincount(later, votes, size))

    untried = np.abs(misfits) > slack
    while untried.any():
        fitting = np.abs(misfits) <= slack
        tally = across(weights * (untried - 2.0 * fitting))
        if tally[window := tally.argmax()] < 1e-9:
            break
        spanning = untried & (earlier <= window) & (window < later)
        step = _median(misfits[spanning], weights[spanning])
        agreeing = ~fitting & (np.abs(misfits - step) <= slack)
        tally = across(weights * (agreeing - 2.0 * fitting))
        inside = slice(earlier[spanning].min(), later[spanning].max())
        window = inside.start + tally[inside].argmax()
        affected = (earlier <= window) & (window < later)
        witnesses = min(len(set(side[agreeing & affected])) for side in (earlier, later))
        untried &= ~(spanning & agreeing)
        if tally[window] > 0 and witnesses >= _WITNESSES and abs(step) > _SMALLEST_STEP:
            clock = clock.broken((window + 1) * WINDOW, step)
            misfits = misfits - step * affected
            untried &= np.abs(misfits) > slack
    return clock


def _located(pair: Pair, clock: Clock, number: int) -> float:
    """Return the time of a step, from which lag the echoes in each frame near it fit."""
    time, step = clock.breaks[number], clock.steps[number]
    window = round(time / WINDOW)
    around = range(max(0, window - 30), min(window + 30, pair.windows))
    known = prints(pair.spectra(around, clock.lags))[np.abs(middles(around) - time) > WINDOW]
    times = np.arange(max(0, time - 2 * WINDOW), min(time + 2 * WINDOW, pair.own.seconds), 0.02)
    before = clock.lags(times) - step * (times >= time)

    def fits(lags: np.ndarray) -> np.ndarray:
        likeness = (prints(pair.phases(times, lags)) @ known.conj().T).real
        return likeness.max(axis=1, initial=0) ** 2

    return float(times[np.cumsum(fits(before) - fits(before + step)).argmax()])
