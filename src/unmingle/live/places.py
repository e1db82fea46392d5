"""The places that a stream can hear sound from. Each is a delay at every microphone."""

from abc import ABC, abstractmethod

import numpy as np

from unmingle.core import fourier
from unmingle.kernels.ticks import match
from unmingle.scene import compass
from unmingle.scene.geometry import Array, gap

_STEP_DEGREES, _RAISED_DEGREES = 3, 30
_SENSOR_NOISE = 0.01  # relative to the diffuse field
_REMEMBERED, _ANCHORS = 96, 4  # places; microphones that all others are compared with
_UPSAMPLING, _KEPT, _FEWEST_ONSETS = 8, 0.5, 6
_LEAST_SPREAD, _LONGEST_DELAY = 6e-5, 9e-3  # seconds: a small array's delays, and a table's
_NEW_DEGREES = 5


class Places(ABC):
    """Scores onsets against the places' waves."""

    def __init__(self, frequencies: np.ndarray, delays: np.ndarray, azimuths: np.ndarray) -> None:
        self._frequencies, self._delays, self.azimuths = frequencies, delays, azimuths
        self.band = slice(*compass.speech_bins(frequencies)[[0, -1]].tolist())
        self._seen = np.zeros((2, delays.shape[1]), np.complex64)
        self._all_waves = self._waves(delays, self.band).T.copy()  # (bins, microphones, places)
        self.listen_with(np.ones(delays.shape[1], bool))

    def __len__(self) -> int:
        return len(self._delays)

    def listen_with(self, alive: np.ndarray) -> None:
        """Leave out the other microphones."""
        self._alive, self._whitening = alive, self._whitening_for(alive).astype(np.complex64)
        self._expected = _unit(self._whitening @ self._all_waves).conj()

    def _waves(self, delays: np.ndarray, bins: slice) -> np.ndarray:
        return fourier.turned(-delays[..., None] * self._frequencies[bins])

    def wave(self, place: int) -> np.ndarray:
        """Return the spectrum (microphones, bins) of sound from a place."""
        return self._waves(self._delays[place], slice(None)) * self._alive[:, None]

    def fits(self, spectra: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """Return log likelihoods (onsets, places). `bins` count from the band's first."""
        matches = np.empty((len(bins), len(self)), np.float32)
        waves = self._expected.view(np.float32)
        match(spectra, bins, self.band.start, self._whitening, waves, self._seen, matches)
        return compass.log_likelihood(matches)

    @abstractmethod
    def _whitening_for(self, alive: np.ndarray) -> np.ndarray:
        """Return a lower triangle for each bin of the band, with no column for dead microphones."""

    @abstractmethod
    def gaps(self, place: int) -> np.ndarray:
        """Return the angle from one place to each, in degrees."""

    def discover(
        self, spectra: np.ndarray, bins: np.ndarray, held: list[int]
    ) -> tuple[int, int] | None:
        """Learn of a new place from onsets. Return the one that it replaces, and the nearest."""
        return None


def _unit(vectors: np.ndarray) -> np.ndarray:
    columns = vectors.swapaxes(1, -1)
    return vectors * (1 / (np.sqrt(np.vecdot(columns, columns).real[:, None]) + 1e-30))


class Directions(Places):
    """Those around a known array, level with it and raised. As in `Compass`, they are whitened."""

    def __init__(self, frequencies: np.ndarray, array: Array) -> None:
        self._array, around = array, array.azimuths[::_STEP_DEGREES]
        heights = [0, _RAISED_DEGREES] if array.axis is None else [0]
        azimuths = np.tile(around, len(heights))
        self._gaps = gap(azimuths, azimuths[:, None])
        detours = array.detours(azimuths, np.repeat(heights, len(around)))
        super().__init__(frequencies, detours.T / array.speed_of_sound, azimuths)

    def _whitening_for(self, alive: np.ndarray) -> np.ndarray:
        crossings = self._array.distances / self._array.speed_of_sound
        diffuse = np.sinc(2 * self._frequencies[self.band, None, None] * crossings)
        diffuse = diffuse * np.outer(alive, alive) + _SENSOR_NOISE * np.eye(len(alive))
        return np.linalg.inv(np.linalg.cholesky(diffuse)) * alive

    def gaps(self, place: int) -> np.ndarray:
        return self._gaps[place]


class Delays(Places):
    """Without an array, the places are those that cross-correlation has lately pointed to."""

    def __init__(self, frequencies: np.ndarray, microphones: int) -> None:
        delays = np.zeros((_REMEMBERED, microphones))
        super().__init__(frequencies, delays, np.full(_REMEMBERED, np.nan))
        self._size = fourier.size_from(_UPSAMPLING * self.band.stop)
        self._lags = np.fft.fftfreq(self._size, frequencies[1])
        far = np.abs(self._lags) / _LONGEST_DELAY
        self._likely = (1 - far / 2) * (far < 1)  # a voice's harmonics give false peaks far out
        self._spread, self._used, self._time = _LEAST_SPREAD, np.zeros(_REMEMBERED), 0

    def listen_with(self, alive: np.ndarray) -> None:
        super().listen_with(alive)
        pairs = np.array(np.triu_indices(alive.sum(), 1))
        first, second = self._pairs = np.flatnonzero(alive)[pairs[:, pairs[0] < _ANCHORS]]
        self._differences = np.eye(len(alive))[first] - np.eye(len(alive))[second]
        self._solver = np.linalg.pinv(self._differences)
        self._crosses = np.zeros((len(first), self.band.stop), np.complex64)

    def _whitening_for(self, alive: np.ndarray) -> np.ndarray:
        return np.tile(np.diag(alive), (len(self._all_waves), 1, 1))

    def _gaps(self, delays: np.ndarray) -> np.ndarray:
        # To an array that is not a line, all directions give delays of about the same spread.
        chords = (self._delays - delays)[:, self._alive].std(axis=1)
        return np.degrees(chords / max(self._spread, delays.std()))

    def gaps(self, place: int) -> np.ndarray:
        return self._gaps(self._delays[place])

    def discover(
        self, spectra: np.ndarray, bins: np.ndarray, held: list[int]
    ) -> tuple[int, int] | None:
        first, second = self._pairs
        self._crosses *= _KEPT
        phases = np.sign(spectra[:, self.band.start + bins])
        self._crosses[:, self.band.start + bins] += phases[first] * phases[second].conj()
        self._time += 1
        self._used[held] = self._time
        if len(bins) < _FEWEST_ONSETS or self._time % 2:
            return None
        self._spread = self._delays[held].std(axis=1).max(initial=_LEAST_SPREAD)
        peaks = (fourier.irfft(self._crosses, self._size) * self._likely).argmax(axis=1)
        delays = self._solver @ self._lags[peaks]
        if np.std(self._differences @ delays - self._lags[peaks]) > self._spread:
            return None  # the pairs disagree
        gaps = self._gaps(delays)
        nearest, stale = int(gaps.argmin()), int(self._used.argmin())
        self._used[nearest if gaps[nearest] < _NEW_DEGREES else stale] = self._time
        if gaps[nearest] < _NEW_DEGREES:
            return None
        self._delays[stale] = delays
        self._all_waves[..., stale] = wave = self._waves(delays, self.band).T
        self._expected[..., stale] = _unit(wave * self._alive).conj()
        return stale, nearest
