"""The places in the room that sound has come from, recognised from block to block."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from unmingle.bss.alignment import best_orders
from unmingle.pipeline.prepared import Prepared
from unmingle.scene.census import Found, census
from unmingle.scene.courses import Course
from unmingle.scene.delays import plane_waves
from unmingle.scene.locating import Place
from unmingle.scene.nearness import Loudness
from unmingle.scene.onsets import MOST_CHANNELS, Onsets, in_sequence, transform_for
from unmingle.scene.voices import Voice
from unmingle.scene.walkers import followed

_KEPT_ONSETS, _REMEMBERED_SEATS = 1000, 16
_AKIN = 0.6  # two seats that cost less than this to merge are almost alike


@dataclass(eq=False)
class Seat:
    """One place, and what has been heard from it. It goes along with somebody heard to move."""

    sample: Onsets | None = None  # on all the microphones: it shows when the seat is heard again
    courses: list[Course] = field(default_factory=list)  # of delays: one from each block
    kin: set["Seat"] = field(default_factory=set)
    turns: list[tuple[float, float]] = field(default_factory=list)
    voice: Voice = field(default_factory=Voice)
    places: list[Place] = field(default_factory=list)
    path: list[tuple[float, float]] = field(default_factory=list)
    loudness: Loudness = field(default_factory=Loudness)
    # The energy that was taken at each microphone, as its nearest.
    microphones: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))
    energy: float = 0
    speech: float = 0  # the part of `energy` that sounded like speech

    def hear(self, onsets: Onsets, course: Course) -> None:
        """Renew up to half of the sample, so that the seat follows small shifts."""
        if course.moves or (self.courses and self.courses[-1].moves):
            self.places = []
        if course.moves:
            self.sample = None
        earlier = self.sample or onsets[:0]
        fresh = onsets[: max(_KEPT_ONSETS // 2, _KEPT_ONSETS - len(earlier))]
        self.sample = in_sequence([fresh, earlier])[:_KEPT_ONSETS]
        self.courses.append(course)


class Seating:
    """All the seats of a recording, from the longest silent to the latest heard."""

    def __init__(self) -> None:
        self.seats: list[Seat] = []

    def fresh(self, count: int) -> tuple[Seat, ...]:
        """Add seats that will not have to be recognised."""
        self.seats += (added := tuple(Seat() for _ in range(count)))
        return added

    def census(self, prepared: Prepared, told: int, tracking: bool = True) -> list[Found]:
        """Return the sources in a block. Until so many seats are known, it looks harder."""
        kept = prepared.channels.spread(MOST_CHANNELS)[1].screening.kept
        samples = [
            seat.sample for seat in self.seats[-_REMEMBERED_SEATS:] if seat.sample is not None
        ]
        samples = [replace(each, vectors=each.vectors[:, kept]) for each in samples]
        onsets, stft = prepared.onsets, transform_for(prepared.rate)
        frames, spacing = stft.frames(prepared.audio.shape[1]), prepared.rate / stft.size
        if not (found := census(onsets, frames, samples, 0 if self.seats else told)):
            return found
        delays, plane = plane_waves([each.sample for each in found], spacing)
        found = [
            replace(each, course=Course.still(own), plane=plane)
            for each, own in zip(found, delays, strict=True)
        ]
        if not (tracking and plane):
            return found
        return followed(found, onsets, spacing, prepared.clock(stft.middles(np.arange(frames))))

    def seat(self, found: list[Found], prepared: Prepared) -> tuple[Seat, ...]:
        """Return the seats of the sources from the last `census`, and add those that are new."""
        known, block = self.seats[-_REMEMBERED_SEATS:], prepared.block
        heard = tuple(Seat() if each.known is None else known[each.known] for each in found)
        numbered = dict(enumerate(known)) | {e.number: s for e, s in zip(found, heard, strict=True)}
        kept = prepared.channels.spread(MOST_CHANNELS)[1].screening.kept
        for seat, each in zip(heard, found, strict=True):
            vectors = np.zeros((len(each.sample), len(block.audio)), np.complex64)
            vectors[:, kept] = each.sample.vectors
            delays = np.zeros((len(each.course.times), len(block.audio)))
            delays[:, kept] = each.course.positions
            seat.hear(replace(each.sample, vectors=vectors), replace(each.course, positions=delays))
            seat.kin.update(other for n, other in numbered.items() if each.costs[n] < _AKIN)
        self.seats = [*(seat for seat in self.seats if seat not in heard), *heard]
        return heard


def seats_of(signals: np.ndarray, rate: float, found: dict[Seat, Found]) -> tuple[Seat | None, ...]:
    """Give each signal the seat whose onsets it holds the most of."""
    powers = np.abs(transform_for(rate).analyse(signals).filtered()) ** 2
    held = [powers[each.sample.bins, :, each.sample.frames] for each in found.values()]
    scores = np.zeros((max(len(found), len(signals)),) * 2)
    for n, each in enumerate(held):
        scores[n, : len(signals)] = np.mean(
            each / (each.sum(axis=1, keepdims=True) + 1e-30), axis=0
        )
    seats = [*found, *[None] * len(signals)]
    return tuple(seats[n] for n in best_orders(scores)[: len(signals)])
