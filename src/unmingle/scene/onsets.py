"""Fingerprints of the places in a room that sound comes from.

Where the power in a bin jumps, the microphones hear the direct sound of one source: reverberation
and steady noise have no onsets.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unmingle.core.stft import Stft, frame_length
from unmingle.scene.repeats import first_heard

# Higher up, a talker's hisses would pass for somebody other than their vowels.
_FRAME_SECONDS, _BAND = 0.032, (200, 3000)
MOST_CHANNELS, MOST_BINS = 8, 128
# An onset is this many times the power of the frames just before, and of the bin's noise floor.
_RISE, _ABOVE_NOISE = 4, 8
_MOST_A_FRAME = 6  # on average; the sharpest are kept
_LONGEST_GAP = 24  # frames


@dataclass(frozen=True)
class Onsets:
    """Points of a spectrogram."""

    bins: np.ndarray
    frames: np.ndarray
    vectors: np.ndarray  # (points, channels): what each channel holds there
    firsts: np.ndarray  # where a point's frame is one of several copies, the first; else NaN

    def __len__(self) -> int:
        return len(self.bins)

    def __getitem__(self, which: np.ndarray | slice) -> "Onsets":
        return Onsets(self.bins[which], self.frames[which], self.vectors[which], self.firsts[which])

    def levels(self) -> np.ndarray:
        """Return each channel's usual share of their amplitude."""
        sizes = np.abs(self.vectors)
        shares = sizes / (np.linalg.norm(sizes, axis=1, keepdims=True) + 1e-30)
        return (shares.sum(axis=0) + 1) / (len(self) + 1)

    def novelty(self) -> float:
        """Return the share of them that are no copies."""
        return 1 - np.count_nonzero(self.firsts < self.frames) / (len(self) + 1)

    def later(self, frames: int) -> "Onsets":
        return replace(self, frames=self.frames + frames)


def in_sequence(parts: Sequence[Onsets]) -> Onsets:
    """Put sets of onsets one after another in time, with their long gaps closed."""
    frames, end = [], 0
    for part in parts:
        times, inverse = np.unique(part.frames, return_inverse=True)
        times = end + np.cumsum(np.diff(times, prepend=-_LONGEST_GAP).clip(max=_LONGEST_GAP))
        frames.append(times[inverse])
        end = times.max(initial=end)
    bins, vectors, firsts = zip(*((p.bins, p.vectors, p.firsts) for p in parts), strict=True)
    return Onsets(*map(np.concatenate, (bins, frames, vectors, firsts)))


def transform_for(rate: float) -> Stft:
    return Stft(frame_length(_FRAME_SECONDS, rate))


def _in_band(audio: np.ndarray, rate: float) -> tuple[np.ndarray, int]:
    """Return the band's spectra (bins, channels, frames), and the number of its first bin."""
    stft = transform_for(rate)
    low, high = (min(int(edge * stft.size / rate), stft.bins - 1) for edge in _BAND)
    return stft.analyse(audio, bins=slice(low, high)).filtered(), low


def over_the_floor(signals: np.ndarray, heard: np.ndarray, rate: float) -> np.ndarray:
    """Return each signal's power over that of the unbroken sound in what a microphone `heard`."""
    powers = np.abs(_in_band(np.vstack([signals, heard]), rate)[0]) ** 2
    floor = np.percentile(powers[:, -1], 15, axis=1).sum() / -np.log(0.85)  # as for Gaussian noise
    return powers[:, :-1].mean(axis=2).sum(axis=0) / (floor + 1e-30)


def onsets_in(audio: np.ndarray, rate: float) -> Onsets:
    """Find the onsets of audio (channels, samples) at about unit level."""
    spectra, low = _in_band(audio, rate)
    power = spectra.real**2 + spectra.imag**2
    power = (1 / (power.sum(axis=2).sum(axis=0) + 1e-30) @ power) + 1e-30
    padded = np.pad(power, [(1, 1), (4, 0)], constant_values=((0, 0), (np.inf, 0)))
    before = np.maximum(padded[:, :-4], padded[:, 1:-3])
    before = np.maximum(np.maximum(before[:-2], before[2:]), before[1:-1])
    floor = np.percentile(power[:, ::2], 10, axis=1, keepdims=True).astype(np.float32)
    sharpness = (power / np.maximum(_RISE * before, _ABOVE_NOISE * floor)).ravel()
    found = np.flatnonzero(sharpness > 1)
    found = found[np.argsort(-sharpness[found])[: _MOST_A_FRAME * power.shape[1]]]
    bins, frames = np.divmod(np.sort(found), power.shape[1])
    firsts = first_heard(power + _ABOVE_NOISE * floor)
    return Onsets(bins + low, frames, spectra[bins, :, frames], firsts[frames])
