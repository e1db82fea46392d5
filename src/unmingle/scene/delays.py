"""Where a source is, told by when its sound reaches each microphone. That needs no array.

Delays are in seconds, one for each microphone, and add up to zero.
"""

from collections.abc import Sequence

import numpy as np

from unmingle.core import fourier
from unmingle.scene.onsets import MOST_BINS, Onsets

# Microphones that sound takes longer to cross hear no plane wave.
_COMPACT_SECONDS, _STRAYS = 0.0012, 0.2
_LEAST_AGREEMENT = 0.25  # of any channel with the others, as a mean cosine
_UPSAMPLING = 64
_FINEST_SECONDS = 5e-5  # a smaller array cannot be read more finely for being small


def _delays_of(onsets: Onsets, spacing: float) -> np.ndarray:
    """Return the delays of one source's onsets, whose bins are `spacing` Hz apart."""
    channels, size = onsets.vectors.shape[1], _UPSAMPLING * MOST_BINS
    first, second = np.triu_indices(channels, 1)
    crosses = np.zeros((MOST_BINS, len(first)), np.complex64)
    phases = np.sign(onsets.vectors[:, first] * onsets.vectors[:, second].conj())
    np.add.at(crosses, onsets.bins, phases)
    # Echoes drag the low bins toward no delay, so the high ones lead.
    crosses *= np.arange(MOST_BINS)[:, None] / (np.sqrt(np.abs(crosses)) + 1e-9)
    peaks = fourier.ifft(crosses, size, axis=0).real.argmax(axis=0)
    gaps = np.zeros((channels, channels))
    gaps[first, second] = np.fft.fftfreq(size, spacing)[peaks]
    return (gaps - gaps.T).mean(axis=1)


def radius_of(delays: np.ndarray) -> float:
    """Return the length of the delays of any source, judging by some (sources, microphones)."""
    return max(np.linalg.norm(delays, axis=1).max(), _FINEST_SECONDS * delays.shape[1] ** 0.5)


def odds_for(fits: np.ndarray) -> np.ndarray:
    """Turn means of aligned phases into odds, which are about one for a fit by chance."""
    odds = np.abs(fits)
    np.divide(0.6, 1.1 - odds * odds, out=odds)
    return odds * odds * odds


def steering(frequencies: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """Return weights (frequencies, delays, channels) that align such waves and average them."""
    return fourier.turned(frequencies[:, None, None] * delays) * (1 / delays.shape[1])


def _aligned(onsets: Onsets, spacing: float, delays: np.ndarray) -> np.ndarray:
    return fourier.turned(spacing * onsets.bins[:, None] * delays) * np.sign(onsets.vectors)


def odds_of(onsets: Onsets, spacing: float, delays: np.ndarray) -> np.ndarray:
    """Return how well each onset fits its own row of `delays`."""
    return odds_for(_aligned(onsets, spacing, delays).mean(axis=1))


def plane_waves(samples: Sequence[Onsets], spacing: float) -> tuple[np.ndarray, bool]:
    """Return sources' delays, and whether those describe them: not if a microphone is inverted."""
    delays = np.array([_delays_of(each, spacing) for each in samples])
    wide, sizes = np.ptp(delays, axis=1) > _COMPACT_SECONDS, np.array(list(map(len, samples)))
    if sizes @ wide > _STRAYS * sizes.sum():
        return delays, False
    delays[wide] = 0  # a faint source from no direction
    phases = np.vstack([_aligned(s, spacing, own) for s, own in zip(samples, delays, strict=True)])
    cosines = np.real(phases * np.sign(phases.sum(axis=1, keepdims=True) - phases).conj())
    # A wrong delay can make up for an inversion, but not over the whole band.
    thirds = np.array_split(np.argsort(np.concatenate([each.bins for each in samples])), 3)
    return delays, all(np.all(cosines[n].sum(axis=0) > _LEAST_AGREEMENT * len(n)) for n in thirds)
