"""Plots on Matplotlib axes that the caller provides. Install the `plots` extra for Matplotlib."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from unmingle.bss import priors as densities
from unmingle.core.spectrograms import Spectrogram
from unmingle.directions import Histogram
from unmingle.io.arrays import ArraySource, load_array
from unmingle.io.filters import Filters
from unmingle.scene.geometry import Array, gap
from unmingle.scene.talkers import Talker, labels_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Path = Sequence[Sequence[float]]  # (seconds, azimuth) points

_DEEPEST_DB, _SPECTROGRAM_DB = -50, 70
_MOVING_DEGREES = 20  # more than people sway, or than a path wavers
_LONGEST_LABEL = 20
_CIRCLE = np.cos(np.radians(range(360))), np.sin(np.radians(range(360)))
# So that lines differ in more than colour.
_DASHES = "-", "--", ":", "-.", (0, (8, 2)), (0, (5, 1, 1, 1, 1, 1)), (0, (1, 3))


def spectrogram(
    axes: "Axes", signal: np.ndarray, rate: float, loudest: float | None = None
) -> None:
    """Draw one signal of any length, up to 8 kHz. Give several the same `loudest`, in dB."""
    levels(axes, Spectrogram.of([signal], len(signal), rate), loudest)


def levels(axes: "Axes", measured: Spectrogram, loudest: float | None = None) -> None:
    """Draw a spectrogram that has already been measured."""
    top = float(measured.levels.max()) if loudest is None else loudest
    extent = (0, measured.seconds, 0, measured.highest)
    axes.imshow(
        measured.levels,
        "magma",
        aspect="auto",
        origin="lower",
        extent=extent,
        vmin=top - _SPECTROGRAM_DB,
        vmax=top,
        interpolation_stage="data",
    )
    axes.set(xlabel="Seconds", ylabel="Hz")


def timeline(axes: "Axes", talkers: Sequence[Talker], seconds: float | None = None) -> None:
    """Draw who spoke when, in a recording that lasts so many `seconds`."""
    for row, talker in enumerate(talkers):
        spans = [(start, end - start) for start, end in talker.turns]
        axes.broken_barh(spans, (row - 0.4, 0.8), color=f"C{row}", linewidth=0)
    axes.set_yticks(range(len(talkers)), labels_of(talkers), parse_math=False)
    axes.set(xlabel="Seconds", xlim=(0, seconds), ylim=(max(1, len(talkers)) - 0.5, -0.5))


def _course(path: Path) -> np.ndarray | None:
    """Return the azimuths along a path, with no jump at 360, or None if the talker stays put."""
    if len(path) < 3:
        return None
    # A median of three drops a stray point, which would also throw the unwrapping.
    azimuths = np.pad(np.array(path, float)[:, 1], 1, "reflect")
    threes = np.lib.stride_tricks.sliding_window_view(azimuths, 3)
    middle = gap(threes[:, :, None], threes[:, None]).sum(axis=2).argmin(axis=1)
    course = np.unwrap(threes[np.arange(len(threes)), middle], period=360)
    return course if np.ptp(np.percentile(course, [5, 95])) > _MOVING_DEGREES else None


def bearing(talker: Talker, path: Path = ()) -> str:
    """Say where a talker is: "65°", or for one who moves the two ends of their range."""
    if (course := _course(path)) is not None:
        first, last = course[sorted([course.argmin(), course.argmax()])].round() % 360
        return f"moves, {first:.0f}° to {last:.0f}°"
    return "" if talker.azimuth is None else f"{talker.azimuth:.0f}°"


def talker_map(
    axes: "Axes", talkers: Sequence[Talker], array: ArraySource, paths: Sequence[Path] = ()
) -> None:
    """Draw the microphones from above, and each talker's direction. Distances are not to scale.

    Somebody who moves leaves a trail, which winds outward as time passes. `paths` replace the
    talkers' own.
    """
    axes.set(xlim=(-2, 2), ylim=(-1.4, 1.3), aspect="equal")
    axes.set_axis_off()
    points = 72 / axes.figure.dpi * min(axes.bbox.width / 4, axes.bbox.height / 2.7)  # in a unit
    _microphones(axes, load_array(array), points)
    paths = paths or [talker.path or () for talker in talkers]
    spots: dict[str, list[tuple[float, float, str]]] = {"left": [], "right": []}
    for n, (talker, path, label) in enumerate(zip(talkers, paths, labels_of(talkers), strict=True)):
        if (course := _course(path)) is not None:
            steps = np.linspace(0, len(course) - 1, 8 * len(course))
            angles = np.radians(np.interp(steps, range(len(course)), course))
            trail = np.linspace(0.55, 1, len(steps)) * np.exp(1j * angles)
        elif talker.azimuth is not None:
            trail = np.array([0, np.exp(1j * np.radians(talker.azimuth))])
        else:
            continue
        axes.plot(trail.real, trail.imag, "o-", color=f"C{n}", markevery=[-1], markersize=11)
        x, y = trail[-1].real, trail[-1].imag
        spots["left" if x < 0 else "right"].append(
            (y, x, f"{_brief(label)}\n{bearing(talker, path)}")
        )
    for side, column in spots.items():
        _column(axes, sorted(column), side, points)


def _microphones(axes: "Axes", array: Array, points: float) -> None:
    """Number the microphones if there is room, and else only the first."""
    spots = array.positions[:, :2] - array.positions[:, :2].mean(axis=0)
    spots *= 0.35 / np.linalg.norm(spots, axis=1).max()
    room = points * np.sort(np.linalg.norm(spots[:, None] - spots, axis=2))[:, 1].min()
    numbered = spots if room >= 12 else spots[:1]
    axes.scatter(spots[:, 0], spots[:, 1], s=12, color="0.25", zorder=3)
    axes.scatter(numbered[:, 0], numbered[:, 1], s=130, color="0.25", zorder=3)
    for number, (x, y) in enumerate(numbered, 1):
        axes.text(x, y, str(number), color="white", size=7, ha="center", va="center")
    axes.fill(*_CIRCLE, color="0.95", zorder=0)
    axes.annotate(
        "0° is +x", (0.5, -1.3), (0, -1.3), ha="right", va="center", arrowprops={"arrowstyle": "->"}
    )


def _column(
    axes: "Axes", spots: Sequence[tuple[float, float, str]], side: str, points: float
) -> None:
    """Label spots (y, x, text), lowest first, in a column where each label has its own room."""
    pitch = min(30 / points, 2.4 / max(1, len(spots)))
    steps = pitch * np.arange(len(spots))
    lowered = np.array([y for y, _, _ in spots]) - steps
    # Pushed apart both upward and downward, a crowd of labels stays centred on its spots.
    spread = np.maximum.accumulate(lowered) + np.minimum.accumulate(lowered[::-1])[::-1]
    heights = steps + np.clip(spread / 2, pitch / 2 - 1.2, 1.2 + pitch / 2 - pitch * len(spots))
    left = side == "left"
    for (y, x, text), height in zip(spots, heights, strict=True):
        leader = {"arrowstyle": "-", "color": "0.6", "linewidth": 0.7, "relpos": (left, 0.5)}
        axes.annotate(
            text,
            (x, y),
            (-1.25 if left else 1.25, height),
            ha="right" if left else "left",
            va="center",
            size=pitch * points / 2.8,
            parse_math=False,
            arrowprops=leader | {"shrinkB": 6},
        )


def _brief(label: str) -> str:
    label = " ".join(label.split())
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"


def priors(axes: "Axes", shown: Mapping[str, densities.Prior] | None = None) -> None:
    """Draw the density of a real, one-bin source under each prior, on a log scale."""
    default = {"Laplace": densities.Laplace()} | {
        f"Student's t, nu = {nu}": densities.StudentT(nu) for nu in (1, 4, 16)
    }
    values = np.linspace(-2000, 2000, 400_001)
    near = np.abs(values) <= 10
    for name, prior in (shown or default).items():
        density = np.exp(-prior.cost(values**2, 1) / 2)  # a real variable has half the cost
        axes.semilogy(values[near], density[near] / np.trapezoid(density, values), label=name)
    axes.set(xlabel="Value", ylabel="Density")
    axes.legend()


def histograms(axes: "Axes", histogram: Histogram, labels: Sequence[str] = ()) -> None:
    """Draw each output's votes by azimuth, blurred by a few degrees."""
    _curves(axes, histogram.azimuths, histogram.smoothed(), labels)
    axes.set(xlabel="Azimuth, degrees", ylabel="Votes", xlim=histogram.azimuths[[0, -1]])


