"""The echo canceller's steps. Spectra are ordinary arrays, with the bins last."""

import numpy as np

from unmingle.kernels.simd.compiler import kernel


@kernel
def distort(
    sounded: np.ndarray, peak: float, coefficients: np.ndarray, terms: np.ndarray, out: np.ndarray
) -> float:
    """Write x, x^2, x|x| and x^3, and their weighted sum.

    x is relative to its peak so far, which is returned.
    """
    for s in range(len(sounded)):
        for t in range(sounded.shape[1]):
            peak = max(peak, abs(sounded[s, t]))
    scale = np.float32(1 / peak)
    for s in range(len(sounded)):
        for t in range(sounded.shape[1]):
            x = sounded[s, t]
            unit = x * scale
            terms[s, 0, t], terms[s, 1, t] = x, x * unit
            terms[s, 2, t], terms[s, 3, t] = x * abs(unit), x * unit * unit
        for t in range(sounded.shape[1]):
            total = np.float32(0)
            for n in range(4):
                total += coefficients[s, 0, n] * terms[s, n, t]
            out[s, t] = total
    return peak


@kernel
def drop_harmful(heard: np.ndarray, echo: np.ndarray, most: float) -> None:
    """Silence each row of an echo whose subtraction leaves over `most` times the power."""
    for m in range(len(heard)):
        before = after = np.float32(0)
        for t in range(heard.shape[1]):
            left = heard[m, t] - echo[m, t]
            before += heard[m, t] * heard[m, t]
            after += left * left
        if not after <= most * before:
            for t in range(heard.shape[1]):
                echo[m, t] = 0


@kernel
def predict(doubt: np.ndarray, past: np.ndarray, spread: np.ndarray, unsure: np.ndarray) -> None:
    """Add P conj(x) to `spread`, and x P conj(x) to `unsure`."""
    for i in range(len(past)):
        for j in range(len(past)):
            for k in range(len(unsure)):
                spread[i, k] += doubt[i, j, k] * np.conj(past[j, k])
        for k in range(len(unsure)):
            unsure[k] += (past[i, k] * spread[i, k]).real


@kernel
def shrink(doubt: np.ndarray, gain: np.ndarray, spread: np.ndarray) -> None:
    """Take what a frame has taught from a covariance, and keep that exactly Hermitian.

    Rounding that is not would stay as the rest shrinks, and in the end take over.
    """
    for i in range(len(gain)):
        for j in range(i):
            for k in range(gain.shape[1]):
                doubt[i, j, k] -= gain[i, k] * np.conj(spread[j, k])
            for k in range(gain.shape[1]):
                doubt[j, i, k] = np.conj(doubt[i, j, k])
        for k in range(gain.shape[1]):
            doubt[i, i, k] = (doubt[i, i, k] - gain[i, k] * np.conj(spread[i, k])).real


@kernel
def agree(
    pull: np.ndarray, last: np.ndarray, earlier: np.ndarray, kept: float, out: np.ndarray
) -> None:
    """Add to `out` the mean product of pulls (microphones, all else) and `earlier` ones.

    Then those fade, and take in the `last`.
    """
    share, fading = np.float32(1 / len(pull)), np.float32(kept)
    for m in range(len(pull)):
        for k in range(len(out)):
            a, b = pull[m, 2 * k], pull[m, 2 * k + 1]
            out[k] += share * (a * earlier[m, 2 * k] + b * earlier[m, 2 * k + 1])
        for k in range(pull.shape[1]):
            earlier[m, k] = fading * earlier[m, k] + last[m, k]


@kernel
def overlap(pieces: np.ndarray, window: np.ndarray, lead: int, taps: np.ndarray) -> None:
    """Add circular filters (rows, lags, two hops) to the taps, each windowed around its lag."""
    hop = len(window) // 2
    for row in range(len(pieces)):
        for lag in range(pieces.shape[1]):
            middle = lag * hop + lead
            before, after = min(hop, middle), min(hop, taps.shape[1] - middle)
            target, piece = taps[row, middle - before :], pieces[row, lag, 2 * hop - before :]
            rise, fall = window[hop - before :], window[hop:]
            for t in range(before):
                target[t] += piece[t] * rise[t]
            target = taps[row, middle:]
            for t in range(after):
                target[t] += pieces[row, lag, t] * fall[t]
