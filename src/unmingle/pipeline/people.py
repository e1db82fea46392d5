"""A person, as the seats that they spoke from."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np

from unmingle.pipeline.seats import Seat
from unmingle.scene.nearness import Loudness
from unmingle.scene.paths import commonest
from unmingle.scene.talkers import Talker
from unmingle.scene.turns import bridged
from unmingle.scene.voices import Voice


@dataclass(frozen=True)
class Person:
    seats: tuple[Seat, ...]

    @cached_property
    def voice(self) -> Voice:
        return sum((seat.voice for seat in self.seats), Voice())

    @property
    def loudness(self) -> Loudness:
        return sum((seat.loudness for seat in self.seats), Loudness())

    @property
    def microphone(self) -> int | None:
        """The nearest to where they spoke the most."""
        energies = max(self.seats, key=lambda seat: sum(seat.microphones.values())).microphones
        return max(energies, key=energies.__getitem__, default=None)

    def talker(self, name: str | None = None) -> Talker:
        """Describe the person, as placed where they spoke the most."""
        places = max(self.seats, key=lambda seat: seat.energy).places
        places = places or [place for seat in self.seats for place in seat.places]
        best = max(places, key=lambda place: place.confidence, default=None)
        turns = bridged([turn for seat in self.seats for turn in seat.turns])
        talker = Talker(turns, name=name, **(asdict(best) if best else {}))
        if path := sorted(dict(point for seat in self.seats for point in seat.path).items()):
            talker = replace(talker, path=path)
            if any(course.moves for seat in self.seats for course in seat.courses):
                talker = replace(talker, azimuth=commonest(path))
        return talker


def owners(people: Sequence[Person], seats: Sequence[Seat | None]) -> np.ndarray:
    """Return which of a block's sources are each person's: (people, sources)."""
    owned = [[seat in person.seats for seat in seats] for person in people]
    return np.array(owned, np.float32).reshape(len(people), len(seats))
