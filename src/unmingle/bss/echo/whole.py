"""Cancels the playback in a recording that is all there."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from unmingle.bss.echo import residue
from unmingle.bss.echo.follower import Follower
from unmingle.bss.echo.spectra import TINY
from unmingle.core import fourier, tiles
from unmingle.core.stft import Stft, frame_length
from unmingle.core.tiles import Tiles
from unmingle.kernels.residue import spilt

_FRAME_SECONDS = 0.032
_LEARNING_HOPS = 64
_OVER_QUIET = 2.0  # the mean power of steady noise, over that of its quiet frames


@dataclass(frozen=True)
class Residue:
    """Where subtraction has left more of the echo than of anything else."""

    stft: Stft
    gains: np.ndarray  # a grid [block, frame, 1]

    def suppressed(self, signals: np.ndarray) -> np.ndarray:
        """Turn signals down in those points."""
        spectra = self.stft.analyse(signals)
        spectra.grid[:, : spectra.frames] *= self.gains[:, :, :, None]
        return self.stft.synthesise(spectra, None, signals.shape[1])


def cancelled(
    heard: np.ndarray, played: np.ndarray, rate: float
) -> tuple[np.ndarray, Residue | None]:
    """Subtract the echo from the microphones (channels, samples). Without one, no residue."""
    if not len(played := played[np.ptp(played, axis=1) > 0]):
        return heard, None
    stft, peak = Stft(frame_length(_FRAME_SECONDS, rate)), float(np.abs(heard).max())
    unit = _centred(heard, peak)
    passes = _Passes(unit, _centred(played, float(np.abs(played).max())), rate, stft)
    if not (echoes := passes.echoes()):
        return heard, None
    forward, backward = echoes
    left = stft.analyse(unit - backward)
    _add_best_share(left, stft.analyse(backward - forward))
    powers = tiles.real_bins(_power(stft.analyse(backward))[:, :, 0], stft.bins).T.copy()
    spilt(powers, float(rate), shapes := np.empty_like(powers))
    feared = tiles.to_lanes((passes.leaks(left.frames) * shapes).T)[:, :, None]
    near = peak * stft.synthesise(left, None, heard.shape[1])
    power = _power(left)
    noise = _OVER_QUIET * tiles.quiet(power) if len(heard) == 1 else None
    return near, Residue(stft, residue.gains(power, feared, noise))


def _centred(audio: np.ndarray, peak: float) -> np.ndarray:
    return ((audio - audio.mean(axis=1, keepdims=True)) / peak).astype(np.float32)


class _Passes:
    """Goes forward and then backward. What surprises one pass, the other has just left behind."""

    def __init__(self, heard: np.ndarray, played: np.ndarray, rate: float, stft: Stft) -> None:
        self._follower, self._stft = Follower(rate, causal=False), stft
        self._hop = hop = self._follower.hop
        self._own = slice(hop, hop + heard.shape[1])
        padding = [(0, 0), (hop, hop + -heard.shape[1] % hop)]
        self._heard, self._played = np.pad(heard, padding), np.pad(played, padding)
        self._leaks = np.full((self._heard.shape[1] // hop + 1, stft.bins), np.inf, np.float32)

    def echoes(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the echo as each pass expected it."""
        ends = range(2 * self._hop, self._heard.shape[1] + 1, self._hop)
        forward, sounding = self._through(ends)
        if not sounding:
            return None
        backward, _ = self._through(reversed(ends))
        # The first pass began knowing nothing, so its beginning is done again.
        last = sounding[:_LEARNING_HOPS][-1]
        again, _ = self._through(range(ends[0], last + 1, self._hop))
        forward[:, : last - self._hop] = again[:, : last - self._hop]
        return forward[:, self._own], backward[:, self._own]

    def leaks(self, frames: int) -> np.ndarray:
        """Return the least share of the echo that any pass would turn down: (frames, bins)."""
        hops = np.arange(frames) * self._stft.hop / self._hop
        return np.nan_to_num(self._leaks, posinf=0)[hops.round().astype(int)]

    def _through(self, ends: Iterable[int]) -> tuple[np.ndarray, list[int]]:
        """Return the echo, and the ends of the frames that hold any."""
        echo, sounding, follower = np.zeros_like(self._heard), [], self._follower
        for end in ends:
            if frame := follower.hear(self._heard, self._played, 0, end):
                echo[:, end - 2 * self._hop : end] += fourier.irfft(frame.echo)
                least = self._leaks[end // self._hop - 2]
                np.minimum(least, follower.leak.shares(len(least))[1], out=least)
                sounding.append(end)
        return echo, sounding


def _around(values: np.ndarray) -> np.ndarray:
    return tiles.smoothed(tiles.copy(values), 0.3, 0.3)


def _power(spectra: Tiles) -> np.ndarray:
    return _around(spectra.powers().mean(axis=2, keepdims=True))


def _add_best_share(left: Tiles, change: Tiles) -> None:
    """Make as much of a change as lowers the power around each point."""
    pull, mass = (
        np.einsum("btmpl,btmpl->btl", each.grid, change.grid)[:, : left.frames, None]
        for each in (left, change)
    )
    for _ in range(3):
        pull, mass = _around(pull), _around(mass)
    shares = (-pull / (mass + TINY)).clip(0, 1)
    left.grid[:, : left.frames] += shares[:, :, :, None] * change.grid[:, : left.frames]
