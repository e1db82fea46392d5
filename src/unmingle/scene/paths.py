"""A talker's path: their azimuth in each half second of their speech."""

import numpy as np

from unmingle.scene.geometry import Array, gap

Path = list[tuple[float, float]]
_STEP_SECONDS = 0.5
_ONE_PLACE_DEGREES = 7


def moments_of(turns: list[tuple[float, float]]) -> np.ndarray:
    """Return the middles of the half seconds that hold speech."""
    steps = [np.arange(start // _STEP_SECONDS, end / _STEP_SECONDS) for start, end in turns]
    return (np.unique(np.concatenate([[], *steps])) + 0.5) * _STEP_SECONDS


def azimuths_of(delays: np.ndarray, array: Array) -> np.ndarray:
    """Return the directions of the plane waves with these delays (times, microphones)."""
    expected = array.detours(array.azimuths).T / array.speed_of_sound
    if array.axis is None:  # elevation only shortens the delays
        expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    best = (delays @ expected.T - np.sum(expected**2, axis=1) / 2).argmax(axis=1)
    return array.azimuths[best] % 360


def seconds_near(path: Path, azimuths: np.ndarray) -> np.ndarray:
    """Return for about how long a path stays at each of `azimuths`."""
    places, counts = np.unique([azimuth for _, azimuth in path], return_counts=True)
    gaps = gap(azimuths[:, None], places) / _ONE_PLACE_DEGREES
    return np.exp(-(gaps**2)) @ counts * _STEP_SECONDS


def commonest(path: Path) -> float:
    places = np.unique([azimuth for _, azimuth in path])
    return float(places[seconds_near(path, places).argmax()])
