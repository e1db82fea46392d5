"""What the page says in words: overlaps, doubts, and what was wrong with the recording."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unmingle.directions import SAME_TALKER_DEGREES
from unmingle.io.audio import Damage
from unmingle.report.tracks import Track
from unmingle.scene.geometry import gap
from unmingle.scene.speech import SPEECH
from unmingle.scene.talkers import Talker, labels_of

# Speech is little if it is under both of these: seconds, and a share of the recording.
_LITTLE_SECONDS, _LITTLE_SHARE = 3, 0.25
_SENTENCE_SECONDS = 1
_FAINT_DB = 15  # below the loudest talker
_VAGUE = 0.2  # the confidence in a direction
_IN_STEP = 0.8  # the correlation of two tracks' loudness
_LEFT_OUT = {
    "dead": "it had no sound",
    "duplicate": "it is a copy of another",
    "noise": "it holds only noise",
}


class Overlap(NamedTuple):
    start: float
    end: float
    who: list[int]

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Trouble(NamedTuple):
    sentence: str
    start: float | None = None


def clock(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def lasting(seconds: float) -> str:
    """Say how long something lasts, in a way that cannot be taken for a time on the clock."""
    if seconds < 10:
        return f"{round(seconds, 1):g} s"
    minutes, seconds = divmod(round(seconds), 60)
    parts = zip((*divmod(minutes, 60), seconds), ("h", "min", "s"), strict=True)
    return " ".join([f"{count} {unit}" for count, unit in parts if count][:2])


def total(spans: Sequence[Sequence[Any]]) -> float:
    return sum(end - start for start, end, *_ in spans)


def overlaps(talkers: Sequence[Talker]) -> list[Overlap]:
    """Return the stretches in which two or more speak, each with all who take part in it."""
    edges = np.unique([edge for each in talkers for turn in each.turns for edge in turn])
    # Somebody speaks after an edge if an odd number of their own edges have passed.
    speaking = [np.searchsorted(np.ravel(each.turns), edges, "right") % 2 for each in talkers]
    pieces = zip(pairwise(edges.tolist()), np.transpose(speaking), strict=False)
    found = []
    for together, run in groupby(pieces, lambda piece: piece[1].sum() > 1):
        if together:
            spans, who = zip(*run, strict=True)
            found.append(Overlap(spans[0][0], spans[-1][1], np.flatnonzero(sum(who)).tolist()))
    return found


def doubts(talkers: Sequence[Talker], tracks: Sequence[Track], rest: Track) -> list[list[str]]:
    """Return, for each talker, the reasons to doubt that they are a person of their own."""
    labels, found = labels_of(talkers), [["No speech was found in this track."] for _ in talkers]
    heard = [n for n, talker in enumerate(talkers) if talker.turns]
    powers = {n: tracks[n].power_in(talkers[n].turns) for n in heard}
    for n in heard:
        below = 10 * np.log10(max(powers.values()) / powers[n])
        speech = tracks[n].speech_among([*tracks, rest])
        found[n] = list(_alone(talkers[n], rest.spectrogram.seconds, below, speech))
    # Of two who may be one, the doubt falls on the one with less sound.
    for one, other in combinations(sorted(heard, key=lambda n: tracks[n].powers.sum()), 2):
        if _correlation(tracks[one].powers ** 0.5, tracks[other].powers ** 0.5) > _IN_STEP:
            found[one].append(f"Swells and fades with {labels[other]}, as an echo or a copy would.")
        first, second = talkers[one].azimuth, talkers[other].azimuth
        if first is not None and second is not None and gap(first, second) < SAME_TALKER_DEGREES:
            found[one].append(f"Is in the same direction as {labels[other]}.")
    return found


def _alone(talker: Talker, seconds: float, below: float, speech: float) -> Iterator[str]:
    if (spoken := total(talker.turns)) < min(_LITTLE_SECONDS, _LITTLE_SHARE * seconds):
        yield f"Speaks for only {lasting(spoken)}."
    elif np.diff(talker.turns).max() < min(_SENTENCE_SECONDS, _LITTLE_SHARE * seconds):
        yield "Never speaks for a whole second."
    if speech < SPEECH:
        yield "Sounds little like speech."
    if below > _FAINT_DB:
        yield f"Is {below:.0f} dB quieter than the loudest talker."
    if talker.confidence is not None and talker.confidence < _VAGUE:
        yield "Comes from no clear direction."


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-30))


def troubles(index: Mapping[str, Any]) -> Iterator[Trouble]:
    """Say what was wrong with the recording. The page is passed on, so it names no folders."""
    for entry in index.get("left_out", []):
        why = _LEFT_OUT.get(entry["reason"], entry["reason"])
        yield Trouble(f"Channel {entry['channel']} was left out: {why}.")
    for channel in index.get("inverted", []):
        yield Trouble(f"Channel {channel} is wired the other way round, which was allowed for.")
    for entry in index.get("skewed", []):
        size, way = 1000 * abs(entry["seconds"]), "late" if entry["seconds"] > 0 else "early"
        yield Trouble(f"Channel {entry['channel']} was {size:.0f} ms {way}, and is now in step.")
    if index.get("playback", {}).get("found") is False:
        yield Trouble("No echo of the playback was found, so none was removed.")
    for entry in index.get("inputs", []):
        for start, seconds in entry.get("slips", []):
            file = Path(entry["file"]).name
            yield Trouble(f"{file} slips by {seconds:+.3f} s here, and is put back in step.", start)
    for entry in index.get("damaged", []):
        damage = Damage(**entry | {"file": Path(entry["file"]).name}, rows=())
        yield Trouble(str(damage), damage.start)
    for start, end in index.get("unseparated", []):
        span = f"From {clock(start)} to {clock(end)}"
        yield Trouble(f"{span} only one channel has sound, which is all in the rest.", start)


def recorders(index: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the input files if they were not in step, and else none."""
    inputs = index.get("inputs", [])
    return inputs if len({(each["start"], each["ppm"]) for each in inputs}) > 1 else []
