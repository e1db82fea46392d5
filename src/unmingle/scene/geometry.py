"""Microphone arrays: positions, steering vectors and the limits that they set."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from unmingle.core import checks
from unmingle.core.errors import InputError

_WIDEST_METRES = 3
_CLOSEST_METRES = 1e-3


@dataclass(frozen=True, eq=False, init=False)
class Array:
    """Microphone positions (channels, 3) in metres, in the order of the recording's channels.

    Azimuth is in degrees, anticlockwise from +x, and elevation is up from the x-y plane.
    """

    positions: np.ndarray
    speed_of_sound: float
    among: tuple[range, int] | None
    """For a device that records more than its microphones: their channels, and the total."""
    playback: tuple[int, ...]
    """Such a device's channels that hold what it plays."""

    def __init__(
        self,
        positions: ArrayLike,
        speed_of_sound: float = 343,
        among: tuple[range, int] | None = None,
        playback: tuple[int, ...] = (),
    ) -> None:
        given = checks.numeric("the microphone positions", positions).astype(float)
        if given.ndim == 2 and len(given) in (2, 3) and given.shape[1] > 3:
            given = given.T.copy()  # one column for each microphone, as some libraries have it
        if given.ndim != 2 or given.shape[1] not in (2, 3):
            raise InputError(
                "Microphone positions must be one [x, y, z] or [x, y] for each microphone; "
                f"these are shaped {given.shape}."
            )
        if not np.isfinite(given).all():
            raise InputError("A microphone's position is NaN or infinite. Give numbers in metres.")
        checks.whole("The number of microphones", len(given), 2, checks.MOST_CHANNELS)
        speed = checks.number("speed_of_sound in m/s", speed_of_sound, 50, 10_000)
        object.__setattr__(self, "positions", np.pad(given, [(0, 0), (0, 3 - given.shape[1])]))
        object.__setattr__(self, "speed_of_sound", speed)
        object.__setattr__(self, "among", among)
        object.__setattr__(self, "playback", playback)
        self.positions.flags.writeable = False
        if self.aperture > _WIDEST_METRES:
            raise InputError(
                f"The array is {self.aperture:g} m across, and the limit is {_WIDEST_METRES} m. "
                "Give positions in metres, not millimetres or centimetres."
            )
        if self._neighbours.min() < _CLOSEST_METRES:
            first, second = np.flatnonzero(self._neighbours < _CLOSEST_METRES)[:2] + 1
            raise InputError(
                f"Microphones {first} and {second} (counting from 1) are within a millimetre "
                "of another. Check their positions, which are in metres."
            )
        if np.ptp(self.positions[:, :2], axis=0).max() < _CLOSEST_METRES:
            raise InputError("A vertical line of microphones has no azimuth. Lay it along x.")

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def distances(self) -> np.ndarray:
        """The distance between each two microphones."""
        return np.linalg.norm(self.positions[:, None] - self.positions, axis=-1)

    @property
    def _neighbours(self) -> np.ndarray:
        return np.sort(self.distances, axis=1)[:, 1]

    @property
    def aperture(self) -> float:
        """The largest distance between two microphones."""
        return float(self.distances.max())

    @property
    def aliasing_frequency(self) -> float:
        """The frequency in Hz above which even the closest pair is over half a wavelength apart."""
        return self.speed_of_sound / (2 * float(self._neighbours.min()))

    def far_field(self, frequency: float) -> float:
        """Return 2 D^2 / wavelength: the distance beyond which waves count as plane."""
        return 2 * self.aperture**2 * frequency / self.speed_of_sound

    @cached_property
    def axis(self) -> float | None:
        """The azimuth of the line that the microphones form as seen from above, if they do."""
        _, extents, axes = np.linalg.svd(self.positions[:, :2] - self.positions[:, :2].mean(axis=0))
        if extents[1] > 0.02 * extents[0]:
            return None
        return float(np.degrees(np.arctan2(axes[0, 1], axes[0, 0])).round(3) % 180)

    @property
    def level(self) -> bool:
        """Whether the microphones are all at about one height."""
        return bool(np.ptp(self.positions[:, 2]) < 0.05 * self.aperture)

    @cached_property
    def azimuths(self) -> np.ndarray:
        """The directions that it can tell apart, a degree apart. A line sees only one side."""
        return np.arange(360.0) if self.axis is None else self.axis + np.arange(181.0)

    def folded(self, azimuths: ArrayLike) -> np.ndarray:
        """Return the same directions within the range of `azimuths`, mirrored if need be."""
        if self.axis is None:
            return np.asarray(azimuths, float) % 360
        return self.axis + gap(azimuths, self.axis)

    def detours(
        self, azimuths: ArrayLike, elevations: ArrayLike = 0, distances: ArrayLike | None = None
    ) -> np.ndarray:
        """Return how much further than the centre each microphone is: (microphones, directions)."""
        around, up = np.radians(np.broadcast_arrays(np.atleast_1d(azimuths), elevations))
        toward = np.stack([np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)])
        centred = self.positions - self.positions.mean(axis=0)
        if distances is None:
            return -centred @ toward
        reach = np.asarray(distances, float)
        return np.linalg.norm(centred[..., None] - toward * reach, axis=1) - reach

    def steering(
        self,
        frequencies: ArrayLike,
        azimuths: ArrayLike,
        elevations: ArrayLike = 0,
        distances: ArrayLike | None = None,
    ) -> np.ndarray:
        """Return the spectra (frequencies, microphones, directions) of a source in each direction.

        They are relative to the array's centre, in the sign convention of `numpy.fft`. With
        `distances` in metres, the waves are spherical: nearer microphones also hear them louder.
        """
        detours = self.detours(azimuths, elevations, distances)
        gains = 1 if distances is None else 1 / (1 + detours / np.asarray(distances, float))
        turns = np.atleast_1d(frequencies)[:, None, None] * detours / self.speed_of_sound
        return gains * np.exp(-2j * np.pi * turns)

    def subset(self, channels: ArrayLike) -> "Array":
        """Return the array that some of the microphones form."""
        return Array(self.positions[np.asarray(channels)], self.speed_of_sound)


def gap(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Return the angle between azimuths, from 0 to 180 degrees."""
    return np.abs((np.subtract(first, second) + 180) % 360 - 180)
