"""Finds where on the common tape a recorder's sound lies, to within the delays of a room."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from unmingle.core import fourier
from unmingle.scene.clocks.clock import Clock
from unmingle.scene.clocks.comparing import CLEAR, WINDOW, Lags, Pair, fixed, peaks
from unmingle.scene.clocks.tape import TICKS

LEAP = 0.06  # seconds: a change of lag that neither drift nor another talker explains

_SECTION = 16  # windows
_AGREEING, _AGREEMENT = 3, 0.01  # windows, and seconds
_PROBE_SECONDS = 300  # drift smears a longer envelope
_MOST_PROBES, _TRIED_LAGS, _TRIED_SECTIONS = 48, 8, 4
_SHARED = 0.25  # correlation of the envelopes; it must be higher where they overlap but briefly
_BRIEF_SECONDS, _WHILE_SECONDS = 6, 120
_AS_GOOD = 0.8  # of the best match
_LONGEST_PAUSE = 1200  # seconds
_FASTEST = 400e-6  # drift


def share_sound(pair: Pair, lags: Lags) -> bool:
    """Whether the tapes agree for a good while. One phrase or jingle in both is not enough."""
    parts = np.linspace(0, pair.own.seconds, int(pair.own.seconds / _WHILE_SECONDS) + 2)
    found = [pair.agreement(start, end, lags) for start, end in pairwise(parts)]
    longest = max((seconds for _, seconds in found), default=0)
    return any(
        agreement > _SHARED * min(2, 1 + _BRIEF_SECONDS / seconds)
        for agreement, seconds in found
        if seconds > longest / 2
    )


def _agreement(pair: Pair, windows: range, lag: float) -> float:
    return pair.agreement(windows.start * WINDOW, windows.stop * WINDOW, fixed(lag))[0]


def _confirmed(pair: Pair, windows: range, lag: float) -> float | None:
    """Return the lag near this one on which waveforms and envelopes agree, if they do."""
    delays, heights = peaks(pair.spectra(windows, fixed(lag)))
    delays = delays[heights > CLEAR]
    agreeing = np.abs(delays[:, None] - delays) < _AGREEMENT
    if agreeing.sum(axis=1).max(initial=0) < _AGREEING:
        return None
    lag += float(np.median(delays[agreeing[agreeing.sum(axis=1).argmax()]]))
    return lag if _agreement(pair, windows, lag) > _SHARED else None


def rough_clock(pair: Pair) -> Clock | None:
    """Return a clock with a step for each section, or None if the tapes share no sound."""
    starts = range(0, pair.windows, _SECTION)
    sections = [range(start, min(start + _SECTION, pair.windows)) for start in starts]
    if not (anchor := _anchor(pair, sections)):
        return None
    lags = dict([anchor])
    for onward in (range(anchor[0] + 1, len(sections)), range(anchor[0] - 1, -1, -1)):
        lag = anchor[1]
        for n in onward:
            if (found := _followed(pair, sections[n], lag)) is not None:
                lag = lags[n] = found
    known = sorted(lags)
    for before, n, after in zip(known, known[1:], known[2:], strict=False):
        # A leap that is undone at once was to sound that repeats.
        if before in lags and abs(lags[n] - lags[before]) > LEAP > abs(lags[after] - lags[before]):
            del lags[n]
    clock = Clock.steady(pair.own.seconds, lags[known[0]])
    for before, after in pairwise(sorted(lags)):
        step, silent = lags[after] - lags[before], sections[before + 1 : after + 1]
        if abs(step) > LEAP + _FASTEST * (len(silent) - 1) * _SECTION * WINDOW:
            between = range(sections[before].start, sections[after].stop)
            clock = clock.broken(_change(pair, between, lags[before], lags[after]) * WINDOW, step)
        else:  # over a long silence, drift adds up
            for section in silent:
                clock = clock.broken(section.start * WINDOW, step / len(silent))
    return clock if share_sound(pair, clock.lags) else None


def _anchor(pair: Pair, sections: list[range]) -> tuple[int, float] | None:
    """Return one section, and its lag."""
    seconds, whole = pair.own.seconds, (0, pair.common.seconds)
    probes = min(int(np.ceil(seconds / _PROBE_SECONDS)), _MOST_PROBES)
    matches = [
        (score, lag, probe)
        for probe in pairwise(np.linspace(0, seconds, probes + 1))
        for score, lag in _matches(pair, probe, whole, _TRIED_LAGS)
    ]
    best = max((score for score, *_ in matches), default=0)

    def promise(match: tuple[float, float, tuple[float, float]]) -> tuple[float, float]:
        """Where sound repeats, the lag that leaves the most in common is the likeliest."""
        score, lag, _ = match
        return (min(whole[1], seconds + lag) - max(0, lag)) * (score > _AS_GOOD * best), score

    tried = sorted(matches, key=promise, reverse=True)[:_TRIED_LAGS]
    for _, lag, (start, end) in [*tried, (0, 0.0, (0, seconds))]:
        first, last = np.array([max(start, -lag), min(end, whole[1] - lag)]) / (_SECTION * WINDOW)
        inside = range(int(first), min(int(last) + 1, len(sections)))
        liveliest = sorted(inside, key=lambda n: -_agreement(pair, sections[n], lag))
        for n in liveliest[:_TRIED_SECTIONS]:
            if (found := _confirmed(pair, sections[n], lag)) is not None:
                return n, found
    return None


def _followed(pair: Pair, windows: range, lag: float) -> float | None:
    """Return a section's lag, given its neighbour's. A recorder may have paused between them."""
    if (found := _confirmed(pair, windows, lag)) is not None:
        return found
    start, end = windows.start * WINDOW, windows.stop * WINDOW
    if not 0 < (start + end) / 2 + lag < pair.common.seconds:
        return None  # past the ends of the common tape, only sound that repeats could be found
    around = (start + lag - _LONGEST_PAUSE, end + lag + _LONGEST_PAUSE)
    best = next(_matches(pair, (start, end), around, 1), None)
    return _confirmed(pair, windows, best[1]) if best else None


def _matches(
    pair: Pair, probe: tuple[float, float], within: tuple[float, float], count: int
) -> Iterator[tuple[float, float]]:
    """Yield the scores and lags at which the envelopes of these spans of the tapes fit best."""
    (start, end), (first, last) = (
        [max(0, round(time * TICKS)) for time in span] for span in (probe, within)
    )
    own, common = pair.own.rises[:, start:end], pair.common.rises[:, first:last]
    if not (own.size and common.size):
        return
    shifts = np.arange(1 - own.shape[1], common.shape[1])
    size = fourier.size_from(len(shifts))
    cross = np.zeros(size // 2 + 1, np.complex64)
    for a, b in zip(common, own, strict=True):
        cross += fourier.rfft(a, size) * fourier.rfft(b, size).conj()
    overlaps = np.minimum(common.shape[1], shifts + own.shape[1]) - shifts.clip(0)
    scores = fourier.irfft(cross, size)[shifts] / np.sqrt(overlaps + 5 * TICKS)
    for _ in range(count):
        best = int(scores.argmax())
        yield float(scores[best]), (shifts[best] + first - start) / TICKS
        scores[max(0, best - 4) : best + 5] = 0


def _change(pair: Pair, windows: range, before: float, after: float) -> int:
    """Return the first window that belongs to the later of two lags."""

    def heights(lag: float) -> np.ndarray:
        parts = (windows[n : n + _SECTION] for n in range(0, len(windows), _SECTION))
        found = (peaks(pair.spectra(part, fixed(lag))) for part in parts)
        return np.concatenate([high * (np.abs(delays) < LEAP / 2) for delays, high in found])

    return windows.start + 1 + int(np.cumsum(heights(before) - heights(after)).argmax())
