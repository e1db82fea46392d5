"""What a stage takes and returns."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from unmingle.bss.alignment import best_orders
from unmingle.bss.dereverberation import dry_audio
from unmingle.bss.fitting import Fitting, Tally
from unmingle.bss.outputs import Outputs
from unmingle.bss.whitening import Whitened
from unmingle.core import checks
from unmingle.core.rates import resampled
from unmingle.core.stft import OVERLAP, Stft, frame_length
from unmingle.core.tiles import Tiles
from unmingle.pipeline.options import Options
from unmingle.pipeline.prepared import Prepared
from unmingle.pipeline.seats import Seat
from unmingle.pipeline.spectra import Spectra
from unmingle.scene.activity import Speaking
from unmingle.scene.census import Found
from unmingle.scene.courses import Course
from unmingle.scene.speech import SPEECH

# A block this long shows who speaks when.
_AMPLE_SECONDS = 40
_ENOUGH_MICROPHONES = 8


@dataclass(frozen=True)
class Estimate:
    """A block's sources, and what is known of them."""

    seats: tuple[Seat | None, ...]  # of each source, if it is known
    speaking: Speaking | None = None
    # (sources, samples) at the reference microphone, at the level and length of `Context.audio`
    signals: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    courses: Sequence[Course] = ()  # of each source's delays, if they are plane waves
    # (sources, microphones): how loud each is there, beside the other microphones
    levels: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    in_turns: bool = False  # whether they seldom sound at once
    speech: np.ndarray | None = None  # the `speechiness` of the survey's masks
    masks: np.ndarray | None = None  # the survey's signals
    filters: Outputs | None = None  # that made or match the signals, if a stage has them
    nearby: np.ndarray | None = None  # the signals at their own microphones, as long as the block
    found: dict[Seat, Found] = field(default_factory=dict)  # to match with signals that lack seats

    @property
    def sources(self) -> int:
        return len(self.seats)

    @property
    def talking(self) -> np.ndarray:
        """Which sources sounded like speech to the survey."""
        return np.ones(self.sources, bool) if self.speech is None else self.speech >= SPEECH

    @property
    def moving(self) -> bool:
        return any(course.moves for course in self.courses)

    def seated(self, seats: tuple[Seat | None, ...]) -> "Estimate":
        return replace(self, seats=seats)

    def improved(self, signals: np.ndarray, filters: Outputs | None = None) -> "Estimate":
        """Return it with these signals, put in the order of the present ones."""
        if len(self.signals):
            signals = signals[best_orders(signals @ self.signals.T)]
        return replace(self, signals=signals, filters=filters)


@dataclass(frozen=True)
class Context:
    """The block that stages work on."""

    prepared: Prepared
    options: Options
    tally: Tally
    altered: np.ndarray | None = None  # takes the place of the block's audio
    spectra: Spectra = field(default_factory=Spectra)
    novelty: float = 1  # the share of the block that is no copy, and so has something to teach

    @property
    def audio(self) -> np.ndarray:
        return self.prepared.without_rumble if self.altered is None else self.altered

    @property
    def ample(self) -> bool:
        return self.prepared.seconds > _AMPLE_SECONDS

    @property
    def hurried(self) -> bool:
        return self.options.effort == "fast"

    def crowded(self, sources: int) -> bool:
        """Whether so many are more than filters can separate."""
        return sources > len(self.prepared.audio)

    @property
    def frame_seconds(self) -> float:
        """A frame length that covers much of a room's echo, yet leaves frames to learn from."""
        seconds, channels = self.novelty * self.prepared.seconds, len(self.prepared.audio)
        channels = self.microphones(0) if self.options.staged else channels
        usual = self.options.preset.STRETCH * 0.256 * min(max(seconds / 10, 0.4), 8) ** (1 / 3)
        return min(usual, OVERLAP * seconds / (16 * channels))

    @property
    def stft(self) -> Stft:
        """The transform of named methods, and of the matrices in a result."""
        if self.options.fft:
            return Stft(checks.fft_size(self.options.fft, self.prepared.audio.shape[1]))
        return Stft(frame_length(self.frame_seconds, self.prepared.rate))

    def dry(self) -> "Context":
        """Return it with the audio less its late reverberation."""
        return replace(self, altered=dry_audio(self.audio, self.prepared.rate))

    def heard(self, microphone: int | None = None) -> np.ndarray:
        """Return what a microphone heard, or else the reference."""
        channels = self.prepared.channels
        row = channels.screening.expansion[channels.reference if microphone is None else microphone]
        return row.astype(np.float32) @ self.audio

    def brought_to_rate(self, signals: np.ndarray, rate: float) -> np.ndarray:
        """Return signals from that rate, at this one."""
        return resampled(signals, rate, self.prepared.rate, self.prepared.audio.shape[1])

    def with_rest(self, signals: np.ndarray) -> np.ndarray:
        """Add a row for what the signals leave of the reference."""
        return np.vstack([signals, self.heard() - signals.sum(axis=0)])

    def fitting(self, white: Whitened, sources: int) -> Fitting:
        channels, options = self.prepared.channels, self.options
        return Fitting(white, channels, sources, self.tally, options.iterations, options.start)

    def transformed(
        self,
        seconds: float,
        sources: int,
        taps: int = 0,
        microphones: int = 0,
        also: Collection[int] = (),
        overlap: int = OVERLAP,
    ) -> tuple[Stft, Fitting]:
        """Return the spectra of so many microphones, spread over the array, and `also` of these."""
        stft = Stft(frame_length(seconds, self.prepared.rate), overlap)
        count = microphones or self.microphones(sources)
        rows, channels = self.prepared.channels.spread(count, also)
        white = self.spectra.whitened(self.audio, rows, stft, taps)
        return stft, replace(self.fitting(white, sources), channels=channels)

    def microphones(self, sources: int) -> int:
        """Return how many are worth using: each one more is more to learn from the same frames."""
        return min(len(self.prepared.audio), max(_ENOUGH_MICROPHONES, sources + 2))

    def signals(self, stft: Stft, spectra: Tiles, filters: np.ndarray | None = None) -> np.ndarray:
        return stft.synthesise(spectra, filters, self.prepared.audio.shape[1])


Stage = Callable[[Estimate, Context], Estimate]
