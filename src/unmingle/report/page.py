"""Writes report.html beside a result's tracks."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unmingle import directions, plots
from unmingle.core.extras import need
from unmingle.io.filters import Filters
from unmingle.io.index import REST
from unmingle.report import findings, pictures, sound
from unmingle.report.tracks import Track
from unmingle.scene.geometry import Array
from unmingle.scene.speech import SPEECH
from unmingle.scene.talkers import Talker, labels_of

NAME, MICROPHONE = "report.html", "microphone.wav"
_BEAM_HZ = 2000
_LINE_BYTES = 3 << 14
_PEAK = 0.9  # of the loudest track, as it is played


@dataclass(frozen=True)
class SpatialView:
    """The talkers' `matrices` and `mixing`, as in `Separation`."""

    seconds: float | None  # where the block that they come from starts; None for the whole
    matrices: np.ndarray
    mixing: np.ndarray


def check() -> None:
    """Say before the work if the page cannot be made."""
    need("matplotlib", "plots")
    need("jinja2", "plots")


def write(
    path: Path,
    title: str,
    index: Mapping[str, Any],
    talkers: Sequence[Talker],
    array: Array | None,
    view: SpatialView | None,
) -> None:
    """Write the page for the result whose tracks are in the same folder."""
    rate, samples, entries = index["rate"], index["samples"], index["talkers"]
    sounds = [entry["file"] for entry in index.get("sounds", [])]
    names = [MICROPHONE, *(entry["file"] for entry in entries), *sounds, REST]
    tracks = [Track.of(path.parent / name, samples, rate) for name in names]
    own, rest = tracks[1 : 1 + len(talkers)], tracks[-1]
    paths = [entry.get("path") or [] for entry in entries]
    loudest = max(float(track.spectrogram.levels.max()) for track in tracks)
    gain = _PEAK / (max(track.peak for track in tracks) or 1)
    bit_rate = sound.bit_rate(len(tracks) * samples / rate)
    shown = {
        "title": title,
        "index": index,
        "seconds": samples / rate,
        "talkers": talkers,
        "bearings": list(map(plots.bearing, talkers, paths)),
        "doubts": findings.doubts(talkers, own, rest),
        "speech_in_rest": rest.speech_among([*own, rest]) >= SPEECH,
        "overlaps": findings.overlaps(talkers),
        "troubles": list(findings.troubles(index)),
        "recorders": findings.recorders(index),
        "labels": ["mixture", *labels_of(talkers), *(Path(n).stem for n in [*sounds, REST])],
        "files": names,
        "strips": [pictures.strip(track.spectrogram, loudest) for track in tracks],
        "bit_rate": bit_rate,
        "frame_bytes": bit_rate and sound.frame_bytes(bit_rate),
        # Each is encoded as the page reaches it, so that only one is in memory.
        "encoded": (_lines(sound.mp3(each.path, gain, bit_rate)) for each in tracks if bit_rate),
    }
    if array and talkers:
        shown["map"] = pictures.talker_map(talkers, array, paths)
        shown |= _evidence(talkers, array, view, rate) if view else {}
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(_template().generate(shown))


def _lines(data: bytes) -> Iterator[str]:
    """Yield base64 in pieces: WebKit takes ten times as long to read it in one."""
    for start in range(0, len(data), _LINE_BYTES):
        yield base64.b64encode(data[start : start + _LINE_BYTES]).decode()


def _evidence(
    talkers: Sequence[Talker], array: Array, view: SpatialView, rate: float
) -> dict[str, Any]:
    frequency, filters = min(_BEAM_HZ, rate / 4), Filters.from_matrices(view.matrices, rate)
    return {
        "view": view,
        "histograms": pictures.histograms(talkers, directions.histogram(view.mixing, array, rate)),
        "beams": pictures.beams(talkers, filters, array, frequency),
        "frequency": frequency,
    }


def _template() -> Any:
    jinja2 = need("jinja2", "plots")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    environment.filters |= {
        "clock": findings.clock,
        "lasting": findings.lasting,
        "total": findings.total,
        "basename": lambda file: Path(file).name,
    }
    return environment.get_template("page.html")
