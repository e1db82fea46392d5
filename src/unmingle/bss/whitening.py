"""Whitened spectra, and the way from their coordinates back to the microphones."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from unmingle.core import threads, tiles
from unmingle.core.errors import InputError
from unmingle.core.tiles import Tiles
from unmingle.kernels.simd.lanes import LANES
from unmingle.kernels.whitening import whiten_blocks

_NEAREST_CACHE = 2048 * LANES
_PARTS = 16
_AMPLE = 8  # frames for each coefficient, from which half of them will do to whiten by
_EMPTY = 1e-5  # of the total power
# Past frames are much alike, so they are taken to hold more noise: it keeps taps from blowing up.
_PAST_NOISE = 3e-5


def _occupied(powers: np.ndarray) -> int:
    """Return how many bins lie below an empty top band, such as oversampling leaves."""
    # The loudest bins are clipped, so that hum or rumble cannot make speech look like nothing.
    ranked = np.sort(powers[powers > 0])
    ceiling = ranked[-1 - min(48, len(ranked) // 8)] if len(ranked) else 0
    from_above = np.cumsum(np.minimum(powers, ceiling)[::-1])[::-1]
    return max(1, int(np.sum(from_above > _EMPTY * from_above[0])))


class Whitened:
    """Spectra with unit covariance in every bin. It takes over the tiles that it is given.

    Every rule gives the same outputs in any coordinates, so this changes only the rounding.
    "Filters" act on these spectra and are grids; "matrices" act on the input and are arrays.
    """

    def __init__(self, spectra: Tiles, taps: int = 0, delay: int = 1) -> None:
        """With `taps`, filters also act on that many past frames, from `delay` frames ago."""
        self.spectra = spectra
        self.bins, self.channels, self.frames = spectra.bins, spectra.channels, spectra.frames
        blocks, square = len(spectra.grid), (spectra.channels, spectra.channels)
        self.lags = np.append(np.arange(delay, delay + taps), 0)
        self.step = 1
        width = len(self.lags) * self.channels
        # Sums over bins are formed part by part, so they do not depend on the number of threads.
        self.parts = min(blocks, _PARTS)
        self.noise = tiles.reals(blocks, self.channels)
        peaks, ones = tiles.reals(blocks), tiles.copy(np.ones((self.stride, 1, LANES)))
        self.covariances, self.colouring, self._whitening = (
            tiles.complexes(blocks, *square) for _ in range(3)
        )

        judged = -(-self.frames // (2 if self.frames > _AMPLE * width else 1)) * (taps > 0)

        def whiten(run: slice) -> None:
            reports = (peaks, self.covariances, self.colouring, self._whitening, self.noise)
            whiten_blocks(
                spectra.grid[run],
                self.frames,
                self.lags,
                ones,
                *(report[run] for report in reports),
                tiles.complexes(2, *square),
                tiles.complexes(1, width, width),
                tiles.complexes(judged, width),
            )

        threads.for_each(whiten, spectra.runs())
        if not np.isfinite(self.noise).all():
            raise InputError("The spectra hold NaN or infinite values. Remove or replace them.")
        self.noise = tiles.copy(np.concatenate([self.noise + _PAST_NOISE] * taps + [self.noise], 1))
        self.scales = peaks[:, None, None, None]  # of each bin, shaped to multiply filters
        self.powers = np.einsum("bmml->bl", self.covariances[:, :, :, 0]) * peaks.astype(float) ** 2
        self.band = _occupied(self.powers.ravel()[: self.bins])
        # How much each bin counts in sums over bins. Those that count at all are adapted.
        self.live = tiles.copy(peaks > 0)
        self.live.reshape(-1)[self.band :] *= 1e-6

    @property
    def stride(self) -> int:
        """How many frames a pass takes at a time: about what the nearest cache holds."""
        stacked = len(self.lags) * self.spectra.grid[0, :LANES].nbytes
        return max(512 // LANES, LANES * (_NEAREST_CACHE // stacked))

    @property
    def padded_frames(self) -> int:
        return LANES * tiles.blocks_for(self.frames)

    def thinned(self, step: int) -> "Whitened":
        """Return a view of every `step`th frame. Frames overlap, so it has nearly all to teach."""
        view = copy(self)
        view.step, view.frames = step, -(-self.spectra.frames // step)
        return view

    def floors(self, filters: np.ndarray) -> np.ndarray:
        """Return the power of the noise in each output, as a grid [block, output]."""
        return np.einsum("bnmpl,bnmpl,bml->bnl", filters, filters, self.noise)

    def with_taps(self, taps: int, delay: int, chosen: Sequence[int] = ()) -> "Whitened":
        """Return it for filters that have taps, on all of its channels or on those `chosen`."""
        if not taps and len(chosen) in (0, self.channels):
            return self
        weights = np.eye(self.channels)[list(chosen) or slice(None)]
        return Whitened(self.outputs(self.hearing(weights)), taps, delay)

    def widened(self, filters: np.ndarray) -> np.ndarray:
        """Give filters for the present frame all their taps, at zero."""
        past = (len(self.lags) - 1) * self.channels
        return tiles.copy(np.pad(filters, [(0, 0), (0, 0), (past, 0), (0, 0), (0, 0)]))

    def outputs(self, filters: np.ndarray) -> Tiles:
        """Return the outputs of filters, with or without taps."""
        return self.spectra.stacked_through(
            filters, self.lags[-(filters.shape[2] // self.channels) :], self.step
        )

    def hearing(self, weights: np.ndarray) -> np.ndarray:
        """Return filters that give the input's channels, mixed by weights (rows, channels)."""
        mixed = tiles.multiply(tiles.repeated(weights, len(self.live)), self.colouring)
        return tiles.copy(mixed * self.scales)

    def pooled_covariance(self) -> np.ndarray:
        """Return the covariance of the input's channels, with each bin scaled to its peak."""
        real, imaginary = self.covariances.sum(axis=0).sum(axis=-1, dtype=float).transpose(2, 0, 1)
        return real + 1j * imaginary

    def factors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the whitening matrices, their inverses, and the mean power that they act on."""
        powers = np.einsum("bmml->bl", self.covariances[:, :, :, 0]) / self.channels
        whitening, colouring = (
            tiles.complex_bins(grid, self.bins) for grid in (self._whitening, self.colouring)
        )
        return whitening, colouring, tiles.real_bins(powers, self.bins)

    def to_input(self, filters: np.ndarray) -> np.ndarray:
        """Return a grid of matrices that act like `filters`."""
        return tiles.multiply(filters / (self.scales + (self.scales == 0)), self._whitening)

    def from_input(self, matrices: np.ndarray) -> np.ndarray:
        """Return filters that act like a grid of matrices, but for the scale of each bin."""
        return tiles.multiply(matrices, self.colouring)


def row_powers(matrices: np.ndarray) -> np.ndarray:
    """Return the squared length of each row, as a grid [block, row]."""
    return np.einsum("bnmpl,bnmpl->bnl", matrices, matrices)


def unit_rows(filters: np.ndarray) -> np.ndarray:
    """Return the filters scaled so that each output has unit power in each bin."""
    lengths = np.sqrt(row_powers(filters))
    return tiles.copy(filters / np.maximum(lengths, 1e-18)[:, :, None, None])
