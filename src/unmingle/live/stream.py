"""`Stream`: audio in and talkers out, in blocks of any size."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from unmingle.bss.echo.follower import tick_length
from unmingle.core import checks
from unmingle.core.errors import InputError
from unmingle.core.stft import Stft
from unmingle.core.threads import limited_to
from unmingle.io import arrays
from unmingle.live.canceller import Canceller
from unmingle.live.convolver import Convolver
from unmingle.live.learner import Learner
from unmingle.scene import compass
from unmingle.scene.talkers import checked_angles, matches

# Everything happens in ticks of about 8 ms, so that block sizes change nothing.
_TICKS_AHEAD = 3  # that the filters see
_FRAME_TICKS, _HOP_TICKS, _LESSON_TICKS = 48, 16, 32
_LARGEST_MEMORY = 1 << 30  # bytes
_COMPASS_BINS = 96


class Stream:
    """Separates audio as it arrives, by online IVA.

    It learns on long frames, and filters with long filters that look only 24 ms ahead.

    Args:
        rate: Samples per second.
        channels: The number of rows in each block.
        talkers: The number of outputs, at most one for each microphone. Their order is stable.
        array: The microphones' positions, for `azimuths` and `toward`. See `load_array`.
        toward: Return only the talker nearest each of these azimuths. It can be set later too.
        memory: About how many seconds of speech it remembers. Less follows movement faster.
        playback: The rows that hold what the device plays, from 0. Their echo is cancelled.

    Example:
        >>> stream = unmingle.Stream(16000, 4, talkers=2)
        >>> pieces = [stream.process(block) for block in np.array_split(audio, 1000, axis=1)]
        >>> signals = np.hstack([*pieces, stream.flush()])  # as long as the audio, and in step
    """

    def __init__(
        self,
        rate: float,
        channels: int,
        talkers: int | None = None,
        array: arrays.ArraySource | None = None,
        toward: ArrayLike | None = None,
        *,
        memory: float = 4.2,
        playback: ArrayLike | None = None,
    ) -> None:
        self.rate, self.channels = checks.sample_rate(rate), checks.whole("channels", channels, 1)
        self._array = None if array is None else arrays.load_array(array)
        told = None if playback is None else arrays.playback_channels(playback)
        self._rows, self._played = arrays.roles(self._array, channels, told)
        microphones = len(self._rows)
        talkers = min(2, microphones) if talkers is None else talkers
        self.talkers = checks.whole("talkers, with a microphone for each,", talkers, 1, microphones)
        checks.number("memory in seconds", memory, 1, 60)

        self._tick = tick = tick_length(self.rate)
        stft = Stft(_FRAME_TICKS * tick)
        frames = max(2 * microphones, round(memory * self.rate / (_HOP_TICKS * tick)))
        if 16 * stft.bins * microphones * (frames + 3 * microphones) > _LARGEST_MEMORY:
            raise InputError(
                f"{talkers} talkers on {microphones} microphones at {rate:g} Hz would need over "
                "1 GB. Use fewer microphones or a lower rate."
            )
        lags = range(-_TICKS_AHEAD * tick, stft.size // 2)
        self._learner = Learner(stft, self.rate, microphones, talkers, frames, lags)
        self._convolver = Convolver(self._learner.taps, tick)
        self._canceller = None
        if self._played:
            self._canceller = Canceller(self.rate, microphones, len(self._played))
        self._incoming = np.zeros((microphones + len(self._played), tick), np.float32)
        self._work: Iterator[None] = iter(())
        self._frame = np.zeros((microphones, stft.size), np.float32)
        self._filled = self._unheard = stft.size - _HOP_TICKS * tick
        self._azimuths = np.full(talkers, np.nan)
        if self._array is not None:
            arrays.matching(self._array, microphones)
            frequencies = compass.frequencies_of(stft.bins, self.rate)
            self._bins = compass.sampled_bins(frequencies, _COMPASS_BINS)
            self._compass = compass.Compass(
                frequencies[self._bins], self._array, self._array.azimuths
            )

        # The output runs this many samples behind the input, which is just enough to have it.
        self._delay = (_TICKS_AHEAD + 1) * tick - 1
        self._owed, self._ticks = -self._delay, 0
        self._latest = np.zeros((talkers, 0), np.float32)  # the last tick's talkers
        self._ready = self._latest  # the end of that, as chosen, which has yet to be returned
        self._choice, self._ended = np.eye(talkers, dtype=np.float32), False
        self.toward = toward
        _rehearse()

    @property
    def latency(self) -> float:
        """Seconds from a sample going in to its coming out."""
        return self._delay / self.rate

    @property
    def azimuths(self) -> np.ndarray | None:
        """Every talker's present direction in degrees; NaN at first, and None without an array."""
        return None if self._array is None else self._azimuths.copy()

    @property
    def chosen(self) -> np.ndarray:
        """The talker on each row of the output, counted as in `azimuths`; -1 for nobody."""
        return np.where(self._wanted.any(axis=1), self._wanted.argmax(axis=1), -1)

    @property
    def toward(self) -> np.ndarray | None:
        """The azimuths to return, or None for all talkers. Where nobody is, the row is silent."""
        return self._toward

    @toward.setter
    def toward(self, azimuths: ArrayLike | None) -> None:
        self._toward = checked_angles(azimuths, self._array)
        self._choose()
        if len(self._wanted) != len(self._choice):
            self._choice = self._wanted
            self._ready = (self._choice @ self._latest)[
                :, self._latest.shape[1] - self._ready.shape[1] :
            ]

    def process(self, block: ArrayLike) -> np.ndarray:
        """Take audio (channels, samples), and return (talkers, samples) from `latency` earlier.

        The first `latency` of input returns nothing; after that, out comes as much as goes in.
        """
        audio = checks.numeric("the block", block)
        if self._ended:
            raise InputError("This stream was flushed, and has ended. Make a new one.")
        if audio.ndim != 2 or len(audio) != self.channels:
            raise InputError(
                f"The block is shaped {audio.shape}. Pass ({self.channels}, samples), with the "
                "channels first."
            )
        audio = audio[self._rows + self._played]
        if audio.size and not np.abs(audio).max() < 1e12:
            raise InputError("The block holds NaN, infinite or huge samples. Repair or drop it.")

        pieces, start = [self._ready], 0
        while start < audio.shape[1]:
            count = min(audio.shape[1] - start, self._tick - self._filled % self._tick)
            self._incoming[:, self._filled % self._tick :][:, :count] = audio[
                :, start : start + count
            ]
            start, self._filled = start + count, self._filled + count
            if self._filled % self._tick == 0:
                pieces.append(self._advance())
        ready, due = np.concatenate(pieces, axis=1), max(0, self._owed + audio.shape[1])
        self._owed += audio.shape[1] - due
        self._ready = ready[:, due:]
        return ready[:, :due]

    def flush(self) -> np.ndarray:
        """End the stream, and return the last `latency` of its output."""
        if self._ended:
            return self._ready[:, :0]
        remainder = self.process(np.zeros((self.channels, self._delay), np.float32))
        self._ended = True
        return remainder

    def _advance(self) -> np.ndarray:
        """Filter the tick that has just been filled, and do a small share of the learning."""
        heard, played = self._incoming[: len(self._rows)], self._incoming[len(self._rows) :]
        if self._canceller:
            heard = heard - self._canceller(heard, played)
        self._frame[:, self._filled - self._tick : self._filled] = heard
        self._latest = self._convolver(heard)
        chosen = self._choice @ self._latest
        if self._wanted is not self._choice:
            fade = np.linspace(0, 1, self._tick, dtype=np.float32)
            chosen += fade * (self._wanted @ self._latest - chosen)
            self._choice = self._wanted
        if self._filled == self._frame.shape[1]:
            self._learner.hear(self._frame)
            self._frame[:, : self._unheard] = self._frame[:, -self._unheard :]
            self._filled = self._unheard
        if self._ticks % 2:  # every other tick, so that a 10 ms block holds one share at most
            with limited_to(1):
                if self._ticks % _LESSON_TICKS == 1 and self._learner.ready:
                    self._work = self._learning()
                next(self._work, None)
        self._ticks += 1
        return chosen if self._ticks > _TICKS_AHEAD else chosen[:, :0]

    def _learning(self) -> Iterator[None]:
        yield from self._learner.lesson()
        yield
        self._convolver.change(self._learner.taps)
        if self._array is not None:
            yield
            fits = compass.log_likelihood(self._compass.agreement(self._learner.mixing(self._bins)))
            self._azimuths = self._array.azimuths[fits.sum(axis=0).argmax(axis=1)]
            self._choose()

    def _choose(self) -> None:
        rows = np.arange(self.talkers)
        if self._toward is not None and self._array is not None:
            rows = matches(self._azimuths, self._toward, self._array)
        wanted = (rows[:, None] == np.arange(self.talkers)).astype(np.float32)
        self._wanted = self._choice if np.array_equal(wanted, self._choice) else wanted


@cache
def _rehearse() -> None:
    """Load all that learning needs now, and not in the middle of a stream."""
    learner = Learner(Stft(2048), 8000, 2, 2, 4, range(-8, 8))
    for level in (1, 10, 100, 1000):
        learner.hear(np.random.default_rng(level).normal(0, level, (2, 2048)).astype(np.float32))
    for _ in learner.lesson():
        pass
