"""Files with their clocks, read as the channels of one recording."""

import math
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from unmingle.io import audio
from unmingle.io.audio import Damage, Input
from unmingle.io.recorders.files import File
from unmingle.scene.clocks.clock import Clock

_PIECE_SECONDS = 8
_LOOKING_BACK = 1  # seconds: more than the resampler reads before a piece


class Timeline:
    """Runs at the highest rate, from the moment `offset` seconds after the first recorder began."""

    def __init__(self, clocks: Mapping[File, Clock], offset: float, duration: float | None) -> None:
        first, self.rate = next(iter(clocks)), max(file.rate for file in clocks)
        self.channels = sum(len(file.rows) for file in clocks)
        # The first file begins on a whole sample, both of its own and of the timeline.
        lead = math.ceil(-min(clock.span[0] for clock in clocks.values()) * first.rate - 1e-6)
        shift = (round(lead * self.rate / first.rate) - round(offset * self.rate)) / self.rate
        self._clocks = {file: clock.later(shift) for file, clock in clocks.items()}
        end = max(clock.span[1] for clock in self._clocks.values())
        self.samples = round(min(end, duration or end) * self.rate)

    def inputs(self) -> tuple[Input, ...]:
        def described(file: File, clock: Clock) -> Input:
            times = clock.breaks + clock.lags(clock.breaks) - clock.steps
            slips = zip(times.round(2).tolist(), clock.steps.round(5).tolist(), strict=True)
            inside = tuple(slip for slip in slips if 0 <= slip[0] <= self.samples / self.rate)
            start, ppm = round(clock.span[0], 7) + 0, round(clock.ppm, 2) + 0
            return Input(file.name, start, ppm, inside, tuple(file.rows))

        return tuple(described(*each) for each in self._clocks.items())

    def running(self) -> list[tuple[list[int], np.ndarray]]:
        """Return each file's rows, and the spans (n, 2) in which it ran, in seconds."""
        return [
            (file.rows, np.array([common[[0, -1]] for common, _ in clock.runs]))
            for file, clock in self._clocks.items()
        ]

    def damaged(self) -> list[Damage]:
        found, length = [], self.samples / self.rate
        for file, clock in self._clocks.items():
            for damage in file.damaged:
                times = np.array([damage.start, damage.end or np.inf])
                start, end = (times + clock.lags(times)).tolist()
                if start < length and end > 0:
                    until = None if damage.end is None else end
                    rows = tuple(file.rows[n] for n in damage.rows)
                    found.append(replace(damage, start=max(start, 0), end=until, rows=rows))
        return sorted(found, key=lambda damage: damage.start)

    def read(self, first: int, last: int, rows: np.ndarray) -> Generator[np.ndarray]:
        """Yield these samples. Channels are silent if not in `rows`, or while they are off."""
        with ExitStack() as stack:
            readers = {}
            for file, clock in self._clocks.items():
                start = max(0, math.floor(clock.own_time(first / self.rate)) - _LOOKING_BACK)
                if rows[file.rows].any() and start * file.rate < file.samples:
                    source = stack.enter_context(audio.opened([file.name], file.channels, start))
                    readers[file] = _Forward(source.blocks, file, start * file.rate)
            for start in range(first, last, size := _PIECE_SECONDS * self.rate):
                piece = np.zeros((self.channels, min(size, last - start)), np.float32)
                for file, reader in readers.items():
                    own = piece[file.rows]
                    self._clocks[file].resample(reader.read, file.rate, self.rate, start, own)
                    piece[file.rows] = own
                yield piece


class _Forward:
    """Reads from blocks that begin at sample `start`, and forgets what it has long passed."""

    def __init__(self, blocks: Iterator[np.ndarray], file: File, start: int) -> None:
        self._blocks, self._end, self._kept = blocks, start, _LOOKING_BACK * file.rate
        self._channels, self._held = len(file.rows), dict[int, np.ndarray]()

    def read(self, first: int, count: int) -> np.ndarray:
        while self._end < first + count and (block := next(self._blocks, None)) is not None:
            self._held[self._end], self._end = block, self._end + block.shape[1]
            oldest = first - self._kept
            self._held = {at: old for at, old in self._held.items() if at + old.shape[1] > oldest}
        sound = np.zeros((self._channels, count), np.float32)
        for at, block in self._held.items():
            part = block[:, max(first - at, 0) : max(first + count - at, 0)]
            sound[:, max(at - first, 0) :][:, : part.shape[1]] = part
        return sound
