"""Subtracts the echo of the playback as it arrives, with no delay."""

import numpy as np

from unmingle.bss.echo.clock import REACH
from unmingle.bss.echo.follower import HOP_TICKS, Follower
from unmingle.bss.echo.path import EchoPath
from unmingle.kernels.echo import drop_harmful
from unmingle.live.convolver import Convolver

_HARMFUL = 2.0  # times a microphone's power, if subtraction leaves that much


class Canceller:
    """Takes a tick at a time. It learns once a hop, and applies the result a tick later."""

    def __init__(self, rate: float, microphones: int, speakers: int) -> None:
        self.follower = Follower(rate, causal=True)
        self._tick, self._kept = (
            self.follower.hop // HOP_TICKS,
            self.follower.reach + 2 * self.follower.hop,
        )
        self._heard, self._played = (
            np.zeros((count, 2 * self._kept), np.float32) for count in (microphones, speakers)
        )
        self._origin, self._now, self._skipped = -self._kept, 0, 0
        self.settled = 0
        """Ticks since the echo was last found."""
        self._filtering: tuple[EchoPath, Convolver] | None = None

    def __call__(self, heard: np.ndarray, played: np.ndarray) -> np.ndarray:
        """Return the echo in the microphones' next tick."""
        self._store(heard, played)
        echo = self._expected(heard) if self._filtering else np.zeros_like(heard)
        self.settled += 1
        phase, path = self._now // self._tick % HOP_TICKS, self.follower.path
        if phase == 0:
            filled = slice(self._now - self._origin)
            audio = self._heard[:, filled], self._played[:, filled]
            # A tick behind, since the filter may reach that far before the echo.
            self.follower.hear(*audio, self._origin, self._now - self._tick)
        elif phase == 1 and self._filtering and self._filtering[0] is path:
            self._filtering[1].change(self._causal(path))
        elif phase == 1 and path:
            delay = round(path.clock.delay(self._now))
            spare = min(path.lead, (delay + path.lead + REACH) // 2) if path.clock.free else 0
            self._skipped, self.settled = max(0, spare - delay), 0
            self._filtering = path, Convolver(self._causal(path), self._tick)
        return echo

    def _causal(self, path: EchoPath) -> np.ndarray:
        """Return the taps, without those that would need playback that has yet to come."""
        if not self._skipped:
            return path.taps
        taps = np.zeros_like(path.taps)
        taps[..., : taps.shape[2] - self._skipped] = path.taps[..., self._skipped :]
        return taps

    def _store(self, heard: np.ndarray, played: np.ndarray) -> None:
        filled = self._now - self._origin
        if filled + self._tick > self._heard.shape[1]:
            for audio in (self._heard, self._played):
                audio[:, : self._kept] = audio[:, filled - self._kept : filled]
            self._origin, filled = self._now - self._kept, self._kept
        self._heard[:, filled : filled + self._tick] = heard
        self._played[:, filled : filled + self._tick] = played
        self._now += self._tick

    def _expected(self, heard: np.ndarray) -> np.ndarray:
        assert self._filtering
        path, convolver = self._filtering
        played = self._played[:, : self._now - self._origin]
        start = self._now - self._tick - self._skipped
        sounded = path.clock.read(played, self._origin, start, self._tick)
        echo = convolver(path.curve(sounded)[0])
        # A microphone that was muted, or a loudspeaker that was, must not gain an echo.
        drop_harmful(heard, echo, _HARMFUL)
        return echo
