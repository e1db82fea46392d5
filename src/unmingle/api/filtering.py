"""Runs saved filters over files of any length."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unmingle.core import checks
from unmingle.io.filters import Filters
from unmingle.io.index import damage_facts
from unmingle.io.recorders import opening
from unmingle.io.results import ResultFolder
from unmingle.pipeline import blocks
from unmingle.pipeline.spool import Spool
from unmingle.scene.talkers import Talker
from unmingle.scene.turns import bridged, turns_of


def apply_file(
    path: Path, files: Sequence[Path], output: Path, channels: Sequence[int] | None, overwrite: bool
) -> tuple[dict[str, Any], list[Talker]]:
    """Write the result of the filters stored at `path`; return its index and its talkers."""
    folder = ResultFolder(output, overwrite, [*files, path])
    filters = Filters.load(path)
    filters = filters if channels is None else replace(filters, picked=None)
    spoken: list[list[tuple[float, float]]] = [[] for _ in filters.taps]
    with (
        folder.explained(),
        opening.opened(files, channels, scratch=folder.scratch) as source,
        closing(Spool(folder.scratch)) as spool,
    ):
        rate, seconds = source.rate, blocks.usual_seconds(source.channels, source.rate)
        for block in blocks.blocks_of(source.blocks, rate, seconds, filters.taps.shape[2] / rate):
            checks.peak(block.audio, rate, block.start)
            signals = filters.apply(block.audio, rate)[:, slice(*block.own)]
            for own, turns in zip(spoken, turns_of(signals, rate), strict=True):
                own += np.add(turns, block.span[0]).tolist()
            spool.add(signals, block.last)
        talkers = [Talker(bridged(own)) for own in spoken]
        facts = {"damaged": damage_facts(source.damaged)}
        facts |= {"inputs": [each.facts() for each in source.inputs]}
        return folder.save(lambda: spool, rate, talkers, facts), talkers
