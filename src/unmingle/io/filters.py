"""Separation as ordinary FIR filters, which can be saved and applied to other recordings."""

import os
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unmingle.core import checks, fourier
from unmingle.core.errors import InputError
from unmingle.core.stft import Stft
from unmingle.io import arrays

FORMAT = 1
_LARGEST_FILE = 1 << 31


@dataclass(frozen=True, eq=False)
class Filters:
    """One filter from each channel to each talker."""

    taps: np.ndarray
    """(talkers, channels, length), float32."""
    delay: int
    """The index of the tap at time zero. Those before it look ahead."""
    rate: float
    picked: tuple[tuple[int, ...], int] | None = None
    """Which of a recording's channels they are for, from 0, and how many it has. None for all."""

    @classmethod
    def from_matrices(cls, matrices: np.ndarray, rate: float, tapered: bool = True) -> "Filters":
        """Turn demixing matrices (bins, talkers, channels) into filters.

        Applied frame by frame with Hann windows, the matrices act on average as their inverse
        DFT, repeated and tapered by the window's autocorrelation. That is the default.
        `tapered=False` gives the bare inverse DFT, one frame long, as in Visser's paper.
        """
        size = 2 * len(matrices) - 2
        periodic = fourier.irfft(np.moveaxis(matrices, 0, -1), size).astype(np.float32)
        if not tapered:
            return cls(np.roll(periodic, size // 2, axis=-1), size // 2, rate)
        taper = fourier.irfft(np.abs(fourier.rfft(Stft(size).window, 2 * size)) ** 2)
        return cls(np.tile(periodic, 2) * np.roll(taper / taper[0], size), size, rate)

    def picking(self, channels: Sequence[int], total: int) -> "Filters":
        """Return filters that take a recording of `total` channels, and use only these."""
        everything = list(channels) == list(range(total))
        return replace(self, picked=None if everything else (tuple(channels), total))

    def shortened(self, length: int) -> "Filters":
        """Keep only `length` taps around time zero, which smooths the frequency response."""
        first = max(0, self.delay - checks.whole("length", length, 1) // 2)
        return replace(self, taps=self.taps[..., first : first + length], delay=self.delay - first)

    def apply(self, audio: ArrayLike, rate: float) -> np.ndarray:
        """Filter (channels, samples) from the same set-up, and return (talkers, samples)."""
        from scipy.signal import oaconvolve  # slow to import

        recording = checks.audio(audio, checks.sample_rate(rate))
        if self.picked and len(recording) == self.picked[1]:
            recording = recording[list(self.picked[0])]
        checks.peak(recording, rate)
        if (len(recording), rate) != (self.taps.shape[1], self.rate):
            wanted = self.picked[1] if self.picked else self.taps.shape[1]
            raise InputError(
                f"The filters are for {wanted} channels at {self.rate:g} Hz, but the "
                f"recording has {len(recording)} at {rate:g} Hz. Use one from the same set-up."
            )
        signals = np.zeros((len(self.taps), recording.shape[1]), np.float32)
        for channel, taps in zip(recording, self.taps.swapaxes(0, 1), strict=True):
            filtered = oaconvolve(channel[None].astype(np.float32), taps, axes=1)
            signals += filtered[:, self.delay : self.delay + len(channel)]
        return signals

    def response(self, frequencies: ArrayLike) -> np.ndarray:
        """Return the complex gains (frequencies, talkers, channels) at frequencies in Hz."""
        times = (np.arange(self.taps.shape[2]) - self.delay) / self.rate
        return np.array(
            [self.taps @ np.exp(-2j * np.pi * f * times) for f in np.ravel(frequencies)]
        )

    def beam_patterns(
        self,
        array: arrays.ArraySource,
        frequencies: ArrayLike,
        azimuths: ArrayLike | None = None,
        distance: float | None = None,
    ) -> np.ndarray:
        """Return |W d| shaped (frequencies, talkers, azimuths); by default, `array.azimuths`."""
        geometry = arrays.matching(array, self.taps.shape[1])
        around = geometry.azimuths if azimuths is None else azimuths
        return np.abs(
            self.response(frequencies) @ geometry.steering(frequencies, around, 0, distance)
        )

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a NumPy .npz file of plain numbers."""
        keys: dict[str, Any] = {"taps": self.taps, "delay": self.delay, "rate": self.rate}
        if self.picked:
            keys["channels"], keys["input_channels"] = self.picked
        try:
            with Path(path).open("wb" if overwrite else "xb") as file:
                np.savez(file, format=FORMAT, **keys)
        except FileExistsError:
            raise InputError(
                f"{path} exists. Pass overwrite=True, or choose another name."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Choose another place."
            ) from None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Filters":
        """Read a file that `save` wrote."""
        foreign = InputError(f"{path} is not a filter file from unmingle. Check the path.")
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > _LARGEST_FILE:
                    raise ValueError
            with np.load(path, allow_pickle=False) as stored:
                version = int(stored["format"])
                if version <= FORMAT:
                    taps, delay = stored["taps"].astype(np.float32), int(stored["delay"])
                    rate = float(stored["rate"])
                    channels = list(map(int, stored.get("channels", range(taps.shape[1]))))
                    total = int(stored.get("input_channels", taps.shape[1]))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        except (zipfile.BadZipFile, LookupError, TypeError, ValueError, EOFError):
            raise foreign from None
        if version > FORMAT:
            raise InputError(f"{path} has format {version}, from a later unmingle. Upgrade it.")
        if (
            taps.ndim != 3
            or not taps.size
            or not 0 <= delay < taps.shape[2]
            or not np.isfinite(taps).all()
            or len(channels) != taps.shape[1]
            or not 0 <= min(channels) <= max(channels) < total
        ):
            raise foreign
        return cls(taps, delay, rate).picking(channels, total)
