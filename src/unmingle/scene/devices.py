"""Microphone arrays that can be bought, by name. None has been checked on the hardware."""

from dataclasses import dataclass
from math import cos, radians, sin

Points = list[tuple[float, float]]


def ring(count: int, radius: float, first: float = 0, turn: int = 1) -> Points:
    """Return points from the angle `first`, anticlockwise, or clockwise if `turn` is -1."""
    angles = [radians(first + turn * 360 * k / count) for k in range(count)]
    return [(radius * cos(angle), radius * sin(angle)) for angle in angles]


def _line(*offsets: float) -> Points:
    return [(offset, 0) for offset in offsets]


@dataclass(frozen=True)
class Device:
    title: str
    millimetres: Points
    channels: int  # that it records, the microphones among them
    first: int = 0  # the first microphone's channel, from 0
    unconfirmed: str = "positions (from ODAS)"  # what its maker's documents did not confirm
    playback: tuple[int, ...] = ()  # the channels that hold what it plays, from 0


DEVICES = {
    "respeaker-usb": Device("ReSpeaker USB 4-Mic v2", ring(4, 32, 180), 6, 1, playback=(5,)),
    "respeaker-4": Device("ReSpeaker 4-Mic HAT", ring(4, 40.5, 180, -1), 4),
    "respeaker-6": Device("ReSpeaker 6-Mic", ring(6, 46.3, 120), 8, playback=(6, 7)),
    "respeaker-xvf3800": Device(
        "ReSpeaker XVF3800", [(33, -33), (33, 33), (-33, 33), (-33, -33)], 6, 2, "channel order"
    ),
    "uma-8": Device("miniDSP UMA-8", [(0, 0), *ring(6, 43, 90, -1)], 8),
    "ps-eye": Device("PlayStation Eye", _line(-30, 10, -10, 30), 4),
    "kinect": Device("Kinect v1", _line(-113, 36, 76, 113), 4, 0, "positions and order"),
    "azure-kinect": Device(
        "Azure Kinect", [(0, 0), *ring(6, 40, 180, -1)], 7, 0, "positions and order"
    ),
    "libricss": Device("LibriCSS", [(0, 0), *ring(6, 42.5)], 7, 0, "orientation"),
    "ami": Device("AMI and REVERB", ring(8, 100), 8, 0, "radius and orientation"),
}
