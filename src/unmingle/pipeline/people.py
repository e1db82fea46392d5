"""Decides which seats are one person's, once the whole recording has been heard.

Somebody who has moved sounds as before and sits near where they sat, and the old seat falls
silent when the new one begins.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import scipy.fft

from unmingle.pipeline.seats import Seat
from unmingle.scene.nearness import Loudness
from unmingle.scene.talkers import Talker
from unmingle.scene.turns import bridged
from unmingle.scene.voices import Voice

# Each of these alone makes two seats as likely two people's as one's.
_FAR_DEGREES, _UNLIKE, _ALIKE_DEGREES = 38, 3.2, 12
_MOMENT_SECONDS, _STRAY_MOMENTS, _STRAY_SHARE = 0.3, 6, 0.3
_UPSAMPLING = 64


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
        return Talker(turns, name=name, **(asdict(best) if best else {}))


def _delays(seat: Seat) -> np.ndarray:
    """Return the delay between each pair of microphones, in a unit of no importance."""
    crosses = np.sign(seat.crosses)
    size = _UPSAMPLING * len(crosses)
    return scipy.fft.fftfreq(size)[scipy.fft.ifft(crosses, size, axis=0).real.argmax(axis=0)]


def _angles(seats: list[Seat]) -> np.ndarray:
    """Estimate the angle between each two seats in degrees, without knowing the array."""
    delays = np.array([_delays(seat) for seat in seats])
    # To an array that is not a line, all directions give delays of about the same length.
    chords = np.linalg.norm(delays[:, None] - delays, axis=2)
    return np.degrees(chords / (np.linalg.norm(delays, axis=1).max() + 1e-12))


def _out_of_turn(first: np.ndarray, second: np.ndarray) -> int:
    """Return the fewest moments to ignore, for one seat to fall silent before the other begins."""
    is_first = np.argsort(np.append(first, second), kind="stable") < len(first)
    lead = np.append(0, np.cumsum(np.where(is_first, 1, -1)))
    return int(min(len(first) - lead.max(), len(second) + lead.min()))


def _mingling(first: Seat, second: Seat) -> float:
    """Return how far two seats have taken turns: 1 is more than one person's would."""
    moments = [
        np.concatenate([[], *(np.arange(*turn, _MOMENT_SECONDS) for turn in seat.turns)])
        for seat in (first, second)
    ]
    return _out_of_turn(*moments) / (_STRAY_MOMENTS + _STRAY_SHARE * min(map(len, moments)))


def people_in(seats: list[Seat], count: int | None, moving: bool) -> list[Person]:
    """Group the seats into at most `count` people. Unless they are `moving`, they only sway."""
    people = [Person((seat,)) for seat in seats]
    if len(seats) <= (count or 1):
        return people
    angles, numbers = _angles(seats), {seat: n for n, seat in enumerate(seats)}
    minglings, akin = np.zeros_like(angles), np.zeros(angles.shape, bool)
    for (a, first), (b, second) in combinations(enumerate(seats), 2):
        mingling = _mingling(first, second)
        akin[a, b] = akin[b, a] = first in second.kin or second in first.kin
        if akin[a, b]:  # speech from between the two goes now to one and now to the other
            mingling = min(mingling, (angles[a, b] / _ALIKE_DEGREES) ** 2)
        minglings[a, b] = minglings[b, a] = mingling

    def doubt(one: Person, other: Person) -> float:
        """Return how unlikely it is that two people are one: below 1 they are taken to be."""
        pairs = np.ix_(*([numbers[seat] for seat in each.seats] for each in (one, other)))
        mingling, voice = minglings[pairs].max(), one.voice.distance(other.voice)
        total = (angles[pairs].min() / _FAR_DEGREES) ** 2 + (voice / _UNLIKE) ** 2 + mingling
        return total + (not (moving or akin[pairs].any())) if mingling < 1 else np.inf

    doubts = {pair: doubt(*pair) for pair in combinations(people, 2)}
    while len(people) > (count or 1):
        one, other = min(doubts, key=doubts.__getitem__)
        if doubts[one, other] >= (np.inf if count else 1):
            break
        merged = Person(one.seats + other.seats)
        people = [person for person in people if person not in (one, other)]
        doubts = {pair: value for pair, value in doubts.items() if not {one, other} & {*pair}}
        doubts |= {(person, merged): doubt(person, merged) for person in people}
        people.append(merged)
    return sorted(people, key=lambda person: -sum(seat.speech for seat in person.seats))[:count]


def owners(people: Sequence[Person], seats: Sequence[Seat | None]) -> np.ndarray:
    """Return which of a block's sources are each person's: (people, sources)."""
    owned = [[seat in person.seats for seat in seats] for person in people]
    return np.array(owned, np.float32).reshape(len(people), len(seats))
