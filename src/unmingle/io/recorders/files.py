"""One file of a recording, as far as its clock is concerned."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import IO

import numpy as np
import soxr

from unmingle.core import checks
from unmingle.core.errors import InputError
from unmingle.io import audio
from unmingle.scene.clocks.tape import RATE, Tape
from unmingle.scene.skew import liveliest

_BLOCK_SECONDS = 2
_CHOOSING_SECONDS = 20  # of a file, in which to pick the channel that speaks for it


@dataclass(eq=False)
class File:
    name: str
    rate: int
    stated_seconds: float
    total_channels: int
    channels: list[int]  # its own that are picked
    rows: list[int]  # where those go among all that are picked
    samples: int = 0  # as far as it has been taped
    damaged: list[audio.Damage] = field(default_factory=list)  # in its own time and rows

    def taped(self, store: IO[bytes], offset: float = 0, duration: float | None = None) -> Tape:
        """Read a stretch, note its length and damage, and return its liveliest channel."""
        with audio.opened([self.name], self.channels, offset, duration) as source:
            self.samples, self.damaged = 0, source.damaged
            blocks = self._checked(
                audio.regrouped(source.blocks, _BLOCK_SECONDS * self.rate), offset
            )
            head = list(islice(blocks, _CHOOSING_SECONDS // _BLOCK_SECONDS))
            row = liveliest(np.hstack(head), self.rate) if head else 0
            stream = soxr.ResampleStream(self.rate, RATE, 1, quality="MQ")
            sound = chain((block[row] for block in chain(head, blocks)), [np.zeros(0, np.float32)])
            low = (stream.resample_chunk(each, last=not len(each))[None] for each in sound)
            return Tape((block[0] for block in audio.regrouped(low, _BLOCK_SECONDS * RATE)), store)

    def _checked(self, blocks: Iterator[np.ndarray], offset: float) -> Iterator[np.ndarray]:
        for block in blocks:
            try:
                checks.peak(block, self.rate, round(offset * self.rate) + self.samples)
            except InputError as error:
                raise InputError(f"{self.name}: {error}") from None
            self.samples += block.shape[1]
            yield block

    def is_like(self, other: "File") -> bool:
        """Whether both could be channels of one recorder, going by their rates and lengths."""
        apart = abs(self.samples - other.samples) / self.rate
        cut = self.stated_seconds == (other.stated_seconds or None)
        return self.rate == other.rate and (apart <= audio.LENGTH_SLACK or cut)


def files_of(
    names: Sequence[str], channels: Sequence[int] | None
) -> tuple[list[File], int, list[int] | None]:
    """Return the files, how many channels they have, and the other order of those, if any."""
    facts = []
    for name in names:
        with audio.opened([name], [0]) as source:
            facts.append(source)
    widths = [source.total_channels for source in facts]
    picked, files, first = audio.picked_channels(channels, sum(widths)), [], 0
    for name, source, rows in zip(names, facts, audio.rows_of(picked, widths), strict=True):
        own, width = (picked[rows] - first).tolist(), source.total_channels
        files.append(File(name, source.rate, source.stated_seconds, width, own, rows))
        first += width
    orders = [source.other_order or range(source.total_channels) for source in facts]
    return files, first, audio.joined_order(orders)
