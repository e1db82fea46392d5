"""Gives a lone source back the reverberation that the other stages left in the rest."""

import numpy as np

from unmingle.core import tiles
from unmingle.core.stft import Stft, frame_length
from unmingle.pipeline.estimate import Context, Estimate

_FRAME_SECONDS = 0.064
_NOISE = 3  # steady noise is so many times the power of the quiet frames
_LEFT_BEHIND = 0.1  # about the most of a source's energy that the stages lose


def reclaim(estimate: Estimate, context: Context) -> Estimate:
    """What rises above the rest's steady noise is the source's, unless there is too much of it."""
    stft = Stft(frame_length(_FRAME_SECONDS, context.prepared.rate))
    rest = context.heard() - estimate.signals
    spectra, own = stft.analyse(rest), _LEFT_BEHIND * np.sum(estimate.signals**2)
    powers = tiles.smoothed(spectra.powers(), 0.3, 0.25) + 1e-30
    noise = _NOISE * tiles.quiet(powers)
    gains = (1 - noise / powers).clip(0) * own**2 / (own**2 + np.sum(rest**2) ** 2 + 1e-30)
    spectra.grid[:, : spectra.frames] *= gains[:, :, :, None]
    return estimate.improved(estimate.signals + context.signals(stft, spectra))
