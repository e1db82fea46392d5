"""Separation of a recording in memory: waveforms in, and waveforms or directions out."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from unmingle.api.results import Separation
from unmingle.core import checks
from unmingle.core.errors import InputError
from unmingle.io.arrays import ArraySource
from unmingle.io.audio import Source
from unmingle.pipeline.options import Options, documented
from unmingle.pipeline.people import owners
from unmingle.pipeline.run import separated
from unmingle.scene.talkers import Talker


def in_memory(audio: ArrayLike, rate: float) -> Source:
    given = checks.audio(audio, rate := checks.sample_rate(rate))
    channels, samples = given.shape
    blocks = iter([given])
    return Source(cast(int, rate), channels, samples, samples / rate, blocks, [], channels, None)


def separate(
    audio: ArrayLike,
    rate: float,
    talkers: int | None = None,
    array: ArraySource | None = None,
    toward: ArrayLike | None = None,
    method: str = "auto",
    *,
    images: bool = False,
    **options: Any,
) -> Separation:
    """Turn a multi-microphone recording into one signal for each talker.

    Args:
        audio: Shaped (channels, samples), with 2 to 32 channels, at any level. A device named as
            `array` picks its microphones, and the result's channels then count among those.
        rate: Samples per second.
        images: Also return each talker at every microphone.

    Raises:
        InputError: The input or an option cannot be used.

    Example:
        >>> result = unmingle.separate(audio, 16000, talkers=2)
        >>> result.signals.shape == (2, audio.shape[1])
        True
    """
    asked = Options.of(
        "separate", talkers=talkers, array=array, toward=toward, method=method, **options
    )
    source, views = in_memory(audio, rate), ["matrices", *["images"] * images]
    with separated(source, replace(asked, block=np.inf), views) as done:
        (sounds,), snapshot = done.pieces(), done.snapshot
    assert snapshot
    owned = owners(done.people, snapshot.seats)
    heard = None if snapshot.images is None else np.tensordot(owned, snapshot.images, 1)
    return Separation(
        signals=sounds[: len(owned)],
        sounds=sounds[len(owned) : -2],
        rest=sounds[-2],
        talkers=done.talkers,
        images=None if heard is None else done.skew.restored(heard),
        rate=source.rate,
        method=method,
        fft=done.fft,
        reference=None if done.nearest else done.reference,
        left_out=done.left_out,
        iterations=done.iterations,
        costs=None if done.costs is None else np.array(done.costs),
        _spatial=done.spatial,
        _skew=done.skew,
        _owners=owned,
        _picked=(done.microphones.numbers, source.channels),
    )


documented(separate)


def locate(
    audio: ArrayLike, rate: float, array: ArraySource, talkers: int | None = None
) -> list[Talker]:
    """Return each talker's direction and turns, by rising azimuth.

    Example:
        >>> for talker in unmingle.locate(audio, 16000, "respeaker-usb"):
        ...     print(talker.azimuth, talker.turns)
    """
    if array is None:
        raise InputError("Locating needs the microphones' positions. Give an array.")
    return separate(audio, rate, talkers, array, effort="fast", reference=0).talkers


def count_talkers(audio: ArrayLike, rate: float) -> int:
    """Return how many people speak in a recording (channels, samples)."""
    return len(separate(audio, rate, effort="fast", reference=0).talkers)
