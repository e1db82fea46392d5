"""What each channel of a recording is for."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from unmingle.core.errors import InputError
from unmingle.scene.geometry import Array
from unmingle.scene.screening import Screening


@dataclass(frozen=True)
class Channels:
    """The roles of the channels: each is a microphone in use, or left out for a reason."""

    screening: Screening
    reference: int  # the microphone whose view of each source is wanted
    rate: float | None  # of the one clock that they share; spectra may come without
    array: Array | None  # of all of them, also those left out

    def spread(self, count: int, also: Collection[int] = ()) -> tuple[np.ndarray, "Channels"]:
        """Pick evenly among those in use, the reference included. Return their rows, and them."""
        kept, expansion = np.array(self.screening.kept), self.screening.expansion
        steps = np.linspace(0, len(kept), min(count, len(kept)), endpoint=False).astype(int)
        rows = (steps + np.abs(expansion[self.reference]).argmax()) % len(kept)
        rows = np.union1d(rows, np.flatnonzero(np.isin(kept, list(also))))
        screening = replace(self.screening, kept=tuple(kept[rows]), expansion=expansion[:, rows])
        return rows, replace(self, screening=screening)

    def geometry(self, user: str) -> tuple[Array, float]:
        """Return the array of the channels in use, and the sample rate."""
        if self.array is None:
            raise InputError(f"{user} needs the microphones' positions. Give an array.")
        if self.rate is None:
            raise InputError("An array needs the sample rate too. Pass rate=.")
        return self.array.subset(self.screening.kept), self.rate
