"""Spectrograms of a fixed size, for a signal of any length."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unmingle.core import fourier

_FRAME_SECONDS, _HIGHEST_HZ, _MOST_COLUMNS, _FRAMES_IN_COLUMN = 0.032, 8000, 4000, 4


@dataclass(frozen=True)
class Spectrogram:
    levels: np.ndarray  # (frequencies, times), in dB
    seconds: float
    highest: float  # Hz

    @classmethod
    def of(cls, pieces: Iterable[np.ndarray], samples: int, rate: float) -> "Spectrogram":
        """Measure a signal of so many samples, which comes in consecutive pieces."""
        size = min(round(_FRAME_SECONDS * rate), samples)
        columns = min(_MOST_COLUMNS, 1 + 4 * (samples - size) // size)
        each = min(_FRAMES_IN_COLUMN, -(-samples // (columns * size)))
        starts = np.linspace(0, samples - size, columns * each).astype(int)
        bins, window = min(size // 2, round(_HIGHEST_HZ * size / rate)), np.hanning(size)
        powers, held, position = [], np.zeros(0, np.float32), 0
        for piece in pieces:
            held = np.concatenate([held, piece])
            if len(held) >= size:
                end = position + len(held) - size + 1
                inside = starts[np.searchsorted(starts, position) : np.searchsorted(starts, end)]
                frames = sliding_window_view(held, size)[inside - position] * window
                powers.append(np.abs(fourier.rfft(frames)[:, :bins]) ** 2)
                held, position = held[end - position :], end
        means = np.concatenate(powers).reshape(columns, each, bins).mean(axis=1)
        return cls(10 * np.log10(means.T + 1e-30), samples / rate, bins * rate / size)
