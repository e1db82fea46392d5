"""Sorts files into recorders, and gives each recorder its clock."""

import io
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO

import numpy as np

from unmingle.core.errors import InputError
from unmingle.io.recorders.files import File
from unmingle.scene.clocks.clock import Clock
from unmingle.scene.clocks.comparing import Pair
from unmingle.scene.clocks.drift import clock_of, in_step
from unmingle.scene.clocks.tape import RATE, Tape

Scratch = Callable[[], IO[bytes]]

_HEAD_SECONDS = 30
_SHORTEST_SECONDS = 4  # to tell whether two files share sound
_NOTICEABLE_SECONDS = 600  # of sound take some seconds to read
_PIECE = 16 * RATE


@dataclass(eq=False)
class _Recorder:
    files: list[File]
    tape: Tape

    def __str__(self) -> str:
        return ", ".join(file.name for file in self.files)


def recorders_of(files: Sequence[File], offset: float) -> list[list[File]]:
    """Group the files that have one rate and length, and are in step just after `offset`."""
    heads: dict[File, Tape] = {}

    def head(file: File) -> Tape:
        if file not in heads:
            start = max(0, min(offset, file.stated_seconds - _HEAD_SECONDS))
            heads[file] = file.taped(io.BytesIO(), start, _HEAD_SECONDS)
        return heads[file]

    def belongs(file: File, group: list[File]) -> bool:
        if (file.rate, file.stated_seconds) != (group[0].rate, group[0].stated_seconds or None):
            return False
        # A microphone that is far from the first may still hear the same as the latest.
        others = [group[0], *group[1:][-1:]]
        verdicts = (in_step(Pair(head(other), head(file))) for other in others)
        return next((verdict for verdict in verdicts if verdict is not None), False)

    groups: list[list[File]] = []
    for file in files:
        if group := next((group for group in groups if belongs(file, group)), None):
            group.append(file)
        else:
            groups.append([file])
    return groups


def clocks_of(groups: Sequence[list[File]], scratch: Scratch) -> dict[File, Clock]:
    """Return each file's clock, against the first recorder that hears the room."""
    if max(group[0].stated_seconds for group in groups) > _NOTICEABLE_SECONDS:
        logging.getLogger("unmingle").info("Reading the files once, to find their clocks.")
    with ExitStack() as stack:

        def store() -> IO[bytes]:
            return stack.enter_context(scratch())

        waiting = [
            _Recorder(group, max((file.taped(store()) for file in group), key=lambda t: t.samples))
            for group in groups
        ]
        circles = []
        while waiting:
            circles.append(_circle(waiting, store))
    main = max(circles, key=lambda circle: (len(circle), any(r.tape.lively for r in circle)))
    clocks = {file: clock for recorder, clock in main.items() for file in recorder.files}
    strangers = []
    for recorder in (each for circle in circles if circle is not main for each in circle):
        # A broken microphone of an array shares no sound either, and is left out later on.
        mute = not recorder.tape.lively or recorder.tape.seconds < _SHORTEST_SECONDS
        sibling = next((file for file in clocks if file.is_like(recorder.files[0])), None)
        if mute and sibling:
            clocks |= dict.fromkeys(recorder.files, clocks[sibling])
        else:
            strangers.append(recorder)
    if strangers:
        raise _unrelated(strangers, list(main))
    return clocks


def _circle(waiting: list[_Recorder], store: Scratch) -> dict[_Recorder, Clock]:
    """Take the first recorder out of `waiting`, and all that it is linked to by shared sound."""
    first = waiting.pop(0)
    clocks = {first: Clock.steady(first.tape.seconds)}
    common, origin, tried = first.tape, 0, set[_Recorder]()
    while recorder := next((each for each in waiting if each not in tried), None):
        tried.add(recorder)
        if (clock := clock_of(Pair(common, recorder.tape))) is None:
            continue
        waiting.remove(recorder)
        clocks[recorder] = clock = clock.later(origin / RATE)
        start, end = (round(time * RATE) for time in clock.span)
        span = range(min(start, origin), max(end, origin + common.samples))
        if waiting and len(span) - common.samples > _SHORTEST_SECONDS * RATE:
            # Others may share sound only with this one, so it lengthens the common tape.
            common = Tape(_spliced(span, recorder.tape, clock, common, origin), store())
            origin, tried = span.start, set()
    return clocks


def _spliced(span: range, new: Tape, clock: Clock, old: Tape, origin: int) -> Iterator[np.ndarray]:
    """Yield the old tape, which begins at sample `origin`, with the new one around it."""
    for first in span[::_PIECE]:
        places = np.arange(first, min(first + _PIECE, span.stop)) - origin
        piece, outside = old.read(places[0], len(places)), (places < 0) | (places >= old.samples)
        if outside.any():
            clock.resample(new.read, RATE, RATE, first, other := np.zeros_like(piece))
            piece[outside] = other[outside]
        yield piece


def _unrelated(strangers: list[_Recorder], others: list[_Recorder]) -> InputError:
    files = [file for each in strangers for file in each.files]
    names, known = (", ".join(map(str, side)) for side in (strangers, others))
    return InputError(
        f"{names} share{'s' * (len(files) == 1)} no sound with {known}, or too little to find a "
        "clock by. Give only files that were recorded in one room at one time: not those of "
        "different meetings, nor the isolated tracks of a remote call, which are separate already."
    )
