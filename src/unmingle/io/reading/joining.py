"""Tracks side by side, as the channels of one recording."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from unmingle.core.errors import InputError
from unmingle.io.reading.damage import Damage
from unmingle.io.reading.tracks import Track

LENGTH_SLACK = 1  # seconds by which the files of one recording may differ
_BLOCK = 1 << 15


def regrouped(blocks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Yield the same audio (channels, samples) in blocks of `size`; the last may be shorter."""
    held, samples = [], 0
    for block in blocks:
        held.append(block)
        samples += block.shape[1]
        if samples >= size:
            whole, cut = np.concatenate(held, axis=1), samples - samples % size
            yield from (whole[:, start : start + size] for start in range(0, cut, size))
            held, samples = [whole[:, cut:]], samples - cut
    if samples:
        yield np.concatenate(held, axis=1)


def check_lengths(shortest: int, longest: int, rate: int) -> None:
    if longest - shortest > LENGTH_SLACK * rate:
        raise InputError(
            f"One file ends at {shortest / rate:.1f} s, and another goes on. "
            "Give the files of one recorder, or bring them in step with `align`."
        )


def side_by_side(
    tracks: Sequence[Track], picked: np.ndarray, damaged: list[Damage]
) -> Iterator[np.ndarray]:
    """Yield the picked channels. Their damage joins `damaged` before the block that holds it."""
    lengths, empty = np.zeros(len(tracks), int), np.zeros((1, 0), np.float32)
    ends = np.cumsum([track.channels for track in tracks])
    owners, rate = np.searchsorted(ends, picked, "right"), tracks[0].rate
    cut: set[int] = set()

    def take_stock() -> None:
        news: list[Damage] = []
        for n, track in enumerate(tracks):
            if (
                track.unfinished
                and n not in cut
                and lengths.max() - lengths[n] > LENGTH_SLACK * rate
            ):
                track.report("cut", int(lengths[n]), None)
            rows = tuple(np.flatnonzero(owners == n).tolist())
            news += [replace(damage, rows=rows) for damage in track.damaged if rows]
            if any(damage.reason in ("cut", "clock") for damage in track.damaged):
                cut.add(n)
            track.damaged.clear()
            if n not in cut:
                check_lengths(lengths[n], lengths.max(), rate)
        damaged.extend(_merged(news))

    streams = [regrouped(track.blocks, _BLOCK) for track in tracks]
    for blocks in zip_longest(*streams, fillvalue=empty):
        lengths += [block.shape[1] for block in blocks]
        take_stock()
        audio = np.zeros((ends[-1], max(block.shape[1] for block in blocks)), np.float32)
        for rows, block in zip(np.split(audio, ends[:-1]), blocks, strict=True):
            rows[:, : block.shape[1]] = block
        yield audio[picked]
    take_stock()


def _merged(damaged: list[Damage]) -> list[Damage]:
    """List once what several streams of a file share."""
    rows: dict[Damage, set[int]] = {}
    for damage in damaged:
        rows.setdefault(replace(damage, rows=()), set()).update(damage.rows)
    return [replace(damage, rows=tuple(sorted(own))) for damage, own in rows.items()]
