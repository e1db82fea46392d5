"""Weighted prediction error: takes from each frame what the frames before it predict."""

import numpy as np

from unmingle.kernels.rules.taps import correlate
from unmingle.kernels.simd.algebra import (
    TINY,
    add,
    assign,
    cholesky,
    dot,
    energy,
    fill,
    solve_lower,
    solve_upper,
)
from unmingle.kernels.simd.compiler import inlined, kernel, part
from unmingle.kernels.simd.grids import Grid, complexes, flat, local_complexes, reals, span
from unmingle.kernels.simd.lanes import LANES, conj, pair, real, spread, where
from unmingle.kernels.statistics import FRAME_GROUP

_SHIFTS = 5  # sums that are held in registers
RUN = 512 // LANES  # frames that are held in cache
_QUIETEST, _LOADING = 1e-9, 1e-6


@inlined
def _add_shifts(past: Grid, weights: Grid, gap: int, first: int, count: int, sums: Grid) -> int:
    """Serve `count` pairs of taps that are `gap` apart, from tap `first` on; return `count`.

    Such pairs multiply the same frames, and differ only in the weights that those meet.
    """
    channels, running = len(past[0]), local_complexes(_SHIFTS)
    last = len(sums) // channels - 1 - first
    for i in range(channels):
        for j in range(channels if gap else i + 1):
            for k in range(count):
                running[k] = 0
            for t in range(len(past)):
                product = past[t + gap, i] * conj(past[t, j])
                for k in range(count):
                    running[k] += weights[t + last - k] * product
            for k in range(count):
                sums[(first + k + gap) * channels + i, (first + k) * channels + j] += running[k]
    return count


@part
def _covariance(past: Grid, weights: Grid, sums: Grid) -> None:
    """Set the lower triangle for a window that slides over `past`. `weights` has silent ends."""
    taps = len(sums) // len(past[0])
    fill(sums, 0)
    for start in range(0, len(weights) - taps + 1, RUN):
        length = min(RUN, len(weights) - taps + 1 - start)
        run, own = span(past, start, length), span(weights, start, length)
        for gap in range(taps):
            first = 0
            while first < taps - gap:
                # Each constant count becomes its own unrolled loop.
                if taps - gap - first >= _SHIFTS:
                    first += _add_shifts(run, own, gap, first, _SHIFTS, sums)
                elif taps - gap - first == 4:
                    first += _add_shifts(run, own, gap, first, 4, sums)
                elif taps - gap - first == 3:
                    first += _add_shifts(run, own, gap, first, 3, sums)
                elif taps - gap - first == 2:
                    first += _add_shifts(run, own, gap, first, 2, sums)
                else:
                    first += _add_shifts(run, own, gap, first, 1, sums)


@part
def _correlations(
    past: Grid, weights: Grid, outputs: Grid, errors: Grid, row: Grid, sums: Grid
) -> None:
    """Set sums[m] to the weighted sum of the window over `past`, times conj(outputs[:, m])."""
    fill(sums, 0)
    for start in range(0, len(weights), RUN):
        run = span(errors, 0, min(RUN, len(weights) - start))
        for t in range(len(run)):
            assign(run[t], weights[start + t] * len(run), outputs[start + t])
        for m in range(len(sums)):
            correlate(flat(span(past, start, len(run))), len(sums), run, m, row)
            add(sums[m], spread(1), row)


@part
def _subtract(past: Grid, gains: Grid, outputs: Grid) -> None:
    """Take from each output what its row of `gains` makes of the window over `past`."""
    entries, channels, running = flat(past), len(past[0]), local_complexes(FRAME_GROUP)
    for start in range(0, len(outputs), FRAME_GROUP):
        for m in range(channels):
            for k in range(FRAME_GROUP):
                running[k] = outputs[start + k, m]
            for i in range(len(gains[m])):
                for k in range(FRAME_GROUP):
                    running[k] -= conj(gains[m, i]) * entries[(start + k) * channels + i]
            for k in range(FRAME_GROUP):
                outputs[start + k, m] = running[k]


@kernel
def predict_blocks(
    tiles: np.ndarray,
    frames: int,
    delay: int,
    iterations: int,
    colouring: np.ndarray,
    padded: np.ndarray,
    weighing: np.ndarray,
    weighted: np.ndarray,
    work: np.ndarray,
) -> None:
    """Replace white tiles with their channels, by `colouring`, less what their past predicts.

    Each iteration predicts only what the last one left, which also mends its rounding errors.
    `padded` and `weighing` are silent scratch, longer than the tiles by two windows and the delay.
    """
    past, factor, errors = complexes(padded), complexes(work)[0], complexes(weighted)
    channels = len(past[0])
    taps, gains = len(factor) // channels, span(complexes(work)[1], 0, channels)
    weights = span(reals(weighing), taps - 1, frames)
    for block in range(len(tiles)):
        outputs = complexes(tiles)[block]
        white = span(past, delay + taps - 1, frames)
        assign(flat(white), spread(1), flat(span(outputs, 0, frames)))
        for t in range(frames):
            for m in range(channels):
                outputs[t, m] = dot(complexes(colouring)[block, m], white[t])
        for _ in range(iterations):
            floor = _QUIETEST / frames * energy(flat(span(outputs, 0, frames))) + 1e-20
            for t in range(frames):
                weights[t] = floor / (energy(outputs[t]) + floor)
            _correlations(past, weights, outputs, errors, factor[0], gains)
            _covariance(past, span(reals(weighing), 0, frames + 2 * taps - 2), factor)
            for i in range(len(factor)):
                factor[i, i] = real(factor[i, i]) * (1 + _LOADING * len(factor) ** 0.5) + TINY
            regular = cholesky(factor, factor) > 0
            for m in range(channels):
                solve_lower(factor, gains[m], gains[m])
                # With next to no rank, rounding can claim to predict more than there is.
                sound = regular & (energy(gains[m]) < floor * frames)
                solve_upper(factor, gains[m])
                for i in range(len(factor)):
                    gains[m, i] = where(sound, gains[m, i], pair(0, 0))
            _subtract(past, gains, outputs)
        fill(span(outputs, frames, len(outputs) - frames), 0)
