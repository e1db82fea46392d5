"""Runs a stream from a source to a sink."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from unmingle.core.errors import InputError
from unmingle.io.results import ResultFolder
from unmingle.live import sinks
from unmingle.live.events import Events
from unmingle.live.interruption import Interruption
from unmingle.live.meters import meter
from unmingle.live.sources import Overruns
from unmingle.live.stream import Stream
from unmingle.scene.talkers import Talker

_STEP_SECONDS = 0.01  # between looks at who is speaking


def run(
    stream: Stream,
    blocks: Iterator[np.ndarray],
    overruns: Overruns,
    target: ResultFolder | str,
    facts: Mapping[str, Any],
    log: Path | None = None,
) -> int:
    """Separate to a folder, or to standard output in the named format. Return the samples taken.

    Events go to the file `log`, or to standard output if that is "-".
    """
    limiter, samples, send = sinks.Limiter(stream.rate), 0, None
    events, step = Events(stream), round(_STEP_SECONDS * stream.rate)

    def separated(block: np.ndarray) -> np.ndarray:
        nonlocal samples
        pieces = []
        for piece in np.split(block, range(-samples % step, block.shape[1], step), axis=1):
            pieces.append(stream.process(piece))
            samples += piece.shape[1]
            if piece.size and samples % step == 0:
                events.note(samples / stream.rate)
        return np.hstack(pieces)

    def described() -> tuple[Sequence[Talker], Mapping[str, Any]]:
        return events.talkers(), {"method": "live", "overruns": overruns.count, **facts}

    with Interruption() as interruption, meter(stream, overruns) as show, ExitStack() as stack:
        try:
            for block in interruption.until_asked(blocks):
                if log and not events.file:
                    piped = str(log) == "-"
                    events.file = sys.stdout if piped else stack.enter_context(_opened(log))
                signals = limiter(separated(block))
                # An earlier result stays until there is sound to replace it.
                if send is None and isinstance(target, ResultFolder):
                    send = stack.enter_context(target.growing(len(signals), stream.rate, described))
                send = send or sinks.to_pipe(sys.stdout.buffer, str(target))
                send(signals)
                show(signals)
        finally:
            if send:
                send(limiter(stream.flush()))
                events.note(samples / stream.rate, ended=True)
    return samples


def _opened(path: Path) -> TextIO:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("w", encoding="utf-8")
    except OSError as error:
        raise InputError(
            f"Cannot write to {path}: {error.strerror}. Choose another file."
        ) from None
