"""A block, made ready for separation."""

from functools import cached_property

import numpy as np
import scipy.fft

from unmingle.bss.echo.whole import Residue
from unmingle.core import checks
from unmingle.core.limits import SHORTEST_SECONDS
from unmingle.pipeline.blocks import Block
from unmingle.pipeline.options import Options
from unmingle.scene.channels import Channels
from unmingle.scene.pauses import sounding

_RUMBLE_HZ = (30, 70)
_SILENT_SECONDS = 0.1
_LEAST_SECONDS = 1  # that must be left, for pauses to be cut


def _runs(marks: np.ndarray, shortest: float = 0) -> np.ndarray:
    """Return where each run of marks starts and ends."""
    runs = np.flatnonzero(np.diff(marks, prepend=False, append=False)).reshape(-1, 2)
    return runs[runs[:, 1] - runs[:, 0] >= shortest]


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
        self._kept = np.ones(audio.shape[1], bool)
        marks = self._kept.copy()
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
            self.audio = np.compress(marks, self.audio, axis=1)
            self._kept[self._kept] = marks

    @property
    def seconds(self) -> float:
        return self.audio.shape[1] / self.rate

    def clock(self, samples: np.ndarray) -> np.ndarray:
        """Return when in the recording each of these samples of `audio` was heard, in seconds."""
        starts, ends = _runs(self._kept).T
        before = np.cumsum(ends - starts) - (ends - starts)
        cut = (starts - before)[np.searchsorted(before, samples, "right").clip(1) - 1]
        return (self.block.start + samples + cut) / self.rate

    def shortened(self, signals: np.ndarray) -> np.ndarray:
        """Cut the same out of signals that are as long as the block."""
        return signals if self._kept.all() else np.compress(self._kept, signals, axis=-1)

    def restored(self, signals: np.ndarray) -> np.ndarray:
        """Put silence into outputs where something was cut."""
        if self._kept.all():
            return signals
        whole, done = np.zeros((*signals.shape[:-1], len(self._kept)), signals.dtype), 0
        for start, end in _runs(self._kept):
            whole[..., start:end] = signals[..., done : done + end - start]
            done += end - start
        return whole

    def recorded(self) -> np.ndarray:
        """Return the microphones in use at unit level, with their rumble and their pauses."""
        return self._recorded[list(self.channels.screening.kept)] / np.float32(self.peak)

    @cached_property
    def without_rumble(self) -> np.ndarray:
        """The audio at unit level, faded out below speech: rumble would swamp the lowest bins."""
        samples, (stop, start) = self.audio.shape[1], _RUMBLE_HZ
        size = scipy.fft.next_fast_len(samples + round(self.rate / 2), real=True)
        edge = np.arange(int(start * size / self.rate)) * self.rate / size
        fade = np.sin(np.pi / 2 * np.clip((edge - stop) / (start - stop), 0, 1)) ** 2
        result = np.empty(self.audio.shape, np.float32)
        for channel, cleaned in zip(self.audio, result, strict=True):
            cleaned[:] = (channel - channel.mean(dtype=float)) / self.peak
            spectrum = scipy.fft.rfft(cleaned, size)
            spectrum[: len(fade)] *= fade
            cleaned[:] = scipy.fft.irfft(spectrum, size, overwrite_x=True)[:samples]
        return result
