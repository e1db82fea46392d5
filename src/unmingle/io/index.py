"""result.json: what it says, and reading it back."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unmingle.core.errors import InputError

if TYPE_CHECKING:  # a batch reads indexes without loading the engine
    from unmingle.io.audio import Damage
    from unmingle.scene.geometry import Array
    from unmingle.scene.talkers import Talker

FORMAT = 1
INDEX = "result.json"
TURNS, REST, FILTERS = "result.rttm", "rest.wav", "filters.npz"


def index_of(
    names: Sequence[str],
    talkers: Sequence[Talker],
    rate: float,
    samples: int,
    facts: Mapping[str, Any],
    files: Sequence[str],
) -> dict[str, Any]:
    """Any "talkers" among the `facts` add to the entries of those."""
    entries = [{"file": name} | described(each) for name, each in zip(names, talkers, strict=True)]
    for entry, more in zip(entries, facts.get("talkers", ()), strict=False):
        entry |= more
    sizes = {"rate": round(rate), "samples": samples}
    return {"format": FORMAT, **sizes, **facts, "talkers": entries, "files": files}


def write_index(folder: Path, index: Mapping[str, Any]) -> None:
    (folder / INDEX).write_text(json.dumps(index, indent=2) + "\n")


def described(talker: Talker) -> dict[str, Any]:
    """Return a talker's entry in an index, without the file."""
    entry = {key: getattr(talker, key) for key in ("azimuth", "elevation", "confidence", "turns")}
    entry |= {} if talker.path is None else {"path": talker.path}
    return entry if talker.name is None else {"name": talker.name} | entry


def array_facts(array: Array | None) -> dict[str, Any]:
    """Say whether the azimuths could as well be their mirror images, and about which axis."""
    return {} if array is None else {"mirror_axis": array.axis}


def damage_facts(damaged: Sequence[Damage]) -> list[dict[str, Any]]:
    keys = ("file", "start", "end", "reason")
    return [{key: getattr(each, key) for key in keys} for each in damaged]


def read_index(folder: Path, name: str = INDEX) -> dict[str, Any] | None:
    """Return a folder's index, or None if it has none."""
    try:
        index = {"talkers": []} | json.loads((folder / name).read_bytes())
        version, names = index["format"], [entry["file"] for entry in index["talkers"]]
        if version <= FORMAT and any(Path(each).name != each for each in [*names, *index["files"]]):
            raise ValueError
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise InputError(f"Cannot read {folder / name}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / name} is not an index from unmingle. Check it.") from None
    if version > FORMAT:
        raise InputError(f"{folder} has format {version}, from a later unmingle. Upgrade it.")
    return index


def tracks_in(folder: Path) -> tuple[list[Path], Path | None, list[int]]:
    """Return a folder's tracks, any rest that makes them add up, and each one's channel."""
    if index := read_index(folder):
        talkers, shared = index["talkers"], index.get("reference_channel", 1)
        rest = folder / REST if shared and REST in index["files"] else None
        channels = [(shared or entry.get("channel") or 1) - 1 for entry in talkers]
        return [folder / entry["file"] for entry in talkers], rest, channels
    if not (tracks := sorted(folder.glob("*.[wW][aA][vV]"))):
        raise InputError(f"{folder} is not a folder with WAV files. Give the folder of a result.")
    return tracks, None, []
