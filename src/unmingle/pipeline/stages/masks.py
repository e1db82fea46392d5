"""Masks, from the directions of short frames. Those are many, and so give a safe start."""

from dataclasses import replace

import numpy as np

from unmingle.core import tiles
from unmingle.core.stft import Stft
from unmingle.methods.masking import Cacgmm
from unmingle.pipeline.estimate import Context, Estimate
from unmingle.pipeline.stages.legs import Legs
from unmingle.scene.compass import frequencies_of
from unmingle.scene.delays import COMPACT_SECONDS, plane_wave_odds
from unmingle.scene.onsets import MOST_CHANNELS

_FRAME_SECONDS = 0.064
_LEG = 0.35  # the reach of a class, in about radians


def _odds(stft: Stft, delays: np.ndarray, context: Context) -> np.ndarray | None:
    """A hiss comes between its talker's vowels, so only its direction tells whose it is."""
    if np.ptp(delays, axis=1).max() > COMPACT_SECONDS:
        return None
    rows, _ = context.prepared.channels.spread(MOST_CHANNELS)
    phases = stft.analyse(context.audio[rows]).filtered()
    phases /= np.abs(phases) + 1e-30
    odds = plane_wave_odds(phases, frequencies_of(stft.bins, context.prepared.rate), delays)
    return tiles.to_lanes(odds.mT, 1)


def cluster(estimate: Estimate, context: Context) -> Estimate:
    """Start afresh, or from what is known of who speaks when and from where."""
    stft, fitting = context.transformed(_FRAME_SECONDS, estimate.sources)
    iterations = 16 if context.hurried else 28
    if estimate.speaking is None:
        return estimate.improved(context.signals(stft, Cacgmm().cluster(fitting, iterations)))
    weights, legs = estimate.speaking.weights, Legs(estimate, _LEG)
    middles = stft.middles(np.arange(fitting.white.frames)).clip(0, context.audio.shape[1] - 1)
    shares = legs.shares(context.prepared.clock(middles))
    weights = weights[:, middles * weights.shape[1] // context.audio.shape[1]][legs.owners] * shares
    speaking = estimate.speaking._replace(
        weights=weights.astype(np.float32),
        odds=_odds(stft, legs.delays, context) if estimate.courses else None,
        allowed=shares > 0.1 if estimate.moving else None,
    )
    masked = Cacgmm().cluster(replace(fitting, sources=len(weights)), iterations, speaking)
    return estimate.improved(context.signals(stft, masked, legs.summing(masked)))


def restart(estimate: Estimate, context: Context) -> Estimate:
    return estimate.improved(cluster(Estimate(estimate.seats), context).signals)
