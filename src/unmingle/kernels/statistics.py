"""Passes over the frames of one block of bins: nearly all of the running time is spent here.

A block's spectra are indexed [frame, channel]; powers and weights are indexed [frame, output].
"""

from unmingle.kernels.simd.algebra import fill
from unmingle.kernels.simd.compiler import inlined, part
from unmingle.kernels.simd.grids import (
    Grid,
    local_complexes,
    local_reals,
    prefetch,
    read_run,
    span,
    write_run,
)
from unmingle.kernels.simd.lanes import (
    LANES,
    Complex,
    Real,
    conj,
    evens,
    imag,
    odds,
    pair,
    real,
    spread,
    squared,
)

# Frames filtered together, so that each filter coefficient is loaded once for all of them.
FRAME_GROUP = 4
# Outputs whose sums are held in registers together.
WIDEST = LANES // 2
_ENTRIES = 4  # of one large matrix, likewise
_HELD = 64  # frames whose products are kept


@inlined
def filter_frames(row: Grid, spectra: Grid, start: int, out: Grid) -> None:
    """Set out[k] = row @ spectra[start + k] for a group of frames."""
    for k in range(FRAME_GROUP):
        out[k] = row[0] * spectra[start + k, 0]
    for m in range(1, len(row)):
        coefficient = row[m]
        for k in range(FRAME_GROUP):
            out[k] += coefficient * spectra[start + k, m]


@inlined
def output_floors(filters: Grid, noise: Grid, floors: Grid) -> None:
    """Set each output's power in a silent frame: the share of the noise floor that it passes."""
    for n in range(len(filters)):
        total = spread(0)
        for m in range(len(noise)):
            total += noise[m] * squared(filters[n, m])
        floors[n] = total


@inlined
def _powers(filters: Grid, floors: Grid, spectra: Grid, gain: Real, add: bool, out: Grid) -> None:
    outputs = local_complexes(FRAME_GROUP)
    for start in range(0, len(spectra), FRAME_GROUP):
        for n in range(len(filters)):
            filter_frames(filters[n], spectra, start, outputs)
            floor = floors[n]
            for k in range(FRAME_GROUP):
                power = floor + squared(outputs[k])
                out[start + k, n] = out[start + k, n] + gain * power if add else power


@part
def output_powers(filters: Grid, floors: Grid, spectra: Grid, powers: Grid) -> None:
    """Set powers[t, n] = abs(filters[n] @ spectra[t]) ** 2 + floors[n]."""
    _powers(filters, floors, spectra, spread(1), False, powers)


@part
def add_output_powers(filters: Grid, floors: Grid, spectra: Grid, gain: Real, sums: Grid) -> None:
    """Add the same, times `gain`, to sums[t, n]."""
    _powers(filters, floors, spectra, gain, True, sums)


@inlined
def add_lane_sums(terms: Grid, totals: Grid, start: int) -> None:
    """Add the sum over the lanes of terms[k] to the float totals[start + k]. Overwrites `terms`."""
    # A tree in which each node halves the lanes of two vectors and packs them into one.
    for node in range(LANES - 1):
        a, b = terms[2 * node % LANES], terms[(2 * node + 1) % LANES]
        terms[node] = evens(a, b) + odds(a, b)
    run = span(totals, start, LANES)
    write_run(run, 0, read_run(run, 0) + terms[LANES - 2])


@part
def empty_into(terms: Grid, totals: Grid) -> None:
    """Add each of `terms`, a multiple of LANES, over its lanes to its float total. Clear them."""
    held = local_reals(LANES)
    for start in range(0, len(terms), LANES):
        for k in range(LANES):
            held[k], terms[start + k] = terms[start + k], spread(0)
        add_lane_sums(held, totals, start)


@inlined
def _partner(i: int, entry: int, channels: int) -> int:
    """Two real diagonal entries travel together, in the slot above the diagonal."""
    return entry if entry < i else min(i + 1, channels - 1)


@inlined
def _product(frame: Grid, i: int, j: int) -> Complex:
    a, b = frame[i], frame[j]
    return pair(squared(a), squared(b)) if j > i else a * conj(b)


