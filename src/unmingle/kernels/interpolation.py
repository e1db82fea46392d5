"""Reads a signal between its samples."""

import numpy as np

from unmingle.kernels.simd.compiler import kernel
from unmingle.kernels.simd.grids import floats


@kernel
def interpolate(
    signal: np.ndarray, start: float, step: float, table: np.ndarray, out: np.ndarray
) -> None:
    """Set out[n] to the signal at start + n * step, taking it to be silent beyond its ends.

    Row k of `table` weighs the samples around a point k / (rows - 1) past the middle one.
    """
    samples, weights = floats(signal), floats(table)
    width = len(weights[0])
    for n in range(len(out)):
        position = start + n * step
        whole = int(np.floor(position))
        row = weights[int((position - whole) * (len(weights) - 1) + 0.5)]
        first, total = whole + 1 - width // 2, np.float32(0)
        for k in range(max(0, -first), min(width, len(samples) - first)):
            total += row[k] * samples[first + k]
        out[n] = total
