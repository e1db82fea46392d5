"""Separates short frames as they come, given where the sources are.

Each source has a spatial covariance, its shape, in each bin. That is learnt as in cACGMM, and
drawn toward a wave from its place in a diffuse field. A multichannel Wiener filter follows.
"""

from collections import deque

import numpy as np

from unmingle.bss.echo.spectra import TINY
from unmingle.core import tiles
from unmingle.kernels import framewise
from unmingle.kernels.simd.lanes import LANES
from unmingle.live.frames import FRAME_HOPS, Levels

# How much of a shape a frame renews: a source's, the steady noise's and that of all sound.
_RENEWAL, _NOISE_RENEWAL, _ROOM_RENEWAL = 0.04, 0.01, 0.003
_PULL, _TRUSTED_FRAMES = 0.2, 20  # the wave's part in that, once so many frames are learnt
_DIFFUSE, _LOADING = 0.1, 2e-3
_AFTER_ONSETS = 0.25  # the weight of other points, which hold more of the room and the others
_MOST_WITNESSES = 4  # more microphones than this hear too much alike to count in full
_ALWAYS = 0.1  # added to each source's share of a frame


class Shapes:
    """Its last two shapes are those of the steady noise and of all sound."""

    def __init__(self, sources: int, channels: int, bins: int, band: slice) -> None:
        blocks, self._bins, self._band = tiles.blocks_for(bins), bins, band
        self._shapes = tiles.complexes(sources + 2, blocks, channels, channels)
        self._waves = tiles.complexes(sources + 2, blocks, channels)
        self._frame = tiles.complexes(blocks, channels)
        self._scratch = tiles.complexes(2, channels, channels)
        self._padded = np.zeros((channels, blocks * LANES), np.complex64)
        self._measures = tiles.reals(3, sources, blocks)
        self._weights = tiles.reals(5, sources + 2, blocks)
        self._variances = tiles.reals(sources + 1, blocks)
        self._outputs = tiles.complexes(sources, blocks)
        self._counts = np.zeros((sources + 2, bins), np.float32)
        renewals = [*[_RENEWAL] * sources, _NOISE_RENEWAL, _ROOM_RENEWAL]
        self._renewals = np.array(renewals, np.float32)[:, None]
        self._shares = np.full((sources, 1), 1 / sources, np.float32)
        self._waiting: deque[tuple[np.ndarray, ...]] = deque()
        self.doubts = np.zeros(sources)
        """The energy of each source's error in the last frame, as the model has it."""
        self.forget(slice(None))

    def _flat(self, grid: np.ndarray) -> np.ndarray:
        return grid.reshape(*grid.shape[:-2], -1)[..., : self._bins]

    def _tile(self, spectra: np.ndarray, grid: np.ndarray) -> None:
        self._padded[:, : self._bins] = spectra
        parts = self._padded.view(np.float32).reshape(len(spectra), -1, LANES, 2)
        grid[:] = parts.transpose(1, 0, 3, 2)

    def place(self, source: int, wave: np.ndarray) -> None:
        self._tile(wave, self._waves[source])

    def forget(self, which: slice) -> None:
        """Start again from the waves."""
        self._counts[which] = self._weights[:] = 0
        kept, _, direct, _, loading = self._weights
        kept[:] = 1
        kept[which], direct[which], loading[which] = 0, 1 - _DIFFUSE, _DIFFUSE
        self._waiting.clear()
        framewise.renew(self._frame, self._shapes, self._weights, self._waves, self._shapes[-1])

    def __call__(self, spectra: np.ndarray, levels: Levels, known: np.ndarray) -> np.ndarray:
        """Return the `known` sources (sources, bins) at the first live microphone, and learn."""
        count, microphones, scale = len(known), int(levels.alive.sum()), np.sqrt(levels.power)
        self._tile(spectra * (levels.alive[:, None] / scale), self._frame)
        framewise.measure(self._frame, self._shapes[:count], self._measures, self._scratch)
        distances, narrowness, traces = self._flat(self._measures)
        distances, traces = distances / microphones + 1e-9, traces / microphones
        # Very many microphones can take a determinant out of range.
        logs = 2 * np.log(narrowness.clip(TINY, 1e37)) - microphones * np.log(distances)
        owners = self._owners(logs, levels, known)

        variances = self._flat(self._variances)
        variances[:-1] = (owners + np.float32(1e-4) * known[:, None]) * levels.presence * distances
        variances[-1] = np.minimum(levels.noise / levels.power, 1e3) + 1e-6
        first, heard = int(levels.alive.argmax()), self._shapes[:-1]
        framewise.share_out(
            self._frame, heard, self._variances, first, self._outputs, self._scratch
        )
        outputs = np.ascontiguousarray(self._outputs.swapaxes(2, 3)).view(np.complex64)
        self.doubts = (owners * (1 - owners)) @ (levels.power * levels.presence)
        # A shape that had learnt from an overlapping frame would claim this one for that alone.
        telling = levels.presence * np.maximum(levels.onsets, np.float32(_AFTER_ONSETS))
        self._waiting.append((self._frame.copy(), owners * telling, levels.quiet, distances))
        if len(self._waiting) > FRAME_HOPS:
            self._frame[:], owned, quiet, distances = self._waiting.popleft()
            self._learn(owned, quiet, distances, traces)
        return outputs.reshape(count, -1)[:, : self._bins] * scale

    def _owners(self, logs: np.ndarray, levels: Levels, known: np.ndarray) -> np.ndarray:
        """Return each source's probability in each bin. All bins share a source's prior."""
        logs *= min(1, _MOST_WITNESSES / len(levels.alive))
        logs[~known] = -np.inf
        likelihoods, weights = np.exp(logs - logs.max(axis=0)), levels.presence[self._band]
        for _ in range(2):
            owners = likelihoods * (self._shares + _ALWAYS)
            owners /= owners.sum(axis=0)
            self._shares = owners[:, self._band] @ weights[:, None] / weights.sum()
        return owners

    def _learn(
        self, owned: np.ndarray, quiet: np.ndarray, distances: np.ndarray, traces: np.ndarray
    ) -> None:
        amounts = np.concatenate([owned, [quiet, np.ones_like(quiet)]])
        self._counts += amounts
        amounts *= np.maximum(self._renewals, 1 / (self._counts + 2))
        kept, heard, direct, diffuse, loading = self._flat(self._weights)
        young = _TRUSTED_FRAMES / (_TRUSTED_FRAMES + self._counts[:-2])
        pulled = amounts[:-2] * (_PULL + (1 - _PULL) * young)
        kept[:], heard[:], loading[:] = 1 - amounts, amounts, _LOADING * amounts
        kept[:-2] /= traces
        heard[:-2] = (amounts[:-2] - pulled) / (distances * traces)
        direct[:-2], diffuse[:-2] = (1 - _DIFFUSE) * pulled, _DIFFUSE * pulled
        framewise.renew(self._frame, self._shapes, self._weights, self._waves, self._shapes[-1])
