"""Finds where a recorder has lost samples."""

import numpy as np

from unmingle.scene.clocks.clock import Clock
from unmingle.scene.clocks.comparing import WINDOW, Pair, middles, prints
from unmingle.scene.clocks.echoes import Evidence, median

SMALLEST_STEP = 0.3e-3
STRAY, _STRAY_PACE = 120e-6, 2e-6  # a pair fits within so many seconds, and this share of its span

_VETO = 48  # pairs up to so many windows apart that fit as they are always speak against a step
_WITNESSES = 2  # windows on each side
_CONVINCING = 0.75  # of the usual likeness


def with_steps(evidence: Evidence, clock: Clock, reach: float) -> Clock:
    """Add a step wherever the pairs that span it, up to `reach` windows apart, agree on one."""
    used = evidence.apart <= max(reach, _VETO)
    earlier, later = evidence.earlier[used], evidence.later[used]
    slack, near = STRAY + _STRAY_PACE * WINDOW * (later - earlier), later - earlier <= reach
    misfits, weights = evidence.misfits(clock)[used], evidence.likeness[used] ** 4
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
        step = median(misfits[spanning], weights[spanning])
        agreeing = near & ~fitting & (np.abs(misfits - step) <= slack)
        tally = across(weights * (agreeing - 2.0 * fitting))
        inside = slice(earlier[spanning].min(), later[spanning].max())
        window = inside.start + tally[inside].argmax()
        affected = (earlier <= window) & (window < later)
        witnessed = _witnessed(evidence, clock, np.flatnonzero(used)[agreeing & affected])
        untried &= ~(spanning & agreeing)
        if tally[window] > 0 and witnessed and abs(step) > SMALLEST_STEP:
            clock = clock.broken((window + 1) * WINDOW, step)
            misfits = misfits - step * affected
            untried &= np.abs(misfits) > slack
    return clock


def _witnessed(evidence: Evidence, clock: Clock, pairs: np.ndarray) -> bool:
    """Whether these pairs show a step, and not just one talker who follows another.

    Without echoes the two look alike, unless several talkers have stepped at once.
    """
    pairs = pairs[evidence.likeness[pairs] > _CONVINCING * np.median(evidence.likeness)]
    delays = evidence.delays(clock)[np.searchsorted(evidence.clear, evidence.earlier[pairs])]
    if len(pairs) and np.ptp(np.percentile(delays, [20, 80])) < SMALLEST_STEP:
        pairs = pairs[evidence.echoing[pairs]]
    return min(len(set(side[pairs])) for side in (evidence.earlier, evidence.later)) >= _WITNESSES


def located(pair: Pair, clock: Clock, number: int) -> float:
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
