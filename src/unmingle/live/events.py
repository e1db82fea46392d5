"""Says when the people on a stream's outputs start, move and stop."""

import json
from typing import Any, TextIO

import numpy as np

from unmingle.live.stream import Stream
from unmingle.scene.geometry import gap
from unmingle.scene.talkers import Talker
from unmingle.scene.turns import bridged

_MOVED_DEGREES = 10


def output_azimuths(stream: Stream) -> list[float | None]:
    """Return the direction of each output, where it has one."""
    known = [] if stream.azimuths is None else stream.azimuths.tolist()
    azimuths = [known[talker] if known and talker >= 0 else None for talker in stream.chosen]
    return [None if azimuth is None or np.isnan(azimuth) else azimuth for azimuth in azimuths]


class Events:
    """Keeps each output's turns, and writes JSON lines to `file` once it has one."""

    def __init__(self, stream: Stream) -> None:
        self.file: TextIO | None = None
        self._stream = stream
        self._turns: list[list[tuple[float, float]]] = [[] for _ in stream.chosen]
        self._speaking: dict[int, tuple[float, Any]] = {}  # since when, and where last reported

    def note(self, time: float, ended: bool = False) -> None:
        """Look at the stream, which has taken so many seconds."""
        chosen = self._stream.chosen
        active = self._stream.active[chosen] & (chosen >= 0) & (not ended)
        for output, azimuth in enumerate(output_azimuths(self._stream)):
            start, before = self._speaking.get(output, (time, None))
            if output in self._speaking and not active[output]:
                del self._speaking[output]
                self._turns[output].append((start, time))
                self._write(time, "stop", output, before)
            elif active[output] and output not in self._speaking:
                self._speaking[output] = time, azimuth
                self._write(time, "start", output, azimuth)
            elif None not in (azimuth, before) and gap(azimuth or 0, before) >= _MOVED_DEGREES:
                self._speaking[output] = start, azimuth
                self._write(time, "move", output, azimuth)

    def _write(self, time: float, event: str, output: int, azimuth: float | None) -> None:
        if self.file:
            line = {"time": round(time, 3), "event": event, "output": output + 1}
            print(json.dumps(line | {"azimuth": azimuth}), file=self.file, flush=True)

    def talkers(self) -> list[Talker]:
        azimuths = output_azimuths(self._stream)
        return [Talker(bridged(turns), at) for turns, at in zip(self._turns, azimuths, strict=True)]
