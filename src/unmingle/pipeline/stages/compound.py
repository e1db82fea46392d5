"""Stages made of other stages."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unmingle.pipeline.estimate import Context, Estimate, Stage

Stages = Sequence[Stage]


def chain(stages: Stages, stretch: float = 1) -> Stage:
    """Run stages one after another, with frames so much longer than usual."""

    def run(estimate: Estimate, context: Context) -> Estimate:
        context = replace(context, stretch=context.stretch * stretch)
        for stage in stages:
            estimate = stage(estimate, context)
        return estimate

    return run


def mean(*branches: Stages, weights: Sequence[float] = ()) -> Stage:
    """Average branches that start from one estimate. They err in different ways, so it hedges."""
    shares = np.divide(weights or [1] * len(branches), sum(weights) or len(branches)).tolist()

    def run(estimate: Estimate, context: Context) -> Estimate:
        total = shares[0] * chain(branches[0])(estimate, context).signals
        for share, branch in zip(shares[1:], branches[1:], strict=True):
            total += share * chain(branch)(estimate, context).signals
        return estimate.improved(total)

    return run


def unhurried(stage: Stage) -> Stage:
    """Leave a stage out at the least effort."""
    return lambda estimate, context: estimate if context.hurried else stage(estimate, context)


def on_dry_audio(stages: Stages) -> Stage:
    """Run stages on the audio less its late reverberation."""
    return lambda estimate, context: chain(stages)(estimate, context.dry())
