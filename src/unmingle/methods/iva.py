"""Methods whose source model ties the bins of a talker together."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from unmingle.bss import wiener
from unmingle.bss.fitting import Fitting
from unmingle.bss.projection import project
from unmingle.bss.starts import at_natural_levels, decorrelated
from unmingle.bss.whitening import unit_rows
from unmingle.core import checks, limits, tiles
from unmingle.core.tiles import Tiles
from unmingle.methods.base import Prior, Remedy, RuleName, WithAlignment, WithPrior, WithRule

Variances = Literal["mixture", "unit"] | ArrayLike

_USUAL_RATE = 16000  # for spectra that come without one


def polished(
    fitting: Fitting, talkers: Tiles, ears: np.ndarray | None = None, rounds: int = 6
) -> Tiles:
    """Refine talkers with the Wiener filter. Spare microphones allow one more source: the rest.

    With `ears`, filters that give a microphone for each, the talkers share all of those.
    """
    powers, count = talkers.powers(), talkers.channels
    if ears is None and talkers.channels < fitting.white.channels:
        rest = fitting.white.outputs(fitting.microphone())
        for talker in range(talkers.channels):
            rest.grid[:, :, 0] -= talkers.grid[:, :, talker]
        powers = tiles.copy(np.concatenate([powers, rest.powers()], axis=2))
        del rest
    del talkers
    rate = fitting.channels.rate or _USUAL_RATE
    ears = fitting.microphone(count) if ears is None else ears
    return wiener.filtered(fitting.white, powers, ears, rounds, rate)


@dataclass(frozen=True)
class AuxIva(WithAlignment, WithRule, WithPrior):
    """Auxiliary-function IVA (Ono 2011), over-determined if microphones outnumber talkers."""

    align: Remedy = "none"
    taps: int = 0
    delay: int = 2
    wiener: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.whole("taps", self.taps, 0, limits.MOST_TAPS)
        checks.whole("delay", self.delay, 1, limits.MOST_TAPS)
        checks.one_of("wiener", self.wiener, [True, False])

    def start(self, fitting: Fitting) -> np.ndarray:
        filters = fitting.first_filters()
        # The loud bins then lead the first step, which leaves fewer bands in the wrong order.
        return at_natural_levels(fitting.white, filters) if fitting.start is None else filters

    def fit(self, fitting: Fitting) -> np.ndarray | Tiles:
        tapped = fitting.with_taps(self.taps, self.delay)
        filters = tapped.white.widened(self.start(tapped))
        tapped.converge(filters, self.model(tapped, fitting.sources), self.update(), self.tolerance)
        filters = self.aligned(tapped, filters)
        if self.taps:
            heard = fitting.white.outputs(fitting.microphone())
            talkers = project(
                tapped.white.outputs(unit_rows(filters)), heard, 2 * (self.delay + self.taps)
            )
        elif self.wiener:
            talkers = fitting.white.outputs(fitting.outputs(filters).heard())
        else:
            return filters
        return polished(fitting, talkers) if self.wiener else talkers


@dataclass(frozen=True)
class Ilrma(AuxIva):
    """Independent low-rank matrix analysis (Kitamura et al. 2016)."""

    prior: Prior = "nmf"
    tolerance: float = 1e-5


@dataclass(frozen=True)
class GradientIva(AuxIva):
    """Natural-gradient IVA with the multivariate Laplace prior (Kim et al. 2006)."""

    rule: RuleName = "gradient"
    variances: Variances = "mixture"
    tolerance: float = 1e-8

    def start(self, fitting: Fitting, outputs: int | None = None) -> np.ndarray:
        """A bin's variance in the prior acts just as the inverse square of its first scale."""
        filters = fitting.first_filters(outputs)
        if fitting.start is None:
            filters = decorrelated(filters)
        if not isinstance(self.variances, str):
            variances = checks.per_bin("variances", self.variances, fitting.white.bins, 1e-30, 1e30)
            return at_natural_levels(fitting.white, filters, variances)
        checks.one_of("variances", self.variances, ["mixture", "unit"])
        return at_natural_levels(fitting.white, filters) if self.variances == "unit" else filters


@dataclass(frozen=True)
class GradientIvaT(GradientIva):
    """The same with the multivariate Student's t prior."""

    prior: Prior = "t"
