"""Separation from files to a result folder, whatever their length."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from unmingle.core.errors import InputError
from unmingle.io import audio
from unmingle.io.filters import Filters
from unmingle.io.index import FILTERS, REST, array_facts
from unmingle.io.recorders import opening
from unmingle.io.results import ResultFolder
from unmingle.pipeline.options import Options, documented
from unmingle.pipeline.people import owners
from unmingle.pipeline.run import separated
from unmingle.report import page
from unmingle.scene.talkers import Talker


@dataclass(frozen=True)
class Saved:
    """The result of `separate_file`."""

    files: list[Path]
    """Each talker's track."""
    talkers: list[Talker]
    index: dict[str, Any]
    """What result.json holds."""


def separate_file(
    *paths: str | os.PathLike[str],
    output: str | os.PathLike[str],
    overwrite: bool = False,
    notes: Mapping[str, Any] | None = None,
    **options: Any,
) -> Saved:
    """Write one track for each talker in a recording of any length, as the command does.

    Args:
        paths: As for `align`: the files of separate recorders are brought in step.
        output: The folder to write. An earlier result there is replaced only with `overwrite`.
        notes: Anything that JSON can hold, to keep in result.json.

    Example:
        >>> saved = unmingle.separate_file("meeting.wav", output="tracks")
        >>> saved.files[0].name, saved.talkers[0].turns
    """
    asked = Options.of("separate_file", **options)
    asked = replace(asked, block=np.inf) if asked.save_filters else asked
    if asked.report:
        page.check()
    named = (*paths, options.get("array"), options.get("guide"))
    inputs = [Path(each) for each in named if isinstance(each, str | os.PathLike)]
    attached = [FILTERS] * asked.save_filters + [page.NAME, page.MICROPHONE] * asked.report
    folder = ResultFolder(Path(output), overwrite, inputs, attached)
    # An array is one recorder, and its directions lie in the very delays that alignment moves.
    # So is a device that plays, and its canceller follows the playback's clock by itself.
    as_they_are = asked.array or asked.playback
    opened = audio.opened if as_they_are else partial(opening.opened, scratch=folder.scratch)
    with (
        folder.explained(),
        opened(paths, asked.channels, asked.offset, asked.duration) as source,
        separated(source, asked, ["matrices"] * bool(attached), folder.scratch) as done,
    ):
        attachments: dict[str, Callable[[Path, dict[str, Any]], object]] = {}
        if snapshot := done.snapshot:
            owned, spatial = owners(done.people, snapshot.seats), done.spatial
            view = page.SpatialView(
                snapshot.seconds, spatial.matrices(owned), spatial.mixing(owned)
            )
        if asked.save_filters and done.talkers:
            filters = done.skew.included(Filters.from_matrices(view.matrices, source.rate))
            filters = filters.picking(done.microphones.numbers, source.total_channels)
            attachments[FILTERS] = lambda path, _: filters.save(path)
        if asked.report:
            title = ", ".join(Path(path).name for path in paths)
            attachments[page.NAME] = lambda path, index: page.write(
                path, title, index, done.talkers, asked.array, view
            )
        facts = done.facts() | array_facts(asked.array)
        # A batch takes its notes for a sign that the job is done.
        facts |= {"notes": notes} if notes and not done.unmatched else {}
        extras = [
            *(each["file"] for each in facts.get("sounds", [])),
            REST,
            *[page.MICROPHONE] * asked.report,
        ]
        index = folder.save(done.pieces, source.rate, done.talkers, facts, extras, attachments)
    if done.unmatched:
        raise InputError(f"{done.unmatched} All of their tracks are in {folder.path}.")
    return Saved([folder.path / entry["file"] for entry in index["talkers"]], done.talkers, index)


documented(separate_file)
