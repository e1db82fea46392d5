"""Whitening of each bin, which keeps float32 accurate where microphones hear nearly the same."""

import numpy as np

from unmingle.kernels.rules.taps import stack
from unmingle.kernels.simd.algebra import assign, cholesky, invert_lower, solve_lower
from unmingle.kernels.simd.compiler import kernel, part
from unmingle.kernels.simd.grids import Grid, complexes, flat, reals, span
from unmingle.kernels.simd.lanes import Real, conj, imag, larger, real, spread, squared, where
from unmingle.kernels.statistics import plain_covariance

# Added to the covariance's diagonal, relative to it and per channel: just above rounding error.
LOADING = 5e-7
# The same, relative to a bin's peak, for a channel that is silent in that bin.
SILENCE = 1e-20
# The white noise that every whitened channel is taken to hold: 60 dB below its signal.
NOISE_FLOOR = 1e-6


@part
def _scale_to_peak(entries: Grid) -> Real:
    """Bring each bin's peak to one, so that no input level overflows when squared."""
    peak = spread(0)
    for k in range(len(entries)):
        re, im = real(entries[k]), imag(entries[k])
        peak = larger(peak, larger(larger(re, -re), larger(im, -im)))
    peak = where(peak < 1e-36, 0, peak)
    scale = where(peak > 0, 1 / peak, 0)
    for k in range(len(entries)):
        entries[k] *= scale
    return peak


@kernel
def whiten_blocks(
    tiles: np.ndarray,
    frames: int,
    lags: np.ndarray,
    ones: np.ndarray,
    peaks: np.ndarray,
    covariances: np.ndarray,
    colouring: np.ndarray,
    whitening: np.ndarray,
    noise: np.ndarray,
    scratch: np.ndarray,
    joint: np.ndarray,
    stacked: np.ndarray,
) -> None:
    """Replace x with z = whitening @ x / peak, and report the factors.

    `colouring` is the inverse of `whitening`. `noise` is the power to assume in each
    channel of z beside its signal: it makes up for directions in which the bin holds nothing.
    With past frames among `lags`, what comes out white is the part that they cannot predict,
    judging by as many evenly spread frames as `stacked` holds.
    """
    whole, factor = span(complexes(joint), 0, 1), complexes(scratch)[0]
    channels, width = len(factor), len(whole[0])
    past = width - channels
    for block in range(len(tiles)):
        spectra = source = span(complexes(tiles)[block], 0, frames)
        reals(peaks)[block] = _scale_to_peak(flat(spectra))
        if past:
            source = complexes(stacked)
            stack(spectra, frames, lags, (frames + len(source) - 1) // len(source), source)
        plain_covariance(source, reals(ones), whole)
        covariance, loaded = complexes(covariances)[block], whole[0]
        for i in range(channels):
            assign(covariance[i], spread(1), span(loaded[past + i], past, channels))
        for i in range(width):
            loaded[i, i] = loaded[i, i] * (1 + LOADING * width) + SILENCE
        cholesky(loaded, loaded)
        for i in range(channels):
            assign(factor[i], spread(1), span(loaded[past + i], past, channels))
        for t in range(frames):
            solve_lower(factor, spectra[t], spectra[t])

        inverse, lower = complexes(whitening)[block], complexes(colouring)[block]
        invert_lower(factor, spread(1), inverse, complexes(scratch)[1, 0])
        for j in range(channels):
            lower[j, j] = 1 / real(factor[j, j])
            for i in range(j + 1, channels):
                lower[i, j] = factor[i, j]
        for i in range(channels):
            missing = spread(0)
            for j in range(i + 1):
                load = real(covariance[j, j]) * (LOADING * width) + SILENCE
                missing += load * squared(inverse[i, j])
            # Squared, so that it acts only where the loading outweighs the signal.
            reals(noise)[block, i] = NOISE_FLOOR + missing * missing


@kernel
def correlate_blocks(left: np.ndarray, right: np.ndarray, frames: int, means: np.ndarray) -> None:
    """Add the mean over frames of left @ right^H to means [block, left channel, right channel]."""
    for block in range(len(left)):
        a, b, out = complexes(left)[block], complexes(right)[block], complexes(means)[block]
        for t in range(frames):
            for n in range(len(out)):
                for m in range(len(out[n])):
                    out[n, m] += a[t, n] * conj(b[t, m]) * (1 / frames)
