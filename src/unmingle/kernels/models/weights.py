"""The compiled halves of the source models: powers are summarised here, and weights expanded.

A model is a NamedTuple of arrays with two steps, each given the `Block` in hand:
`weigh` returns weights [frame, output] for a run of frames before the filters are updated,
and `observe` gathers what the model needs from the outputs afterwards.
"""

from typing import NamedTuple

import numpy as np

from unmingle.kernels.simd.compiler import Hook, inlined
from unmingle.kernels.simd.grids import Grid, flat, floats, reals, span
from unmingle.kernels.simd.lanes import Real
from unmingle.kernels.statistics import add_output_powers, empty_into

WEIGH, OBSERVE = Hook(), Hook()
weigh, observe = WEIGH.call, OBSERVE.call


class Block(NamedTuple):
    """One block of bins, and the scratch space of the thread that works on it."""

    number: int
    part: int  # blocks of one part add to the same totals, always in the same order
    last: bool  # of its part
    worker: int
    frames: int
    spectra: Grid  # [frame, channel], padded with silence to a multiple of LANES frames
    filters: Grid  # [output, channel]
    floors: Grid  # [output]
    masses: Grid  # [output]: `weigh` adds up its weights here
    live: Real  # how much each bin counts in sums over bins: 0 in silence and in padding
    scratch: Grid  # [frame, output]


@inlined
def add_masses(weights: Grid, masses: Grid) -> Grid:
    """Add up weights [frame, output] over frames, and pass them on."""
    for n in range(len(masses)):
        total = masses[n]
        for t in range(len(weights)):
            total += weights[t, n]
        masses[n] = total
    return weights


class FrameWeights(NamedTuple):
    """One weight for each frame and output, shared by all bins."""

    weights: np.ndarray  # floats [frame, output]
    means: np.ndarray  # floats [output]: of the weights
    totals: np.ndarray  # floats [part, frame, output]: power summed over bins


@inlined
def _shared_weights(weights: Grid, means: Grid, block: Block, start: int, count: int) -> Grid:
    for n in range(len(block.masses)):
        block.masses[n] += means[n] * count
    return span(weights, start, count)


@inlined
def _add_powers(block: Block, totals: Grid, finish: bool) -> None:
    """Sums across lanes are slow, so powers gather in the scratch until it is time to `finish`."""
    add_output_powers(block.filters, block.floors, block.spectra, block.live, block.scratch)
    if finish:
        empty_into(flat(block.scratch), flat(totals))


@WEIGH.variant(FrameWeights)
def _weigh_frames(model: FrameWeights, block: Block, start: int, count: int) -> Grid:
    return _shared_weights(floats(model.weights), floats(model.means), block, start, count)


@OBSERVE.variant(FrameWeights)
def _sum_powers(model: FrameWeights, block: Block) -> None:
    _add_powers(block, floats(model.totals)[block.part], block.last)


class BlockWeights(NamedTuple):
    """One weight for each frame and output, shared by the bins of a block."""

    weights: np.ndarray  # floats [block, frame, output]
    means: np.ndarray  # floats [block, output]: of the weights
    totals: np.ndarray  # floats [block, frame, output]: power summed over the block


@WEIGH.variant(BlockWeights)
def _weigh_blocks(model: BlockWeights, block: Block, start: int, count: int) -> Grid:
    weights, means = floats(model.weights)[block.number], floats(model.means)[block.number]
    return _shared_weights(weights, means, block, start, count)


@OBSERVE.variant(BlockWeights)
def _sum_block(model: BlockWeights, block: Block) -> None:
    _add_powers(block, floats(model.totals)[block.number], True)


class BinWeights(NamedTuple):
    """A given weight for every bin, frame and output."""

    weights: np.ndarray  # reals [block, frame, output]


@WEIGH.variant(BinWeights)
def _weigh_bins(model: BinWeights, block: Block, start: int, count: int) -> Grid:
    return add_masses(span(reals(model.weights)[block.number], start, count), block.masses)


@OBSERVE.variant(BinWeights)
def observe_nothing(model: tuple, block: Block) -> None:
    pass
