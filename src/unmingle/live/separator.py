"""A stream's work, a tick at a time: cancelling, listening, learning and blending."""

from collections.abc import Iterator

import numpy as np

from unmingle.bss.echo.follower import tick_length
from unmingle.core.errors import InputError
from unmingle.core.stft import Stft
from unmingle.core.threads import limited_to
from unmingle.live.blend import Blend
from unmingle.live.canceller import Canceller
from unmingle.live.convolver import Convolver
from unmingle.live.learner import Learner
from unmingle.live.listener import Listener
from unmingle.live.roster import Roster
from unmingle.scene.geometry import Array

TICKS_AHEAD = 3  # that the outputs see
_FRAME_TICKS, _HOP_TICKS, _LESSON_TICKS = 48, 16, 32
_LONE_TICKS = 128  # between lessons with one source, for which the long filters count for nothing
# Soon after the echo is found, sources so young are dropped: one of them is the loudspeaker.
_SETTLING_TICKS, _SUSPECT_HOPS = 80, 110
_ENOUGH_MICROPHONES = 4
_LARGEST_MEMORY = 1 << 30  # bytes


def evenly(microphones: np.ndarray, most: int) -> np.ndarray:
    """Pick at most so many, the first included."""
    count = min(most, len(microphones))
    return microphones[np.arange(count) * len(microphones) // count]


class Separator:
    """Each output is a blend of a quick estimate, and a steady one that it guides.

    The quick one follows movement and removes noise. The steady one's long filters cover the room.
    """

    def __init__(
        self,
        rate: float,
        microphones: int,
        speakers: int,
        talkers: int,
        array: Array | None,
        memory: float,
    ) -> None:
        self.tick = tick = tick_length(rate)
        self._stft = Stft(_FRAME_TICKS * tick)
        frames = max(2 * microphones, round(memory * rate / (_HOP_TICKS * tick)))
        if 16 * self._stft.bins * microphones * (frames + 3 * microphones) > _LARGEST_MEMORY:
            raise InputError(
                f"{talkers} talkers on {microphones} microphones at {rate:g} Hz would need over "
                "1 GB. Use fewer microphones or a lower rate."
            )
        self._canceller = Canceller(rate, microphones, speakers) if speakers else None
        self._listener = Listener(rate, 2 * tick, microphones, talkers + 1, array)
        self.roster = Roster(self._listener, talkers, rate, 2 * tick)
        self._rate, self._frames = rate, frames
        self._start_learning()
        self._frame = np.zeros((microphones, self._stft.size), np.float32)
        self._guides = np.zeros((talkers, self._stft.size), np.float32)
        self._filled = self._unheard = self._stft.size - _HOP_TICKS * tick
        self._echo = np.zeros((microphones, 2 * tick), np.float32)
        self._quick, self._ticks = np.zeros((talkers, 2 * tick), np.float32), 0
        self._rows = self.roster.rows

    def _start_learning(self) -> None:
        """The long filters take few of the live microphones, since they have few frames."""
        alive, talkers = np.flatnonzero(self._listener.levels.alive), len(self.roster.sources)
        used = evenly(alive, max(_ENOUGH_MICROPHONES, talkers + 1))
        count = max(talkers, len(used))
        self._used = np.resize(used, count)
        lags = range(-TICKS_AHEAD * self.tick, self._stft.size // 2)
        self._learner = Learner(self._stft, self._rate, count, talkers, self._frames, lags)
        self._blend = Blend(talkers)
        self._convolver = Convolver(self._learner.taps, self.tick)
        self._work: Iterator[None] | None = None

    def __call__(self, heard: np.ndarray, played: np.ndarray) -> np.ndarray:
        """Take a tick, and return the talkers in the one that is `TICKS_AHEAD` earlier."""
        tick, second = self.tick, self._ticks % 2
        if self._canceller:
            echo = self._echo[:, second * tick :][:, :tick] = self._canceller(heard, played)
            heard = heard - echo
        self._frame[:, self._filled : self._filled + tick] = heard
        self._filled += tick
        if second:
            self._listen()
        elif len(heard) > 1:
            self._learn()
        self._ticks += 1
        quick = self._quick[:, :tick] if second else self._quick[:, tick:]
        if len(heard) == 1:
            return quick
        return self._blend(quick, self._convolver(heard.take(self._used, axis=0)))

    def _listen(self) -> None:
        hop, leak = 2 * self.tick, None
        if self._canceller and (follower := self._canceller.follower).path:
            leak = follower.leak
            if 0 <= self._canceller.settled - _SETTLING_TICKS < 2:
                self._listener.tracker.drop_younger_than(_SUSPECT_HOPS)
        audio = self._frame[:, self._filled - hop : self._filled]
        sounds = self._listener.hear(audio, self._echo, leak)
        if self._listener.rewired:
            self._start_learning()
        self.roster.hear(sounds)
        rows, doubts = self.roster.rows, self._listener.doubts
        self._quick = np.zeros_like(self._quick)
        for talker, row in enumerate(rows.tolist()):
            if row != self._rows[talker] or row == self._listener.begun:
                self._learner.disown(talker)
                self._blend.doubts[talker] = 0
            if row >= 0:
                self._quick[talker] = sounds[row]
            if 0 <= row < len(doubts):
                self._blend.doubts[talker] += doubts[row]
        self._rows = rows
        self._guides[:, self._filled - 2 * hop : self._filled - hop] = self._quick
        if self._filled == self._frame.shape[1]:
            if self.roster.sources.max() >= 0:
                self._learner.hear(self._frame[self._used], self._guides)
            for audio in (self._frame, self._guides):
                audio[:, : self._unheard] = audio[:, -self._unheard :]
            self._filled = self._unheard

    def _learn(self) -> None:
        """Do a small share of the learning."""
        lone = np.count_nonzero(self._listener.tracker.at >= 0) < 2
        if self._ticks % (_LONE_TICKS if lone else _LESSON_TICKS) == 0 and self._learner.ready:
            self._work = self._lesson()
        if self._ticks % (2 * _LESSON_TICKS) == _LESSON_TICKS - 4:
            self.roster.judge()
        if self._work:
            with limited_to(1):
                if next(self._work, True):
                    self._work = None

    def _lesson(self) -> Iterator[None]:
        yield from self._learner.lesson()
        yield
        self._convolver.change(self._learner.taps)

    @property
    def azimuths(self) -> np.ndarray:
        tracker, sources = self._listener.tracker, self.roster.sources
        return np.where(sources >= 0, tracker.places.azimuths[tracker.at[sources]], np.nan)
