"""The multichannel Wiener filter."""

from dataclasses import dataclass

import numpy as np

from unmingle.core import tiles
from unmingle.methods.iva import polished
from unmingle.pipeline.estimate import Context, Estimate
from unmingle.pipeline.stages.legs import Legs

_LEG = 0.7  # in about radians: one full-rank source can hold that much


@dataclass(frozen=True)
class Wiener:
    frame: float  # relative to the usual length
    rounds: int
    hurried_rounds: int

    def __call__(self, estimate: Estimate, context: Context) -> Estimate:
        stft, fitting = context.transformed(self.frame * context.frame_seconds, estimate.sources)
        rounds = self.hurried_rounds if context.hurried else self.rounds
        legs = Legs(estimate, _LEG)
        shares = legs.shares(context.prepared.clock(stft.middles(np.arange(fitting.white.frames))))

        def divided(powers: np.ndarray) -> np.ndarray:
            return tiles.copy(powers[:, :, legs.owners] * shares.T[:, :, None])

        parts = divided if estimate.moving else None
        spectra = polished(fitting, stft.analyse(estimate.signals), rounds, parts)
        return estimate.improved(context.signals(stft, spectra, legs.summing(spectra)))
