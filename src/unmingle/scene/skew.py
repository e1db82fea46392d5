"""Finds channels that a driver or a codec has delayed by more than sound could take."""

import numpy as np

from unmingle.core import fourier

LONGEST_DELAY = 0.02  # seconds from one microphone to another: seven metres
LONGEST_SKEW = 0.5

_EXCERPTS, _EXCERPT_SECONDS, _FEWEST = 8, 1.5, 2
_BAND = (100, 3600)
_CLEAR = 7  # deviations of a correlation
_MOST = 0.7  # of the excerpts
_SPREAD = 0.012  # seconds between the delays of different talkers


def _powers(audio: np.ndarray, size: int) -> np.ndarray:
    """Return the variance in each whole frame, from a few hundred of its samples."""
    frames = audio[:, : audio.shape[1] // size * size].reshape(len(audio), -1, size)
    return frames[..., :: size // 300 + 1].var(axis=2, dtype=float)


def liveliest(audio: np.ndarray, rate: float) -> int:
    """Return the channel whose level varies the most: not a dead one, nor one that buzzes."""
    powers = _powers(audio, min(round(0.1 * rate), audio.shape[1]))
    quiet, loud = np.percentile(powers, [20, 90], axis=1)
    return int(np.argmax(loud / (quiet + 1e-6 * loud + 1e-99)))


def skews(audio: np.ndarray, rate: float) -> np.ndarray:
    """Return by how many samples each channel is later than one of them, or NaN if unknown.

    A channel is skewed if the loud excerpts show nearly the same, impossible delay. Between
    microphones that are merely far apart, the delay changes with the talker.
    """
    size = fourier.size_within(min(round(_EXCERPT_SECONDS * rate), audio.shape[1] // 3))
    anchor = liveliest(audio, rate)
    loudest = np.argsort(-_powers(audio[anchor, None], size)[0])[:_EXCERPTS]
    delays = np.full((len(loudest), len(audio)), np.nan)
    doubtful = np.arange(len(audio)) != anchor
    for found, n in zip(delays, loudest, strict=True):
        if doubtful.any():
            excerpt = audio[[anchor, *np.flatnonzero(doubtful)], n * size : (n + 1) * size]
            found[doubtful] = _delays(excerpt, rate)
            doubtful &= np.sum(np.abs(delays) < LONGEST_DELAY, axis=0) < _FEWEST
    late = np.where(doubtful, np.nan, 0)
    for channel in np.flatnonzero(doubtful):
        if len(own := delays[np.isfinite(delays[:, channel]), channel]) >= _FEWEST:
            usual = np.abs(own - np.median(own)) < _SPREAD
            late[channel] = 0
            # Now and then an echo outweighs the direct sound.
            if usual.mean() > _MOST and (own.min() > 0 or own.max() < 0):
                middle = (own[usual].min() + own[usual].max()) / 2
                late[channel] = round(rate * middle) * (abs(middle) > LONGEST_DELAY)
    # Channels that are skewed alike are in step with each other, and must stay so.
    ranked = np.argsort(late)[: np.isfinite(late).sum()]
    for alike in np.split(ranked, 1 + np.flatnonzero(np.diff(late[ranked]) > LONGEST_DELAY * rate)):
        late[alike] = late[alike].mean().round()
    return late


def _delays(excerpt: np.ndarray, rate: float) -> np.ndarray:
    """Return in seconds how far the other channels lag the first, or NaN where that is unclear."""
    size = excerpt.shape[1]
    low, high = (round(min(edge / rate, 0.45) * size) for edge in _BAND)
    # Sharp ends would be a click that all channels share.
    fade = np.sin(np.pi / 2 * np.minimum(1, 5 - 5 * np.abs(np.linspace(-1, 1, size)))) ** 2
    phases = np.sign(fourier.rfft(excerpt * fade)[:, low:high])
    length = fourier.size_from(4 * (high - low))
    heights = np.abs(fourier.ifft(phases[1:] * phases[0].conj(), length))
    delays = np.fft.fftfreq(length)[heights.argmax(axis=1)] * size / rate
    clear = heights.max(axis=1) > _CLEAR * np.sqrt(np.mean(heights**2, axis=1) / 2)
    return np.where(clear & (np.abs(delays) <= LONGEST_SKEW), delays, np.nan)
