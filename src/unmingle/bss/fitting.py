"""One set of spectra being fitted, and the record of how its iterations went."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unmingle.bss import engine, starts
from unmingle.bss.clustering import Mixture
from unmingle.bss.models import SourceModel
from unmingle.bss.outputs import Outputs
from unmingle.bss.whitening import Whitened, unit_rows
from unmingle.core import checks
from unmingle.core.errors import InputError
from unmingle.scene.channels import Channels


@dataclass(frozen=True)
class Step:
    """What a callback receives after each iteration. Its methods work only during that call."""

    iteration: int
    """Iterations finished so far, from 1."""
    _fitting: "Fitting"
    _filters: np.ndarray
    _model: SourceModel

    def cost(self) -> float:
        """Return minus the log likelihood per frame, up to a constant."""
        if isinstance(self._model, Mixture):
            return self._model.cost(self._filters)
        return engine.cost(self._fitting.white, self._filters, self._model)

    def matrices(self) -> np.ndarray:
        """Return the demixing matrices so far, shaped (bins, talkers, channels)."""
        return self._outputs().matrices()

    def spectra(self) -> np.ndarray:
        """Return the outputs so far, shaped (bins, talkers, frames)."""
        return self._fitting.white.spectra.filtered(self._outputs().heard())

    def _outputs(self) -> Outputs:
        if isinstance(self._model, Mixture) or len(self._fitting.white.lags) > 1:
            raise InputError(
                "This stage has no demixing matrices. Use a linear method without taps."
            )
        return self._fitting.outputs(self._filters)


@dataclass
class Tally:
    """What carries on through all the stages of a run."""

    rng: np.random.Generator
    callback: Callable[[Step], object] | None = None
    costs: list[float] | None = None
    done: int = 0


@dataclass(frozen=True)
class Fitting:
    """Spectra to separate into so many sources."""

    white: Whitened
    channels: Channels
    sources: int
    tally: Tally
    iterations: int | None = None  # where the user has fixed them
    start: ArrayLike | None = None

    def outputs(self, filters: np.ndarray) -> Outputs:
        return Outputs(self.white, filters, self.channels)

    def microphone(self, times: int = 1) -> np.ndarray:
        """Return the filter that gives the reference microphone's spectra, so many times over."""
        rows = [self.channels.reference] * times
        return self.white.hearing(self.channels.screening.expansion[rows])

    def with_taps(self, taps: int, delay: int) -> "Fitting":
        checks.taps_fit(taps, self.white.channels, self.white.frames)
        return replace(self, white=self.white.with_taps(taps, delay))

    def thinned(self, step: int) -> "Fitting":
        return replace(self, white=self.white.thinned(step))

    def first_filters(self, outputs: int | None = None) -> np.ndarray:
        """Return the user's start, or else the microphones or their principal components."""
        white, outputs = self.white, outputs or self.sources
        if self.start is not None:
            expansion = self.channels.screening.expansion
            return starts.filters_like(
                white, starts.checked(self.start, white.bins, outputs, expansion)
            )
        if outputs == white.channels:
            return unit_rows(white.colouring)
        return starts.filters_like(white, starts.principal_components(white, outputs))

    def optimise(
        self,
        filters: np.ndarray,
        model: SourceModel,
        rule: Any,
        iterations: int,
        tolerance: float = 0,
    ) -> None:
        """Run the engine on `filters` in place, and keep the tally."""
        tally, before = self.tally, self.tally.done

        def watch(done: int) -> None:
            step = Step(before + done, self, filters, model)
            if tally.costs is not None and (done or not tally.costs):
                tally.costs.append(step.cost())
            if tally.callback and done:
                tally.callback(step)

        watching = watch if tally.callback or tally.costs is not None else None
        outcome = engine.optimise(self.white, filters, model, rule, iterations, tolerance, watching)
        tally.done += outcome.iterations
        if outcome.stuck > 0.02 and hasattr(rule, "step") and rule.step:
            raise InputError(f"The filters diverged with step={rule.step:g}. Lower it, or drop it.")

    def converge(
        self,
        filters: np.ndarray,
        model: SourceModel,
        rule: Any,
        tolerance: float,
        patience: int = 300,
    ) -> None:
        """Run exactly the iterations asked for, or else until settled or out of patience."""
        if self.iterations is None:
            self.optimise(filters, model, rule, patience, tolerance)
        else:
            self.optimise(filters, model, rule, self.iterations)
