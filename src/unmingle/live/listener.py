"""The quick half of a stream: it finds the sources, and separates them on short frames."""

import numpy as np

from unmingle.bss.echo import residue
from unmingle.bss.echo.spectra import crossed, power, smoothed
from unmingle.kernels.ticks import doubt_onsets
from unmingle.live.frames import FRAME_HOPS, Analysis, Levels, Synthesis
from unmingle.live.places import Delays, Directions
from unmingle.live.shapes import Shapes
from unmingle.live.tracker import Tracker
from unmingle.scene import compass
from unmingle.scene.geometry import Array


class Listener:
    """Takes a hop at a time, and answers with the hop before."""

    def __init__(
        self, rate: float, hop: int, microphones: int, sources: int, array: Array | None
    ) -> None:
        self._rate, self._bins = rate, FRAME_HOPS * hop // 2 + 1
        frequencies = compass.frequencies_of(self._bins, rate)
        places = Directions(frequencies, array) if array else Delays(frequencies, microphones)
        self.tracker, self.levels = Tracker(places, sources), Levels(microphones, self._bins)
        self._shapes = Shapes(sources, microphones, self._bins, places.band)
        self._analysis, self._echo_analysis = Analysis(microphones, hop), Analysis(microphones, hop)
        self._synthesis = Synthesis(sources + 1, hop)
        self.begun: int | None = None
        """The source that is new with the last hop."""
        self.rewired = False
        """Whether a microphone has just died, or come back."""
        self.energies = np.zeros(sources + 1)
        """Of each row's last frame, in the band of speech."""

    @property
    def doubts(self) -> np.ndarray:
        """The energy of each source's error in the last hop, as the model has it."""
        return self._shapes.doubts / (self._bins * FRAME_HOPS / 2)

    @property
    def reference(self) -> int:
        return int(self.levels.alive.argmax())

    def hear(self, audio: np.ndarray, echo: np.ndarray, leak: residue.Leak | None) -> np.ndarray:
        """Return the sources and then all of the sound, at the first microphone that is alive.

        `echo` is what was subtracted from the microphones, of which it still holds a `leak`.
        """
        spectra, levels, alive = self._analysis(audio), self.levels, self.levels.alive
        levels.hear(spectra)
        self.rewired = levels.alive is not alive
        gains, onsets = None, levels.onsets
        if leak:
            echoes = self._echo_analysis(echo)
            shape = residue.spilt(level := power(echoes), self._rate)
            left = leak.shares(self._bins) * shape
            gains = residue.gains(smoothed(levels.power, 3), left)
            onsets = onsets.copy()
            doubt_onsets(levels.power, level, crossed(spectra, echoes), shape, left, onsets)
        rows = np.zeros((len(self.energies), self._bins), np.complex64)
        rows[-1] = spectra[self.reference]
        self._follow(spectra, onsets)
        if np.count_nonzero(known := self.tracker.at >= 0):
            self._shapes(spectra, levels, known, rows[:-1])
        if gains is not None:
            rows *= gains
        band = self.tracker.places.band
        self.energies = np.vecdot(rows[:, band], rows[:, band]).real
        return self._synthesis(rows)

    def _follow(self, spectra: np.ndarray, onsets: np.ndarray) -> None:
        tracker, before = self.tracker, self.tracker.at.copy()
        if self.rewired:
            tracker.places.listen_with(self.levels.alive)
            if self.levels.alive.sum() == 1:
                tracker.drop_younger_than(np.inf)
        self.begun = tracker.hear(spectra, onsets & (np.count_nonzero(self.levels.alive) > 1))
        for source in ((tracker.at != before) | self.rewired).nonzero()[0].tolist():
            self._shapes.place(source, tracker.places.wave(tracker.at[source]))
        if self.rewired:
            self._shapes.forget(slice(None))
        elif self.begun is not None:  # the others have taken its sound for their own
            self._shapes.forget(slice(len(before)))
