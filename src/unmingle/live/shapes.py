"""Separates short frames as they come, given where the sources are.

Each source has a spatial covariance, its shape, in each bin. That is learnt as in cACGMM, and
drawn toward a wave from its place in a diffuse field. A multichannel Wiener filter follows.
"""

from collections import deque

import numpy as np

from unmingle.core import tiles
from unmingle.kernels import framewise, layout
from unmingle.kernels.framewise import DIFFUSE
from unmingle.live.frames import FRAME_HOPS, Levels

_AFTER_ONSETS = 0.25  # the weight of other points, which hold more of the room and the others


class Shapes:
    """Its last two shapes are those of the steady noise and of all sound."""

    def __init__(self, sources: int, channels: int, bins: int, band: slice) -> None:
        blocks, self._bins, self._band = tiles.blocks_for(bins), bins, band
        self._shapes = tiles.complexes(sources + 2, blocks, channels, channels)
        self._waves = tiles.complexes(sources + 2, blocks, channels)
        self._frame = tiles.complexes(blocks, channels)
        self._scratch = tiles.complexes(2, channels, channels)
        self._measures = tiles.reals(4, sources, blocks)
        self._weights = tiles.reals(5, sources + 2, blocks)
        self._counts = tiles.reals(sources + 2, blocks)
        self._variances, self._doubts = tiles.reals(sources + 1), tiles.reals(sources)
        self._shares = np.full(sources, 1 / sources, np.float32)
        self._waiting: deque[tuple[np.ndarray, ...]] = deque()
        self.doubts = np.zeros(sources)
        """The energy of each source's error in the last frame, as the model has it."""
        self.forget(slice(None))

    def place(self, source: int, wave: np.ndarray) -> None:
        spectra = np.ascontiguousarray(wave[:, None]).view(np.float32)
        layout.tile_by_frame(spectra, 0, self._waves[source, :, None])

    def forget(self, which: slice) -> None:
        """Start again from the waves."""
        self._counts[which] = self._weights[:] = 0
        kept, _, direct, _, loading = self._weights
        kept[:] = 1
        kept[which], direct[which], loading[which] = 0, 1 - DIFFUSE, DIFFUSE
        self._waiting.clear()
        framewise.renew(self._frame, self._shapes, self._weights, self._waves, self._shapes[-1])

    def __call__(
        self, spectra: np.ndarray, levels: Levels, known: np.ndarray, outputs: np.ndarray
    ) -> None:
        """Write the `known` sources (sources, bins) at the first live microphone, and learn."""
        frame, shapes, measures, scratch = self._frame, self._shapes, self._measures, self._scratch
        power, presence, alive, band = levels.power, levels.presence, levels.alive, self._band
        spectra, outputs = spectra.view(np.float32), outputs.view(np.float32)
        framewise.measure(spectra, power, alive, known, shapes, frame, measures, scratch)
        distances, traces, likelihoods, owners = measures
        framewise.assign_owners(likelihoods, presence[band], int(band.start), self._shares, owners)
        model = frame, shapes, measures, known, power, levels.noise, presence
        framewise.share_out(
            *model, int(alive.argmax()), outputs, self._doubts, scratch, self._variances
        )
        self.doubts = self._doubts.sum(axis=1)

        amounts = np.empty((len(shapes), self._bins), np.float32)
        telling = presence * np.maximum(levels.onsets, np.float32(_AFTER_ONSETS))
        amounts[:-2] = owners.reshape(len(known), -1)[:, : self._bins] * telling
        amounts[-2], amounts[-1] = levels.quiet, 1
        # A shape that had learnt from an overlapping frame would claim this one for that alone.
        self._waiting.append((frame.copy(), amounts, distances.copy()))
        if len(self._waiting) > FRAME_HOPS:
            frame, amounts, distances = self._waiting.popleft()
            framewise.weigh(amounts, distances, traces, self._counts, self._weights)
            framewise.renew(frame, shapes, self._weights, self._waves, shapes[-1])
