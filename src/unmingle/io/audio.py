"""Audio files, through PyAV."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np

from unmingle.core import checks
from unmingle.core.errors import InputError
from unmingle.io.reading.damage import Damage as Damage
from unmingle.io.reading.joining import LENGTH_SLACK as LENGTH_SLACK
from unmingle.io.reading.joining import check_lengths, side_by_side
from unmingle.io.reading.joining import regrouped as regrouped
from unmingle.io.reading.tracks import tracks

_WRITE_BLOCK = 1 << 18
_MOST_SECONDS = 1e9


@dataclass(frozen=True)
class Input:
    """Where a file lies in the audio that was read from it. Times are in seconds of that audio."""

    file: str
    start: float
    """The time of the file's first sample."""
    ppm: float = 0.0
    """How much faster its clock runs than the first file's, in parts per million."""
    slips: tuple[tuple[float, float], ...] = ()
    """When it lost sound, and how much. Negative where it has sound that the first file lacks."""
    rows: tuple[int, ...] = ()
    """The channels of the audio that are its own."""

    def facts(self) -> dict[str, Any]:
        """Return its entry in result.json."""
        slips = [list(slip) for slip in self.slips]
        return {"file": self.file, "start": self.start, "ppm": self.ppm, "slips": slips}


@dataclass(frozen=True)
class Source:
    """The picked channels of an open recording, or of a stretch of it."""

    rate: int
    channels: int
    stated_samples: int  # from the header, where the file is large enough to hold them; else 0
    stated_seconds: float  # unchecked; 0 if unknown
    blocks: Iterator[np.ndarray]  # float32 (channels, samples), with zeros where sound is lost
    damaged: list[Damage]  # grows as the blocks are read, ahead of them
    total_channels: int  # before any were picked
    # Where a codec's channels come in two orders: the `channels` that give the other one.
    other_order: list[int] | None
    inputs: tuple[Input, ...] = ()  # the files that have a picked channel


@contextmanager
def opened(
    paths: Sequence[str | os.PathLike[str]],
    channels: Sequence[int] | None = None,
    offset: float = 0.0,
    duration: float | None = None,
) -> Iterator[Source]:
    """Open the files of one recording, to read some of its channels block by block.

    `offset` and `duration`, in seconds, pick a stretch. It may be shorter than asked.
    """
    if not paths:
        raise InputError("No file was named. Give at least one.")
    offset, duration = checked_stretch(offset, duration)
    with ExitStack() as stack:
        files = [stack.enter_context(tracks(os.fspath(path), offset, duration)) for path in paths]
        every, rate = list(chain(*files)), files[0][0].rate
        for path, (track, *_) in zip(paths, files, strict=True):
            if track.rate != rate:
                raise InputError(
                    f"{paths[0]} is at {rate} Hz but {path} is at {track.rate} Hz. "
                    "Give the files of one recorder, or bring them in step with `align`."
                )
        total = sum(track.channels for track in every)
        picked = picked_channels(channels, total)
        if stated := [track.listed_samples for track in every if track.stated_exactly]:
            check_lengths(min(stated), max(stated), rate)
        damaged: list[Damage] = []
        blocks = side_by_side(every, picked, damaged)
        if offset:
            if (first := next(blocks, None)) is None:
                raise InputError(
                    f"{paths[0]} ends before the offset of {offset:g} s. Give an earlier one."
                )
            blocks = chain([first], blocks)
        samples = max(track.listed_samples * track.credible for track in every)
        seconds = max(track.listed_samples for track in every) / rate
        widths = [sum(track.channels for track in file) for file in files]
        inputs = tuple(
            Input(os.fspath(path), 0 - offset, rows=tuple(rows))
            for path, rows in zip(paths, rows_of(picked, widths), strict=True)
            if rows
        )
        order = joined_order([track.other_order for track in every])
        yield Source(rate, len(picked), samples, seconds, blocks, damaged, total, order, inputs)


