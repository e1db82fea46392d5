"""Finds the echo of the playback, follows it, and finds it again when it is lost."""

import numpy as np

from unmingle.bss.echo.clock import REACH, Clock
from unmingle.bss.echo.path import LAGS, EchoPath, Frame
from unmingle.bss.echo.residue import Leak
from unmingle.bss.echo.search import LONGEST_SECONDS, Search
from unmingle.core import fourier

_LEAD_SECONDS, HOP_TICKS = 0.008, 4  # the filter begins so long before the loudest echo
_SEARCH_HOPS = 4
_RUNAWAY = 4  # times the microphones' power: a filter that leaves more does not work
_SURE = 4  # further sightings: at a false delay, a filter may work and yet be poor
_PATIENCE = 48  # hops, with a filter at the right delay that does not work
_AS_EXPECTED = 0.97  # the share of a frame's echo that is heard, while nothing changes
_LOST, _KEPT = 0.5, 0.8  # the share of the expected echo that is heard, and its memory


def tick_length(rate: float) -> int:
    """Return the samples that a stream takes at a time: about 16 ms."""
    return 2 * fourier.size_within(int(_LEAD_SECONDS * rate))


class Follower:
    """Takes the microphones and the playback a hop at a time, forward or backward."""

    def __init__(self, rate: float, causal: bool) -> None:
        """If `causal`, no playback is known ahead of the microphones."""
        self._rate, self._causal, self.hop = rate, causal, HOP_TICKS * tick_length(rate)
        self.lead = tick_length(rate) // 2
        """The taps before the loudest echo. A frame needs so much playback past its end."""
        longest = round(LONGEST_SECONDS * rate)
        self._search = Search(
            rate, _SEARCH_HOPS * self.hop, range(0 if causal else -longest, longest)
        )
        self.reach = 2 * longest + (LAGS + 2) * self.hop
        """How many samples it looks back."""
        self.path: EchoPath | None = None
        self.leak = Leak(self.hop + 1, rate)
        self._found = self._expected = 0.0
        self._lost = self._sightings = 0
        self.calm = 0
        """How many frames in a row had the echo as expected."""

    def hear(self, heard: np.ndarray, played: np.ndarray, origin: int, end: int) -> Frame | None:
        """Learn from the frame that ends at sample `end`. The audio begins at sample `origin`."""
        if working := self._found > _LOST * self._expected:
            self._lost = 0
        else:  # with no echo to hold it, as when the loudspeaker is muted, the clock may stray
            self._sightings = 0
        if working and self._sightings >= _SURE:
            self._search.forget()
        elif end // self.hop % _SEARCH_HOPS == 0:
            self._look(heard, played, origin, end)
        audio = heard[:, end - origin - 2 * self.hop : end - origin]
        frame = self.path.learn(audio, played, origin, end) if self.path else None
        if frame:
            found, expected, left = self.leak.learn(frame.error, frame.echo)
            self._found = _KEPT * self._found + found * (left < _RUNAWAY)
            self._expected = _KEPT * self._expected + expected
            self._lost += 1
            sure = self._sightings >= _SURE and found > _AS_EXPECTED * expected
            self.calm = self.calm + 1 if sure else 0
        return frame

    def _look(self, heard: np.ndarray, played: np.ndarray, origin: int, end: int) -> None:
        delay, lead = self._search.hear(heard, played, end - origin), self.lead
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
        self.leak = Leak(self.hop + 1, self._rate)
        self._found = self._expected = self._lost = self._sightings = 0
