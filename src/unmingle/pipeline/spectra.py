"""Keeps a block's latest spectra, since the next stage often wants the same."""

import numpy as np

from unmingle.bss.whitening import Whitened
from unmingle.core.stft import Stft

_DELAY = 2  # in frames, of the first tap
_MOST_BYTES = 32 << 20  # to keep more would raise the peak of memory


class Spectra:
    def __init__(self) -> None:
        self._held: tuple[np.ndarray, np.ndarray, Stft, Whitened] | None = None

    def clear(self) -> None:
        self._held = None

    def whitened(self, audio: np.ndarray, rows: np.ndarray, stft: Stft, taps: int) -> Whitened:
        """Return those of some rows of the audio. Only spectra without taps are kept."""
        if white := self._derived(audio, rows, stft, taps):
            return white
        if not taps:
            self.clear()  # make room first
        spectra = stft.analyse(audio if len(rows) == len(audio) else audio[rows])
        white = Whitened(spectra, taps, _DELAY)
        if not taps and spectra.grid.nbytes <= _MOST_BYTES:
            self._held = audio, rows, stft, white
        return white

    def _derived(
        self, audio: np.ndarray, rows: np.ndarray, stft: Stft, taps: int
    ) -> Whitened | None:
        """Apart from `whitened`, so that no name there keeps cleared spectra alive."""
        if self._held is None:
            return None
        source, has, transform, white = self._held
        if not (source is audio and transform == stft and {*rows} <= {*has}):
            return None
        return white.with_taps(taps, _DELAY, np.searchsorted(has, rows).tolist())
