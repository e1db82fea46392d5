"""One iteration of any method, in a single pass over the spectra.

While a block of bins is in cache, the pass forms its weighted covariances, updates its filters
and shows the new outputs to the source model. The outputs themselves are never stored.
"""

from typing import Any, NamedTuple

import numpy as np

from unmingle.kernels.models.weights import Block, observe, weigh
from unmingle.kernels.rules.auxiliary import update
from unmingle.kernels.rules.taps import stack
from unmingle.kernels.simd import tickets
from unmingle.kernels.simd.algebra import assign, energy, fill, inner
from unmingle.kernels.simd.compiler import inlined, kernel, part
from unmingle.kernels.simd.grids import Grid, complexes, flat, reals, span
from unmingle.kernels.simd.lanes import Real, spread, squared, where
from unmingle.kernels.statistics import add_covariances, finish_covariance, output_floors


class Problem(NamedTuple):
    """The arrays of a run. Those indexed by worker are scratch space."""

    frames: int  # that a pass uses
    step: int  # between those, among the frames of `spectra`
    all_frames: int
    stride: int  # frames whose spectra fit in the nearest cache together
    spectra: np.ndarray  # complexes [block, frame, channel], white
    lags: np.ndarray  # int64; with more than one, "channel" below means a stacked channel
    stacked: np.ndarray  # complexes [worker, frame, channel]; empty if a pass reads in place
    noise: np.ndarray  # reals [block, channel]
    live: np.ndarray  # reals [block]
    filters: np.ndarray  # complexes [block, output, channel]
    changes: np.ndarray  # reals [part, 2]: over bins, how far the filters turned, and breakdowns
    covariances: np.ndarray  # complexes [worker, output, channel, channel]
    work: np.ndarray  # complexes [worker, matrix, row, channel]
    scratch: np.ndarray  # reals [worker, frame, output]
    per_output: np.ndarray  # reals [worker, 2, output]


@inlined
def _gather(problem: Problem, model: Any, block: Block, V: Grid) -> None:
    """Set V[n] to the weighted covariance of the spectra and their noise floor."""
    noise, masses = reals(problem.noise)[block.number], block.masses
    fill(V, 0)
    fill(masses, 0)
    for start in range(0, block.frames, problem.stride):
        count = min(problem.stride, block.frames - start)
        weights = weigh(model, block, start, count)
        add_covariances(span(block.spectra, start, count), weights, V)
    for n in range(len(V)):
        finish_covariance(V[n], block.frames)
        for m in range(len(noise)):
            V[n, m, m] += noise[m] * masses[n] * (1 / block.frames)


@part
def _accept(W: Grid, before: Grid, live: Real, tally: Grid) -> None:
    """Undo the update where it broke down. Tally the new share of each output, and breakdowns."""
    change, product = spread(0), spread(0)
    for n in range(len(W)):
        size, kept = energy(W[n]), inner(before[n], W[n]) / energy(before[n])
        new_part = spread(0)
        for m in range(len(W[n])):
            new_part += squared(W[n, m] - kept * before[n, m])
        change += new_part / size
        product += size + 1 / size
    sound = (product < 1e15) & (change < 2 * len(W)) & (live > 0)
    new, old = flat(W), flat(before)
    for k in range(len(new)):
        new[k] = where(sound, new[k], old[k])
    tally[0] += where(sound, change * live, 0)
    tally[1] += where(sound, 0, live)


@kernel
def sweep(problem: Problem, model: Any, rule: Any, counters: np.ndarray, worker: int) -> bool:
    """Work on the parts of a pass, and say if all are done. Worker 0 leads; the others help."""
    blocks, parts = len(problem.spectra), len(problem.changes)
    V, work = complexes(problem.covariances)[worker], complexes(problem.work)[worker]
    before = work[len(work) - 1]
    if worker == 0:
        tickets.open_requested(counters, parts)
    while True:
        ticket = tickets.claim(counters, worker == 0)
        if ticket < 0:
            break
        # Every other pass runs backwards, so that it starts on spectra that are still in cache.
        part_number = min(ticket % (2 * parts), 2 * parts - 1 - ticket % (2 * parts))
        tally = reals(problem.changes)[part_number]
        fill(tally, 0)
        end = (part_number + 1) * blocks // parts
        for number in range(part_number * blocks // parts, end):
            W = complexes(problem.filters)[number]
            spectra = complexes(problem.spectra)[number]
            stacked = complexes(problem.stacked)[worker]
            if len(stacked):
                stack(spectra, problem.all_frames, problem.lags, problem.step, stacked)
                spectra = stacked
            block = Block(
                number,
                part_number,
                number + 1 == end,
                worker,
                problem.frames,
                spectra,
                W,
                reals(problem.per_output)[worker, 0],
                reals(problem.per_output)[worker, 1],
                reals(problem.live)[number],
                reals(problem.scratch)[worker],
            )
            if counters[tickets.ADAPTING]:
                output_floors(W, reals(problem.noise)[number], block.floors)
                _gather(problem, model, block, V)
                assign(flat(before), spread(1), flat(W))
                update(rule, block, W, V, work)
                _accept(W, before, block.live, tally)
            output_floors(W, reals(problem.noise)[number], block.floors)
            observe(model, block)
        tickets.hand_in(counters)
    return tickets.finished(counters)
