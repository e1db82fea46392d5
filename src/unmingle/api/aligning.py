"""Separate recorders brought in step, without separating anybody."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unmingle.core import checks
from unmingle.core.errors import InputError
from unmingle.io import audio
from unmingle.io.audio import Input, Source
from unmingle.io.recorders import opening
from unmingle.pipeline import blocks
from unmingle.pipeline.skew import Skew


@dataclass(frozen=True)
class Aligned:
    """The result of `align`. Like that of `read`, it unpacks as `audio, rate`."""

    audio: np.ndarray
    """(channels, samples), float32, and silent where a recorder did not run."""
    rate: int
    inputs: tuple[Input, ...]
    """Each file's `file`, `start` in seconds, `ppm`, `slips` and `rows`."""

    def __iter__(self) -> Iterator[np.ndarray | int]:
        return iter((self.audio, self.rate))


def align(*paths: str | os.PathLike[str], channels: Sequence[int] | None = None) -> Aligned:
    """Return the files of separate recorders on the first one's clock, at the highest rate.

    Args:
        paths: As for `read`. They may start at different times, and have different rates.
        channels: The channels to keep, counted from 0 through all files, in the order wanted.

    Raises:
        InputError: A file cannot be read, or shares no sound with the others.

    Example:
        >>> aligned = unmingle.align("a.m4a", "b.wav")
        >>> aligned.audio.shape, aligned.inputs[1].start, aligned.inputs[1].ppm
    """
    with opening.opened(paths, channels) as source:
        sound = audio.whole(replace(source, blocks=_pieces(source, Skew(source.channels))))
    audio.log_damage(source)
    return Aligned(sound, source.rate, source.inputs)


def align_file(
    paths: Sequence[Path], output: Path, channels: Sequence[int] | None, overwrite: bool
) -> tuple[Source, Skew]:
    """Write a recording of any length, in step, as one WAV file that appears whole."""
    try:
        _check(output, paths, overwrite)
        output.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(prefix=".unmingle-", dir=output.parent) as hidden,
            opening.opened(
                paths, channels, scratch=lambda: tempfile.TemporaryFile(dir=hidden)
            ) as source,
        ):
            unfinished, skew = Path(hidden, "aligned.wav"), Skew(source.channels)
            with audio.writing(unfinished, source.rate, source.channels) as append:
                for piece in _pieces(source, skew):
                    append(piece)
            _check(output, paths, overwrite)
            unfinished.replace(output)
    except OSError as error:
        raise InputError(
            f"Cannot write {output}: {error.strerror}. Choose another file with -o."
        ) from None
    return source, skew


def _check(output: Path, paths: Sequence[Path], overwrite: bool) -> None:
    if output.suffix.lower() != ".wav":
        raise InputError(f"{output} would be a WAV file. Give a name that ends in .wav.")
    if output.exists() and any(map(output.samefile, filter(Path.exists, paths))):
        raise InputError(f"{output} is an input, so it stays. Choose another file.")
    if output.exists() and not output.is_file():
        raise InputError(f"{output} is not a file. Choose another name.")
    if os.path.lexists(output) and not overwrite:
        raise InputError(f"{output} exists. Pass --overwrite, or choose another file.")


def _pieces(source: Source, skew: Skew) -> Iterator[np.ndarray]:
    seconds = blocks.usual_seconds(source.channels, source.rate)
    for block in blocks.blocks_of(source.blocks, source.rate, seconds):
        checks.peak(checks.audio(block.audio, block.rate), block.rate, block.start)
        yield skew.removed(block).audio[:, slice(*block.own)]