def beam_patterns(
    axes: "Axes", filters: Filters, array: ArraySource, frequency: float, labels: Sequence[str] = ()
) -> None:
    """Draw each output's gain by azimuth at one frequency. Polar axes work too."""
    azimuths, polar = load_array(array).azimuths, axes.name == "polar"
    gains = 20 * np.log10(filters.beam_patterns(array, frequency)[0] + 1e-12)
    _curves(axes, np.radians(azimuths) if polar else azimuths, gains.clip(_DEEPEST_DB), labels)
    if not polar:
        axes.set(xlabel="Azimuth, degrees", ylabel=f"Gain at {frequency:g} Hz, dB")


def _curves(axes: "Axes", across: np.ndarray, curves: np.ndarray, labels: Sequence[str]) -> None:
    """Draw a curve for each output. A legend of `labels` goes below, as it may be large."""
    lines = [
        axes.plot(across, curve, linestyle=dashes)[0]
        for curve, dashes in zip(curves, cycle(_DASHES))
    ]
    below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.15), "ncols": 3}
    names = list(map(_brief, labels)) or [f"Output {n + 1}" for n in range(len(lines))]
    legend = axes.legend(lines, names, **(below if labels or axes.name == "polar" else {}))
    for text in legend.get_texts():
        text.set_parse_math(False)
