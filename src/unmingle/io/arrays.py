"""Turns what a user gives as `array` into an `Array`."""

import os
import re
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from unmingle.core import checks
from unmingle.core.errors import InputError
from unmingle.io import array_files
from unmingle.scene.devices import DEVICES, ring
from unmingle.scene.geometry import Array

ArraySource = Array | ArrayLike | os.PathLike[str]
_MOST_PLAYBACK = 8


def load_array(source: ArraySource) -> Array:
    """Return an `Array` from any of these.

    - A device's name, as listed by `unmingle arrays`.
    - `line:COUNT:SPACING` along x, or `ring:COUNT:RADIUS` from +x anticlockwise, in metres.
    - The path of a JSON, CSV, Acoular XML or NumPy file.
    - Positions in metres, one row for each microphone.
    """
    if isinstance(source, Array):
        return source
    if not isinstance(source, str | os.PathLike):
        return Array(source)
    if isinstance(source, str) and source.lower() in DEVICES:
        device = DEVICES[source.lower()]
        microphones = range(device.first, device.first + len(device.millimetres))
        positions, among = np.array(device.millimetres) / 1000, (microphones, device.channels)
        return Array(positions, among=among, playback=device.playback)
    if isinstance(source, str) and source.lower().startswith(("line:", "ring:")):
        return _shorthand(source.lower())
    try:
        return Array(**array_files.read(Path(source)))
    except OSError as error:
        raise InputError(
            f"Cannot read the array {source}: {error.strerror}. Give a file, a shorthand such as "
            "ring:6:0.04, or a name from `unmingle arrays`."
        ) from None
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _shorthand(text: str) -> Array:
    match = re.fullmatch(r"(line|ring):(\d{1,9}):(\d*\.?\d+)", text)
    if not match:
        raise InputError(f"Cannot read {text!r}. Write it like line:4:0.04 or ring:6:0.0425.")
    count = checks.whole("The number of microphones", int(match[2]), 2, checks.MOST_CHANNELS)
    size = float(match[3])
    line = [((k - (count - 1) / 2) * size, 0.0) for k in range(count)]
    return Array(line if match[1] == "line" else ring(count, size))


def microphone_channels(array: Array | None, channels: int) -> range:
    """Return the channels to use: a device's processed and playback channels are no microphones."""
    if array is not None and array.among is not None and array.among[1] == channels:
        return array.among[0]
    return range(channels)


def playback_channels(given: ArrayLike) -> list[int]:
    """Return a user's `playback` as a list."""
    channels = np.atleast_1d(checks.numeric("playback", given))
    if channels.ndim > 1 or (
        channels.size and (channels.dtype.kind not in "iu" or min(channels) < 0)
    ):
        raise InputError("playback must be a channel's number from 0, or a list of them.")
    if len(set(channels)) > _MOST_PLAYBACK:
        raise InputError(f"There can be {_MOST_PLAYBACK} playback channels at most. Name fewer.")
    return list(dict.fromkeys(channels.tolist()))


def roles(
    array: Array | None, channels: int, playback: list[int] | None
) -> tuple[list[int], list[int]]:
    """Return the microphones' channels and the playback's. Unless told, a device names its own."""
    told = playback or []
    if max(told, default=0) >= channels:
        raise InputError(
            f"There are {channels} channels, and the playback is on none of them. The command "
            "counts them from 1, and Python from 0."
        )
    microphones = list(microphone_channels(array, channels))
    if len(microphones) == channels or {*microphones} & {*told}:
        others = [channel for channel in range(channels) if channel not in told]
        microphones = [others[n] for n in microphone_channels(array, len(others))]
    elif array and playback is None:
        told = list(array.playback)
    if not microphones:
        raise InputError("Every channel is named as playback. Give a microphone's channel too.")
    checks.channel_count(max(len(microphones), 2 * bool(told)))
    return microphones, told


def matching(source: ArraySource, channels: int) -> Array:
    """Return the array, having checked that it has one microphone for each channel."""
    array = load_array(source)
    if len(array) != channels:
        raise InputError(
            f"The array has {len(array)} microphones but the recording has {channels} channels. "
            "List one position for each channel in use, or pick the microphones' channels."
        )
    return array
