"""One channel of a recorder at a low rate, to be read in any order."""

from collections.abc import Iterable
from typing import IO

import numpy as np

from unmingle.core import fourier

RATE, TICKS = 8000, 50  # samples in a second, and points of the envelope
_TICK = RATE // TICKS

_BANDS = [3, 8, 14, 22, 32, 46, 70]  # edges, in bins of 50 Hz
_NOTHING = 1e-30
_STEEPEST = 2.5  # nepers in two ticks: a bang counts for no more than a word
_NOISE = 1  # nepers above the lower quartile of a band: changes below this are chance
_LIVELY = 1  # nepers from the quiet tenths of a second to the loud


class Tape:
    """Sound at `RATE`, kept in `file`. Its blocks hold whole ticks, but for the last."""

    def __init__(self, blocks: Iterable[np.ndarray], file: IO[bytes]) -> None:
        self._file, self.samples = file, 0
        window, powers = np.hanning(_TICK), [np.zeros((0, len(_BANDS) - 1), np.float32)]
        for block in blocks:
            file.write(block.astype(np.float32).tobytes())
            self.samples += len(block)
            ticks = block[: len(block) // _TICK * _TICK].reshape(-1, _TICK)
            bands = np.add.reduceat(np.abs(fourier.rfft(ticks * window)) ** 2, _BANDS, axis=1)
            powers.append(np.log(bands[:, :-1] + _NOTHING).astype(np.float32))
        levels = np.concatenate(powers).T
        self.rises = _rises(levels)
        """(bands, ticks): how the level changes, which is alike all over a room."""
        self.lively = _is_lively(levels)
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


def _rises(levels: np.ndarray) -> np.ndarray:
    heard = levels[:, levels.max(axis=0) > np.log(2 * _NOTHING)]
    floor = np.percentile(heard, 25, axis=1, keepdims=True) if heard.size else 0
    above, rises = np.logaddexp(levels, floor + _NOISE), np.zeros_like(levels)
    rises[:, 2:] = (above[:, 2:] - above[:, :-2]).clip(-_STEEPEST, _STEEPEST)
    return rises


def _is_lively(levels: np.ndarray) -> bool:
    tenths = levels[:, : levels.shape[1] // 5 * 5].T.reshape(-1, 5 * len(levels))
    ranked, clicks = np.sort(tenths.mean(axis=1)), min(len(tenths) // 50, 10)
    return bool(len(ranked) and ranked[-1 - clicks] - ranked[len(ranked) // 10] > _LIVELY)
