"""Source models: each turns the outputs of one pass into the weights of the next."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from unmingle.bss.priors import Prior
from unmingle.bss.whitening import Whitened
from unmingle.core import threads, tiles
from unmingle.core.errors import InputError
from unmingle.core.tiles import Tiles
from unmingle.kernels.models import low_rank
from unmingle.kernels.models import weights as compiled
from unmingle.kernels.models.joint_diagonal import MixedLowRank
from unmingle.kernels.simd.lanes import LANES

# Maps outputs (bins, talkers, frames) to positive weights that broadcast to the same shape.
WeightFunction = Callable[[np.ndarray], np.ndarray]


class Weighting(Protocol):
    """The Python half of a source model, bound to one recording."""

    state: Any  # the compiled half, from `kernels.models`

    def refresh(self, filters: np.ndarray) -> None:
        """Prepare the next weights, after a pass."""


class SourceModel(Weighting, Protocol):
    """One whose weights come from a density."""

    def cost(self, filters: np.ndarray) -> float:
        """Return minus the log density of the outputs per frame, up to a constant."""


def output_powers(white: Whitened, filters: np.ndarray) -> np.ndarray:
    """Return the outputs' powers (bins, outputs, frames), with the noise floor."""
    floors = white.floors(filters)
    outputs = white.outputs(filters).filtered()
    return outputs.real**2 + outputs.imag**2 + tiles.real_bins(floors, white.bins)[..., None]


def per_frame(white: Whitened, costs: np.ndarray) -> float:
    """Sum (bins, outputs, frames) over live bins and outputs, and average over frames."""
    live = tiles.real_bins(white.live, white.bins)
    return float(live[live > 0] @ costs.mean(axis=2, dtype=float)[live > 0].sum(axis=1))


def _collect(totals: np.ndarray) -> np.ndarray:
    """Add up the parts' totals in a fixed order, and clear them."""
    total = np.add.reduce(totals)
    totals.fill(0)
    return total


class Spherical:
    """Independent vector analysis: all bins of a frame share one weight."""

    def __init__(self, white: Whitened, outputs: int, prior: Prior) -> None:
        self._prior, self._frames, self._bins = prior, white.frames, round(float(white.live.sum()))
        self._powers = np.empty((white.frames, outputs), np.float32)
        self._averager = np.full(white.frames, 1 / white.frames, np.float32)
        self.state = compiled.FrameWeights(
            tiles.floats(white.frames, outputs),
            tiles.floats(outputs),
            tiles.floats(white.parts, white.padded_frames, outputs),
        )

    def refresh(self, filters: np.ndarray) -> None:
        self._powers = _collect(self.state.totals)[: self._frames]
        self.state.weights[:] = self._prior.weight(self._powers, self._bins)
        np.dot(self._averager, self.state.weights, out=self.state.means)

    def cost(self, filters: np.ndarray) -> float:
        return self._prior.cost(self._powers.astype(float), self._bins).sum() / self._frames


class LowRank:
    """ILRMA: each output is Gaussian, with variances that a few spectral bases explain."""

    _SETTLING = 9

    def __init__(self, white: Whitened, outputs: int, rank: int, rng: np.random.Generator) -> None:
        self._white = white
        blocks, padded = len(white.live), white.padded_frames
        self.state = low_rank.LowRankFactors(
            tiles.copy(rng.uniform(0.1, 1, (blocks, outputs, rank, LANES))),
            tiles.floats(outputs, rank, padded),
            tiles.floats(white.parts, 2, outputs, rank, padded),
            tiles.reals(threads.count(), 2, outputs, rank),
        )
        self._activations = self.state.activations[..., : white.frames]
        self._activations[:] = rng.uniform(0.1, 1, self._activations.shape) / rank

    def settle(self, filters: np.ndarray) -> None:
        """Learn from outputs that are already apart: from a band for each basis, in whole steps."""
        white, outputs = self._white, self._white.outputs(filters)
        powers = replace(outputs, frames=outputs.padded_frames).powers()
        powers += white.floors(filters)[:, None]
        del outputs
        blocks, rank = len(powers), len(self._activations[0])
        gathering, spreading = tiles.bands(np.sqrt(np.arange(blocks) / blocks) * (rank - 1), rank)
        means = gathering @ powers.reshape(blocks, -1)
        bands = means.reshape(rank, *powers.shape[1:]).sum(axis=3).transpose(2, 0, 1)
        self._activations[:] = bands[..., : white.frames] + 1e-3
        self.state.bases[:] *= spreading[:, None, :, None] + 0.1
        self.state = self.state._replace(bold=True)

        def fit(part: int) -> None:
            scratch = tiles.floats(*self.state.sums.shape[1:])
            low_rank.fit_blocks(self.state, powers, white.live, part, scratch)

        for _ in range(self._SETTLING):
            threads.for_each(fit, range(white.parts))
            self.refresh(filters)

    def refresh(self, filters: np.ndarray) -> None:
        below, above = _collect(self.state.totals)[..., : self._white.frames]
        self._activations *= above / below if self.state.bold else np.sqrt(above / below)
        np.maximum(self._activations, low_rank.LEAST_FACTOR, out=self._activations)

    def variances(self) -> np.ndarray:
        """Return the modelled power of the outputs, shaped (bins, outputs, frames)."""
        bases = tiles.real_bins(self.state.bases, self._white.bins)
        return np.einsum("fnk,nkt->fnt", bases, self._activations) + low_rank.LEAST_FACTOR

    def cost(self, filters: np.ndarray) -> float:
        return _gaussian_cost(self._white, filters, self.variances())


