"""Decides which seats are one person's, once the whole recording has been heard.

Somebody who moves while talking takes their seat along. One who moves in silence leaves two seats
with one voice, and the old one falls silent before the new one begins. Doubts are log odds that
two seats are two people's.
"""

from itertools import combinations, permutations

import numpy as np

from unmingle.pipeline.people import Person
from unmingle.pipeline.seats import Seat
from unmingle.scene.courses import leap
from unmingle.scene.delays import radius_of

# The doubts of seats in one place, of those far apart, and of those that an array's turn explains.
_NEAR, _FAR, _TURNED = -3, 1.5, -4
_EVEN_DEGREES = 20  # at this angle, one person is as likely as two
_ALIKE_DEGREES, _RIGID_DEGREES = 12, 8
_MOMENT_SECONDS, _STRAY_MOMENTS, _STRAY_SHARE = 0.3, 6, 0.3


def _middle(seat: Seat) -> float:
    return float(np.median(seat.turns or 0))


def _angles(seats: list[Seat]) -> np.ndarray:
    """Return about how many degrees lie between where each seat left off and a later one began."""
    radius = radius_of(np.vstack([course.positions for seat in seats for course in seat.courses]))
    angles = np.zeros((len(seats), len(seats)))
    for (a, first), (b, second) in combinations(enumerate(seats), 2):
        silence = second.turns[0][0] - first.turns[-1][1] if first.turns and second.turns else 0
        angles[a, b] = angles[b, a] = leap(first.courses[-1], second.courses[0], silence)
    return np.degrees(angles / radius)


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


def _turned(angles: np.ndarray, mingled: np.ndarray, a: int, b: int) -> bool:
    """Whether a neighbour of seat `a` shifted to one of `b` alike, as when the array is turned."""
    together = np.outer(mingled[a] & ~mingled[b], mingled[b] & ~mingled[a]) & ~mingled
    bent = np.maximum(np.abs(angles - angles[a, b]), np.abs(angles[a][:, None] - angles[b]))
    return bool(np.any(together & (bent < _RIGID_DEGREES)))


def _doubts(seats: list[Seat]) -> tuple[np.ndarray, np.ndarray]:
    """Return the doubts that come from each two seats' places, and from their taking turns."""
    angles, minglings = _angles(seats), np.zeros((len(seats),) * 2)
    for (a, first), (b, second) in combinations(enumerate(seats), 2):
        mingling = _mingling(first, second)
        # Speech from between two that are akin goes now to one and now to the other.
        if first in second.kin or second in first.kin:
            mingling = min(mingling, (angles[a, b] / _ALIKE_DEGREES) ** 2)
        minglings[a, b] = minglings[b, a] = mingling
    mingled = minglings >= 1
    # The more seats that could be joined, the likelier that two voices are alike by chance.
    far = _FAR + np.log(max(1, np.triu(~mingled, 1).sum()))
    places = np.minimum(_NEAR * (1 - (angles / _EVEN_DEGREES) ** 2), far)
    for a, b in permutations(range(len(seats)), 2):
        if not mingled[a, b] and _turned(angles, mingled, a, b):
            places[a, b] = min(places[a, b], _TURNED + angles[a, b] / 90)
    return places, np.where(mingled, np.inf, -_NEAR * minglings)


def people_in(seats: list[Seat], count: int | None) -> list[Person]:
    """Group the seats into at most `count` people."""
    people = [Person((seat,)) for seat in seats]
    if len(seats) <= (count or 1):
        return people
    numbers = {seat: n for n, seat in enumerate(sorted(seats, key=_middle))}
    places, turns = _doubts(list(numbers))

    def doubt(one: Person, other: Person) -> float:
        pairs = np.ix_(*([numbers[seat] for seat in each.seats] for each in (one, other)))
        return places[pairs].min() + turns[pairs].max() + one.voice.unlikeness(other.voice)

    doubts = {pair: doubt(*pair) for pair in combinations(people, 2)}
    while len(people) > (count or 1):
        one, other = min(doubts, key=doubts.__getitem__)
        if doubts[one, other] >= (np.inf if count else 0):
            break
        merged = Person(one.seats + other.seats)
        people = [person for person in people if person not in (one, other)]
        doubts = {pair: value for pair, value in doubts.items() if not {one, other} & {*pair}}
        doubts |= {(person, merged): doubt(person, merged) for person in people}
        people.append(merged)
    return sorted(people, key=lambda person: -sum(seat.speech for seat in person.seats))[:count]
