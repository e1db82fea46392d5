"""The playback's clock: how late its echo is, and how that drifts and slips."""

from functools import cache

import numpy as np
import scipy.fft

from unmingle.bss.echo.spectra import crossed, power
from unmingle.kernels.interpolation import interpolate

REACH = 24  # samples on each side, for reading between them
_PHASES = 1024
_USUAL_DRIFT, _MOST_DRIFT = 1e-4, 2e-3
# How far the delay, in seconds, and the drift may wander in a second.
_JITTER, _WANDER = 3e-6, 3e-6
_UPSAMPLING = 4
_SLIPPED = 0.1  # the least that a slip must take off the error's mean logarithm


@cache
def _table() -> np.ndarray:
    offsets = np.arange(1 - REACH, REACH + 1) - np.linspace(0, 1, _PHASES + 1)[:, None]
    taper = np.i0(6 * np.sqrt(1 - (offsets / REACH) ** 2)) / np.i0(6)
    return (np.sinc(offsets) * taper).astype(np.float32)


@cache
def _angles(bins: int) -> np.ndarray:
    return np.linspace(0, np.pi, bins, dtype=np.float32)


def _delaying(samples: float, bins: int) -> np.ndarray:
    turns = _angles(bins) * samples
    return np.cos(turns) - 1j * np.sin(turns)


class Clock:
    """A Kalman filter on the delay, in samples, and on its change with each sample."""

    def __init__(self, rate: float, delay: float, time: int, free: bool) -> None:
        """Unless it is `free`, the delay stays as it is."""
        self._rate, self._time, self.free = rate, time, free
        self._state = np.array([delay, 0.0])
        self._doubt = np.diag([0, free * _USUAL_DRIFT**2])

    def delay(self, time: float) -> float:
        delay, drift = self._state.tolist()
        return delay + drift * (time - self._time)

    def read(self, played: np.ndarray, origin: int, start: int, count: int) -> np.ndarray:
        """Return what sounded from sample `start` on. `played` begins at sample `origin`."""
        sounded = np.empty((len(played), count), np.float32)
        first, step = start - origin - self.delay(start), 1 - self._state.item(1)
        for n in range(len(played)):
            interpolate(played[n], first, step, _table(), sounded[n])
        return sounded

    def move_to(self, time: int) -> None:
        """Let time pass, forward or backward."""
        passing, seconds = np.eye(2), abs(time - self._time) / self._rate
        passing[0, 1] = time - self._time
        growth = np.diag([_JITTER * self._rate, _WANDER]) ** 2 * seconds * self.free
        self._doubt = passing @ self._doubt @ passing.T + growth
        self._state, self._time = passing @ self._state, time

    def slipped(self, heard: np.ndarray, echo: np.ndarray, floor: np.ndarray) -> bool:
        """Jump, if spectra (microphones, bins) fit an echo far better at another delay."""
        if not self.free:
            return False
        cross, both = crossed(heard, echo), power(heard) + power(echo) + floor
        size = 2 * _UPSAMPLING * (len(cross) - 1)
        fits = scipy.fft.irfft(cross * (1 / both), size)
        fits = np.concatenate([fits[-(size // 4) :], fits[: size // 4]])
        shift = (int(fits.argmax()) - size // 4) / _UPSAMPLING
        if abs(shift) < 0.5:
            return False
        turned = cross * _delaying(-shift, len(cross))
        before, after = (np.abs(both - 2 * each.real) + 1e-3 * both for each in (cross, turned))
        if slipped := bool(np.mean(np.log(before / after)) > _SLIPPED):
            self._state[0] += shift
            self._doubt[0, 0] += 1
        return slipped

    def follow(self, error: np.ndarray, echo: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """Correct the delay by the error that it explains. Return that step's gain in each bin."""
        angles = _angles(echo.shape[1])
        # Halved, since frames overlap by half.
        pull = -0.5 * crossed(error, echo).imag @ (angles / variances)
        firmness = 0.5 * power(echo) @ (angles**2 / variances)
        gain = self._doubt[0] / (1 + firmness * self._doubt[0, 0])
        self._state += pull * gain
        self._state[1] = min(max(self._state[1], -_MOST_DRIFT), _MOST_DRIFT)
        self._doubt -= firmness * np.outer(gain, self._doubt[0])
        return _delaying(float(pull * gain[0]), len(angles))
