"""Masks, from the directions of short frames. Those are many, and so give a safe start."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from unmingle.bss.whitening import Whitened
from unmingle.core import threads, tiles
from unmingle.core.stft import OVERLAP
from unmingle.core.tiles import Tiles
from unmingle.kernels.simd.lanes import LANES
from unmingle.methods.masking import Cacgmm
from unmingle.pipeline.estimate import Context, Estimate
from unmingle.pipeline.stages.legs import Legs
from unmingle.scene.delays import odds_for, steering

_FRAME_SECONDS = 0.064
_LEG = 0.35  # the reach of a class, in about radians


def _cue(
    white: Whitened, odds: Callable[[np.ndarray, slice], np.ndarray], shares: np.ndarray
) -> None:
    """A hiss comes between its talker's vowels, so only where it comes from tells whose it is.

    `odds` turns the points (bins, microphones, frames) of a run of bins into each class's odds.
    """
    grid, microphones = white.spectra.grid, white.hearing(np.eye(white.channels))

    def weigh(run: slice) -> None:
        points = Tiles(grid[run], len(grid[run]) * LANES, white.frames).filtered(microphones[run])
        weights = tiles.to_lanes(odds(points, slice(run.start * LANES, run.stop * LANES)).mT)
        shares[run, :, : weights.shape[2]] *= weights
        shares[run] /= shares[run].sum(axis=2, keepdims=True)

    threads.for_each(weigh, white.spectra.runs())


def _by_direction(
    delays: np.ndarray, spacing: float, points: np.ndarray, bins: slice
) -> np.ndarray:
    points *= 1 / (np.abs(points) + 1e-30)
    return odds_for(steering(spacing * np.arange(bins.start, bins.stop), delays) @ points)


def _by_level(levels: np.ndarray, points: np.ndarray, _: slice) -> np.ndarray:
    """Microphones that are far apart hear no plane wave, but each source at its own levels."""
    gains = np.exp(np.log(levels).mean(axis=0))
    wanted, heard = levels / gains, np.abs(points) / gains[:, None]
    wanted /= np.linalg.norm(wanted, axis=1, keepdims=True)
    odds = odds_for(wanted @ heard / (np.linalg.norm(heard, axis=1, keepdims=True) + 1e-30))
    return odds / odds.mean(axis=1, keepdims=True)


def afresh(estimate: Estimate, context: Context) -> Estimate:
    """Go back to the survey's masks."""
    assert estimate.masks is not None
    return estimate.improved(estimate.masks)


def cluster(estimate: Estimate, context: Context) -> Estimate:
    """Start from what is known of who speaks when and from where."""
    # Where no filters can follow, masks are worth finer bins and all of the frames.
    crowded = context.crowded(estimate.sources)
    seconds, overlap = (2 * _FRAME_SECONDS, OVERLAP) if crowded else (_FRAME_SECONDS, 2)
    stft, fitting = context.transformed(seconds, estimate.sources, overlap=overlap)
    assert estimate.speaking
    iterations, rate = 16 if context.hurried else 28, context.prepared.rate
    weights, legs = estimate.speaking.weights, Legs(estimate, _LEG)
    middles = stft.middles(np.arange(fitting.white.frames)).clip(0, context.audio.shape[1] - 1)
    shares = legs.shares(context.prepared.clock(middles))
    weights = weights[:, middles * weights.shape[1] // context.audio.shape[1]][legs.owners] * shares
    known, odds = estimate.levels, partial(_by_level, estimate.levels)
    if estimate.courses:
        known, odds = legs.delays, partial(_by_direction, legs.delays, rate / stft.size)
    cued = known.shape[1] == fitting.white.channels
    speaking = estimate.speaking._replace(
        weights=weights.astype(np.float32),
        cue=partial(_cue, fitting.white, odds) if cued else None,
        allowed=shares > 0.1 if estimate.moving else None,
    )
    masked = Cacgmm().cluster(replace(fitting, sources=len(weights)), iterations, speaking)
    return estimate.improved(context.signals(stft, masked, legs.summing(masked)))
