"""Finds the echo of the playback, follows it, and finds it again when it is lost."""

import numpy as np
import scipy.fft

from unmingle.bss.echo.clock import REACH, Clock
from unmingle.bss.echo.path import LAGS, EchoPath, Frame
from unmingle.bss.echo.residue import Leak, spilt
from unmingle.bss.echo.search import LONGEST_SECONDS, Search
from unmingle.bss.echo.spectra import TINY, crossed, power

_TICK_SECONDS, HOP_TICKS = 0.008, 8
_SEARCH_HOPS = 4
_RUNAWAY = 4  # times the microphones' power: a filter that leaves more does not work
_SURE = 4  # further sightings: at a false delay, a filter may work and yet be poor
_PATIENCE = 48  # hops, with a filter at the right delay that does not work
_LOST, _KEPT = 0.5, 0.8  # the share of the expected echo that is heard, and its memory


def tick_length(rate: float) -> int:
    """Return the samples that a stream takes at a time."""
    return scipy.fft.prev_fast_len(int(_TICK_SECONDS * rate), real=True)


class Follower:
    """Takes the microphones and the playback a hop at a time, forward or backward."""

    def __init__(self, rate: float, causal: bool) -> None:
        """If `causal`, no playback is known ahead of the microphones."""
        self._rate, self._causal, self.hop = rate, causal, HOP_TICKS * tick_length(rate)
        longest = round(LONGEST_SECONDS * rate)
        self._search = Search(
            rate, _SEARCH_HOPS * self.hop, range(0 if causal else -longest, longest)
        )
        self.reach = 2 * longest + (LAGS + 2) * self.hop
        """How many samples it looks back."""
        self.path: EchoPath | None = None
        self.leak = Leak(self.hop + 1)
        self._fit, self._lost, self._sightings = np.zeros(2), 0, 0

    def hear(self, heard: np.ndarray, played: np.ndarray, origin: int, end: int) -> Frame | None:
        """Learn from the frame that ends at sample `end`. The audio begins at sample `origin`."""
        if working := self._fit[0] > _LOST * self._fit[1]:
            self._lost = 0
        if working and self._sightings >= _SURE:
            self._search.forget()
        elif end // self.hop % _SEARCH_HOPS == 0:
            self._look(heard, played, origin, end)
        audio = heard[:, end - origin - 2 * self.hop : end - origin]
        frame = self.path.learn(audio, played, origin, end) if self.path else None
        if frame:
            echo, left = power(frame.echo), power(frame.heard - frame.echo)
            self.leak.learn(left, spilt(echo, self._rate))
            weights = 1 / (echo + left + TINY)
            found = crossed(frame.heard, frame.echo).real
            found *= left.sum() < _RUNAWAY * power(frame.heard).sum()
            self._lost += 1
            self._fit = _KEPT * self._fit + [found @ weights, echo @ weights]
        return frame

    def _look(self, heard: np.ndarray, played: np.ndarray, origin: int, end: int) -> None:
        delay, lead = self._search.hear(heard, played, end - origin), self.hop // HOP_TICKS
        if delay is None:
            return
        # An early reflection may be as strong as the direct sound.
        near = self.path and -lead / 2 < delay - self.path.clock.delay(end) - lead < 2 * lead
        if near and self._lost < _PATIENCE:
            self._sightings += 1
            return
        # Reading between samples takes some that come later. With no buffer, there is no drift.
        free = not self._causal or delay > 2 * REACH
        clock = Clock(self._rate, delay - lead, end, free)
        self.path = EchoPath(self.hop, len(heard), len(played), clock, lead)
        self.leak, self._fit, self._lost, self._sightings = Leak(self.hop + 1), np.zeros(2), 0, 0
