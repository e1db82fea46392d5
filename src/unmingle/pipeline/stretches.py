"""Cuts a recording where recorders start and stop, so that a block has the same ones throughout."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, groupby, pairwise
from typing import IO

import numpy as np

from unmingle.io.audio import Source
from unmingle.io.recorders.opening import Gathered
from unmingle.io.recorders.timeline import Timeline
from unmingle.pipeline.blocks import (
    FADE_SECONDS,
    MARGIN_SECONDS,
    SLACK,
    Block,
    blocks_of,
    usual_seconds,
)
from unmingle.pipeline.spool import Spool

_NEIGHBOURING_SECONDS = 8  # that a stretch is learnt together with, if its recorders heard them
# The highest rate sets the pace for all, so long recordings take shorter blocks to save memory.
_MOST_SAMPLES, _SHORTEST_SECONDS = 5_000_000, 30
# A recorder that misses less than this, at an end or in between, counts as running.
_LATE_SECONDS, _GAP_SECONDS = 0.05, 0.25


@dataclass(frozen=True)
class _Stretch:
    rows: np.ndarray  # whether each channel is in use
    own: tuple[float, float]  # seconds, between its joins
    heard: tuple[float, float]  # for how long all of those recorders ran without a break


def block_seconds(source: Source, microphones: int) -> float:
    """Return the usual length of a block."""
    usual = usual_seconds(microphones, source.rate)
    if not isinstance(source, Gathered) or source.stated_seconds <= usual * (1 + SLACK):
        return usual
    return min(usual, max(_SHORTEST_SECONDS, _MOST_SAMPLES / (microphones * source.rate)))


def blocks_in(source: Source, seconds: float) -> Iterator[Block]:
    """Yield a recording's blocks. Those with the most recorders come first, to set the seats."""
    if not isinstance(source, Gathered):
        yield from blocks_of(source.blocks, source.rate, seconds)
        return
    ranked = sorted(
        enumerate(_stretches(source.timeline)),
        key=lambda each: (-each[1].rows.sum(), each[1].own[0] - each[1].own[1]),
    )
    for number, stretch in ranked:
        absent = tuple(np.flatnonzero(~stretch.rows).tolist())
        for block in _blocks(source.timeline, stretch, seconds):
            yield replace(block, stretch=number, absent=absent)


def _stretches(timeline: Timeline) -> list[_Stretch]:
    length, half = timeline.samples / timeline.rate, FADE_SECONDS / 2
    files = [(rows, _bridged(spans, length)) for rows, spans in timeline.running()]
    # A recorder is faded in after its start, and out before its end.
    edges = np.concatenate([(spans + np.array([half, -half])).ravel() for _, spans in files])
    inner = np.unique(edges[np.isfinite(edges)].clip(half + _LATE_SECONDS, length - half))
    joins = [0, *(inner if length > FADE_SECONDS + _LATE_SECONDS else ()), length]

    def company(start: float, end: float) -> tuple[tuple[bool, ...], tuple[float, float]]:
        """Return who ran throughout a span and its fades, and how far that goes on around it."""
        rows, first, last = np.zeros(timeline.channels, bool), 0.0, length
        for own, spans in files:
            for on, off in spans + 1e-9 * np.array([-1, 1]):
                if on <= max(start - half, 0) and min(end + half, length) <= off:
                    rows[own], first, last = True, max(first, on), min(last, off)
        return tuple(rows), (first, last)

    # Fades must not overlap, so the shortest stretches go to the neighbour with fewer recorders.
    while len(joins) > 3:
        n = 1 + int(np.argmin(np.diff(joins[1:-1])))
        if joins[n + 1] - joins[n] > FADE_SECONDS + 1 / timeline.rate:
            break
        before, after = (sum(company(joins[k], joins[k + 2])[0]) for k in (n - 1, n))
        lost = [sum(company(joins[k], joins[k + 1])[0]) for k in (n - 1, n + 1)]
        del joins[n if lost[0] - before <= lost[1] - after else n + 1]
    stretches = []
    for (rows, heard), spans in groupby(pairwise(joins), lambda span: company(*span)):
        starts, ends = zip(*spans, strict=True)
        stretches.append(_Stretch(np.array(rows), (starts[0], ends[-1]), heard))
    return stretches


def _bridged(spans: np.ndarray, length: float) -> np.ndarray:
    """Join spans across slips, and let those that nearly reach an end go on for ever."""
    apart = spans[1:, 0] - spans[:-1, 1] > _GAP_SECONDS
    starts, ends = spans[np.r_[True, apart], 0], spans[np.r_[apart, True], 1]
    inside = (ends > _LATE_SECONDS) & (starts < length - _LATE_SECONDS)
    starts[starts < _LATE_SECONDS], ends[ends > length - _LATE_SECONDS] = -np.inf, np.inf
    return np.c_[starts, ends][inside]


def _blocks(timeline: Timeline, stretch: _Stretch, seconds: float) -> Iterator[Block]:
    rate, (start, end), (earliest, latest) = timeline.rate, stretch.own, stretch.heard
    length = end - start + 2 * MARGIN_SECONDS
    if stretch.rows.sum() > 1:
        length = max(length, min(end - start + _NEIGHBOURING_SECONDS, seconds))
    begin = max(earliest, min((start + end - length) / 2, latest - length))
    first, last = round(begin * rate), round(min(begin + length, latest) * rate)
    before = round(start * rate) if start else None
    after = round(end * rate) if round(end * rate) < timeline.samples else None
    if (inner := (last - first) / rate - 2 * MARGIN_SECONDS) > seconds * (1 + SLACK):
        seconds = inner / np.ceil(inner / seconds)  # so that the last block repeats nothing
    with closing(timeline.read(first, last, stretch.rows)) as pieces:
        for block in blocks_of(pieces, rate, seconds):
            at = first + block.start
            joins = (
                block.joins[0] or (before and before - at),
                block.joins[1] or (after and after - at),
            )
            yield replace(block, start=at, joins=joins)


class Spools:
    """The blocks' tracks, to read back in the order of time although stretches came in another."""

    def __init__(self, scratch: Callable[[], IO[bytes]]) -> None:
        self._scratch, self._spools = scratch, dict[int, Spool]()

    def add(self, part: np.ndarray, block: Block) -> None:
        self._spools.setdefault(block.stretch, Spool(self._scratch)).add(part, block.final)

    def __iter__(self) -> Iterator[np.ndarray]:
        return chain.from_iterable(self._spools[number] for number in sorted(self._spools))

    def close(self) -> None:
        for spool in self._spools.values():
            spool.close()
