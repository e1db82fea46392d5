"""Made-up talkers in a made-up room, for the demo and the tests."""

from dataclasses import dataclass

import numpy as np

from unmingle.core import fourier

_SPEED_OF_SOUND = 343
# The first three formants of five vowels, in Hz.
_VOWELS = np.array(
    [[730, 1090, 2440], [530, 1840, 2480], [270, 2290, 3010], [570, 840, 2410], [300, 870, 2240]]
)


@dataclass(frozen=True)
class Scene:
    """A recording whose parts are known."""

    mixture: np.ndarray  # (microphones, samples)
    images: np.ndarray  # (talkers, microphones, samples)
    early: np.ndarray  # (talkers, samples): at the first microphone, with 50 ms of the room
    rate: int
    microphones: np.ndarray  # (microphones, 3), in metres
    azimuths: np.ndarray  # degrees

    @property
    def talkers(self) -> np.ndarray:
        """Each talker as the first microphone heard them."""
        return self.images[:, 0]


def _syllable(rng: np.random.Generator, rate: int, pitch: float) -> np.ndarray:
    """A breathy pulse train with a gliding pitch, shaped by a vowel; or a hiss."""
    length = int(rng.uniform(0.12, 0.32) * rate)
    glide = pitch * np.geomspace(rng.uniform(0.8, 1.25), rng.uniform(0.8, 1.25), length)
    pulses = np.diff(np.floor(np.cumsum(glide) / rate), prepend=0)
    frequencies, hiss = np.fft.rfftfreq(length, 1 / rate), rng.standard_normal(length)
    if rng.random() < 0.2:
        source, colour, level = hiss, frequencies / (frequencies + 3000), 0.3
    else:
        formants = rng.choice(_VOWELS) * rng.uniform(0.85, 1.15, 3)
        peaks = 1 / np.hypot(1, (frequencies[:, None] - formants) / 80)
        source, colour, level = pulses + 0.01 * hiss, peaks @ [1, 0.5, 0.25] * (frequencies > 60), 1
    sound = fourier.irfft(fourier.rfft(source) * colour, length)
    return level * rng.uniform(0.4, 1) * np.hanning(length) ** 0.7 * sound / sound.std()


def speech(rng: np.random.Generator, samples: int, rate: int) -> np.ndarray:
    """Return syllables in words, with pauses between the words."""
    pitch, pieces = rng.uniform(95, 230), [np.zeros(int(rng.uniform(0, 0.1) * rate))]
    while sum(map(len, pieces)) < samples:
        pieces += [_syllable(rng, rate, pitch) for _ in range(rng.integers(1, 5))]
        pieces.append(np.zeros(int(rng.uniform(0.05, 0.4) * rate)))
    signal = np.concatenate(pieces)[:samples]
    return signal / signal.std()


def responses(
    rng: np.random.Generator, microphones: np.ndarray, azimuth: float, rt60: float, rate: int
) -> np.ndarray:
    """A direct plane wave, then echoes from all around that die away by 60 dB in `rt60`."""
    taps, echoes, lead = int((rt60 + 0.03) * rate), 200, 0.005
    directions = rng.standard_normal((echoes + 1, 3))
    directions[0] = np.cos(np.radians(azimuth)), np.sin(np.radians(azimuth)), 0
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    lateness = np.append(0, rng.uniform(0.01, 1, echoes))
    gains = rng.standard_normal(echoes + 1) * 1e-3**lateness
    gains *= np.sqrt(rt60) / np.linalg.norm(gains[1:])  # livelier rooms return more energy
    gains[0] = 1
    delays = lead + rt60 * lateness - microphones @ directions.T / _SPEED_OF_SOUND
    angular = -2j * np.pi * np.fft.rfftfreq(taps, 1 / rate)[:, None]
    return fourier.irfft(np.array([np.exp(angular * delay) @ gains for delay in delays]), taps)


def scene(
    talkers: int = 2,
    channels: int = 2,
    seconds: float = 8,
    rate: int = 16000,
    rt60: float = 0.25,
    seed: int = 0,
    radius: float = 0.06,
) -> Scene:
    """Place talkers around a ring of microphones, with faint sensor noise."""
    rng, samples = np.random.default_rng(seed), int(seconds * rate)
    angles = 2 * np.pi * np.arange(channels) / channels
    microphones = radius * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    arc = 180 if channels == 2 else 360  # two microphones cannot tell front from back
    azimuths = arc * (np.arange(talkers) + rng.uniform(0.35, 0.65, talkers)) / talkers
    size = fourier.size_from(samples + int((rt60 + 0.03) * rate))
    parts = [
        (responses(rng, microphones, a, rt60, rate), speech(rng, samples, rate)) for a in azimuths
    ]
    rooms, voices = (np.array(part) for part in zip(*parts, strict=True))

    def through(filters: np.ndarray) -> np.ndarray:
        spectra = fourier.rfft(filters, size) * fourier.rfft(voices[:, None], size)
        return fourier.irfft(spectra, size)[..., :samples]

    images, early = through(rooms), through(rooms[:, :1, : int(0.055 * rate)])[:, 0]
    mixture = images.sum(axis=0) + 0.003 * rng.standard_normal((channels, samples))
    scale = 0.5 / np.abs(mixture).max()
    return Scene(scale * mixture, scale * images, scale * early, rate, microphones, azimuths)
