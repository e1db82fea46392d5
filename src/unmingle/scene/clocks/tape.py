"""One channel of a recorder at a low rate, to be read in any order."""

from collections.abc import Iterable
from typing import IO

import numpy as np
import scipy.fft

RATE, TICK = 8000, 160  # a tick of the envelope lasts 20 ms

_BANDS = [3, 8, 14, 22, 32, 46, 70]  # edges, in bins of 50 Hz
_STEEPEST = 2.5  # nepers in two ticks: the end of digital silence is no greater event than a word
_LIVELY = 1  # nepers from the quiet tenths of a second to the loud


class Tape:
    """Sound at `RATE`, kept in `file`. Its blocks hold whole ticks, but for the last."""

    def __init__(self, blocks: Iterable[np.ndarray], file: IO[bytes]) -> None:
        self._file, self.samples = file, 0
        window, powers = np.hanning(TICK), [np.zeros((0, len(_BANDS) - 1), np.float32)]
        for block in blocks:
            file.write(block.astype(np.float32).tobytes())
            self.samples += len(block)
            ticks = block[: len(block) // TICK * TICK].reshape(-1, TICK)
            bands = np.add.reduceat(np.abs(scipy.fft.rfft(ticks * window)) ** 2, _BANDS, axis=1)
            powers.append(np.log(bands[:, :-1] + 1e-30).astype(np.float32))
        levels = np.concatenate(powers).T
        self.rises = np.zeros_like(levels)
        """(bands, ticks): how the level changes, which is alike all over a room."""
        self.rises[:, 2:] = (levels[:, 2:] - levels[:, :-2]).clip(-_STEEPEST, _STEEPEST)
        ranked = np.sort(
            levels[:, : levels.shape[1] // 5 * 5].T.reshape(-1, 5 * len(levels)).mean(1)
        )
        few = min(len(ranked) // 50, 10)
        self.lively = bool(len(ranked) and ranked[-1 - few] - ranked[len(ranked) // 10] > _LIVELY)
        """Whether it holds more than silence, or a steady hiss or hum."""

    @property
    def seconds(self) -> float:
        return self.samples / RATE

    def read(self, first: int, count: int) -> np.ndarray:
        """Return so many samples, with zeros before the start and after the end."""
        sound = np.zeros(count, np.float32)
        if (start := max(first, 0)) < (end := min(first + count, self.samples)):
            self._file.seek(4 * start)
            stored = self._file.read(4 * (end - start))
            sound[start - first : end - first] = np.frombuffer(stored, np.float32)
        return sound
