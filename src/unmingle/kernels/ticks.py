"""What a stream does with every tick or hop, other than its spatial model."""

import numpy as np

from unmingle.kernels.bins import read_block, write_block
from unmingle.kernels.simd.compiler import kernel
from unmingle.kernels.simd.grids import complexes, floats, write_run
from unmingle.kernels.simd.lanes import LANES, pair, squared

_SETTLING, _FLOOR_RISE, _OVER_FLOOR = 5, 1.008, 2  # frames; with each; the noise's mean
_RISE, _ABOVE_NOISE = 3, 4  # an onset is so many times the power before it, and the noise
# Under playback, an onset must exceed the residue so many times. If it comes from where the echo
# does, by this cosine, it must exceed the echo itself.
_OVER_RESIDUE, _ALIKE = 4, 0.92

_KEPT = 0.99  # of a blend's sums, from one tick to the next
# Errors that differ average out, so even poor filters get a share. Those that leave less than
# `_GOOD` of the talk unexplained get more.
_USUAL, _MORE, _GOOD = 0.25, 0.55, 0.04
_OVERCONFIDENCE = 20  # of the short frames' model


@kernel
def partition(spectra: np.ndarray, filters: np.ndarray) -> None:
    """Lay out spectra (outputs and channels, parts, bins) as filters for `convolve`."""
    for row in range(len(spectra)):
        for block in range(len(filters)):
            for lag in range(len(spectra[row])):
                complexes(filters)[block, lag, row] = read_block(floats(spectra)[row, lag], block)


@kernel
def convolve(
    spectra: np.ndarray, newest: int, past: np.ndarray, filters: np.ndarray, sums: np.ndarray
) -> None:
    """Sum the products for overlap-save, given the spectra of the last two hops.

    They go into the ring `past` [block, part, channel], where older parts follow the `newest`.
    The filters are [block, part, output and channel].
    """
    channels, parts = len(spectra), past.shape[1]
    for block in range(len(past)):
        X, W = complexes(past)[block], complexes(filters)[block]
        for m in range(channels):
            X[newest, m] = read_block(floats(spectra)[m], block)
        for n in range(len(sums)):
            total, slot = pair(0, 0), newest
            for lag in range(parts):
                for m in range(channels):
                    total += W[lag, n * channels + m] * X[slot, m]
                slot = slot + 1 if slot + 1 < parts else 0
            write_block(floats(sums)[n], block, total)


@kernel
def blend(quick: np.ndarray, steady: np.ndarray, doubts: np.ndarray, sums: np.ndarray) -> None:
    """Move `steady` (talkers, samples) toward `quick`, as far as it is not to be trusted.

    `sums` holds the energy of each talker's gap between the two, of all gaps together, and of talk.
    """
    talkers, samples = quick.shape
    for n in range(len(sums)):
        sums[n] *= _KEPT
    for t in range(samples):
        unexplained = talk = 0.0
        for n in range(talkers):
            gap = np.float64(steady[n, t] - quick[n, t])
            sums[n] += gap * gap
            unexplained += gap
            talk += np.float64(quick[n, t]) ** 2
        sums[talkers] += unexplained * unexplained
        sums[talkers + 1] += talk
    misfit = min(sums[talkers] / (sums[talkers + 1] + 1e-60), 100)
    trust = _USUAL / (1 + misfit**2) ** 2 + _MORE / (1 + (misfit / _GOOD) ** 2)
    for n in range(talkers):
        doubts[n] *= _KEPT
        share = np.float32(min(trust, _OVERCONFIDENCE * doubts[n] / (sums[n] + 1e-60)))
        for t in range(samples):
            steady[n, t] = quick[n, t] + share * (steady[n, t] - quick[n, t])


@kernel
def follow_levels(
    power: np.ndarray, around: np.ndarray, frames: int, levels: np.ndarray, onsets: np.ndarray
) -> bool:
    """Renew the rows of `levels`, given a frame's power, and that smoothed over bins.

    They are the noise, the share above it, the recent power and the last two frames'.
    `frames` have had sound, without a break. Return whether this one exceeds the noise.
    """
    noise, presence, recent, last, older = levels[0], levels[1], levels[2], levels[3], levels[4]
    excess = 0.0
    for k in range(len(power)):
        recent[k] = 0.7 * recent[k] + 0.3 * around[k]
        if frames > _SETTLING:
            noise[k] = min(_FLOOR_RISE * noise[k], _OVER_FLOOR * recent[k])
        elif frames:
            noise[k] = _OVER_FLOOR * around[k]
        presence[k] = max(0.01, 1 - noise[k] / max(power[k], recent[k]))
        onsets[k] = power[k] > max(_RISE * max(last[k], older[k]), _ABOVE_NOISE * noise[k])
        older[k], last[k] = last[k], around[k]
        excess += power[k] - noise[k]
    return excess > 0


@kernel
def doubt_onsets(
    power: np.ndarray,
    echo: np.ndarray,
    cross: np.ndarray,
    shape: np.ndarray,
    residue: np.ndarray,
    onsets: np.ndarray,
) -> None:
    """Clear the onsets that an echo may have left, given its power and its `cross` spectrum."""
    for k in range(len(onsets)):
        if onsets[k]:
            alike = abs(cross[k]) > _ALIKE * np.sqrt(echo[k]) * np.sqrt(power[k])
            onsets[k] = power[k] > _OVER_RESIDUE * residue[k] + alike * shape[k]


@kernel
def match(seen: np.ndarray, bins: np.ndarray, expected: np.ndarray, out: np.ndarray) -> None:
    """Write the squared product of each onset (microphones) with each place's wave in its bin.

    The waves are shaped (bins, microphones, places).
    """
    for onset in range(len(bins)):
        waves = floats(expected)[bins[onset]]
        for block in range(-(-out.shape[1] // LANES)):
            total = pair(0, 0)
            for m in range(len(waves)):
                total += pair(seen[onset, m].real, seen[onset, m].imag) * read_block(
                    waves[m], block
                )
            write_run(floats(out)[onset], block * LANES, squared(total))


@kernel
def tally(fits: np.ndarray, chosen: np.ndarray, totals: np.ndarray) -> int:
    """Sum the `chosen` rows of `fits`, less the mean of those sums. Return the best column."""
    for place in range(len(totals)):
        totals[place] = 0
    for onset in range(len(fits)):
        if chosen[onset]:
            for place in range(len(totals)):
                totals[place] += fits[onset, place]
    best, mean = 0, np.float32(0)
    for place in range(len(totals)):
        mean += totals[place]
        best = place if totals[place] > totals[best] else best
    for place in range(len(totals)):
        totals[place] -= mean / len(totals)
    return best
