"""Checks that turn unusable input into a short message."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from unmingle.core.errors import InputError
from unmingle.core.limits import (
    HIGHEST_RATE,
    LARGEST_FFT,
    LOWEST_RATE,
    MOST_CHANNELS,
    MOST_SAMPLES,
    MOST_STACKED_CHANNELS,
    SHORTEST_SECONDS,
    SMALLEST_FFT,
)

_WHOLE = (int, np.integer)
_REAL = (int, float, np.integer, np.floating)


def whole(name: str, value: Any, lowest: int, highest: float = math.inf) -> int:
    """Return `value` if it is a whole number in range."""
    if isinstance(value, bool) or not isinstance(value, _WHOLE) or not lowest <= value <= highest:
        span = f"from {lowest} to {highest}" if highest < math.inf else f"of {lowest} or more"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}.")
    return int(value)


def number(name: str, value: Any, lowest: float, highest: float) -> float:
    """Return `value` if it is a number in range."""
    if isinstance(value, bool) or not isinstance(value, _REAL) or not lowest <= value <= highest:
        raise InputError(f"{name} must be a number from {lowest:g} to {highest:g}, not {value!r}.")
    return float(value)


def one_of(name: str, value: Any, options: Collection[Any]) -> None:
    """Insist that `value` is one of the options."""
    if not any(type(value) is type(option) and value == option for option in options):
        raise InputError(f"{name} must be one of {', '.join(map(str, options))}, not {value!r}.")


def numeric(name: str, value: Any, kinds: str = "iuf") -> np.ndarray:
    """Return `value` as an array, if it holds numbers of the given NumPy kinds."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length. Make them equal.") from None
    except (TypeError, RuntimeError) as error:  # a tensor that NumPy cannot share
        raise InputError(
            f"Cannot read {name} ({error}). Pass a tensor as tensor.detach().cpu().float()."
        ) from None
    if array.dtype.kind not in kinds:
        wanted = "numbers" if "c" in kinds else "real numbers"
        found = {"U": "text", "O": "empty or mixed values"}.get(array.dtype.kind, array.dtype)
        raise InputError(f"Expected {wanted} in {name}, not {found}.")
    return array


def channel_list(value: Any) -> list[int]:
    """Return the channels that a user picked."""
    picked = numeric("channels", value)
    if picked.ndim != 1 or not picked.size or picked.dtype.kind == "f":
        raise InputError("channels must be a list of whole numbers from 0, such as [0, 2].")
    return picked.tolist()


def per_bin(name: str, value: Any, bins: int, lowest: float, highest: float) -> np.ndarray:
    """Return one number in range for each bin, given that or a single number."""
    array = numeric(name, value).astype(float)
    if array.shape not in ((), (bins,)) or not ((lowest <= array) & (array <= highest)).all():
        raise InputError(
            f"{name} must be a number from {lowest:g} to {highest:g}, or {bins} such numbers: "
            "one for each bin."
        )
    return np.broadcast_to(array, bins)


def channel_count(channels: int) -> None:
    if channels < 2:
        raise InputError(
            "The recording has one channel, and separation needs two or more microphones. "
            "Give a multichannel file, or one file for each microphone."
        )
    if channels > MOST_CHANNELS:
        raise InputError(
            f"The recording has {channels} channels, and the limit is {MOST_CHANNELS}. "
            "Pick the ones to use."
        )


def sample_rate(rate: Any) -> float:
    return number("The sample rate in Hz", rate, LOWEST_RATE, HIGHEST_RATE)


def size(samples: int) -> None:
    if samples > MOST_SAMPLES:
        raise InputError(
            f"The recording has more than {MOST_SAMPLES:,} samples over all its channels, "
            "which is the limit for holding it whole. Separate it from file to file, in blocks."
        )


def fft_size(fft: Any, samples: float = math.inf) -> int:
    fft = whole("fft", fft, SMALLEST_FFT, LARGEST_FFT)
    if fft % 4:
        raise InputError(f"fft must be a multiple of 4, such as {fft - fft % 4}, not {fft}.")
    if fft > samples:
        raise InputError(f"fft is {fft}, but the recording has {samples} samples. Lower it.")
    return fft


def audio(value: Any, rate: float) -> np.ndarray:
    """Return a recording as an array (channels, samples) of usable shape."""
    array = numeric("audio", value)
    if array.ndim not in (1, 2):
        raise InputError(f"audio is shaped {array.shape}. Pass (channels, samples).")
    channels, samples = np.atleast_2d(array).shape
    if samples <= MOST_CHANNELS < channels:
        raise InputError(
            f"audio is shaped {array.shape}, which looks like (samples, channels). Pass audio.T."
        )
    channel_count(channels)
    size(array.size)
    if samples < SHORTEST_SECONDS * rate:
        raise InputError(
            f"The recording lasts {1000 * samples // rate / 1000:g} s, which is too short. "
            f"Give at least {SHORTEST_SECONDS} s; a few seconds work far better."
        )
    return array


def peak(array: np.ndarray, rate: float, first: int = 0) -> float:
    """Return the largest magnitude in audio that begins at sample `first`, if it is all finite."""
    largest = max(float(array.max(initial=0)), -float(array.min(initial=0)))
    if not math.isfinite(largest):
        sample, channel = np.argwhere(~np.isfinite(array.T))[0] + np.array([first, 0])
        raise InputError(
            f"Channel {channel + 1} (counting from 1) is NaN or infinite at {sample / rate:.3f} s "
            f"(sample {sample}). Repair or cut that part."
        )
    if largest and not 1e-30 < largest < 1e30:
        raise InputError(f"The recording peaks at {largest:g}. Scale it to a peak near 1.")
    return largest


def most_taps(channels: int, frames: int) -> int:
    return max(0, min(MOST_STACKED_CHANNELS, frames) // channels - 1)


def taps_fit(taps: int, channels: int, frames: int) -> None:
    if taps > most_taps(channels, frames):
        raise InputError(
            f"{taps} taps are too many for {channels} channels and {frames} frames. "
            f"Use at most {most_taps(channels, frames)}."
        )


def spectra(value: Any, fewest_channels: int = 2) -> np.ndarray:
    """Return spectra as an array (bins, channels, frames) of usable shape."""
    array = numeric("spectra", value, "iufc")
    if array.ndim != 3 or not array.size or array.shape[1] > min(array.shape[2], MOST_CHANNELS):
        raise InputError(
            f"spectra are shaped {array.shape}. Pass (bins, channels, frames), with at most "
            f"{MOST_CHANNELS} channels and at least as many frames as channels."
        )
    if array.shape[1] < fewest_channels:
        channel_count(array.shape[1])
    return array
