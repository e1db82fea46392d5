"""Masks, from the directions of short frames. Those are many, and so give a safe start."""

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


def _by_direction(white: Whitened, delays: np.ndarray, rate: float, shares: np.ndarray) -> None:
    """A hiss comes between its talker's vowels, so only its direction tells whose it is."""
    if delays.shape[1] != white.channels:
        return
    grid, microphones = white.spectra.grid, white.hearing(np.eye(white.channels))
    frequencies = np.arange(len(grid) * LANES).reshape(-1, LANES) * rate / (2 * white.bins - 2)

    def weigh(run: slice) -> None:
        phases = Tiles(grid[run], frequencies[run].size, white.frames).filtered(microphones[run])
        phases *= 1 / (np.abs(phases) + 1e-30)
        odds = odds_for(steering(frequencies[run].ravel(), delays) @ phases)
        shares[run, :, : len(delays)] *= tiles.to_lanes(odds.mT)
        shares[run] /= shares[run].sum(axis=2, keepdims=True)

    threads.for_each(weigh, white.spectra.runs())


def afresh(estimate: Estimate, context: Context) -> Estimate:
    """Go back to the survey's masks."""
    assert estimate.masks is not None
    return estimate.improved(estimate.masks)


def cluster(estimate: Estimate, context: Context) -> Estimate:
    """Start from what is known of who speaks when and from where."""
    # Half of the frames will do, unless no filters can follow.
    overlap = OVERLAP if estimate.sources > len(context.audio) else 2
    stft, fitting = context.transformed(_FRAME_SECONDS, estimate.sources, overlap=overlap)
    assert estimate.speaking
    iterations, rate = 16 if context.hurried else 28, context.prepared.rate
    weights, legs = estimate.speaking.weights, Legs(estimate, _LEG)
    middles = stft.middles(np.arange(fitting.white.frames)).clip(0, context.audio.shape[1] - 1)
    shares = legs.shares(context.prepared.clock(middles))
    weights = weights[:, middles * weights.shape[1] // context.audio.shape[1]][legs.owners] * shares
    speaking = estimate.speaking._replace(
        weights=weights.astype(np.float32),
        cue=partial(_by_direction, fitting.white, legs.delays, rate) if estimate.courses else None,
        allowed=shares > 0.1 if estimate.moving else None,
    )
    masked = Cacgmm().cluster(replace(fitting, sources=len(weights)), iterations, speaking)
    return estimate.improved(context.signals(stft, masked, legs.summing(masked)))
