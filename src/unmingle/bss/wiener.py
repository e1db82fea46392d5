"""The multichannel Wiener filter, started from rough estimates of the sources' powers."""

import numpy as np

from unmingle.bss.whitening import Whitened
from unmingle.core import threads, tiles
from unmingle.core.tiles import Tiles
from unmingle.kernels import full_rank
from unmingle.kernels.simd.lanes import LANES

# The weight of each neighbour of a variance. Unsmoothed, the model fits the noise in each point.
_IN_TIME, _IN_FREQUENCY = 0.2, 0.16
_FLOOR = 1e-4
_BAND_HZ = 500  # a voice swells and fades together over about this much


def _bands(blocks: int, bins: float) -> tuple[np.ndarray, np.ndarray]:
    """Return matrices that average blocks into bands so many bins apart, and spread them back."""
    places = np.arange(blocks) / max(1, bins / LANES)
    hats = (1 - np.abs(places - np.arange(places[-1] + 1)[:, None])).clip(0).astype(np.float32)
    return hats / hats.sum(axis=1, keepdims=True) / LANES, hats.T


def _steady(powers: np.ndarray, gathering: np.ndarray, spreading: np.ndarray) -> None:
    """Draw each variance toward its neighbours, and a quarter of the way toward its band's."""
    smooth = tiles.smoothed(powers, _IN_TIME, _IN_FREQUENCY)
    smooth += _FLOOR
    sums = smooth.reshape(len(smooth), -1, LANES) @ np.ones(LANES, np.float32)
    pooled = (spreading @ (gathering @ sums)).reshape(*powers.shape[:3], 1)
    np.sqrt(np.sqrt(np.divide(pooled, smooth, out=powers), out=powers), out=powers)
    powers *= smooth


def filtered(
    white: Whitened, powers: np.ndarray, microphones: np.ndarray, iterations: int, rate: float
) -> Tiles:
    """Return the first sources, each at its row of `microphones`: see `Whitened.hearing`.

    `powers` is a grid [block, frame, source], which is used up. Each iteration refits the
    sources' spatial covariances and variances.
    """
    grid, frames, sources = white.spectra.grid, white.frames, powers.shape[2]
    square, talkers = (white.channels, white.channels), microphones.shape[1]
    shapes = tiles.complexes(len(grid), sources, *square)

    def work() -> np.ndarray:
        return tiles.complexes(full_rank.WORK_MATRICES, *square)

    def begin(run: slice) -> None:
        scratch = tiles.reals(white.stride, sources), tiles.reals(2, sources)
        full_rank.shapes_from_shares(grid[run], frames, powers[run], shapes[run], *scratch)

    def refit(run: slice) -> None:
        slopes = tiles.complexes(sources, *square)
        full_rank.refit_blocks(grid[run], frames, powers[run], shapes[run], slopes, work())

    def apply(run: slice) -> None:
        rows = tiles.complexes(talkers, white.channels)
        arrays = powers[run], shapes[run], microphones[run], outputs.grid[run], rows, work()
        full_rank.wiener_blocks(grid[run], frames, *arrays)

    runs = white.spectra.runs()
    powers[:] = tiles.smoothed(powers, _IN_TIME, _IN_FREQUENCY)
    means = tiles.frame_means(powers)
    powers += _FLOOR * means + 1e-10 * means.sum(axis=2, keepdims=True) + 1e-20
    threads.for_each(begin, runs)
    gathering, spreading = _bands(len(grid), _BAND_HZ * 2 * white.bins / rate)
    for _ in range(iterations):
        threads.for_each(refit, runs)
        _steady(powers, gathering, spreading)
    outputs = Tiles.unfilled(white.bins, talkers, frames)
    threads.for_each(apply, runs)
    return outputs
