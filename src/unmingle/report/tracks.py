"""Measures a result's tracks, reading each piece by piece."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from unmingle.core.spectrograms import Spectrogram
from unmingle.io import audio
from unmingle.scene.speech import speechiness

_EXCERPT_SECONDS = 20


@dataclass(frozen=True)
class Track:
    path: Path
    spectrogram: Spectrogram
    peak: float

    @classmethod
    def of(cls, path: Path, samples: int, rate: float) -> "Track":
        peaks = []

        def pieces() -> Iterator[np.ndarray]:
            with audio.opened([path]) as source:
                for (piece,) in source.blocks:
                    peaks.append(float(np.abs(piece).max(initial=0)))
                    yield piece

        return cls(path, Spectrogram.of(pieces(), samples, rate), max(peaks))

    @cached_property
    def powers(self) -> np.ndarray:
        """The power at evenly spaced moments."""
        return np.sum(10 ** (self.spectrogram.levels / 10), axis=0)

    def power_in(self, spans: Sequence[tuple[float, float]]) -> float:
        """Return the mean power within spans (start, end), of which there must be one."""
        powers = self.powers
        edges = np.multiply(spans, (len(powers) - 1) / self.spectrogram.seconds).astype(int)
        return float(np.concatenate([powers[first : last + 1] for first, last in edges]).mean())

    def speech_among(self, parts: Sequence["Track"]) -> float:
        """Return the `speechiness` of its loudest stretch. `parts`, with it, make the recording."""
        each = self.spectrogram.seconds / len(self.powers)
        stretch = np.ones(int(np.clip(_EXCERPT_SECONDS / each, 1, len(self.powers))))
        start = each * np.convolve(self.powers, stretch, "valid").argmax()
        excerpts = []
        for track in [self, *(part for part in parts if part is not self)]:
            with audio.opened([track.path], None, start, _EXCERPT_SECONDS) as source:
                excerpts.append(audio.whole(source)[0])
        return float(speechiness(np.array(excerpts), source.rate)[0])
