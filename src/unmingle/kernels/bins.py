"""Small sums over ordinary spectra, which NumPy would take several calls for."""

import numpy as np

from unmingle.kernels.simd.compiler import inlined, kernel
from unmingle.kernels.simd.grids import Grid, read_run, write_run
from unmingle.kernels.simd.lanes import (
    LANES,
    Complex,
    evens,
    imag,
    odds,
    pair,
    real,
    zip_high,
    zip_low,
)


@inlined
def read_block(row: Grid, block: int) -> Complex:
    """Return a block of bins from a complex spectrum that is viewed as floats."""
    a, b = read_run(row, 2 * block * LANES), read_run(row, (2 * block + 1) * LANES)
    return pair(evens(a, b), odds(a, b))


@inlined
def write_block(row: Grid, block: int, value: Complex) -> None:
    write_run(row, 2 * block * LANES, zip_low(real(value), imag(value)))
    write_run(row, (2 * block + 1) * LANES, zip_high(real(value), imag(value)))


@kernel
def mean_power(spectra: np.ndarray, out: np.ndarray) -> None:
    """Add each bin's mean power over the rows to `out`."""
    share = np.float32(1 / len(spectra))
    for m in range(len(spectra)):
        for k in range(len(out)):
            x = spectra[m, k]
            out[k] += share * (x.real * x.real + x.imag * x.imag)


@kernel
def mean_cross(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    """Add each bin's mean of first * conj(second) over the rows to `out`."""
    share = np.float32(1 / len(first))
    for m in range(len(first)):
        for k in range(len(out)):
            out[k] += share * first[m, k] * np.conj(second[m, k])


@kernel
def running_mean(powers: np.ndarray, width: int, out: np.ndarray) -> None:
    """Write the mean over an odd `width` of bins, with zeros beyond the ends."""
    reach, share, total = width // 2, 1 / width, 0.0
    for k in range(min(reach, len(powers))):
        total += powers[k]
    for k in range(len(powers)):
        coming = np.float64(powers[k + reach]) if k + reach < len(powers) else 0.0
        going = np.float64(powers[k - reach - 1]) if k > reach else 0.0
        total += coming - going
        out[k] = share * max(total, powers[k])  # rounding must not take it below zero
