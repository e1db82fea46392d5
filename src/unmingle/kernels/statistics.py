"""Passes over the frames of one block of bins: nearly all of the running time is spent here.

A block's spectra are indexed [frame, channel]; powers and weights are indexed [frame, output].
"""

from typing import NamedTuple

from unmingle.kernels.simd.algebra import fill
from unmingle.kernels.simd.compiler import Function, inlined, part, shared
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
# Outputs whose sums are held in registers together: usually, and at most.
_GROUP, _WIDEST = 4, max(5, LANES // 2)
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


@part
def _add_groups(products: Grid, weights: Grid, first: int, i: int, j: int, sums: Grid) -> None:
    """Serve the outputs from `first` on, a group at a time, with one entry's products."""
    running = local_complexes(_GROUP)
    for wanted in range(first, len(sums), _GROUP):
        start = min(wanted, len(sums) - _GROUP)
        for n in range(_GROUP):
            running[n] = 0
        for t in range(len(products)):
            for n in range(_GROUP):
                running[n] += weights[t, start + n] * products[t]
        for n in range(_GROUP):
            if start + n >= wanted:
                sums[start + n, i, j] += running[n]


class _Plan(NamedTuple):
    """Constants, so that the loop over frames has no branches and its sums stay in registers."""

    width: int  # outputs that are served as the products are formed
    sharing: bool  # whether more are served afterwards, so that the products are kept
    diagonal: bool  # two of its real entries travel together, in the slot above it
    products: Grid  # scratch


@inlined
def _add_entry(
    spectra: Grid, weights: Grid, plan: _Plan, i: int, j: int, ahead: int, sums: Grid
) -> int:
    """Meanwhile fetch later frames at an even pace, from `ahead`. Return how far that got."""
    running, pace = local_complexes(_WIDEST), max(1, 4 * LANES // len(spectra[0]))
    for n in range(plan.width):
        running[n] = 0
    for t in range(len(spectra)):
        a, b = spectra[t, i], spectra[t, j]
        product = pair(squared(a), squared(b)) if plan.diagonal else a * conj(b)
        if plan.sharing:
            plan.products[t] = product
        for n in range(plan.width):
            running[n] += weights[t, n] * product
        prefetch(spectra, ahead + t * pace)
    for n in range(plan.width):
        sums[n, i, j] += running[n]
    if plan.sharing:
        _add_groups(span(plan.products, 0, len(spectra)), weights, plan.width, i, j, sums)
    return ahead + len(spectra) * pace


@inlined
def _add_entries(spectra: Grid, weights: Grid, width: int, sharing: bool, sums: Grid) -> None:
    channels, products = len(spectra[0]), local_complexes(_HELD)
    below, diagonal = _Plan(width, sharing, False, products), _Plan(width, sharing, True, products)
    for start in range(0, len(spectra), _HELD):
        count, ahead = min(_HELD, len(spectra) - start), 2 * LANES * channels * len(spectra)
        run, own = span(spectra, start, count), span(weights, start, count)
        for i in range(channels):
            for j in range(i):
                ahead = _add_entry(run, own, below, i, j, ahead, sums)
            if i % 2 == 0:
                ahead = _add_entry(run, own, diagonal, i, min(i + 1, channels - 1), ahead, sums)


def _adder(width: int, sharing: bool = False) -> Function:
    """Return a part of its own: in one large function, the loops would run out of registers."""
    return part(lambda spectra, weights, sums: _add_entries(spectra, weights, width, sharing, sums))


_add_1, _add_2, _add_3, _add_4, _add_5, _add_6, _add_8 = map(_adder, (1, 2, 3, 4, 5, 6, 8))
_add_2_and_groups, _add_4_and_groups = _adder(2, True), _adder(4, True)


@inlined
def _add_wide_covariance(spectra: Grid, weights: Grid, sums: Grid) -> None:
    """Serve one output, several entries at a time: alone, each sum would wait on itself."""
    channels, running = len(spectra[0]), local_complexes(_ENTRIES)
    for i in range(channels):
        for first in range(0, i + 1, _ENTRIES):
            start = min(first, channels - _ENTRIES)
            for k in range(_ENTRIES):
                running[k] = 0
            for t in range(len(spectra)):
                weighted = weights[t, 0] * spectra[t, i]
                for k in range(_ENTRIES):
                    running[k] += weighted * conj(spectra[t, start + k])
            for k in range(_ENTRIES):
                if first <= start + k < i:
                    sums[i, start + k] += running[k]
                elif start + k == i and i % 2:
                    sums[i - 1, i] += pair(0, real(running[k]))
                elif start + k == i:
                    sums[i, min(i + 1, channels - 1)] += real(running[k])


@shared
def add_covariances(spectra: Grid, weights: Grid, sums: Grid) -> None:
    """Add sum_t weights[t, n] x_t x_t^H to sums[n], in the form that `finish_covariance` reads."""
    outputs = len(sums)
    if outputs == 1 and len(sums[0]) > 2 * _ENTRIES:
        _add_wide_covariance(spectra, weights, sums[0])
    elif outputs == 1:
        _add_1(spectra, weights, sums)
    elif outputs == 2:
        _add_2(spectra, weights, sums)
    elif outputs == 3:
        _add_3(spectra, weights, sums)
    elif outputs == 4:
        _add_4(spectra, weights, sums)
    elif outputs == 5:
        _add_5(spectra, weights, sums)
    elif _WIDEST >= 6 and outputs == 6:
        _add_6(spectra, weights, sums)
    elif _WIDEST >= 8 and outputs == 8:
        _add_8(spectra, weights, sums)
    elif outputs % _GROUP in (1, 2):
        _add_2_and_groups(spectra, weights, sums)
    else:
        _add_4_and_groups(spectra, weights, sums)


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
        add_covariances(run, ones, out)
    finish_covariance(out[0], len(spectra))
