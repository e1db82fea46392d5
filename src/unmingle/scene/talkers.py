"""What is known of each talker, and which of them a user wants in what order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unmingle.core import checks
from unmingle.core.errors import InputError
from unmingle.scene.geometry import Array, gap
from unmingle.scene.paths import Path, seconds_near

# The furthest that a talker may stand from a direction asked for.
_NEAR_DEGREES = 20


@dataclass(frozen=True)
class Talker:
    """One talker. Without an array, the direction and its confidence are None."""

    turns: list[tuple[float, float]]
    """When they speak: (start, end) in seconds."""
    azimuth: float | None = None
    """Degrees anticlockwise from +x. A line array reports the side that is anticlockwise of it."""
    elevation: float | None = None
    """Degrees above the x-y plane, or None where the array cannot resolve it."""
    confidence: float | None = None
    """How well one wave from there fits the direct sound: 0 is chance, and 1 is exactly."""
    name: str | None = None
    """From a guide."""
    path: Path | None = None
    """With an array: (seconds, azimuth) for each half second of their speech."""
    channel: int | None = None
    """The microphone, from 0, that the track is taken at, if each talker has their nearest."""


def labels_of(talkers: Sequence[Talker]) -> list[str]:
    """Return what to call each talker in a figure or a page."""
    return [talker.name or f"Talker {number}" for number, talker in enumerate(talkers, 1)]


def usual_order(talkers: Sequence[Talker]) -> list[int]:
    """Number talkers by their own microphones, or else by azimuth, or else by who speaks first."""
    keys = [
        (
            np.inf if each.channel is None else each.channel,
            np.inf if each.azimuth is None else each.azimuth,
            each.turns[0][0] if each.turns else np.inf,
        )
        for each in talkers
    ]
    return sorted(range(len(keys)), key=keys.__getitem__)


def checked_angles(toward: ArrayLike | None, array: Array | None) -> np.ndarray | None:
    """Return a user's `toward` as a row of azimuths."""
    if toward is None:
        return None
    angles = np.atleast_1d(checks.numeric("toward", toward)).astype(float)
    if array is None:
        raise InputError("toward needs the microphones' positions. Give an array.")
    if angles.ndim > 1 or not angles.size or not np.isfinite(angles).all():
        raise InputError("toward must be one azimuth in degrees, or a list of them.")
    return angles


def _served(costs: np.ndarray) -> np.ndarray:
    """Return a different column for each row, the cheapest first; -1 where all are infinite."""
    chosen = np.full(len(costs), -1)
    while np.isfinite(costs).any():
        wanted, talker = np.unravel_index(costs.argmin(), costs.shape)
        chosen[wanted], costs[wanted], costs[:, talker] = talker, np.inf, np.inf
    return chosen


def matches(azimuths: np.ndarray, toward: np.ndarray, array: Array) -> np.ndarray:
    """Return a different talker for each direction, the closest first served; -1 for nobody."""
    gaps = gap(array.folded(toward)[:, None], azimuths)
    return _served(np.where(gaps <= _NEAR_DEGREES, gaps, np.inf))


def nearest(talkers: Sequence[Talker], toward: np.ndarray, array: Array) -> list[int]:
    """Return who spoke the longest from each direction, and insist on one for every direction."""
    azimuths, wanted = np.array([each.azimuth for each in talkers], float), array.folded(toward)
    costs = np.full((len(toward), len(talkers)), np.inf)
    for n, talker in enumerate(talkers):
        path = talker.path or [(0, azimuths[n])]
        near = np.any(gap(wanted[:, None], [azimuth for _, azimuth in path]) <= _NEAR_DEGREES, 1)
        costs[near, n] = -seconds_near(path, wanted[near])
    chosen = _served(costs)
    if (chosen < 0).any():
        others, empty = " else" if (chosen >= 0).any() else "", toward[chosen < 0][0]
        standing = ", ".join(f"{a:.0f}" for a in np.sort(azimuths[np.isfinite(azimuths)]))
        raise InputError(
            f"Nobody{others} speaks within {_NEAR_DEGREES} degrees of {empty:g}. "
            + (f"Talkers stand at {standing} degrees." if standing else "Nobody speaks at all.")
        )
    return chosen.tolist()
