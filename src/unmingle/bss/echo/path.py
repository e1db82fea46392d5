"""The way from the playback to the microphones: a clock, a loudspeaker's curve and a room.

All three are Kalman filters under the engine's source model: whatever else the microphones hear
is Gaussian, with its own variance in each bin and frame. So talk slows learning only where it is.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
import scipy.fft

from unmingle.bss.echo.clock import Clock
from unmingle.bss.echo.curve import Curve
from unmingle.bss.echo.misfit import Misfit
from unmingle.bss.echo.spectra import TINY, power, smoothed
from unmingle.kernels.echo import overlap, predict, shrink

LAGS = 5  # the length of the room's filter, in hops
_FADING = 0.1  # of the room's power, expected from one hop to the next
_RENEWAL = 1e-5  # of the filter's power: how far it may change unnoticed in a hop
_CAUTION = 15  # `Misfit` is slow, and sees only part of an error


class Frame(NamedTuple):
    """Spectra (microphones, bins) of two hops under a Hann window."""

    heard: np.ndarray
    echo: np.ndarray  # as expected before learning from this frame


class EchoPath:
    """Learns from frames of two hops, in any order.

    The room is an FIR filter, so that a stream can apply it without delay. Its steps are found
    bin by bin, on the playback's past frames, but always from the FIR filter's true error.
    """

    def __init__(self, hop: int, microphones: int, speakers: int, clock: Clock, lead: int) -> None:
        """The clock's delay is that of the first tap, and the loudest echo is `lead` taps on."""
        self.clock, self.curve, self.lead, self._hop = clock, Curve(speakers), lead, hop
        self.taps = np.zeros((microphones, speakers, LAGS * hop), np.float32)
        self._span = (LAGS + 2) * hop
        self._size = scipy.fft.next_fast_len(self._span, real=True)
        self._responses = scipy.fft.rfft(self.taps, self._size)
        self._same_bins = np.linspace(0, self._size // 2, hop + 1).astype(int)
        self._window = np.hanning(2 * hop + 1)[:-1].astype(np.float32)
        self._shape = np.tile(_FADING ** np.arange(LAGS, dtype=np.float32), speakers)[:, None]
        # The covariance of the filter's lags in each bin. All microphones share it.
        self._doubt = np.zeros((speakers * LAGS, speakers * LAGS, hop + 1), np.complex64)
        self._diagonal = self._doubt.reshape(-1, hop + 1)[:: speakers * LAGS + 1].real
        self._misfit, self._fresh = Misfit(microphones, speakers * LAGS, hop + 1), True

    def learn(self, audio: np.ndarray, played: np.ndarray, origin: int, end: int) -> Frame | None:
        """Take the microphones' frame that ends at sample `end`. `played` begins at `origin`."""
        self.clock.move_to(end - self._hop)
        sounded = self.clock.read(played, origin, end - self._span, self._span)
        if not (sounded.any() and audio.any()):
            return None
        driving, terms = self.curve(sounded)
        spectra = scipy.fft.rfft(terms, self._size)
        drives = self.curve.of(spectra)
        echo = self._framed(reduce(np.add, self._responses.swapaxes(0, 1) * drives[:, None]))
        heard, past = scipy.fft.rfft(audio * self._window), self._past(driving)
        levels = smoothed(power(heard) + power(echo), 15)
        levels += 1e-4 * levels.mean() + TINY
        if self._fresh:  # for all we know, everything is echo
            self._fresh, source = False, smoothed(power(past), 65)
            self._diagonal += (
                self._shape * smoothed(levels, 65) / (source + 1e-3 * source.mean() + TINY)
            )
        elif self.clock.slipped(heard, echo, 1e-3 * levels):
            return Frame(heard, echo)

        spread, unsure = np.zeros_like(past), np.zeros_like(levels)
        predict(self._doubt, past, spread, unsure)
        unsure = np.maximum(unsure, 0) + 1e-5 * levels
        echo *= self.clock.follow(heard - echo, echo, _variances(heard - echo) + unsure)
        error = heard - echo
        variances, loudest = _variances(error) + unsure, np.vecdot(echo, echo).real.argmax()
        echoes = self._framed(self._responses[loudest, :, None] * spectra)
        self.curve.learn(echoes.reshape(-1, self._hop + 1), error[loudest], variances)

        gain = spread * (1 / variances)
        self._step(error[:, None] * gain)
        shrink(self._doubt, gain, spread)
        usual = smoothed(power(self._responses[loudest].take(self._same_bins, axis=1)), 17)
        self._diagonal += _RENEWAL * self._shape * usual
        np.maximum(self._diagonal, _CAUTION * self._misfit(error, past, levels), out=self._diagonal)
        return Frame(heard, echo)

    def _framed(self, spectra: np.ndarray) -> np.ndarray:
        audio = scipy.fft.irfft(spectra, self._size)[..., LAGS * self._hop : self._span]
        return scipy.fft.rfft(audio * self._window)

    def _past(self, driving: np.ndarray) -> np.ndarray:
        """Return the loudspeakers' frames, from the loudest echo's back: (lags of all, bins)."""
        starts = range(LAGS * self._hop - self.lead, 0, -self._hop)
        frames = np.array([row[n : n + 2 * self._hop] for row in driving for n in starts])
        return scipy.fft.rfft(frames * self._window)

    def _step(self, change: np.ndarray) -> None:
        """Add gains (microphones, lags of all, bins) to the taps, each around its own lag."""
        pieces = scipy.fft.irfft(change).reshape(-1, LAGS, 2 * self._hop)
        overlap(pieces, self._window, self.lead, self.taps.reshape(len(pieces), -1))
        self._responses = scipy.fft.rfft(self.taps, self._size)


def _variances(error: np.ndarray) -> np.ndarray:
    near = smoothed(power(error), 3)
    return near + 0.25 * smoothed(near, 15)