@inlined
def _add_covariances(spectra: Grid, weights: Grid, first: int, width: int, sums: Grid) -> int:
    """Serve `width` outputs from `first`, one matrix entry at a time; return `width`."""
    frames, channels = len(spectra), len(spectra[0])
    running = local_complexes(WIDEST)
    # The next run of frames is fetched at an even pace, so that memory and arithmetic overlap.
    ahead, pace = 2 * LANES * channels * frames, max(1, 4 * LANES // channels)
    for i in range(channels):
        for entry in range(i + 1 - i % 2):
            j = _partner(i, entry, channels)
            for n in range(width):
                running[n] = 0
            for t in range(frames):
                product = _product(spectra[t], i, j)
                for n in range(width):
                    running[n] += weights[t, first + n] * product
                prefetch(spectra, ahead)
                ahead += pace
            for n in range(width):
                sums[first + n, i, j] += running[n]
    return width


@inlined
def _add_many_covariances(spectra: Grid, weights: Grid, sums: Grid) -> int:
    """Serve outputs in several groups, which share each entry's products; return how many."""
    channels, count = len(spectra[0]), len(sums) // WIDEST * WIDEST
    running, products = local_complexes(WIDEST), local_complexes(_HELD)
    ahead, pace = (
        2 * LANES * channels * len(spectra),
        max(1, 4 * LANES // channels // (count // WIDEST - 1)),
    )
    for start in range(0, len(spectra), _HELD):
        frames = min(_HELD, len(spectra) - start)
        run, own = span(spectra, start, frames), span(weights, start, frames)
        for i in range(channels):
            for entry in range(i + 1 - i % 2):
                j = _partner(i, entry, channels)
                for first in range(0, count, WIDEST):
                    for n in range(WIDEST):
                        running[n] = 0
                    if first == 0:
                        for t in range(frames):
                            product = products[t] = _product(run[t], i, j)
                            for n in range(WIDEST):
                                running[n] += own[t, n] * product
                    else:
                        for t in range(frames):
                            for n in range(WIDEST):
                                running[n] += own[t, first + n] * products[t]
                            prefetch(spectra, ahead)
                            ahead += pace
                    for n in range(WIDEST):
                        sums[first + n, i, j] += running[n]
    return count


@inlined
def _add_wide_covariance(spectra: Grid, weights: Grid, n: int, sums: Grid) -> int:
    """Serve one output, several entries at a time: alone, each sum would wait on itself."""
    channels, running = len(spectra[0]), local_complexes(_ENTRIES)
    for i in range(channels):
        for first in range(0, i + 1, _ENTRIES):
            start = min(first, channels - _ENTRIES)
            for k in range(_ENTRIES):
                running[k] = 0
            for t in range(len(spectra)):
                weighted = weights[t, n] * spectra[t, i]
                for k in range(_ENTRIES):
                    running[k] += weighted * conj(spectra[t, start + k])
            for k in range(_ENTRIES):
                if first <= start + k < i:
                    sums[n, i, start + k] += running[k]
                elif start + k == i and i % 2:
                    sums[n, i - 1, i] += pair(0, real(running[k]))
                elif start + k == i:
                    sums[n, i, min(i + 1, channels - 1)] += real(running[k])
    return 1


@inlined
def _add_one_covariance(spectra: Grid, weights: Grid, n: int, sums: Grid) -> int:
    if len(sums[0]) > 2 * _ENTRIES:
        return _add_wide_covariance(spectra, weights, n, sums)
    return _add_covariances(spectra, weights, n, 1, sums)


@part
def add_covariances(spectra: Grid, weights: Grid, sums: Grid) -> None:
    """Add sum_t weights[t, n] x_t x_t^H to sums[n], in the form that `finish_covariance` reads."""
    first = _add_many_covariances(spectra, weights, sums) if len(sums) >= 2 * WIDEST else 0
    while first < len(sums):
        left = len(sums) - first
        # Each constant width becomes its own unrolled loop.
        if WIDEST >= 8 and left >= 8:
            first += _add_covariances(spectra, weights, first, 8, sums)
        elif WIDEST >= 6 and left >= 6:
            first += _add_covariances(spectra, weights, first, 6, sums)
        elif left == 4 or left > 6:
            first += _add_covariances(spectra, weights, first, 4, sums)
        elif left >= 3:
            first += _add_covariances(spectra, weights, first, 3, sums)
        elif left == 2:
            first += _add_covariances(spectra, weights, first, 2, sums)
        else:
            first += _add_one_covariance(spectra, weights, first, sums)


@part
def finish_covariance(covariance: Grid, frames: int) -> None:
    """Turn sums from `add_covariances` into the full Hermitian mean."""
    for i in range(0, len(covariance) - 1, 2):
        both = covariance[i, i + 1]
        covariance[i, i], covariance[i + 1, i + 1] = real(both), imag(both)
    scale = spread(1 / frames)
    for i in range(len(covariance)):
        covariance[i, i] = scale * real(covariance[i, i])
        for j in range(i):
            covariance[i, j] *= scale
            covariance[j, i] = conj(covariance[i, j])


@part
def plain_covariance(spectra: Grid, ones: Grid, out: Grid) -> None:
    """Set out[0] to the unweighted covariance, taking as many frames at a time as `ones` has."""
    fill(out, 0)
    for start in range(0, len(spectra), len(ones)):
        run = span(spectra, start, min(len(ones), len(spectra) - start))
        _add_one_covariance(run, ones, 0, out)
    finish_covariance(out[0], len(spectra))
