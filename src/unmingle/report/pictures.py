"""The page's pictures, as addresses that hold their own data."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from unmingle import directions, plots
from unmingle.core.extras import need
from unmingle.core.spectrograms import Spectrogram
from unmingle.io.filters import Filters
from unmingle.scene.geometry import Array
from unmingle.scene.talkers import Talker, labels_of

_STRIP_PIXELS = 1200, 96  # the least width, and the height


def strip(measured: Spectrogram, loudest: float) -> str:
    """Draw a spectrogram with no margins, so that a place across the picture is a time."""
    width, height = _STRIP_PIXELS
    figure = _figure(max(width, measured.levels.shape[1]) / 100, height / 100)
    axes = figure.add_axes((0, 0, 1, 1))
    plots.levels(axes, measured, loudest)
    axes.set_axis_off()
    return _address(figure, "jpeg", "image/jpeg", dpi=100)


def talker_map(talkers: Sequence[Talker], array: Array, paths: Sequence[plots.Path]) -> str:
    return _drawing(None, plots.talker_map, _printable(talkers), array, paths)


def histograms(talkers: Sequence[Talker], votes: directions.Histogram) -> str:
    return _drawing(None, plots.histograms, votes, labels_of(_printable(talkers)))


def beams(talkers: Sequence[Talker], filters: Filters, array: Array, frequency: float) -> str:
    labels = labels_of(_printable(talkers))
    return _drawing("polar", plots.beam_patterns, filters, array, frequency, labels)


def _printable(talkers: Sequence[Talker]) -> list[Talker]:
    """SVG is XML, which has no way to write a control character."""
    unwritable = dict.fromkeys([*range(32), *range(0xD800, 0xE000), 0xFFFE, 0xFFFF], " ")
    return [replace(each, name=each.name and each.name.translate(unwritable)) for each in talkers]


def _drawing(projection: str | None, draw: Callable[..., None], *arguments: Any) -> str:
    """Leave the lettering to the browser, which has fonts for names in any script."""
    with (
        need("matplotlib", "plots").rc_context({"svg.fonttype": "none"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = _figure(4.6, 3.4)
        draw(figure.add_axes((0, 0, 1, 1), projection=projection), *arguments)
        return _address(figure, "svg", "image/svg+xml", bbox_inches="tight")


def _figure(width: float, height: float) -> Any:
    return need("matplotlib.figure", "plots").Figure((width, height))


def _address(figure: Any, suffix: str, kind: str, **settings: Any) -> str:
    figure.savefig(buffer := io.BytesIO(), format=suffix, **settings)
    return f"data:{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
