"""Weighted prediction error (WPE; Nakatani et al. 2010)."""

import numpy as np

from unmingle.bss.whitening import Whitened
from unmingle.core import threads, tiles
from unmingle.core.stft import OVERLAP, Stft, frame_length
from unmingle.core.tiles import Tiles
from unmingle.kernels.prediction import RUN, predict_blocks


def dereverberated(spectra: Tiles, taps: int, delay: int, iterations: int) -> Tiles:
    """Return each channel less what its past predicts. It takes over the tiles."""
    white, channels = Whitened(spectra), spectra.channels
    length, width = spectra.padded_frames + delay + 2 * taps + 4, taps * channels

    def predict(run: slice) -> None:
        scratch = (
            tiles.complexes(length, channels),
            tiles.reals(length),
            tiles.complexes(RUN, channels),
            tiles.complexes(2, width, width),
        )
        grid = spectra.grid[run]
        predict_blocks(grid, white.frames, delay, iterations, white.colouring[run], *scratch)
        grid *= white.scales[run]

    threads.for_each(predict, spectra.runs())
    return spectra


def dry_audio(audio: np.ndarray, rate: float, gain: float = 1) -> np.ndarray:
    """Remove from each channel the reverberation that comes after about 50 ms."""
    stft = Stft(frame_length(0.064, rate))
    spectra = stft.analyse(audio, gain, centred=True)
    taps = max(1, min(20, 64 // len(audio), spectra.frames // (8 * len(audio))))
    # Frames that overlap the present one would predict the talker too, not only the room.
    return stft.synthesise(dereverberated(spectra, taps, OVERLAP, 3), None, audio.shape[1])
