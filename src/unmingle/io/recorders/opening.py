"""Opens the files of one recording, whether one recorder made them or several."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unmingle.core.errors import InputError
from unmingle.io import audio
from unmingle.io.audio import Source
from unmingle.io.recorders.files import File, files_of
from unmingle.io.recorders.placing import Scratch, clocks_of, recorders_of
from unmingle.io.recorders.timeline import Timeline
from unmingle.scene.clocks.clock import Clock
from unmingle.scene.skew import LONGEST_DELAY


@dataclass(frozen=True, kw_only=True)
class Gathered(Source):
    """Separate recorders, brought in step. Not all of them need run all the time."""

    timeline: Timeline


@contextmanager
def opened(
    paths: Sequence[str | os.PathLike[str]],
    channels: Sequence[int] | None = None,
    offset: float = 0.0,
    duration: float | None = None,
    scratch: Scratch = tempfile.TemporaryFile,
) -> Iterator[Source]:
    """Do as `audio.opened` does, and bring files in step if they are not.

    That takes a first pass over them, with notes in the files that `scratch` opens. Pipes can be
    read only once, so they are taken as they are.
    """
    offset, duration = audio.checked_stretch(offset, duration)
    if len(paths) < 2 or not all(Path(path).is_file() for path in paths):
        with audio.opened(paths, channels, offset, duration) as source:
            yield source
        return
    every, total, order = files_of([os.fspath(path) for path in paths], channels)
    files = [file for file in every if file.rows]
    groups = recorders_of(files, offset)
    clocks = _settled(files, clocks_of(groups, scratch)) if len(groups) > 1 else {}
    if all(_stays(file, clock, files) for file, clock in clocks.items()):
        # Files without a picked channel have no say, whatever their rates and lengths.
        with audio.opened([f.name for f in files], _picked(files), offset, duration) as source:
            yield replace(source, total_channels=total, other_order=order)
        return
    timeline = Timeline(clocks, offset, duration)
    if (samples := timeline.samples) <= 0:
        raise InputError(f"All files end before the offset of {offset:g} s. Give an earlier one.")
    rate, width = timeline.rate, timeline.channels
    with closing(timeline.read(0, samples, np.ones(width, bool))) as blocks:
        facts = (samples, samples / rate, blocks, timeline.damaged(), total, order)
        yield Gathered(rate, width, *facts, timeline.inputs(), timeline=timeline)


def _picked(files: Sequence[File]) -> list[int]:
    """Return the picked channels, counted among these files alone."""
    picked, first = dict[int, int](), 0
    for file in files:
        picked |= {row: first + own for row, own in zip(file.rows, file.channels, strict=True)}
        first += file.total_channels
    return [picked[row] for row in sorted(picked)]


def _settled(files: Sequence[File], clocks: dict[File, Clock]) -> dict[File, Clock]:
    """Move those that do not drift by whole samples, and not at all if sound explains their lag."""
    rate, settled = max(file.rate for file in files), {}
    for file in files:
        clock, seconds = clocks[file], file.samples / file.rate
        if clock.is_steady:
            lag = clock.span[0] * (abs(clock.span[0]) > LONGEST_DELAY)
            clock = Clock.steady(seconds, round(lag * rate) / rate)
        settled[file] = clock
    return settled


def _stays(file: File, clock: Clock, files: Sequence[File]) -> bool:
    return clock.is_steady and not clock.span[0] and all(map(file.is_like, files))
