"""Spectra in the layout that kernels read: blocks of bins side by side, one in each lane."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from unmingle.core import threads
from unmingle.kernels import full_rank, layout
from unmingle.kernels.rules import taps
from unmingle.kernels.simd import algebra
from unmingle.kernels.simd.lanes import LANES

_CACHE_LINE, _HUGE_PAGE = 64, 2 << 20
# The data of one task, in bytes. Half of it is still worth handing to another thread.
_TASK_BYTES = 1 << 20


def floats(*shape: int, zeroed: bool = True) -> np.ndarray:
    """Return a float32 array that starts on a cache line, so that no vector straddles two.

    A large one starts on a huge page, which spares thousands of page faults.
    """
    size = 4 * prod(shape)
    boundary, room = (_HUGE_PAGE, 2 * _HUGE_PAGE) if size > _HUGE_PAGE else (_CACHE_LINE,) * 2
    raw = (np.zeros if zeroed else np.empty)(size + room, np.uint8)
    start = -raw.ctypes.data % boundary
    return raw[start : start + size].view(np.float32).reshape(shape)


def reals(*shape: int) -> np.ndarray:
    """Return a grid of real vectors, all zero."""
    return floats(*shape, LANES)


def complexes(*shape: int) -> np.ndarray:
    """Return a grid of complex vectors, all zero."""
    return floats(*shape, 2, LANES)


def copy(grid: np.ndarray) -> np.ndarray:
    """Return a contiguous, aligned float32 copy."""
    result = floats(*grid.shape, zeroed=False)
    result[...] = grid
    return result


def blocks_for(count: int) -> int:
    """Return how many vectors hold `count` numbers."""
    return -(-count // LANES)


def to_lanes(array: np.ndarray, padding: ArrayLike = 0) -> np.ndarray:
    """Turn a real or complex (bins, ...) array into a grid [block, ...]."""
    if np.iscomplexobj(array):
        array = np.ascontiguousarray(array, np.complex64)[..., None].view(np.float32)
    grid = reals(blocks_for(len(array)), *array.shape[1:])
    by_bin, whole = np.moveaxis(grid, -1, 1), len(array) // LANES
    by_bin[:whole] = array[: whole * LANES].reshape(whole, LANES, *array.shape[1:])
    by_bin[whole:] = padding
    by_bin[whole:, : len(array) % LANES] = array[whole * LANES :]
    return grid


def filters_to_lanes(matrices: np.ndarray) -> np.ndarray:
    """Turn (bins, outputs, channels) into a grid whose spare lanes are regular too."""
    identity = np.stack([np.eye(*matrices.shape[1:]), np.zeros(matrices.shape[1:])], axis=-1)
    return to_lanes(matrices.astype(np.complex64), identity)


def repeated(matrix: np.ndarray, blocks: int) -> np.ndarray:
    """Return a complex grid that holds the same matrix in every bin."""
    parts = np.stack([matrix.real, matrix.imag], axis=-1)
    return copy(np.broadcast_to(parts[..., None], (blocks, *parts.shape, LANES)))


def real_bins(grid: np.ndarray, bins: int) -> np.ndarray:
    """Turn a grid of real vectors [block, ...] into a (bins, ...) array."""
    return np.ascontiguousarray(np.moveaxis(grid, -1, 1)).reshape(-1, *grid.shape[1:-1])[:bins]


def complex_bins(grid: np.ndarray, bins: int) -> np.ndarray:
    """Turn a grid of complex vectors [block, ...] into a (bins, ...) array."""
    return real_bins(grid, bins).view(np.complex64)[..., 0]


def multiply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Multiply two grids of matrices [block, row, column]."""
    product = complexes(*left.shape[:2], right.shape[2])
    algebra.multiply_blocks(left, right, product)
    return product


