"""Finds the channels that carry nothing of their own: dead ones, noise and copies."""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from unmingle.core import checks, fourier, threads
from unmingle.core.errors import InputError, NothingToSeparate
from unmingle.core.stft import frame_length
from unmingle.scene.activity import frame_powers

# A channel 120 dB below the loudest is dead.
_DEAD = 1e-12
# A channel is a copy if another, at some gain, explains it to within 60 dB.
_COPY = 1e-6
# A hiss stays within 3 dB from frame to frame, and is 20 dB below the loudest channel's speech.
_FRAME_SECONDS, _STEADY, _FAINT = 0.05, 2, 0.01
_PIECE = 20  # frames
# Noise and lossy copies are told from spectra of this band, in Hz, given enough frames.
_BAND, _SPECTRUM_SECONDS, _FEWEST_FRAMES = (200, 3800), 0.064, 15
# The colour of noise stays within this many dB, over so many bands and frames at a time.
_SAME_COLOUR, _BANDS, _SYLLABLE = 2, 12, 3
_UNRELATED = 0.04  # mean coherence
# A lossy copy is explained to within 6 dB.
_LOSSY = 0.25
# Phases differ if they add up to this many deviations of chance, and this share of it, beyond it.
_SIGNIFICANT, _NOTICEABLE = 6, 0.25
# Pan angles, in radians: the least that two sources differ by, and the most that a codec moves one.
_APART, _SNAP = 0.02, 0.12
_ONE_CHANNEL = (
    "Only one channel carries a signal of its own: the rest are silent, noise or copies of it. "
    "Separation needs two or more different microphones."
)


@dataclass(frozen=True)
class Screening:
    """Which channels are in use, and how the others follow from them."""

    kept: tuple[int, ...]
    left_out: dict[int, str]  # channel -> "dead", "noise" or "duplicate"
    expansion: np.ndarray  # (all channels, kept channels): rebuilds the former from the latter

    def reference(self, wanted: int) -> int:
        """Return the microphone to scale outputs to: the one asked for, if it hears the room."""
        wanted = checks.whole("reference", wanted, 0, len(self.expansion) - 1)
        return self.kept[0] if self.left_out.get(wanted) in ("dead", "noise") else wanted

    def talkers(self, wanted: int, limited: bool) -> int:
        """Return the number of talkers. `limited` methods need a microphone for each."""
        count, usable = checks.whole("talkers", wanted, 1, checks.MOST_CHANNELS), len(self.kept)
        if limited and count > usable:
            lost = f" ({len(self.left_out)} more are left out)" if self.left_out else ""
            raise InputError(
                f"This method needs a microphone for each of the {count} talkers, and there are "
                f"{usable}{lost}. Ask for fewer, or use auto, fastmnmf or cacgmm."
            )
        return count


