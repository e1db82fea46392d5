"""The multichannel Wiener filter, started from rough estimates of the sources' powers."""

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


def _bands(blocks: int, bins: float) -> tuple[np.ndarray, np.ndarray]:
    """Return matrices that average blocks into bands so many bins apart, and spread them back."""
    places = np.arange(blocks) / max(1, bins / LANES)
    hats = (1 - np.abs(places - np.arange(places[-1] + 1)[:, None])).clip(0).astype(np.float32)
    return hats / hats.sum(axis=1, keepdims=True) / LANES, hats.T


def filtered(
    white: Whitened, powers: np.ndarray, microphones: np.ndarray, iterations: int, rate: float
) -> Tiles:
    """Return the first sources, each at its row of `microphones`: see `Whitened.hearing`.

    `powers` is a grid [block, frame, source], which is used up. Each iteration refits the
    sources' spatial covariances and variances on every other frame. Frames overlap, so the ones
    between can take their news from their neighbours.
    """
    grid, frames, sources = white.spectra.grid, white.frames, powers.shape[2]
    square, talkers = (white.channels, white.channels), microphones.shape[1]
    shapes = tiles.complexes(len(grid), sources, *square)

    def work() -> np.ndarray:
        return tiles.complexes(full_rank.WORK_MATRICES, *square)

    def smooth(run: slice) -> None:
        full_rank.smooth_blocks(powers, run.start, _IN_TIME, _IN_FREQUENCY, smoothed[run])

    def begin(run: slice) -> None:
        means = tiles.frame_means(smoothed[run])
        floors = _FLOOR * means + 1e-10 * means.sum(axis=2, keepdims=True) + 1e-20
        np.add(smoothed[run], floors, out=powers[run])
        scratch = tiles.reals(white.stride, sources), tiles.reals(2, sources)
        full_rank.shapes_from_shares(grid[run], frames, powers[run], shapes[run], *scratch)

    def refit(first: int, run: slice) -> None:
        slopes = tiles.complexes(sources, *square)
        full_rank.refit_blocks(grid[run], first, powers[run], shapes[run], slopes, work())

    def gather(run: slice) -> None:
        smooth(run)
        smoothed[run] += _FLOOR
        np.dot(smoothed[run].reshape(-1, LANES), np.ones(LANES, np.float32), sums[run].ravel())

    def steady(bands: np.ndarray, run: slice) -> None:
        """Draw each variance toward its neighbours, and toward its band's."""
        full_rank.steady_blocks(smoothed[run], spreading[run] @ bands, powers[run])

    def apply(run: slice) -> None:
        rows = tiles.complexes(talkers, white.channels)
        arrays = powers[run], shapes[run], microphones[run], outputs.grid[run], rows, work()
        full_rank.wiener_blocks(grid[run], frames, *arrays)

    def each_run(*steps: Callable[[slice], None]) -> None:
        threads.for_each(lambda run: [step(run) for step in steps], white.spectra.runs())

    gathering, spreading = _bands(len(grid), _BAND_HZ * 2 * white.bins / rate)
    smoothed = tiles.floats(*powers.shape, zeroed=False)
    sums = np.empty((len(grid), frames * sources), np.float32)
    each_run(smooth)
    ready: Callable[[slice], None] = begin
    for done in range(iterations):
        each_run(ready, partial(refit, done % min(2, frames)))
        each_run(gather)
        ready = partial(steady, gathering @ sums)
    each_run(ready)
    smoothed = sums = np.empty(0)  # to make room
    outputs = Tiles.unfilled(white.bins, talkers, frames)
    each_run(apply)
    return outputs