def checked_stretch(offset: float, duration: float | None) -> tuple[float, float | None]:
    offset = checks.number("offset", offset, 0, _MOST_SECONDS)
    if duration is not None:
        duration = checks.number("duration", duration, 1 / checks.LOWEST_RATE, _MOST_SECONDS)
    return offset, duration


def rows_of(picked: np.ndarray, widths: Sequence[int]) -> list[list[int]]:
    """Return which of the picked channels come from each file, given how many each has."""
    owners = np.searchsorted(np.cumsum(widths), picked, "right")
    return [np.flatnonzero(owners == n).tolist() for n in range(len(widths))]


def picked_channels(channels: Sequence[int] | None, total: int) -> np.ndarray:
    """Return the channels that were asked for, if there are such."""
    picked = checks.numeric("channels", range(total) if channels is None else channels)
    if picked.size and (picked.ndim != 1 or picked.dtype.kind == "f"):
        raise InputError(f"channels must be a list of whole numbers, not {channels!r}.")
    if not picked.size or picked.min() < 0 or picked.max() >= total:
        raise InputError(f"The recording has {total} channels. Pick from among those.")
    checks.channel_count(max(len(picked), 2))
    return picked


def joined_order(orders: Sequence[Sequence[int]]) -> list[int] | None:
    """Return the orders of several groups of channels as one, or None if it moves nothing."""
    order: list[int] = []
    for own in orders:
        order += [len(order) + channel for channel in own]
    return None if order == sorted(order) else order


def whole(source: Source) -> np.ndarray:
    """Return all of a source's audio, if it is within the limit."""
    checks.size(source.channels * source.stated_samples)
    blocks, samples = [np.zeros((source.channels, 0), np.float32)], 0
    for block in source.blocks:
        blocks.append(block)
        samples += block.size
        checks.size(samples)
    return np.concatenate(blocks, axis=1)


def read(
    *paths: str | os.PathLike[str], channels: Sequence[int] | None = None
) -> tuple[np.ndarray, int]:
    """Return a recording as float32 (channels, samples), and its rate.

    Args:
        paths: WAV, FLAC, MP3, M4A, video and most else. Several files are the channels of one
            recorder, as they are; any that end up to a second early are padded with silence.
            For separate recorders use `align`. Damage is left silent, with a warning on the
            logger "unmingle".
        channels: The channels to keep, counted from 0, in the order wanted.
    """
    with opened(paths, channels) as source:
        audio = whole(source)
    log_damage(source)
    return audio, source.rate


def log_damage(source: Source) -> None:
    for damage in source.damaged:
        logging.getLogger("unmingle").warning("%s", damage)


@contextmanager
def writing(path: Path, rate: float, channels: int = 1) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends audio to a 32-bit float WAV, which turns RF64 past 4 GB."""

    def append(audio: np.ndarray) -> None:
        for start in range(0, audio.shape[-1], _WRITE_BLOCK):
            packed = np.ascontiguousarray(audio[..., start : start + _WRITE_BLOCK].T, np.float32)
            frame = av.AudioFrame.from_ndarray(packed.reshape(1, -1), "flt", layout)
            frame.rate = round(rate)
            container.mux(stream.encode(frame))

    layout = {1: "mono", 2: "stereo"}.get(channels, f"{channels} channels")
    options = {"rf64": "auto", "fflags": "+bitexact", "flush_packets": "1"}
    # The prefix keeps the name from being taken for a URL.
    with av.open(f"file:{path}", "w", "wav", container_options=options) as container:
        stream = container.add_stream("pcm_f32le", round(rate), layout=layout)
        container.start_encoding()
        yield append
        container.mux(stream.encode(None))


def write(path: Path, audio: np.ndarray, rate: float) -> None:
    """Write (channels, samples) at once."""
    with writing(path, rate, len(audio)) as append:
        append(audio)