def _covariance(audio: np.ndarray, rate: float) -> np.ndarray:
    """Return the covariance of a recording's channels, without their DC offsets.

    It is zero for a channel that holds only a faint, steady hiss while another holds speech:
    that is what a broken or unplugged microphone records.
    """
    size, (channels, samples) = round(_FRAME_SECONDS * rate), audio.shape
    offsets = audio.mean(axis=1, keepdims=True, dtype=float)
    covariance, levels = np.zeros((channels, channels)), []
    for start in range(0, samples, _PIECE * size):
        piece = audio[:, start : start + _PIECE * size] - offsets
        covariance += piece @ piece.T
        levels.append(frame_powers(piece, size))
    varies = covariance.diagonal() / samples > 1e-24 * offsets[:, 0] ** 2  # beyond rounding
    ranked = np.sort(np.hstack(levels))
    ranked = ranked[:, ranked.max(axis=0) > 0] if ranked.any() else ranked
    low, high = ranked[:, ranked.shape[1] // 4], ranked[:, -1 - min(ranked.shape[1] // 50, 6)]
    steady = high < _STEADY * low
    if not steady[high.argmax()]:
        varies &= ~(steady & (high < _FAINT * high.max()))
    return covariance * np.outer(varies, varies)


def _spectra(audio: np.ndarray, rate: float) -> np.ndarray:
    """Return the band of frames that do not overlap: (channels, frames, bins), at unit peak."""
    size = frame_length(_SPECTRUM_SECONDS, rate)
    low, high = (round(min(edge / rate, 0.45) * size) for edge in _BAND)
    window, peak = (
        np.hanning(size).astype(np.float32),
        max(float(audio.max()), -float(audio.min())) or 1,
    )
    frames = audio[:, : audio.shape[1] // size * size].reshape(len(audio), -1, size)

    def transformed(n: int) -> np.ndarray:
        return fourier.rfft(frames[n] / peak * window)[:, low:high].astype(np.complex64)

    spectra = np.array(threads.for_each(transformed, range(len(audio))))
    return spectra[:, spectra.any(axis=(0, 2))]


def _changes_colour(spectra: np.ndarray) -> bool:
    """Whether the shape of a channel's spectrum ever changes, as with speech at any level."""
    powers = np.abs(spectra[spectra.any(axis=1)]) ** 2
    frames, bins = len(powers) // _SYLLABLE, powers.shape[1] // _BANDS
    if frames == 0:
        return False
    cells = powers[: frames * _SYLLABLE, : bins * _BANDS].reshape(frames, _SYLLABLE, _BANDS, bins)
    bands = cells.sum(axis=(1, 3))
    # Bands far below a steady tone hold only what the window leaks from it.
    levels = 10 * np.log10(bands + 1e-4 * np.median(bands, axis=0).max() + 1e-30)
    changes = np.std(levels - np.median(levels, axis=0), axis=1)
    return bool(np.sum(changes > _SAME_COLOUR) > 1)  # once may be the click of a plug


def _noise(spectra: np.ndarray, live: np.ndarray) -> list[int]:
    """Return the channels that keep one colour, and share nothing with those that do not.

    Either sign alone is innocent: a hissy microphone shares the room, and an isolated track speaks.
    """
    lively = [channel for channel in live if _changes_colour(spectra[channel])]
    steady = [int(channel) for channel in live if channel not in lively]
    if not lively or not steady:
        return []
    units = (spectra / (np.linalg.norm(spectra, axis=1, keepdims=True) + 1e-30)).transpose(2, 0, 1)
    coherence = np.mean(np.abs(units[:, steady] @ units[:, lively].conj().mT) ** 2, axis=0)
    shared = coherence.max(axis=1) - 1 / spectra.shape[1]  # less what chance gives
    return [channel for channel, share in zip(steady, shared, strict=True) if share < _UNRELATED]


def _adds_up(terms: np.ndarray) -> bool:
    """Whether the terms in each column share a sign more than they would by chance."""
    chance = np.sum(terms**2, axis=0)
    excess = np.sum(terms.sum(axis=0) ** 2 - chance)
    deviation = np.sqrt(2 * abs(np.sum(chance**2) - np.sum(terms**4)))
    return bool(excess > max(_SIGNIFICANT * deviation, _NOTICEABLE * chance.sum()))


def _differ_in_phase(main: np.ndarray, rest: np.ndarray) -> bool:
    """Whether the rest leads or lags the main signal, as any spacing makes it. No codec does."""
    power, cross = np.abs(main) ** 2, rest * main.conj()
    weights = power / (power + np.median(power, axis=0) + 1e-30)
    sines = weights * cross.imag / (np.abs(cross) + 0.03 * power + 1e-30)
    # A room shows along each bin, and a delay across each frame (whose adjacent bins are alike).
    return _adds_up(sines) or _adds_up(sines.T[::2])


def _pan_spread(pair: np.ndarray, bands: int) -> float:
    """Return how far the balances of frames, cut into bands, lie apart beyond their own blur."""
    bins = pair.shape[2] // bands
    cells = pair[..., : bands * bins].reshape(2, -1, bins)
    moments = np.vecdot(cells[:, None], cells).real.T.astype(float)
    (weak, strong), axes = (each.T for each in np.linalg.eigh(moments))
    loud = strong > 1e-4 * strong.max()
    angles = np.arctan2(*np.abs(axes[1]))[loud]
    blur = np.sqrt(np.abs(weak[loud] / strong[loud]))
    # To save bits, a codec moves some to the middle or to one side.
    blur = 2 * blur + _SNAP * (np.abs(np.sin(4 * angles)) / 4 < 0.01 + blur)
    few = min(2 + len(angles) // 200, len(angles) - 1)
    spread = np.sort(angles - blur)[-1 - few] - np.sort(angles + blur)[few]
    return float(spread / (np.sin(2 * np.median(angles)) + 1e-9))


def _differ_in_pan(pair: np.ndarray) -> bool:
    """Whether sources are panned apart. A quiet one shows only in bands, which codecs move more."""
    return _pan_spread(pair, 1) > _APART or _pan_spread(pair, _BANDS) > 2 * _SNAP


def _has_own_floor(main: np.ndarray, rest: np.ndarray) -> bool:
    """Whether the rest is steady, like a microphone's hiss. A codec's error follows the signal."""
    powers = np.vecdot([main, rest], [main, rest]).real
    quiet, _, _, *loud = np.array_split(powers[:, powers[0].argsort()], 6, axis=1)
    rises = np.log(np.median(np.hstack(loud), axis=1) + 1e-30) - np.log(np.median(quiet, 1) + 1e-30)
    return bool(rises[1] < rises[0] / 3)


def _one_signal(pair: np.ndarray) -> bool:
    """Whether two channels (2, frames, bins) differ by no more than a gain and a codec's error."""
    flat = pair.reshape(2, -1)
    moments = (flat @ flat.conj().T).real
    if moments[0, 1] ** 2 <= (1 - _LOSSY) * moments[0, 0] * moments[1, 1]:
        return False
    rest, main = np.tensordot(np.linalg.eigh(moments)[1].T, pair, 1)
    return not (_differ_in_phase(main, rest) or _differ_in_pan(pair) or _has_own_floor(main, rest))


def screen_audio(audio: np.ndarray, rate: float) -> Screening:
    """Sort the channels of a recording (channels, samples), at any level."""
    covariance, spectra = threads.together(
        lambda: _covariance(audio, rate), lambda: _spectra(audio, rate)
    )
    if spectra.shape[1] < _FEWEST_FRAMES or spectra.shape[2] < _BANDS:
        return screen(covariance)
    screening = screen(covariance, _noise(spectra, np.flatnonzero(covariance.diagonal())))
    if len(screening.kept) == 2 and _one_signal(spectra[list(screening.kept)]):
        raise NothingToSeparate(_ONE_CHANNEL)
    return screening


def screen(covariance: np.ndarray, noise: Container[int] = ()) -> Screening:
    """Sort the channels by their covariance. Of several copies, the first stays."""
    powers = covariance.diagonal().real
    kept: list[int] = []
    left_out: dict[int, str] = {}
    expansion = np.zeros(covariance.shape, covariance.dtype)
    for channel, power in enumerate(powers):
        if power <= _DEAD * powers.max():
            left_out[channel] = "dead"
            continue
        if channel in noise:
            left_out[channel] = "noise"
            continue
        explained = np.abs(covariance[channel, kept]) ** 2 / (power * powers[kept])
        if kept and explained.max() > 1 - _COPY:
            twin = kept[explained.argmax()]
            left_out[channel] = "duplicate"
            expansion[channel, twin] = covariance[channel, twin] / powers[twin]
        else:
            kept.append(channel)
            expansion[channel, channel] = 1
    if not kept:
        raise NothingToSeparate("The recording is silent. Check that it is the right one.")
    if len(kept) == 1:
        raise NothingToSeparate(_ONE_CHANNEL)
    return Screening(tuple(kept), left_out, expansion[:, kept])
