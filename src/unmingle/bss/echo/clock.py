"""The playback's clock: how late its echo is, and how that drifts and slips."""

from functools import cache

import numpy as np

from unmingle.bss.echo.spectra import power
from unmingle.core import fourier
from unmingle.kernels.echo import lateness, postpone
from unmingle.kernels.interpolation import interpolate

REACH = 24  # samples on each side, for reading between them
_PHASES = 1024
_USUAL_DRIFT, _MOST_DRIFT = 1e-4, 2e-3
# How far the delay, in seconds, and the drift may wander in a second.
_JITTER, _WANDER = 3e-6, 1.2e-4
_UPSAMPLING = 4
_SLIPPED = 0.1  # the least that a slip must take off the error's mean logarithm


@cache
def _table() -> np.ndarray:
    offsets = np.arange(1 - REACH, REACH + 1) - np.linspace(0, 1, _PHASES + 1)[:, None]
    taper = np.i0(6 * np.sqrt(1 - (offsets / REACH) ** 2)) / np.i0(6)
    return (np.sinc(offsets) * taper).astype(np.float32)


class Clock:
    """A Kalman filter on the delay, in samples, and on its drift: its change with each sample."""

    def __init__(self, rate: float, delay: float, time: int, free: bool) -> None:
        """Unless it is `free`, the delay stays as it is."""
        self._rate, self._time, self.free = rate, time, free
        self._delay, self._drift = float(delay), 0.0
        self._delay_doubt, self._covariance, self._drift_doubt = 0.0, 0.0, free * _USUAL_DRIFT**2

    def delay(self, time: float) -> float:
        return self._delay + self._drift * (time - self._time)

    def read(self, played: np.ndarray, origin: int, start: int, count: int) -> np.ndarray:
        """Return what sounded from sample `start` on. `played` begins at sample `origin`."""
        sounded = np.empty((len(played), count), np.float32)
        first = start - origin - self.delay(start)
        for n in range(len(played)):
            interpolate(played[n], first, 1 - self._drift, _table(), sounded[n])
        return sounded

    def move_to(self, time: int) -> None:
        """Let time pass, forward or backward."""
        samples = time - self._time
        seconds = self.free * abs(samples) / self._rate
        self._delay, self._time = self.delay(time), time
        self._delay_doubt += samples * (2 * self._covariance + samples * self._drift_doubt)
        self._delay_doubt += seconds * (_JITTER * self._rate) ** 2
        self._covariance += samples * self._drift_doubt
        self._drift_doubt += seconds * _WANDER**2

    def slipped(self, heard: np.ndarray, echo: np.ndarray, floor: np.ndarray) -> bool:
        """Jump, if spectra (microphones, bins) fit an echo far better at another delay."""
        if not self.free:
            return False
        cross, both = np.vecdot(echo.T, heard.T) / len(echo), power(heard) + power(echo) + floor
        size = 2 * _UPSAMPLING * (len(cross) - 1)
        fits = fourier.irfft(cross * (1 / both), size)
        fits = np.concatenate([fits[-(size // 4) :], fits[: size // 4]])
        shift = (int(fits.argmax()) - size // 4) / _UPSAMPLING
        if abs(shift) < 0.5:
            return False
        postpone(turned := cross[None].copy(), -shift)
        before, after = (np.abs(both - 2 * each.real) + 1e-3 * both for each in (cross, turned))
        if slipped := bool(np.mean(np.log(before / after)) > _SLIPPED):
            self._delay += shift
            self._delay_doubt += 1
        return slipped

    def follow(self, error: np.ndarray, echo: np.ndarray, weights: np.ndarray) -> None:
        """Correct the delay by the error that it explains, and the `echo` with it."""
        pull, firmness = (each / 2 for each in lateness(error, echo, weights))  # frames overlap
        kept = 1 / (1 + firmness * self._delay_doubt)
        self._drift_doubt -= firmness * kept * self._covariance**2
        self._delay_doubt *= kept
        self._covariance *= kept
        self._delay += pull * self._delay_doubt
        self._drift = min(max(self._drift + pull * self._covariance, -_MOST_DRIFT), _MOST_DRIFT)
        postpone(echo, pull * self._delay_doubt)
