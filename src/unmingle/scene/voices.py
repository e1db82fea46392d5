"""A rough description of a voice, by its mean cepstrum: enough to tell who has moved."""

from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unmingle.core import fourier

_FRAME_SECONDS, _MOST_FRAMES, _QUIET_PERCENT = 0.04, 1500, 35
_EDGES, _COEFFICIENTS = np.geomspace(800, 8300, 34) - 700, 19  # of bands, in Hz
# The orthonormal cosine transform of the bands, without their mean.
_MIDDLES = (np.arange(len(_EDGES) - 2) + 0.5) / (len(_EDGES) - 2)
_COSINES = np.cos(np.pi * np.outer(_MIDDLES, 1 + np.arange(_COEFFICIENTS)))
_COSINES /= np.linalg.norm(_COSINES, axis=0)
# The squared distance between two long samples of one voice, and what two voices add to that.
_SAME, _OTHER = 1.1, 4
_CHANCE = 180  # what a sample adds, times its number of frames
_FREEDOM = 12  # the degrees of freedom of that distance


@dataclass(frozen=True)
class Voice:
    """Sums over loud frames, which add up as more is heard."""

    frames: int = 0
    moments: np.ndarray = field(default_factory=lambda: np.zeros((2, _COEFFICIENTS)))

    def __add__(self, other: "Voice") -> "Voice":
        return Voice(self.frames + other.frames, self.moments + other.moments)

    def unlikeness(self, other: "Voice") -> float:
        """Return the log odds that these are two people's; about zero if too little is known."""
        if not (self.frames and other.frames):
            return 0
        means, squares = np.stack([self.moments / self.frames, other.moments / other.frames], 1)
        spread = [self.frames, other.frames] @ (squares - means**2) / (self.frames + other.frames)
        distance = np.sum((means[0] - means[1]) ** 2 / (spread + 1e-3))
        same = _SAME + _CHANCE / self.frames + _CHANCE / other.frames
        ratio = 1 + _OTHER / same
        return float(_FREEDOM / 2 * (distance / same * (1 - 1 / ratio) - np.log(ratio)))


def voice_of(signal: np.ndarray, rate: float, turns: list[tuple[float, float]]) -> Voice:
    """Describe the louder frames that lie within turns, given in seconds."""
    size = fourier.size_from(round(_FRAME_SECONDS * rate))
    starts = np.concatenate(
        [[], *(np.arange(a * rate, b * rate - size, size // 2) for a, b in turns)]
    )
    starts = starts[starts <= len(signal) - size].astype(int)
    if not len(starts):
        return Voice()
    frames = sliding_window_view(signal, size)[starts[:: 1 + len(starts) // _MOST_FRAMES]]
    levels, window = np.vecdot(frames, frames), np.hanning(size).astype(np.float32)
    frames = frames[levels > np.percentile(levels, _QUIET_PERCENT)]
    frequencies, edges = np.fft.rfftfreq(size, 1 / rate), sliding_window_view(_EDGES, 3)
    bands = np.array([np.interp(frequencies, each, [0, 1, 0]) for each in edges], np.float32)
    powers = np.abs(fourier.rfft(frames * window)) ** 2 @ bands.T
    powers += 1e-7 * powers.sum(axis=1, keepdims=True) + 1e-30
    cepstra = np.log(powers, dtype=float) @ _COSINES
    return Voice(len(frames), np.sum([cepstra, cepstra**2], axis=1))
