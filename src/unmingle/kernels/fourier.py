"""Real FFTs inside kernels, a row in each lane.

For frames as short as a stream's, a call to SciPy costs several times as much as the work.
Spectra are complex rows viewed as floats. For an even size, `roots` holds exp(-2 pi i k / size)
for each k, and `work` is a complex grid [2, size / 2 + 1].
"""

import numpy as np

from unmingle.kernels.simd.algebra import fill
from unmingle.kernels.simd.compiler import inlined, part
from unmingle.kernels.simd.grids import Grid, complexes
from unmingle.kernels.simd.lanes import LANES, Complex, conj, imag, pair, real


@inlined
def _root(roots: np.ndarray, k: int) -> Complex:
    return pair(roots[k].real, roots[k].imag)


@inlined
def _quarter_back(x: Complex) -> Complex:
    return pair(imag(x), -real(x))


@inlined
def _in_four(x: Grid, y: Grid, roots: np.ndarray, count: int, stride: int) -> None:
    gap = count * stride
    for p in range(count):
        turn = 2 * stride * p
        once, twice, thrice = _root(roots, turn), _root(roots, 2 * turn), _root(roots, 3 * turn)
        for q in range(stride):
            at, to = q + stride * p, q + 4 * stride * p
            a, b, c, d = x[at], x[at + gap], x[at + 2 * gap], x[at + 3 * gap]
            turned = _quarter_back(b - d)
            y[to], y[to + stride] = a + c + (b + d), once * (a - c + turned)
            y[to + 2 * stride] = twice * (a + c - (b + d))
            y[to + 3 * stride] = thrice * (a - c - turned)


@inlined
def _in_any(x: Grid, y: Grid, roots: np.ndarray, count: int, stride: int, radix: int) -> None:
    gap = count * stride
    for j in range(radix):
        step = _root(roots, 2 * gap * j)
        for p in range(count):
            twiddle = _root(roots, 2 * stride * p * j)
            for q in range(stride):
                at = q + stride * p
                total = x[at + (radix - 1) * gap]
                for i in range(radix - 2, -1, -1):
                    total = total * step + x[at + i * gap]
                y[q + stride * (radix * p + j)] = twiddle * total


@part
def _transform(work: Grid, side: int, roots: np.ndarray) -> int:
    """Take Stockham's complex FFT of one side of `work`. Return the side that it ends on."""
    count, stride = len(roots) // 2, 1
    while count > 1:
        radix = 2 if count % 4 else 4
        while count % radix:
            radix += 1
        count //= radix
        if radix == 4:
            _in_four(work[side], work[1 - side], roots, count, stride)
        else:
            _in_any(work[side], work[1 - side], roots, count, stride, radix)
        side, stride = 1 - side, stride * radix
    return side


@inlined
def _untangled(spectrum: Grid, k: int, mirror: int, roots: np.ndarray) -> Complex:
    """Go between a real signal's spectrum, and that of its samples taken as complex pairs."""
    a, b = spectrum[k], conj(spectrum[mirror])
    return a + b + _quarter_back(_root(roots, k) * (a - b))


@part
def _into_lanes(rows: np.ndarray, first: int, lanes: np.ndarray) -> None:
    for lane in range(min(LANES, len(rows) - first)):
        for k in range(rows.shape[1] // 2):
            lanes[k, 0, lane] = rows[first + lane, 2 * k]
            lanes[k, 1, lane] = rows[first + lane, 2 * k + 1]
        if rows.shape[1] % 2:
            lanes[rows.shape[1] // 2, 0, lane] = rows[first + lane, -1]


@part
def _out_of_lanes(lanes: np.ndarray, first: int, rows: np.ndarray) -> None:
    for lane in range(min(LANES, len(rows) - first)):
        for k in range(rows.shape[1] // 2):
            rows[first + lane, 2 * k] = lanes[k, 0, lane]
            rows[first + lane, 2 * k + 1] = lanes[k, 1, lane]


@part
def forward(audio: np.ndarray, roots: np.ndarray, work: np.ndarray, spectra: np.ndarray) -> None:
    """Write the spectra of signals, which are padded with zeros."""
    grid, half = complexes(work), len(roots) // 2
    for first in range(0, len(audio), LANES):
        fill(grid[0], 0)
        _into_lanes(audio, first, work[0])
        side = _transform(grid, 0, roots)
        grid[side, half] = grid[side, 0]
        for k in range(half + 1):
            grid[1 - side, k] = 0.5 * _untangled(grid[side], k, half - k, roots)
        _out_of_lanes(work[1 - side], first, spectra)


@part
def inverse(spectra: np.ndarray, roots: np.ndarray, work: np.ndarray, audio: np.ndarray) -> None:
    """Write the end of each signal: as many samples as `audio` takes, an even number."""
    grid, half = complexes(work), len(roots) // 2
    for first in range(0, len(audio), LANES):
        fill(grid[0], 0)
        _into_lanes(spectra, first, work[0])
        for k in range(half + 1):
            grid[0, k] = conj(grid[0, k]) if 0 < k < half else pair(real(grid[0, k]), 0)
        for k in range(half):
            grid[1, k] = _untangled(grid[0], k, half - k, roots)
        side, start, scale = _transform(grid, 1, roots), half - audio.shape[1] // 2, 0.5 / half
        for k in range(start, half):
            grid[side, k] = scale * conj(grid[side, k])
        _out_of_lanes(work[side, start:], first, audio)
