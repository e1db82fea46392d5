"""Mixtures with known parts, and ways to judge a separation of them."""

from functools import cache

import numpy as np
from scipy.signal import fftconvolve

from unmingle.scene import synthetic

scene = cache(synthetic.scene)


@cache
def _room(azimuth, channels, rate):
    microphones, rng = (
        scene(1, channels, 1, rate).microphones,
        np.random.default_rng(round(azimuth)),
    )
    return synthetic.responses(rng, microphones, azimuth, 0.2, rate)


@cache
def heard(azimuth, voice, seconds, channels=4, rate=16000):
    """Return one voice (channels, samples) from one direction, always in the same kind of room."""
    room = _room(azimuth, channels, rate)
    speech = synthetic.speech(np.random.default_rng(voice), round(seconds * rate), rate)
    return 0.05 * fftconvolve(room, speech[None], axes=1)[:, : len(speech)]


def conversation(turns, seconds, channels=4, rate=16000):
    """Return a mixture and its talkers, given turns (talker, azimuth, start, end)."""
    times, rng = np.arange(round(seconds * rate)) / rate, np.random.default_rng(0)
    images = np.zeros((1 + max(turn[0] for turn in turns), channels, len(times)))
    for talker, azimuth, start, end in turns:
        gate = np.clip(50 * np.minimum(times - start, end - times), 0, 1)
        images[talker] += gate * heard(azimuth, talker, seconds, channels, rate)
    return images.sum(axis=0) + 3e-4 * rng.standard_normal(images.shape[1:]), images[:, 0]


def complex_normal(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


def mixed(channels=2, talkers=None, frames=300, bins=37, noise=0.01, seed=0):
    """Return spectra of sources that swell and fade in all bins at once, and their mixing."""
    rng, talkers = np.random.default_rng(seed), talkers or channels
    sources = complex_normal(rng, bins, talkers, frames) * rng.gamma(0.7, 1, (talkers, frames))
    mixing = 0.5 * complex_normal(rng, bins, channels, talkers) + np.eye(channels, talkers)
    spectra = mixing @ sources + noise * complex_normal(rng, bins, channels, frames)
    return spectra.astype(np.complex64), mixing


def leakage_db(demixed, mixing):
    """Return the worst output's interference over its target, with one order for all bins."""
    powers = np.abs(demixed.matrices @ mixing) ** 2
    shares = np.mean(powers / powers.sum(axis=2, keepdims=True), axis=0)
    assert len(set(shares.argmax(axis=1))) == len(shares), "two outputs hold one source"
    return 10 * np.log10(1 / shares.max(axis=1).min() - 1)


def error_db(actual, expected):
    return 20 * np.log10(np.linalg.norm(actual - expected) / np.linalg.norm(expected) + 1e-30)


def walking(ways, seconds, channels=4, rate=16000):
    """Return a mixture and its talkers, given each one's way as points (seconds, azimuth)."""
    times, rng = np.arange(round(seconds * rate)) / rate, np.random.default_rng(0)
    images = np.zeros((len(ways), channels, len(times)))
    for talker, way in enumerate(ways):
        at = np.interp(times, *np.transpose(way))
        speech = synthetic.speech(np.random.default_rng(talker), len(times), rate)
        for azimuth in range(5 * int(at.min() // 5), int(at.max()) + 5, 5):
            share = (1 - np.abs(at - azimuth) / 5).clip(0)
            room, (first, last) = _room(azimuth, channels, rate), np.flatnonzero(share)[[0, -1]]
            piece = fftconvolve(room, (share * speech)[None, first:last], axes=1)
            images[talker, :, first : first + piece.shape[1]] += 0.05 * piece[:, : len(at) - first]
    return images.sum(axis=0) + 3e-4 * rng.standard_normal(images.shape[1:]), images[:, 0]
