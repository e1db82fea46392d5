"""People around a table with a few phones on it, and the files that those would make."""

from functools import cache

import numpy as np
import soundfile
import soxr
from scipy.signal import oaconvolve

from unmingle.scene import synthetic

RATE = 8000
_AROUND = np.radians([0, 130, 235])
TABLE = 0.4 * np.c_[np.cos(_AROUND), np.sin(_AROUND), np.zeros(3)]


@cache
def meeting(seconds=30, seed=0, turn=2.5, rt60=0.25, spread=1):
    """Return a mixture (3, samples) of three people in turn, and each at the first phone."""
    rng, times = np.random.default_rng(seed), np.arange(seconds * RATE) / RATE
    images = np.zeros((3, 3, len(times)))
    for talker, azimuth in enumerate((10, 120, 250)):
        room = synthetic.responses(rng, spread * TABLE, azimuth, rt60, RATE)
        speech = synthetic.speech(rng, len(times), RATE) * (times // turn % 3 == talker)
        images[talker] = 0.03 * oaconvolve(room, speech[None], axes=1)[:, : len(times)]
    mixture = images.sum(axis=0) + 2e-4 * rng.standard_normal(images.shape[1:])
    return mixture.astype(np.float32), images[:, 0]


def heard(sound, start=0, end=None, rate=RATE, ppm=0):
    """Return what a recorder makes of sound (..., samples) between these seconds."""
    part = sound[..., round(start * RATE) : end and round(end * RATE)]
    return (
        part if (rate, ppm) == (RATE, 0) else soxr.resample(part.T, RATE, rate * (1 + ppm / 1e6)).T
    )


def record(path, sound, start=0, end=None, rate=RATE, ppm=0):
    subtype = "FLOAT" if str(path).endswith(".wav") else "PCM_24"
    soundfile.write(path, heard(sound, start, end, rate, ppm).T, rate, subtype)
    return path


def without(sound, time, seconds):
    return np.delete(sound, round(time * RATE) + np.arange(round(seconds * RATE)), axis=-1)
