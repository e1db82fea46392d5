"""How loud each track is from moment to moment, and who speaks when."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_SYLLABLE_SECONDS = 0.25


class Speaking(NamedTuple):
    """Who speaks when."""

    weights: np.ndarray  # (talkers, times), from 0 to 1
    certain: bool  # or else only a first guess
    # A second cue to start from: it weighs a grid [block, frame, talker] in place.
    cue: Callable[[np.ndarray], None] | None = None
    allowed: np.ndarray | None = None  # like `weights`: false where a talker cannot be heard


def frame_powers(signals: np.ndarray, size: int) -> np.ndarray:
    """Return the energy of each signal in each whole frame of `size` samples."""
    frames = signals[:, : signals.shape[1] // size * size].reshape(len(signals), -1, size)
    return np.vecdot(frames, frames)


def swings_of(powers: np.ndarray) -> np.ndarray:
    """Return how each row's amplitude rises and falls, scaled so that products are correlations."""
    swings = np.sqrt(powers) - np.sqrt(powers).mean(axis=1, keepdims=True)
    return swings / (np.linalg.norm(swings, axis=1, keepdims=True) + 1e-30)


def following(signals: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each signal's share of its power that leads, and its best correlation with another."""
    powers = frame_powers(signals, min(round(_SYLLABLE_SECONDS * rate), signals.shape[1])) + 1e-30
    leading = np.sum(powers * (powers == powers.max(axis=0)), axis=1) / powers.sum(axis=1)
    swings = swings_of(powers)
    return leading, np.max(swings @ swings.T * (1 - np.eye(len(swings))), axis=1)


def overlap(signals: np.ndarray, rate: float) -> float:
    """Return the share of the talkers' power that sounds while somebody else is louder."""
    powers = frame_powers(signals, round(_SYLLABLE_SECONDS * rate))
    return float(1 - powers.max(axis=0).sum() / (powers.sum() + 1e-30))
