"""Keeps the masks in the bands where filters fail, as they do when somebody sways."""

import numpy as np

from unmingle.core import threads, tiles
from unmingle.core.stft import Stft, frame_length
from unmingle.pipeline.estimate import Context, Estimate, Stage
from unmingle.pipeline.stages.compound import Stages, chain

_FRAME_SECONDS, _BAND_BINS = 0.064, 12
# Filters that leave this share of a band unexplained are only as good as masks.
_AS_GOOD_AS_MASKS = 0.03
_NOISE = 2  # steady noise is so many times the power of the quiet frames


def _unexplained(signals: np.ndarray, context: Context, stft: Stft) -> np.ndarray:
    """Return what is neither source nor noise, over each source's power: (bins, sources)."""
    powers = tiles.smoothed(stft.analyse(context.with_rest(signals)).powers(), 0.3, 0)
    excess, total = tiles.reals(2, len(powers), 1, len(signals))

    def measure(run: slice) -> None:
        sources, rest = powers[run, :, :-1], powers[run, :, -1:]
        above = (rest - _NOISE * tiles.quiet(rest))[:, :, 0]
        above /= np.einsum("btnl->btl", sources) + 1e-20
        excess[run, 0] = np.einsum("btnl,btl->bnl", sources, above).clip(0) / powers.shape[1]
        total[run] = tiles.frame_means(powers[run])[:, :, :-1] + excess[run]

    threads.for_each(measure, tiles.runs_of(powers))
    band = np.exp(-0.5 * np.linspace(-3, 3, 6 * _BAND_BINS + 1) ** 2)
    excess, total = (
        np.apply_along_axis(np.convolve, 0, tiles.real_bins(each[:, 0], stft.bins), band)
        for each in (excess, total)
    )
    return (excess / (total + 1e-30))[len(band) // 2 :][: stft.bins]


def blend(filters: Stages, polish: Stages) -> Stage:
    """Still sources are the same filter of the microphones throughout, and add up to them."""

    def run(estimate: Estimate, context: Context) -> Estimate:
        stft = Stft(frame_length(_FRAME_SECONDS, context.prepared.rate))
        filtered = chain(filters)(estimate, context)
        misfit = _unexplained(filtered.signals, context, stft)
        signals = chain(polish)(filtered, context).signals
        del filtered
        change = stft.analyse(estimate.signals - signals)
        change.grid[:] *= tiles.to_lanes(misfit / (misfit + _AS_GOOD_AS_MASKS))[:, None, :, None]
        return estimate.improved(signals + context.signals(stft, change))

    return run
