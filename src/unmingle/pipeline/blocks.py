"""Cuts a recording into overlapping blocks, or leaves it as one, and joins their results."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from unmingle.core import checks
from unmingle.core.limits import SHORTEST_BLOCK_SECONDS

_USUAL_SECONDS = 60
_MOST_SAMPLES = 32_000_000  # in a block, over all channels
# The last block may be this much longer, so that a short remainder costs no block of its own.
SLACK = 0.25
# A block reaches this far past each join: its filters see too little near its ends.
MARGIN_SECONDS, FADE_SECONDS = 1, 0.5


@dataclass(frozen=True)
class Block:
    """Audio from sample `start` on. It is the block that counts between its two joins."""

    audio: np.ndarray
    start: int
    joins: tuple[int | None, int | None]  # from `start`; None at an end of the recording
    rate: float
    stretch: int = 0  # counts the times that a recorder has started or stopped before it
    absent: tuple[int, ...] = ()  # the channels of those that are off

    @property
    def last(self) -> bool:
        return self.joins[1] is None

    @property
    def final(self) -> bool:
        """Whether no block can follow. Stretches do not come in the order of time."""
        return self.last and not self.stretch

    @property
    def own(self) -> tuple[int, int]:
        return self.joins[0] or 0, self.joins[1] or self.audio.shape[1]

    @property
    def whole(self) -> bool:
        return self.joins == (None, None)

    @property
    def span(self) -> tuple[float, float]:
        """Its own part, in seconds of the recording."""
        return (self.start + self.own[0]) / self.rate, (self.start + self.own[1]) / self.rate

    def faded(self, signals: np.ndarray) -> tuple[int, np.ndarray]:
        """Return the block's part in signals as long as its audio, and where that part starts."""
        half = round(FADE_SECONDS * self.rate / 2)
        rise = np.sin(np.pi * (np.arange(2 * half) + 0.5) / (4 * half)) ** 2
        first = max(0, self.own[0] - half)
        part = signals[:, first : self.own[1] + half].astype(np.float32, copy=not self.whole)
        if self.joins[0]:
            part[:, : len(rise)] *= rise
        if self.joins[1]:
            part[:, -len(rise) :] *= 1 - rise
        return self.start + first, part


def usual_seconds(channels: int, rate: float) -> float:
    return min(_USUAL_SECONDS, max(SHORTEST_BLOCK_SECONDS, _MOST_SAMPLES / (channels * rate)))


def blocks_of(
    pieces: Iterable[np.ndarray], rate: float, seconds: float, reach: float = 0
) -> Iterator[Block]:
    """Regroup audio (channels, samples). Filters may `reach` so many seconds past the fades."""
    margin = round((MARGIN_SECONDS + reach) * rate)
    length = round(min(seconds * rate, 1 << 60)) + 2 * margin
    held: list[np.ndarray] = []
    start, following, samples, join = 0, 0, 0, None
    for piece in pieces:
        held.append(piece)
        samples += piece.shape[1]
        checks.size(len(piece) * min(samples, length))
        while samples - following > length * (1 + SLACK):
            held = [np.concatenate([held[0][:, following:], *held[1:]], axis=1)]
            start, samples = start + following, samples - following
            yield Block(held[0][:, :length], start, (join and margin, length - margin), rate)
            following, join = length - 2 * margin, length - margin
    # The last block reaches back as far as it must to have as much to learn from as the others.
    first = min(following, max(0, samples - length))
    if len(held) != 1:
        held = [np.concatenate(held or [np.zeros((2, 0))], axis=1)]
    yield Block(held[0][:, first:], start + first, (join and join - first, None), rate)


def joined(parts: Iterable[tuple[int, np.ndarray]]) -> Iterator[np.ndarray]:
    """Add up the parts that `Block.faded` gave, and yield the sum piece by piece."""
    position, held = 0, None
    for start, part in parts:
        if held is not None:
            overlap = held[:, start - position :]
            part[:, : overlap.shape[1]] += overlap
            yield held[:, : start - position]
        position, held = start, part
    if held is not None:
        yield held
