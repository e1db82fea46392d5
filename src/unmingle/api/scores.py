"""Scores separated signals against the true ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from unmingle.api.perceptual import perceptual
from unmingle.core import checks
from unmingle.core.errors import InputError

NAMES = ("sdr", "sir", "sar", "si_sdr", "pesq", "stoi")
# BSS Eval lets an estimate differ from its reference by a filter of this many taps.
_TAPS = 512
# Keeps the score of a perfect or a silent estimate finite.
_LIMIT_DB = 100
# Keeps the solves regular for references that are band-limited or alike.
_LOADING = 1e-12


@dataclass(frozen=True)
class Scores:
    """One entry for each reference, and NaN for a silent one. Ratios are in dB."""

    sdr: np.ndarray
    sir: np.ndarray
    sar: np.ndarray
    si_sdr: np.ndarray
    assignment: np.ndarray
    """The index of the estimate that was matched with each reference, or -1 for none."""
    pesq: np.ndarray | None = None
    """With a rate: wide-band, or narrow-band below 16 kHz. NaN where it finds no speech."""
    stoi: np.ndarray | None = None
    before: "Scores | None" = None
    """The scores of the unprocessed mixture, if one was given."""

    def table(self) -> dict[str, np.ndarray]:
        """Return the scores that were computed, by name."""
        return {name: getattr(self, name) for name in NAMES if getattr(self, name) is not None}

    @property
    def improvement(self) -> "Scores":
        """These scores minus the mixture's. A reference left without an estimate gains 0."""
        if self.before is None:
            raise InputError("An improvement needs the mixture. Pass mixture= to score.")
        missed = (self.assignment < 0) & np.isfinite(self.before.sdr)
        before = self.before.table()
        gains = {key: np.where(missed, 0, row - before[key]) for key, row in self.table().items()}
        return Scores(**gains, assignment=self.assignment, before=None)


def score(
    estimates: ArrayLike,
    references: ArrayLike,
    mixture: ArrayLike | None = None,
    rate: int | None = None,
    channels: Sequence[int] | None = None,
) -> Scores:
    """Return SDR, SIR, SAR (BSS Eval, 512 taps) and SI-SDR, and with a rate PESQ and STOI.

    They are computed by fast_bss_eval, pesq and pystoi. The last two are the extra `perceptual`.

    Args:
        estimates: Shaped (outputs, samples), in any order. Each reference gets its own, so that
            the total SDR is highest. Spare estimates are ignored, and spare references score NaN.
            They are cut or padded with silence to the references' length, like the mixture.
            There may be none, as when a separation found nobody.
        references: The true signals, shaped (talkers, samples).
        mixture: The recording, or one channel of it. Its first channel is scored as `before`.
        rate: Samples per second.
        channels: For each estimate, the channel of the mixture to take instead of the first.

    Example:
        >>> scores = unmingle.score(result.signals, talkers, mixture=audio)
        >>> bool(scores.improvement.sdr.mean() > 5)
        True
    """
    # Late, because fast_bss_eval imports PyTorch wherever that is installed.
    from fast_bss_eval import numpy as bss
    from scipy.optimize import linear_sum_assignment

    truth = _signals("references", references)
    audible = np.flatnonzero(truth.any(axis=1))
    if not len(audible):
        raise InputError("Every reference is silent, so nothing can be scored. Check them.")
    if truth.shape[1] <= _TAPS * len(audible):
        raise InputError(f"The references are too short. Give over {_TAPS} samples for each one.")
    nobody = np.shape(checks.numeric("estimates", estimates))[:1] == (0,)
    outputs = truth[:0] if nobody else _signals("estimates", estimates, truth.shape[1])
    own = [checks.whole("channels", each, 0) for each in (() if channels is None else channels)]
    if channels is not None and len(own) != len(outputs):
        raise InputError(f"channels must name one for each of the {len(outputs)} estimates.")
    needed, heard = 1 + max(own, default=0), outputs[:0]
    if mixture is not None:
        heard = _signals("mixture", mixture, truth.shape[1], rows=needed)
        if len(heard) < needed:
            raise InputError(f"The mixture has {len(heard)} channels. Give all of the recording.")
    # With nothing to score, a silent row that nothing picks keeps the solvers' shapes valid.
    signals = np.vstack([outputs, heard]) if len(outputs) + len(heard) else 0 * truth[:1]
    rate = None if rate is None else round(checks.sample_rate(rate))

    # The share of each signal that each reference explains, and that all do together.
    target, explained = bss.square_cosine_metrics(
        truth[audible], signals, _TAPS, load_diag=_LOADING
    )
    si_sdr = -bss.si_sdr_loss(signals, truth[audible], pairwise=True, clamp_db=_LIMIT_DB)
    sdr = _decibels(target, 1 - target)
    ratios = [
        sdr,
        _decibels(target, explained - target),
        _decibels(explained, 1 - explained),
        si_sdr,
    ]

    def picked(rows: np.ndarray, columns: np.ndarray) -> Scores:
        table, assignment = np.full((len(NAMES), len(truth)), np.nan), np.full(len(truth), -1)
        table[:4, audible[rows]] = [ratio[rows, columns] for ratio in ratios]
        assignment[audible[rows]] = columns
        if rate is None:
            return Scores(table[0], table[1], table[2], table[3], assignment)
        for row, column in zip(audible[rows], columns, strict=True):
            table[4:, row] = perceptual(truth[row], signals[column], rate)
        return Scores(table[0], table[1], table[2], table[3], assignment, table[4], table[5])

    scores = picked(*linear_sum_assignment(sdr[:, : len(outputs)], maximize=True))
    if mixture is None:
        return scores
    compared = np.array([*(own or [0] * len(outputs)), 0])[scores.assignment[audible]]
    before = picked(np.arange(len(audible)), len(outputs) + compared)
    return replace(scores, before=replace(before, assignment=np.minimum(before.assignment, 0)))


def _signals(
    name: str, value: ArrayLike, samples: int | None = None, rows: int | None = None
) -> np.ndarray:
    given = np.atleast_2d(checks.numeric(name, value))
    if given.ndim != 2 or not 0 < len(given) < given.shape[1]:
        raise InputError(f"{name} is shaped {given.shape}. Pass (signals, samples).")
    given = given[:rows, :samples]
    signals = np.zeros((len(given), samples or given.shape[1]))
    signals[:, : given.shape[1]] = given
    if not np.isfinite(signals).all():
        raise InputError(f"{name} holds NaN or infinite values. Remove them.")
    signals /= np.maximum(np.abs(signals).max(axis=1, keepdims=True), 1e-300)
    return signals


def _decibels(wanted: np.ndarray, unwanted: np.ndarray) -> np.ndarray:
    ratio = np.maximum(wanted, 1e-300) / np.maximum(unwanted, 1e-30)
    return np.clip(10 * np.log10(ratio), -_LIMIT_DB, _LIMIT_DB)
