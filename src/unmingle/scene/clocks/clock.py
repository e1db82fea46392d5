"""A recorder's time against the common time, and the resampling from one to the other."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import soxr

from unmingle.core import fourier

Reader = Callable[[int, int], np.ndarray]  # (first, count) -> (..., count); zeros past the ends

_MARGIN_SECONDS = 0.1  # read on both sides of a piece, for the filters to settle
_WHOLE = 1e-4  # of a sample


@dataclass(frozen=True)
class Clock:
    """The common time is the recorder's own plus a lag. All times are in seconds.

    The lag is a smooth part, linear between knots, and a step at each break.
    """

    knots: np.ndarray  # from 0 to the recorder's end
    smooth: np.ndarray
    breaks: np.ndarray = field(default_factory=lambda: np.zeros(0))
    steps: np.ndarray = field(default_factory=lambda: np.zeros(0))  # positive: it lost so much

    @classmethod
    def steady(cls, seconds: float, lag: float = 0) -> "Clock":
        return cls(np.array([0, seconds]), np.array([lag, lag], float))

    def lags(self, times: np.ndarray) -> np.ndarray:
        stepped = np.append(0, np.cumsum(self.steps))[np.searchsorted(self.breaks, times, "right")]
        return np.interp(times, self.knots, self.smooth) + stepped

    def later(self, seconds: float) -> "Clock":
        return replace(self, smooth=self.smooth + seconds)

    def broken(self, time: float, step: float) -> "Clock":
        breaks, places = np.unique(np.append(self.breaks, time), return_inverse=True)
        return replace(self, breaks=breaks, steps=np.bincount(places, np.append(self.steps, step)))

    @property
    def is_steady(self) -> bool:
        return not (np.ptp(self.smooth) or len(self.breaks))

    @property
    def ppm(self) -> float:
        """How many more samples than it should the recorder takes in a million, on average."""
        gained = self.smooth[0] - self.smooth[-1]
        return float(1e6 * gained / (self.knots[-1] - gained))

    @cached_property
    def runs(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The common and the own times of the knots in each part between breaks."""
        runs: list[tuple[np.ndarray, np.ndarray]] = []
        edges = pairwise([0, *self.breaks, self.knots[-1]])
        for (start, end), stepped in zip(edges, np.append(0, np.cumsum(self.steps)), strict=True):
            own = np.r_[start, self.knots[(start < self.knots) & (self.knots < end)], end]
            common = own + np.interp(own, self.knots, self.smooth) + stepped
            # What the common time skips has no place on it.
            free = np.unique(common.clip(runs[-1][0][-1] if runs else None))
            if len(free) > 1:
                runs.append((free, np.interp(free, common, own)))
        return runs

    @property
    def span(self) -> tuple[float, float]:
        """When the recorder started and stopped, in common time."""
        return float(self.runs[0][0][0]), float(self.runs[-1][0][-1])

    def own_time(self, common: float) -> float:
        return float(np.interp(common, *np.hstack(self.runs)))

    def resample(
        self, read: Reader, own_rate: int, rate: int, first: int, output: np.ndarray
    ) -> None:
        """Write the recorder's sound into `output`, which begins at common sample `first`."""
        for start, end, time, pace in self._pieces(rate, first, first + output.shape[-1]):
            output[..., start - first : end - first] = _resampled(
                read, own_rate, time * own_rate, pace * own_rate / rate, end - start
            )

    def _pieces(self, rate: int, first: int, last: int) -> Iterator[tuple[int, int, float, float]]:
        """Yield ranges of common samples, with the own time at which each begins, and its pace."""
        for common, own in self.runs:
            edges = np.ceil(common * rate - _WHOLE).clip(first, last).astype(int)
            for n in np.flatnonzero(np.diff(edges)):
                pace = (own[n + 1] - own[n]) / (common[n + 1] - common[n])
                yield edges[n], edges[n + 1], own[n] + pace * (edges[n] / rate - common[n]), pace


def _resampled(read: Reader, rate: int, position: float, stride: float, count: int) -> np.ndarray:
    """Return `count` samples, `stride` apart from `position` on. Whole ones are left untouched."""
    if abs(position - round(position)) + count * abs(stride - 1) < _WHOLE:
        return read(round(position), count)
    margin = math.ceil(_MARGIN_SECONDS * rate / stride)
    whole, fraction = divmod(position - margin * stride, 1)
    size = fourier.size_from(math.ceil((count + 2 * margin) * stride))
    # soxr starts on a sample, so the sound is first moved by the fraction of one.
    shift = fourier.turned(fraction * np.fft.rfftfreq(size))
    spectra = fourier.rfft(read(int(whole), size)) * shift
    return soxr.resample(fourier.irfft(spectra, size).T, stride, 1).T[..., margin:][..., :count]
