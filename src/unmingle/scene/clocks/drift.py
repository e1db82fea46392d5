"""A recorder's clock, from start to finish: roughly by envelopes, and then finely by echoes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unmingle.scene.clocks.clock import Clock
from unmingle.scene.clocks.comparing import Pair
from unmingle.scene.clocks.echoes import Evidence, evidence_of, median
from unmingle.scene.clocks.fitting import first_guess, fitted
from unmingle.scene.clocks.offset import rough_clock, share_sound
from unmingle.scene.clocks.steps import located
from unmingle.scene.skew import LONGEST_DELAY


class _Proof(NamedTuple):
    """What it takes to believe in a drift."""

    pairs: int
    change: float  # of the lag between the windows of a usual pair, in seconds
    gain: float  # that change over what the drift leaves of it


# For tapes that start apart, that start together, and that also end together. Those are most likely
# one recorder's. Somebody who leans slowly passes for a drift, but only so far: then their echoes
# no longer match.
_APART, _TOGETHER, _TWINS = _Proof(2, 3e-6, 1.5), _Proof(4, 12e-6, 2.5), _Proof(4, 80e-6, 2.5)


def clock_of(pair: Pair) -> Clock | None:
    """Return the own tape's clock, or None if the tapes share too little sound.

    It has no drift unless the sound shows one, and the delays of the talkers lie around zero.
    """
    if (rough := rough_clock(pair)) is None:
        return None
    evidence = evidence_of(pair, rough.lags)
    apart = abs(rough.span[0]) > LONGEST_DELAY
    if apart and len(evidence.changes) < _APART.pairs:
        return None
    clock = fitted(evidence, first_guess(evidence, rough))
    proof = _APART if apart else _TOGETHER if pair.own.samples != pair.common.samples else _TWINS
    if len(clock.breaks) or _drifts(evidence, clock, proof):
        evidence = evidence_of(pair, clock.lags)  # now the drift does not blur the windows
        clock = fitted(evidence, clock)
        places = [located(pair, clock, n) for n in range(len(clock.breaks))]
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
    clock = fitted(evidence, first_guess(evidence, still))
    if abs(_middle_delay(evidence, still)) > LONGEST_DELAY:
        return False
    if _drifts(evidence, clock, _TWINS):
        return False
    return None if _drifts(evidence, clock, _TOGETHER) else True


def _middle_delay(evidence: Evidence, clock: Clock) -> float:
    """Return the delay halfway between those of the talkers on either side."""
    delays = evidence.delays(clock)
    return float(np.percentile(delays, [10, 90]).mean()) if len(delays) else 0


def _drifts(evidence: Evidence, clock: Clock, proof: _Proof) -> bool:
    """Whether the clock's drift is real."""
    weights = evidence.trust * evidence.apart
    change = median(np.abs(evidence.changes), weights)
    left = median(np.abs(evidence.misfits(clock)), weights)
    return len(weights) >= proof.pairs and change > max(proof.change, proof.gain * left)
