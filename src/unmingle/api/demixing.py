"""Separation and dereverberation of spectra that the user has already transformed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unmingle.bss.dereverberation import dereverberated
from unmingle.bss.fitting import Fitting
from unmingle.bss.outputs import Outputs
from unmingle.bss.whitening import Whitened
from unmingle.core import checks, limits
from unmingle.core.threads import limited_to
from unmingle.core.tiles import Tiles
from unmingle.io import arrays
from unmingle.pipeline.options import Options, documented
from unmingle.scene.channels import Channels
from unmingle.scene.screening import screen


@dataclass(frozen=True)
class Demixed:
    """The result of `demix`. Arrays are complex64."""

    spectra: np.ndarray
    """(bins, talkers, frames): each talker as the reference microphone heard them."""
    matrices: np.ndarray
    """(bins, talkers, channels): `matrices @ input` gives `spectra`.

    With masks, taps or a Wiener filter, no matrix can: these come closest in least squares.
    """
    mixing: np.ndarray
    """(bins, channels, talkers): each talker's gain at each microphone, over the reference's."""
    reference: int
    left_out: dict[int, str]
    """The channels that were not used, each "dead" or "duplicate"."""
    iterations: int
    costs: np.ndarray | None
    """With `track_cost`, the cost at the start and after each iteration."""

    def images(self) -> np.ndarray:
        """Return each talker at every microphone, shaped (talkers, bins, channels, frames)."""
        return np.einsum("fmn,fnt->nfmt", self.mixing, self.spectra)


def demix(
    spectra: ArrayLike,
    method: str = "auxiva",
    iterations: int | None = None,
    *,
    rate: float | None = None,
    **options: Any,
) -> Demixed:
    """Separate short-time spectra, with one demixing matrix for each frequency bin.

    Args:
        spectra: Complex, shaped (bins, channels, frames), with 2 to 32 channels.
        rate: Samples per second, needed with `array`. The bins then span 0 Hz to half of it.

    Without `talkers`, there is one output for each usable channel. Without `iterations`, it stops
    on convergence.

    Raises:
        InputError: The input or a setting cannot be used.

    Example:
        >>> demixed = unmingle.demix(spectra, "auxiva", iterations=50, rule="ip2")
        >>> np.allclose(demixed.matrices @ spectra, demixed.spectra, atol=1e-3)
        True
    """
    asked = Options.of("demix", method=method, iterations=iterations, **options)
    mixture, tally = checks.spectra(spectra), asked.tally()
    with limited_to(asked.threads):
        white = Whitened(Tiles.of(mixture))
        screening = screen(white.pooled_covariance())
        if screening.left_out:
            del white
            white = Whitened(Tiles.of(mixture, screening.kept))
        channels = Channels(
            screening,
            screening.reference(asked.microphone),
            None if rate is None else checks.sample_rate(rate),
            asked.array and arrays.matching(asked.array, mixture.shape[1]),
        )
        count = screening.talkers(asked.count or white.channels, asked.preset.needs_microphones())
        fitted = asked.preset.fit(
            Fitting(white, channels, count, tally, asked.iterations, asked.start)
        )
        if isinstance(fitted, Tiles):
            outputs, separated = Outputs.closest_to(fitted, white, channels), fitted.filtered()
        else:
            outputs = Outputs(white, fitted, channels)
            separated = white.spectra.filtered(outputs.heard())

    return Demixed(
        spectra=separated,
        matrices=outputs.matrices(),
        mixing=outputs.mixing(),
        reference=channels.reference,
        left_out=screening.left_out,
        iterations=tally.done,
        costs=None if tally.costs is None else np.array(tally.costs),
    )


documented(demix)


def wpe(
    spectra: ArrayLike,
    taps: int = 10,
    delay: int = 3,
    iterations: int = 3,
    threads: int | None = None,
) -> np.ndarray:
    """Remove late reverberation from spectra (bins, channels, frames); return the same shape.

    Each frame is predicted from the `taps` frames that end `delay` frames before it, and the
    prediction is subtracted. The defaults suit frames of 32 ms that overlap by three quarters.

    Example:
        >>> unmingle.wpe(spectra).shape == spectra.shape
        True
    """
    mixture = checks.spectra(spectra, fewest_channels=1)
    checks.whole("delay", delay, 1, limits.MOST_TAPS)
    checks.whole("iterations", iterations, 0, limits.MOST_ITERATIONS)
    checks.whole("taps", taps, 1, limits.MOST_TAPS)
    checks.taps_fit(taps, *mixture.shape[1:])
    with limited_to(threads):
        return dereverberated(Tiles.of(mixture), taps, delay, iterations).filtered()
