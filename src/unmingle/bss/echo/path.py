"""The way from the playback to the microphones: a clock, a loudspeaker's curve and a room.

All three are Kalman filters under the engine's source model: whatever else the microphones hear
is Gaussian, with its own variance in each bin and frame. So talk slows learning only where it is.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from unmingle.bss.echo.clock import Clock
from unmingle.bss.echo.curve import Curve
from unmingle.bss.echo.spectra import TINY, bands_in, complexes, power, reals
from unmingle.core import fourier
from unmingle.kernels import echo as steps

LAGS = 5  # the length of the room's filter, in hops
_FADING = 0.1  # of the room's power, expected from one hop to the next
_RENEWAL = 1e-5  # of the filter's power: how far it may change unnoticed in a hop
_CAUTION = 15  # `_Misfit` is slow, and sees only part of an error
# Doubt beyond what the room could be makes steps too long, which raise the doubt: it runs away.
_WORST, _POWERS_KEPT = 0.5, 0.8
_IN_STEP = 0.97  # with so much of the expected echo heard, the clock has not slipped


class Frame(NamedTuple):
    """Spectra (microphones, bins) of two hops under a Hann window."""

    echo: np.ndarray  # as expected before learning from this frame
    error: np.ndarray


class _Misfit:
    """Talk pulls the filter a new way in every frame. A changed room keeps pulling one way."""

    def __init__(self, microphones: int, lags: int, bins: int) -> None:
        sums = reals(lags, bands_in(bins, steps.MISFIT_BINS), 3)
        self._state = complexes(lags, microphones, 2, bins), reals(lags, 2, bins), sums
        self._work, self._wrong = reals(3, bins), reals(lags, bins)

    def __call__(self, error: np.ndarray, past: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Return the squared error of the filter (lags, bins), as far as it is beyond doubt."""
        steps.misfit(error, past, levels, *self._state, self._work, self._wrong)
        return self._wrong


class EchoPath:
    """Learns from frames of two hops, in any order.

    The room is an FIR filter, so that a stream can apply it without delay. Its steps are found
    bin by bin, on the playback's past frames, but always from the FIR filter's true error.
    """

    def __init__(self, hop: int, microphones: int, speakers: int, clock: Clock, lead: int) -> None:
        """The clock's delay is that of the first tap, and the loudest echo is `lead` taps on."""
        self.clock, self.curve, self.lead, self._hop = clock, Curve(speakers), lead, hop
        self.taps = reals(microphones, speakers, LAGS * hop)
        self._span, lags, bins = (LAGS + 2) * hop, speakers * LAGS, hop + 1
        self._size = fourier.size_from(self._span)
        self._responses = fourier.rfft(self.taps, self._size)
        self._same_bins = np.linspace(0, self._size // 2, bins).astype(int)
        self._window = np.hanning(2 * hop + 1)[:-1].astype(np.float32)
        self._shape = np.tile(_FADING ** np.arange(LAGS, dtype=np.float32), speakers)[:, None]
        # The covariance of the filter's lags in each bin. All microphones share it.
        self._doubt = complexes(lags, lags, bins)
        self._diagonal = self._doubt.reshape(-1, bins)[:: lags + 1].real
        self._misfit, self._fresh = _Misfit(microphones, lags, bins), True
        self._work, (self._levels, self._unsure, self._weights) = reals(2, 3, bins)
        self._powers = reals(2, bins)
        self._spread, self._change = complexes(lags, bins), complexes(microphones, lags, bins)

    def learn(self, audio: np.ndarray, played: np.ndarray, origin: int, end: int) -> Frame | None:
        """Take the microphones' frame that ends at sample `end`. `played` begins at `origin`."""
        self.clock.move_to(end - self._hop)
        sounded = self.clock.read(played, origin, end - self._span, self._span)
        if not (sounded.any() and audio.any()):
            return None
        driving, terms = self.curve(sounded)
        spectra = fourier.rfft(terms, self._size)
        heard, echo, past = self._spectra(audio, driving, self.curve.of(spectra))
        work, levels, unsure, weights = self._work, self._levels, self._unsure, self._weights
        found = steps.gauge(heard, echo, work, levels)
        strongest = self._strongest(heard, past)
        if self._fresh:  # for all we know, everything is echo
            self._fresh = False
            self._diagonal += self._shape * strongest
        elif found < _IN_STEP and self.clock.slipped(heard, echo, 1e-3 * levels):
            return Frame(echo, heard - echo)

        error = np.empty_like(heard)
        steps.predict(self._doubt, past, levels, self._spread, unsure)
        steps.compare(heard, echo, unsure, work, error, weights)
        self.clock.follow(error, echo, weights)
        steps.compare(heard, echo, unsure, work, error, weights)
        loudest = np.vecdot(echo, echo).real.argmax()
        echoes = self._heard(self._responses[loudest, :, None] * spectra) * self._window
        self.curve.learn(fourier.rfft(echoes).reshape(-1, len(weights)), error[loudest], weights)
        self._learn_room(error)
        usual = power(self._responses[loudest].take(self._same_bins, axis=1), 17)
        wrong = np.minimum(_CAUTION * self._misfit(error, past, levels), _WORST * strongest)
        np.maximum(self._diagonal + _RENEWAL * self._shape * usual, wrong, out=self._diagonal)
        return Frame(echo, error)

    def _strongest(self, heard: np.ndarray, past: np.ndarray) -> np.ndarray:
        """Return the room's power in each bin, if all that was lately heard were its echo."""
        self._powers *= _POWERS_KEPT
        self._powers += power(heard, 65), power(past, 65)
        return self._powers[0] / (self._powers[1] + (1e-3 * self._powers[1].mean() + TINY))

    def _heard(self, spectra: np.ndarray) -> np.ndarray:
        """Return the frame's samples, given spectra of the whole span."""
        return fourier.irfft(spectra, self._size)[..., LAGS * self._hop : self._span]

    def _spectra(
        self, audio: np.ndarray, driving: np.ndarray, drives: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the frame, its echo, and the loudspeakers' frames from the loudest echo's back."""
        echo = self._heard(reduce(np.add, self._responses.swapaxes(0, 1) * drives[:, None]))
        starts = range(LAGS * self._hop - self.lead, 0, -self._hop)
        past = [row[None, n : n + 2 * self._hop] for row in driving for n in starts]
        spectra = fourier.rfft(np.concatenate([audio, echo, *past]) * self._window)
        return spectra[: len(audio)], spectra[len(audio) : -len(past)], spectra[-len(past) :]

    def _learn_room(self, error: np.ndarray) -> None:
        """Add each lag's step to the taps around it."""
        steps.correct(self._doubt, self._spread, self._weights, error, self._change)
        pieces = fourier.irfft(self._change).reshape(-1, LAGS, 2 * self._hop)
        steps.overlap(pieces, self._window, self.lead, self.taps.reshape(len(pieces), -1))
        self._responses = fourier.rfft(self.taps, self._size)
