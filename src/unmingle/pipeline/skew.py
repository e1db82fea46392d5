"""Takes a fixed delay between the channels out of each block."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from unmingle.core.errors import InputError
from unmingle.io.filters import Filters
from unmingle.pipeline.blocks import Block
from unmingle.scene.skew import skews

AnyBlock = TypeVar("AnyBlock", bound=Block)


class Skew:
    """It is measured once, in the first block that shows it. Channel `steady` keeps its time."""

    def __init__(self, channels: int, steady: int = 0) -> None:
        self.late = np.zeros(channels, int)
        """By how many samples each channel is."""
        self._steady, self._known = steady, False

    def removed(self, block: AnyBlock) -> AnyBlock:
        if not self._known:
            found = skews(block.audio, block.rate)
            self._known = bool(np.isfinite(found).sum() > 1)
            # A channel that shares no sound stays where it is.
            self.late = np.nan_to_num(found - np.nan_to_num(found[self._steady])).astype(int)
        return replace(block, audio=_delayed(block.audio, -self.late))

    def restored(self, images: np.ndarray) -> np.ndarray:
        """Put it back into sounds shaped (..., channels, samples)."""
        return _delayed(images, self.late)

    def included(self, filters: Filters) -> Filters:
        """Return filters for the channels as they were recorded."""
        reach = int(np.abs(self.late).max())
        taps = _delayed(np.pad(filters.taps, [(0, 0), (0, 0), (reach, reach)]), -self.late)
        return replace(filters, taps=taps, delay=filters.delay + reach)

    def facts(self, numbers: Sequence[int], rate: float) -> dict[str, Any]:
        """Say it for result.json, given each channel's number from 0."""
        entries = [
            {"channel": int(number) + 1, "seconds": late / rate}
            for number, late in zip(numbers, self.late.tolist(), strict=True)
            if late
        ]
        return {"skewed": entries} if entries else {}

    def refuse(self, rate: float) -> None:
        """Directions lie in hundredths of a millisecond, and a skew is not known so well."""
        if self.late.any():
            raise InputError(
                f"The delays between the channels reach {1000 * np.ptp(self.late) / rate:.0f} ms, "
                "which no array explains, so directions would be wrong. Separate without an array."
            )


def _delayed(sounds: np.ndarray, delays: np.ndarray) -> np.ndarray:
    if not delays.any():
        return sounds
    moved, length = np.zeros_like(sounds), sounds.shape[-1]
    for channel, delay in enumerate(delays):
        kept = sounds[..., channel, max(-delay, 0) : max(length - delay, 0)]
        moved[..., channel, max(delay, 0) :][..., : kept.shape[-1]] = kept
    return moved
