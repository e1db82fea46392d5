"""The full-rank model, one frame at a time.

A frame is a grid [block, channel], and shapes are the lower triangles of [source, block] matrices.
"""

import numpy as np

from unmingle.kernels.simd.algebra import cholesky, energy, solve_lower, solve_upper
from unmingle.kernels.simd.compiler import kernel
from unmingle.kernels.simd.grids import complexes, reals
from unmingle.kernels.simd.lanes import conj, pair, real, spread


@kernel
def measure(frame: np.ndarray, shapes: np.ndarray, out: np.ndarray, scratch: np.ndarray) -> None:
    """Write x^H inverse(R) x, 1 / sqrt(det R) and trace R for each shape R."""
    factor, solved = complexes(scratch)[0], complexes(scratch)[1, 0]
    for n in range(len(shapes)):
        for block in range(len(frame)):
            R = complexes(shapes)[n, block]
            cholesky(R, factor)
            solve_lower(factor, complexes(frame)[block], solved)
            narrowness, trace = spread(1), spread(0)
            for m in range(len(solved)):
                narrowness *= real(factor[m, m])
                trace += real(R[m, m])
            reals(out)[0, n, block] = energy(solved)
            reals(out)[1, n, block] = narrowness
            reals(out)[2, n, block] = trace


@kernel
def renew(
    frame: np.ndarray,
    shapes: np.ndarray,
    weights: np.ndarray,
    waves: np.ndarray,
    diffuse: np.ndarray,
) -> None:
    """Set each R to the weighted sum of itself, x x^H, its wave's d d^H, `diffuse` and I."""
    w = reals(weights)
    for n in range(len(shapes)):
        for block in range(len(frame)):
            R, G = complexes(shapes)[n, block], complexes(diffuse)[block]
            x, d = complexes(frame)[block], complexes(waves)[n, block]
            for i in range(len(x)):
                heard, direct = w[1, n, block] * x[i], w[2, n, block] * d[i]
                for j in range(i + 1):
                    fresh = heard * conj(x[j]) + direct * conj(d[j]) + w[3, n, block] * G[i, j]
                    R[i, j] = w[0, n, block] * R[i, j] + fresh
                R[i, i] = real(R[i, i]) + w[4, n, block]


@kernel
def share_out(
    frame: np.ndarray,
    shapes: np.ndarray,
    variances: np.ndarray,
    microphone: int,
    outputs: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Write each source's expected spectrum at a microphone: the multichannel Wiener filter."""
    factor, solved = complexes(scratch)[0], complexes(scratch)[1, 0]
    R, v = complexes(shapes), reals(variances)
    for block in range(len(frame)):
        for i in range(len(solved)):
            for j in range(i + 1):
                total = pair(0, 0)
                for n in range(len(R)):
                    total += v[n, block] * R[n, block, i, j]
                factor[i, j] = total
        cholesky(factor, factor)
        solve_lower(factor, complexes(frame)[block], solved)
        solve_upper(factor, solved)
        for n in range(len(outputs)):
            total = pair(0, 0)
            for m in range(microphone + 1):
                total += R[n, block, microphone, m] * solved[m]
            for m in range(microphone + 1, len(solved)):
                total += conj(R[n, block, m, microphone]) * solved[m]
            complexes(outputs)[n, block] = v[n, block] * total
