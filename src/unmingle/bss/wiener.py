"""The multichannel Wiener filter, started from rough estimates of the sources' powers."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from unmingle.bss.whitening import Whitened
from unmingle.core import threads, tiles
from unmingle.core.tiles import Tiles
from unmingle.kernels import full_rank
from unmingle.kernels.simd.lanes import LANES

# The weight of each neighbour of a variance. Unsmoothed, the model fits the noise in each point.
_IN_TIME, _IN_FREQUENCY = 0.15, 0.16
_FLOOR = 1e-4
_BAND_HZ = 300  # a voice swells and fades together over about this much


class _Model:
    """Each source's variances and spatial covariances. Its steps work on a run of blocks."""

    def __init__(self, white: Whitened, powers: np.ndarray) -> None:
        self._white, self._grid, self._powers = white, white.spectra.grid, powers
        self._sources, self._square = powers.shape[2], (white.channels, white.channels)
        self._shapes = tiles.complexes(len(powers), self._sources, *self._square)

    def each_run(self, *steps: Callable[[slice], None]) -> None:
        threads.for_each(lambda run: [step(run) for step in steps], self._white.spectra.runs())

    def fit(self, iterations: int, rate: float) -> None:
        blocks, frames = self._powers.shape[:2]
        places = np.arange(blocks) / max(1, _BAND_HZ * 2 * self._white.bins / rate / LANES)
        gathering, spreading = tiles.bands(places, math.ceil(places[-1]) + 1)
        smoothed = tiles.smoothed(self._powers, _IN_TIME, _IN_FREQUENCY)
        sums = np.empty((blocks, frames * self._sources), np.float32)
        ready: Callable[[slice], None] = partial(self._begin, smoothed)
        for done in range(iterations):
            self.each_run(ready, partial(self._refit, done % min(2, frames)))
            self.each_run(partial(self._gather, smoothed, sums))
            ready = partial(self._steady, smoothed, spreading, gathering @ sums)
        self.each_run(ready)

    def apply(self, microphones: np.ndarray, outputs: Tiles, run: slice) -> None:
        rows = tiles.complexes(outputs.channels, self._white.channels)
        arrays = self._powers[run], self._shapes[run], microphones[run], outputs.grid[run], rows
        full_rank.wiener_blocks(self._grid[run], self._white.frames, *arrays, self._work())

    def _work(self) -> np.ndarray:
        return tiles.complexes(full_rank.WORK_MATRICES, *self._square)

    def _begin(self, smoothed: np.ndarray, run: slice) -> None:
        means, powers = tiles.frame_means(smoothed[run]), self._powers[run]
        floors = _FLOOR * means + 1e-10 * means.sum(axis=2, keepdims=True) + 1e-20
        np.add(smoothed[run], floors, out=powers)
        scratch = tiles.reals(self._white.stride, self._sources), tiles.reals(2, self._sources)
        full_rank.shapes_from_shares(
            self._grid[run], self._white.frames, powers, self._shapes[run], *scratch
        )

    def _refit(self, first: int, run: slice) -> None:
        arrays = self._powers[run], self._shapes[run], tiles.complexes(self._sources, *self._square)
        full_rank.refit_blocks(self._grid[run], first, *arrays, self._work())

    def _gather(self, smoothed: np.ndarray, sums: np.ndarray, run: slice) -> None:
        full_rank.smooth_blocks(self._powers, run.start, _IN_TIME, _IN_FREQUENCY, smoothed[run])
        smoothed[run] += _FLOOR
        np.dot(smoothed[run].reshape(-1, LANES), np.ones(LANES, np.float32), sums[run].ravel())

    def _steady(
        self, smoothed: np.ndarray, spreading: np.ndarray, bands: np.ndarray, run: slice
    ) -> None:
        """Draw each variance toward its neighbours, and toward its band's."""
        full_rank.steady_blocks(smoothed[run], spreading[run] @ bands, self._powers[run])


def filtered(
    white: Whitened, powers: np.ndarray, microphones: np.ndarray, iterations: int, rate: float
) -> Tiles:
    """Return the first sources, each at its row of `microphones`: see `Whitened.hearing`.

    `powers` is a grid [block, frame, source], which is used up. Each iteration refits the
    sources' spatial covariances and variances on every other frame. Frames overlap, so the ones
    between can take their news from their neighbours.
    """
    model = _Model(white, powers)
    model.fit(iterations, rate)
    outputs = Tiles.unfilled(white.bins, microphones.shape[1], white.frames)
    model.each_run(partial(model.apply, microphones, outputs))
    return outputs
