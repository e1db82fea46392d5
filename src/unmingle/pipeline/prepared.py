"""A block, made ready for separation."""

from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from unmingle.bss.echo.whole import Residue
from unmingle.core import checks, fourier, threads
from unmingle.core.limits import SHORTEST_SECONDS
from unmingle.core.rates import resampled
from unmingle.pipeline.blocks import Block
from unmingle.pipeline.options import Options
from unmingle.scene.channels import Channels
from unmingle.scene.onsets import MOST_CHANNELS, Onsets, onsets_in
from unmingle.scene.pauses import sounding

_RUMBLE_HZ, _RUMBLE_RATE = (30, 70), 250
_SILENT_SECONDS = 0.1
_LEAST_SECONDS = 1  # that must be left, for pauses to be cut


def _runs(marks: np.ndarray, shortest: float = 0) -> np.ndarray:
    """Return where each run of marks starts and ends."""
    runs = np.flatnonzero(np.diff(marks, prepend=False, append=False)).reshape(-1, 2)
    return runs[runs[:, 1] - runs[:, 0] >= shortest]


def _within(runs: np.ndarray, signals: np.ndarray) -> np.ndarray:
    return np.concatenate([signals[..., start:end] for start, end in runs], axis=-1)


class Prepared:
    """The microphones in use, without digital silence and, for the default, without pauses.

    Methods weigh every frame alike, so an empty room would outvote the talk in it.
    """

    def __init__(
        self,
        block: Block,
        audio: np.ndarray,
        channels: Channels,
        options: Options,
        residue: Residue | None = None,
    ) -> None:
        self.residue = residue
        """Of the playback's echo, if one was subtracted from the audio."""
        self.block, self.rate, self.channels = block, block.rate, channels
        self.peak, screening = checks.peak(audio, self.rate), channels.screening
        self.audio = audio[list(screening.kept)] if screening.left_out else audio
        self.samples = audio.shape[1]
        """Of the block, with all that is cut."""
        self._kept = np.array([[0, self.samples]])  # the start and end of each run
        marks = np.ones(self.samples, bool)
        for start, end in _runs(np.logical_not(audio.any(axis=0)), _SILENT_SECONDS * self.rate):
            marks[start:end] = False
        if marks.sum() >= SHORTEST_SECONDS * self.rate:
            self._keep(marks)
        self._recorded = audio
        if options.staged and not options.choices.get("linear"):
            self.audio = self.without_rumble
            marks = sounding(self.audio, self.rate)
            if len(self.audio) > 1 and marks.sum() >= _LEAST_SECONDS * self.rate:
                self._keep(marks)
                self.without_rumble = self.audio

    def _keep(self, marks: np.ndarray) -> None:
        if not marks.all():
            self._kept = _runs(self.restored(marks))
            self.audio = _within(_runs(marks), self.audio)

    @property
    def seconds(self) -> float:
        return self.audio.shape[1] / self.rate

    @property
    def start(self) -> float:
        """When in the recording the block starts, in seconds."""
        return self.block.start / self.block.rate

    def clock(self, samples: np.ndarray) -> np.ndarray:
        """Return when in the recording each of these samples of `audio` was heard, in seconds."""
        starts, ends = self._kept.T
        before = np.cumsum(ends - starts) - (ends - starts)
        cut = (starts - before)[np.searchsorted(before, samples, "right").clip(1) - 1]
        return self.start + (samples + cut) / self.rate

    def shortened(self, signals: np.ndarray) -> np.ndarray:
        """Cut the same out of signals that are as long as the block."""
        return signals if self.audio.shape[1] == self.samples else _within(self._kept, signals)

    def restored(self, signals: np.ndarray) -> np.ndarray:
        """Put silence into outputs where something was cut."""
        if self.audio.shape[1] == self.samples:
            return signals
        whole, done = np.zeros((*signals.shape[:-1], self.samples), signals.dtype), 0
        for start, end in self._kept:
            whole[..., start:end] = signals[..., done : done + end - start]
            done += end - start
        return whole

    def at(self, rate: float) -> "Prepared":
        """Return its rumble-free audio at a lower rate."""
        lower, ratio = copy(self), rate / self.rate
        lengths = np.diff(np.round(np.diff(self._kept).cumsum() * ratio).astype(int), prepend=0)
        starts = np.round(self._kept[:, 0] * ratio).astype(int)
        lower.rate, lower.channels = rate, replace(self.channels, rate=rate)
        lower._kept = np.stack([starts, starts + lengths], axis=1)
        lower.samples = max(round(self.samples * ratio), int(lower._kept.max()))
        lower.audio = resampled(self.without_rumble, self.rate, rate, int(lengths.sum()))
        lower.without_rumble = lower.audio
        return lower

    def recorded(self) -> np.ndarray:
        """Return the microphones in use at unit level, with their rumble and their pauses."""
        return self._recorded[list(self.channels.screening.kept)] / np.float32(self.peak)

    @cached_property
    def onsets(self) -> Onsets:
        return onsets_in(self.without_rumble[self.channels.spread(MOST_CHANNELS)[0]], self.rate)

    @cached_property
    def without_rumble(self) -> np.ndarray:
        """The audio at unit level, faded out below speech: rumble would swamp the lowest bins."""
        samples, (stop, start) = self.audio.shape[1], _RUMBLE_HZ
        size = fourier.size_from(round((self.seconds + 0.5) * _RUMBLE_RATE))
        frequencies = np.fft.rfftfreq(size, 1 / _RUMBLE_RATE)
        fade = np.cos(np.pi / 2 * np.clip((frequencies - stop) / (start - stop), 0, 1)) ** 2
        result = np.empty(self.audio.shape, np.float32)

        def clean(n: int) -> None:
            channel, cleaned = self.audio[n], result[n : n + 1]
            cleaned[:] = (channel - float(channel.mean(dtype=float))) / self.peak
            low = resampled(cleaned, self.rate, _RUMBLE_RATE, size)
            rumble = fourier.irfft(fade * fourier.rfft(low), size)
            cleaned -= resampled(rumble, _RUMBLE_RATE, self.rate, samples)

        threads.for_each(clean, range(len(result)))
        return result