class JointDiagonal:
    """FastMNMF2: the filters make every source's covariance diagonal, and `sources` may be many."""

    def __init__(self, white: Whitened, sources: int, rank: int, rng: np.random.Generator) -> None:
        self._white, self._sources, channels = (
            white,
            LowRank(white, sources, rank, rng),
            white.channels,
        )
        turns = np.arange(max(sources, channels))
        gains = np.full((sources, channels), 0.01)
        gains[turns % sources, turns % channels] = 1
        self.state = MixedLowRank(
            self._sources.state,
            tiles.copy(gains),
            tiles.reals(white.parts, 2, sources, channels),
            tiles.reals(threads.count(), 3, len(turns), LANES),
        )

    def refresh(self, filters: np.ndarray) -> None:
        self._sources.refresh(filters)
        below, above = _collect(self.state.gain_totals).sum(axis=-1)
        self.state.gains[:] = np.maximum(self.state.gains * np.sqrt(above / below), 1e-6)

    def cost(self, filters: np.ndarray) -> float:
        return _gaussian_cost(self._white, filters, self.state.gains.T @ self._sources.variances())

    def wiener(self, outputs: Tiles) -> Tiles:
        """Share the outputs out among the sources, in proportion to their modelled powers."""
        shared = Tiles.unfilled(outputs.bins, len(self.state.gains), outputs.frames)
        bases, activations = self.state.sources[:2]

        def share(block: int) -> None:
            powers = (activations.mT @ bases[block]).swapaxes(0, 1) + low_rank.LEAST_FACTOR
            scaled = outputs.grid[block] / (self.state.gains.T @ powers)[:, :, None]
            mixed = self.state.gains @ scaled.reshape(*scaled.shape[:2], -1)
            shared.grid[block] = powers[:, :, None] * mixed.reshape(shared.grid.shape[1:])

        threads.for_each(share, range(len(bases)))
        return shared


def _gaussian_cost(white: Whitened, filters: np.ndarray, variances: np.ndarray) -> float:
    return per_frame(white, output_powers(white, filters) / variances + np.log(variances))


class PerBin:
    """Each bin alone: `state` weighs each output's own power, and `contrast` is its cost."""

    def __init__(self, white: Whitened, state: Any, contrast: Callable[[np.ndarray], np.ndarray]):
        self._white, self.state, self._contrast = white, state, contrast

    def refresh(self, filters: np.ndarray) -> None:
        pass

    def cost(self, filters: np.ndarray) -> float:
        return per_frame(
            self._white, self._contrast(output_powers(self._white, filters).astype(float))
        )


class Guided:
    """Fixed weights, as a grid [block, frame, output]: the inverse of known variances."""

    def __init__(self, white: Whitened, weights: np.ndarray) -> None:
        self._white, self.state = white, compiled.BinWeights(weights)

    def refresh(self, filters: np.ndarray) -> None:
        pass

    def cost(self, filters: np.ndarray) -> float:
        weights = tiles.real_bins(self.state.weights, self._white.bins).swapaxes(1, 2)
        return per_frame(self._white, weights * output_powers(self._white, filters))


class Custom:
    """Weights from the user's own function of the outputs."""

    def __init__(self, white: Whitened, outputs: int, function: WeightFunction) -> None:
        self._white, self._function = white, function
        self.state = compiled.BinWeights(tiles.reals(len(white.live), white.frames, outputs))

    def refresh(self, filters: np.ndarray) -> None:
        outputs = self._white.outputs(filters).filtered()
        weights = np.asarray(self._function(outputs))
        try:
            weights = np.broadcast_to(weights, outputs.shape)
        except ValueError:
            raise InputError(
                f"The source model returned weights shaped {weights.shape}. "
                f"Return a shape that broadcasts to (bins, talkers, frames) = {outputs.shape}."
            ) from None
        if np.iscomplexobj(weights) or not (np.isfinite(weights) & (weights >= 0)).all():
            raise InputError(
                "The source model returned weights that are complex, negative or not finite. "
                "Add a small floor to whatever it divides by."
            )
        self.state.weights[:] = tiles.to_lanes(weights.swapaxes(1, 2))

    def cost(self, filters: np.ndarray) -> float:
        if not hasattr(self._function, "cost"):
            raise InputError(
                "The cost is unknown for this source model. Give it a cost(outputs) method."
            )
        return float(self._function.cost(self._white.outputs(filters).filtered()))
