"""Levels and directions in the terminal."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from tqdm import tqdm

from unmingle.live.events import output_azimuths
from unmingle.live.sinks import Sink
from unmingle.live.sources import Overruns
from unmingle.live.stream import Stream

_SECONDS, _WIDTH, _DB = 0.1, 8, 60


@contextmanager
def meter(stream: Stream, overruns: Overruns) -> Iterator[Sink]:
    """Yield a function that shows the outputs' levels and directions on one line of a terminal."""
    due = 0.0

    def show(signals: np.ndarray) -> None:
        nonlocal due
        if line.disable or not signals.size or time.monotonic() < due:
            return
        due, cells = time.monotonic() + _SECONDS, []
        levels = 10 * np.log10(np.mean(signals**2, axis=1) + 1e-9)
        for number, (level, azimuth) in enumerate(
            zip(levels, output_azimuths(stream), strict=True), 1
        ):
            bar = "#" * round(_WIDTH * float(np.clip(1 + level / _DB, 0, 1)))
            where = "" if azimuth is None else f" {azimuth:3.0f} deg"
            cells.append(f"{number} [{bar:<{_WIDTH}}] {level:3.0f} dB{where}")
        line.set_description_str("  ".join([*cells, f"{overruns.count} overruns"]))

    with tqdm(
        bar_format="{desc}", disable=None, leave=False, dynamic_ncols=True, delay=1e-9
    ) as line:
        yield show