def scale_rows(gains: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Multiply each row of a grid of matrices by its entry in a complex grid [block, row]."""
    blocks, rows = gains.shape[:2]
    columns = copy(gains).reshape(blocks * rows, 1, 1, 2, LANES)
    return multiply(columns, matrices.reshape(blocks * rows, 1, -1, 2, LANES)).reshape(
        matrices.shape
    )


def inverse_columns(matrices: np.ndarray) -> np.ndarray:
    """Return the transposed pseudo-inverses of a grid of matrices [block, row, column]."""
    columns = complexes(*matrices.shape[:3])
    algebra.invert_blocks(matrices, columns, complexes(*matrices.shape[1:3]))
    return columns


@dataclass(frozen=True)
class Tiles:
    """Complex spectra as a grid [block, frame, channel], padded with zeros in bins and frames."""

    grid: np.ndarray
    bins: int
    frames: int

    @classmethod
    def unfilled(cls, bins: int, channels: int, frames: int) -> "Tiles":
        shape = (blocks_for(bins), LANES * blocks_for(frames), channels, 2, LANES)
        return cls(floats(*shape, zeroed=False), bins, frames)

    @classmethod
    def of(cls, spectra: np.ndarray, channels: Sequence[int] = ()) -> "Tiles":
        """Tile spectra shaped (bins, channels, frames), or only some of their channels."""
        tiles = cls.unfilled(len(spectra), len(channels) or spectra.shape[1], spectra.shape[2])

        def transfer(run: slice) -> None:
            source = spectra[_bins_of(run), list(channels) or slice(None)]
            source = np.require(source, np.complex64, ["C", "W", "A"])
            layout.tile_by_bin(source.view(np.float32), tiles.grid[run])

        threads.for_each(transfer, tiles.runs())
        return tiles

    @property
    def channels(self) -> int:
        return self.grid.shape[2]

    @property
    def padded_frames(self) -> int:
        return self.grid.shape[1]

    def runs(self) -> list[slice]:
        """Split the blocks into tasks for threads."""
        return runs_of(self.grid)

    def band(self, first: int, last: int | None = None) -> "Tiles":
        """Return a view of the blocks from `first`, up to `last`."""
        grid = self.grid[first:last]
        return Tiles(grid, min(self.bins - first * LANES, len(grid) * LANES), self.frames)

    def mixed(self, weights: np.ndarray) -> "Tiles":
        """Return sums of the channels, by weights (rows, channels)."""
        return self.stacked_through(repeated(weights, len(self.grid)), np.zeros(1, np.int64), 1)

    def identity(self) -> np.ndarray:
        """Return filters that change nothing."""
        return repeated(np.eye(self.channels), len(self.grid))

    def filtered(self, filters: np.ndarray | None = None) -> np.ndarray:
        """Return an array (bins, outputs, frames), after any filters [block, output, channel]."""
        filters = self.identity() if filters is None else filters
        spectra = floats(self.bins, filters.shape[1], 2 * self.frames, zeroed=False)

        def transfer(run: slice) -> None:
            layout.filter_by_bin(self.grid[run], filters[run], spectra[_bins_of(run)])

        threads.for_each(transfer, self.runs())
        return spectra.view(np.complex64)

    def stacked_through(self, filters: np.ndarray, lags: np.ndarray, step: int) -> "Tiles":
        """Return every `step`th frame after filters that act on the frames at each of `lags`."""
        outputs = Tiles.unfilled(self.bins, filters.shape[1], -(-self.frames // step))

        def transfer(run: slice) -> None:
            scratch = floats(outputs.padded_frames, *filters.shape[2:], zeroed=False)
            taps.filter_blocks(
                self.grid[run], self.frames, lags, step, filters[run], outputs.grid[run], scratch
            )

        threads.for_each(transfer, self.runs())
        return outputs

    def powers(self) -> np.ndarray:
        """Return the squared magnitudes, as a grid [block, frame, channel]."""
        powers = floats(len(self.grid), self.frames, self.channels, LANES, zeroed=False)
        threads.for_each(
            lambda run: full_rank.power_blocks(self.grid[run], powers[run]), self.runs()
        )
        return powers

    def shares(self, filters: np.ndarray) -> np.ndarray:
        """Return each filtered output's share of their total power: (bins, outputs, frames)."""
        shares = floats(self.bins, filters.shape[1], self.frames, zeroed=False)

        def transfer(run: slice) -> None:
            scratch = reals(LANES + 1, filters.shape[1])
            layout.shares_by_bin(self.grid[run], filters[run], shares[_bins_of(run)], scratch)

        threads.for_each(transfer, self.runs())
        return shares


def runs_of(grid: np.ndarray) -> list[slice]:
    """Split a grid's blocks into tasks for threads."""
    return threads.even_parts(len(grid), _TASK_BYTES / grid[0].nbytes)


def smoothed(powers: np.ndarray, in_time: float, in_frequency: float) -> np.ndarray:
    """Give each of a power's neighbours in a grid [block, frame, source] this much weight."""
    result = floats(*powers.shape, zeroed=False)

    def smooth(run: slice) -> None:
        full_rank.smooth_blocks(powers, run.start, float(in_time), float(in_frequency), result[run])

    threads.for_each(smooth, runs_of(powers))
    return result


def frame_means(powers: np.ndarray) -> np.ndarray:
    """Return the mean over frames of a grid [block, frame, source], keeping that axis."""
    blocks, frames = powers.shape[:2]
    means = np.full(frames, 1 / frames, np.float32) @ powers.reshape(blocks, frames, -1)
    return means.reshape(blocks, 1, *powers.shape[2:])


def bands(places: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return matrices that average blocks' sums into triangular bands, and spread those back.

    `places` says where each block lies, with the bands at 0, 1 and so on.
    """
    hats = (1 - np.abs(places - np.arange(count)[:, None])).clip(0).astype(np.float32)
    return hats / (LANES * hats.sum(axis=1, keepdims=True) + 1e-9), hats.T


def quiet(powers: np.ndarray) -> np.ndarray:
    """Return the power of the quiet frames in a grid [block, frame, source], keeping that axis."""
    sample = np.ascontiguousarray(np.moveaxis(powers[:, :: 1 + powers.shape[1] // 256], 1, -1))
    return np.sort(sample)[..., int(0.15 * sample.shape[-1])][:, None]


def _bins_of(run: slice) -> slice:
    return slice(run.start * LANES, run.stop * LANES)
