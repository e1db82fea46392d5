"""What the pipeline leaves: everybody's description, and the way to their tracks."""

from bisect import insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any

import numpy as np

from unmingle.core.errors import InputError
from unmingle.io.audio import Source
from unmingle.io.index import damage_facts, described
from unmingle.pipeline.blocks import Block, joined
from unmingle.pipeline.estimate import Context, Estimate
from unmingle.pipeline.microphones import Microphones
from unmingle.pipeline.options import Options
from unmingle.pipeline.people import Person, owners
from unmingle.pipeline.seats import Seat
from unmingle.pipeline.skew import Skew
from unmingle.pipeline.spatial import Spatial, images_of
from unmingle.pipeline.stretches import Spools
from unmingle.scene.talkers import Talker
from unmingle.scene.turns import bridged


@dataclass(frozen=True)
class Snapshot:
    """The block with the most people in it."""

    seconds: float | None  # where it starts; None if it is the whole recording
    seats: Sequence[Seat | None]
    spatial: Spatial
    nearby: Spatial | None  # the same for the sources at their own microphones
    images: np.ndarray | None


@dataclass
class Outcome:
    options: Options
    source: Source
    microphones: Microphones
    skew: Skew
    spool: Spools
    views: frozenset[str]  # what the caller wants of a snapshot: "matrices" and "images"
    people: list[Person] = field(default_factory=list)
    talkers: list[Talker] = field(default_factory=list)
    sounds: list[Person] = field(default_factory=list)
    unmatched: InputError | None = None  # why `toward` picked nobody
    snapshot: Snapshot | None = None
    reference: int = 0
    nearest: bool = False  # whether the talkers are taken at their own microphones instead
    fft: int = 0
    iterations: int = 0
    costs: list[float] | None = None
    left_out: dict[int, str] = field(default_factory=dict)
    unseparated: list[tuple[float, float]] = field(default_factory=list)  # one channel had sound
    blocks: list[tuple[int, Sequence[Seat | None]]] = field(default_factory=list)

    def note(self, estimate: Estimate, context: Context) -> None:
        """Record how a block was separated."""
        prepared, block, seats = context.prepared, context.prepared.block, estimate.seats
        if not self.fft:
            self.reference, self.fft = prepared.channels.reference, context.stft.size
        self.iterations, self.costs = self.iterations + context.tally.done, context.tally.costs
        left_out = prepared.channels.screening.left_out
        self.left_out |= {n: why for n, why in left_out.items() if n not in block.absent}
        most = len({*self.snapshot.seats} - {None}) if self.snapshot else -1
        if self.views and len({*seats} - {None}) > most and not (self.snapshot and block.absent):
            images = None
            if "images" in self.views:
                images = prepared.restored(prepared.peak * images_of(estimate, context))
            seconds = None if block.whole else block.span[0]
            nearby = None
            if estimate.nearby is not None:
                signals = prepared.shortened(estimate.nearby)
                nearby = Spatial(replace(estimate, signals=signals, filters=None), context)
            self.snapshot = Snapshot(seconds, seats, Spatial(estimate, context), nearby, images)

    @property
    def spatial(self) -> Spatial:
        """The snapshot's matrices that match the tracks."""
        assert self.snapshot
        return (self.nearest and self.snapshot.nearby) or self.snapshot.spatial

    def keep(self, block: Block, sounds: np.ndarray, seats: Sequence[Seat | None]) -> None:
        """Store a block's sources, any `nearby` view of them, and its reference microphone."""
        start, part = block.faded(sounds)
        self.spool.add(part, block)
        insort(self.blocks, (start, seats), key=itemgetter(0))

    def pieces(self) -> Iterator[np.ndarray]:
        """Yield the talkers, any sounds, the rest and the reference microphone, piece by piece."""

        def parts() -> Iterator[tuple[int, np.ndarray]]:
            for (start, seats), part in zip(self.blocks, self.spool, strict=True):
                owned, people = owners([*self.people, *self.sounds], seats), len(self.people)
                tracks = owned @ part[: len(seats)]
                rest = part[-1] - tracks[:people].sum(axis=0)
                if self.nearest:
                    tracks[:people] = owned[:people] @ part[-1 - len(seats) : -1]
                yield start, np.vstack([tracks, rest, part[-1]])

        return joined(parts())

    def facts(self) -> dict[str, Any]:
        """Say for result.json how it was made."""
        numbers, signs = np.add(self.microphones.numbers, 1), self.microphones.signs
        facts: dict[str, Any] = {
            "method": self.options.method,
            "fft": self.fft,
            "iterations": self.iterations,
            "reference_channel": None if self.nearest else int(numbers[self.reference]),
            "left_out": [
                {"channel": int(numbers[n]), "reason": why} for n, why in self.left_out.items()
            ],
            "inverted": [] if signs is None else numbers[signs < 0].tolist(),
            "damaged": damage_facts(self.source.damaged),
            "inputs": [each.facts() for each in self.source.inputs],
            **self.skew.facts(self.microphones.numbers, self.source.rate),
        }
        facts |= self.microphones.facts()
        if self.nearest:
            facts["talkers"] = [self._origin(talker.channel) for talker in self.talkers]
        if self.options.sounds:
            entries = (described(sound.talker()) for sound in self.sounds)
            facts["sounds"] = [{"file": f"sound-{n}.wav"} | e for n, e in enumerate(entries, 1)]
        facts |= {"offset": self.options.offset} if self.options.offset else {}
        return facts | ({"unseparated": bridged(self.unseparated)} if len(self.blocks) > 1 else {})

    def _origin(self, microphone: int | None) -> dict[str, Any]:
        """Say which channel and file a microphone is. A spare track has none."""
        if microphone is None:
            return {"channel": None, "source": None}
        number = self.microphones.numbers[microphone]
        row = self.options.channels.index(number) if self.options.channels else number
        file = next(each.file for each in self.source.inputs if row in each.rows)
        return {"channel": number + 1, "source": file}
