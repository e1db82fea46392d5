"""Tell speech from other sounds, by two things that a mouth does and little else does.

A voice's harmonics glide, where those of instruments and machines hold still or waver about one
place. And its formants move, so that some bands swell while others fade, with no blow or new
note to account for it. The second cue finds whispers and monotones.

Spectra here are (frames, bins) or (frames, bands), with frames 16 ms and bins 16 Hz apart.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unmingle.core import fourier, threads

SPEECH = 0.5  # the score from which somebody speaks
_RATE = 8000  # pitch and the first three formants lie below half of this
_HOP_SECONDS = 0.016
_BINS = 240
_STRETCH = 64  # frames: about a second
_MOST_STRETCHES = 20
_TOO_BRIEF = 125  # frames: two seconds need not hold a telling syllable
_TINY = 1e-30

# Evidence is in units of what a verdict of speech takes.
_MOVEMENT_WORTH = 0.3  # for each decibel, where a correlation of gliding lines counts in full
_FORGETTING = 0.008  # in each frame, so that rare flukes do not add up


def _triangles(centres: np.ndarray, reach: float) -> np.ndarray:
    """Return weights (bins, centres) that average the bins around each centre."""
    weights = np.maximum(1e-12, 1 - np.abs(np.arange(_BINS)[:, None] - centres) / reach)
    return (weights / weights.sum(axis=0)).astype(np.float32)


def _spreading(weights: np.ndarray) -> np.ndarray:
    return weights.T / weights.sum(axis=1)


_TO_BANDS = _triangles(np.arange(14, _BINS, 8), 11)
_TO_BINS = _spreading(_TO_BANDS)
# Ways to a spectrum's outline and back: a broad one, and one that misses only the sharpest lines.
_BROAD, _CLOSE = (
    (weights, _spreading(weights))
    for weights in (_triangles(np.arange(0, _BINS + 1, n), n) for n in (8, 4))
)
# Steps of 0.8% from 200 to 3,000 Hz, on which a change of pitch moves all harmonics alike.
_STEPS = 12.8 * 1.008 ** np.arange(340)
_BELOW = _STEPS.astype(int)
_SHARES = (np.sqrt(_STEPS / _STEPS.mean()) * [1 - _STEPS % 1, _STEPS % 1]).astype(np.float32)


def speechiness(signals: np.ndarray, rate: float, count: int | None = None) -> np.ndarray:
    """Score each row of (sources, samples) from 0 to 1. From 0.5 up, somebody speaks in it.

    The rows are parts of one recording, at the levels they have in it: a row gets no credit for
    what has leaked into it from the others. Doubt counts as speech. With `count`, only so many
    of the first rows are scored.
    """
    factor = max(1, int(rate // _RATE))
    rows, hop = _decimated(signals, factor), round(_HOP_SECONDS * rate / factor)
    if not rows.size or rows.shape[1] < 4 * hop:
        return np.zeros(len(rows[:count]))
    evidence = np.array(_evidence_in(rows, hop, count))
    return evidence / (1 + evidence)


def _decimated(signals: np.ndarray, factor: int) -> np.ndarray:
    """Return every `factor`th sample, after a low pass, scaled to a peak of one."""
    taps, length = 6, signals.shape[1] // factor
    times = (np.arange(taps * factor) - taps * factor // 2) / factor
    lowpass = np.sinc(times) * np.cos(np.pi * times / taps) ** 2 / factor
    phases = lowpass.reshape(taps, factor).astype(np.float32)
    rows = np.zeros((len(signals), length + taps), np.float32)

    def decimate(n: int) -> None:
        parts = phases @ signals[n, : length * factor].reshape(length, factor).T
        for delay, part in enumerate(parts[::-1]):
            rows[n, delay : delay + length] += part

    threads.for_each(decimate, range(len(rows)))
    rows = rows[:, taps:length]
    return rows / np.abs(rows).max(initial=_TINY)


def _later(values: np.ndarray, frames: int) -> np.ndarray:
    return values.take(np.arange(len(values)) + frames, axis=0, mode="clip")


def _largest(values: np.ndarray, first: int, last: int) -> np.ndarray:
    """Return the largest value from `first` to `last` frames later."""
    count, span = len(values), 1
    values = values.take(np.arange(first, count + last), axis=0, mode="clip")
    while len(values) > count:
        step = min(span, len(values) - count)
        values, span = np.maximum(values[:-step], values[step:]), span + step
    return values


def _mean(values: np.ndarray, reach: int) -> np.ndarray:
    around = values.take(np.arange(-reach, len(values) + reach), axis=0, mode="clip")
    return sliding_window_view(around, len(values), axis=0).mean(axis=0).T


def _floor(power: np.ndarray) -> np.ndarray:
    return np.sort(power, axis=0)[int(0.15 * len(power))]


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("tf,tf->t", first, second)


def _unit(values: np.ndarray, faint: float) -> np.ndarray:
    """Scale frames so that their products are correlations, but leave faint ones small."""
    return values / np.sqrt(_dot(values, values) + faint)[:, None]


def _less(spectra: np.ndarray, outline: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    return spectra - spectra @ outline[0] @ outline[1]


@dataclass(frozen=True)
class _Sound:
    """The frames of one row that are judged."""

    power: np.ndarray  # (frames, bins)
    background: np.ndarray  # (frames, bins): power too faint to matter
    heard: np.ndarray  # (frames, bins): from 0 for steady noise and leakage, to 1
    bands: np.ndarray  # (frames, bands): power
    floor: np.ndarray  # (bands,): the power of steady noise
    own: np.ndarray  # (frames, bands): whether the power is more than leakage
    attack: np.ndarray  # (frames,): the steepest rise within 8 ms, in dB

    def lines(self, hidden: np.ndarray | float = 0) -> np.ndarray:
        """Return the spectral lines that stand out above the power `hidden`."""
        return _less(np.log(1 + self.power / (self.background + hidden)), _BROAD) * self.heard


def _telling_frames(rows: np.ndarray, hop: int) -> np.ndarray:
    """Mark (rows, frames) the stretches where each row most outweighs its noise and the others."""
    frames = np.arange(rows.shape[1] // hop - 2)
    if len(frames) <= _MOST_STRETCHES * _STRETCH:
        return np.ones((len(rows), len(frames)), bool)
    # A difference over three samples passes the vowels, and no rumble.
    vowels = ((row[3:] - row[:-3])[: len(frames) * hop].reshape(-1, hop) for row in rows)
    energy = np.array([_dot(part, part) for part in vowels], float)
    noise = _floor(energy.T) + 1e-4 * energy.mean(axis=1) + _TINY
    # The logarithm, and the least within 80 ms, rank quiet talk above loud bangs.
    lead = np.log1p(energy / (energy.sum(axis=0) - energy + noise[:, None]))
    stretches = np.add.reduceat(-_largest(-lead.T, -2, 2), frames[::_STRETCH])
    stretches += _largest(stretches, -1, 1)  # a phrase may spill into the next
    ranks = np.argsort(np.argsort(-stretches, axis=0), axis=0)
    return (ranks < _MOST_STRETCHES)[frames // _STRETCH].T


def _evidence_in(rows: np.ndarray, hop: int, count: int | None) -> list[float]:
    telling = _telling_frames(rows, hop)
    frames = np.flatnonzero(telling.any(axis=0))
    window, size = np.hanning(3 * hop).astype(np.float32), fourier.size_from(4 * hop)

    def listen(index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        pieces = sliding_window_view(rows[index], 3 * hop)[::hop][frames]
        chosen = telling[index, frames]
        power = np.abs(fourier.rfft(pieces * window, size)[:, :_BINS]) ** 2
        power = np.pad(power, ((0, 0), (0, _BINS - power.shape[1])))  # for rates under 8 kHz
        attack = _attack(pieces[chosen, hop : 2 * hop + 1])
        return power[chosen], _mean(power @ _TO_BANDS, 1), attack

    spectra, all_bands, attacks = zip(*threads.for_each(listen, range(len(rows))), strict=True)

    def judge(index: int) -> float:
        chosen = telling[index, frames]
        others = [bands[chosen] for bands in all_bands]
        bands = others.pop(index)
        own = _own(bands, np.max([0 * bands, *others], axis=0))
        # Where two stretches meet, the change is not the sound's.
        own[_largest(np.diff(frames[chosen], prepend=frames[chosen][0]) > 1, -2, 2)] = False
        floor = _floor(bands) + 1e-8 * bands.max() + _TINY
        background = (0.1 * bands + floor + 1e-4 * bands.max(axis=1, keepdims=True)) @ _TO_BINS
        heard = (own * (1 - 1.5 * floor / np.maximum(bands, 1.5 * floor))) @ _TO_BINS
        sound = _Sound(spectra[index], background, heard, bands, floor, own, attacks[index])
        return _evidence(sound)

    return threads.for_each(judge, range(len(rows))[:count])


def _attack(hops: np.ndarray) -> np.ndarray:
    """Return the most decibels by which half of each hop exceeds the two halves before it."""
    half = (hops.shape[1] - 1) // 2
    slopes = np.diff(hops[:, : 2 * half + 1]).reshape(-1, half)
    level = 10 * np.log10(_dot(slopes, slopes) + _TINY)
    return (level - _largest(level, -2, -1)).reshape(-1, 2).max(axis=1)


def _own(bands: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """Return where a row is the loudest, or far louder than the others' usual leakage."""
    for frames in (1, 2, 4, 8):  # their reverberation leaks too
        rivals = np.maximum(rivals, 0.75**frames * _later(rivals, -frames))
    # Steady leakage is part of the row's floor, but what lies 25 dB under it is a mask's residue.
    rivals = np.maximum(0.003 * rivals, rivals - 2 * _floor(rivals))
    leakage = _dot(bands.T, rivals.T) / (_dot(rivals.T, rivals.T) + _TINY)
    return bands >= np.minimum(1, 40 * leakage) * rivals


def _evidence(sound: _Sound) -> float:
    """Return how much the best passage shows of a voice, where one is enough."""
    lines, past = sound.lines(), _largest(sound.power, -13, -3)
    exposed = sound.heard.mean(axis=1)  # the part of the spectrum that noise does not cover
    blow = _largest(sound.attack, -4, 4)

    # Partials that were there before, or will be again, belong to notes or to the room.
    fleeting = sound.lines(np.maximum(past, _largest(sound.power, 7, 13)))
    chance = 0.02 + 0.065 * exposed
    glide = np.maximum(0, _glide(fleeting) - chance) * ~_recurring(lines) * (blow < 20)

    # New notes move energy between bands too. With one pitch throughout, only formants can.
    one_pitch = _one_pitch(sound.lines(past))
    movement = np.maximum(0, _movement(sound) * np.where(one_pitch, 3, 1) - 0.1)
    movement *= np.where(one_pitch, 1, 1 - _held(lines)) * (blow < 12)

    own_share = _dot(sound.bands, sound.own) / (sound.bands.sum(axis=1) + _TINY)
    # A voice that barely clears the noise cannot show as much.
    weight = _mean(own_share, 4) / np.sqrt(0.1 + _mean(exposed, _STRETCH // 2))
    total = np.cumsum(np.append(0, weight * (glide + _MOVEMENT_WORTH * movement) - _FORGETTING))
    evidence = float(np.max(total - np.minimum.accumulate(total)))
    # Less is asked of a row that makes only half a second of sound in all.
    evidence *= 1 + 2 * np.exp(-exposed.sum() / (_STRETCH / 2))
    return max(evidence, _unsteadiness(sound)) if len(lines) < _TOO_BRIEF else evidence


def _glide(lines: np.ndarray) -> np.ndarray:
    """Return how much better lines match those 32 ms on when all are shifted, by 1.6 to 6.4%."""
    below, above = lines.take(_BELOW, axis=1), lines.take(_BELOW + 1, axis=1)
    now = _unit(below * _SHARES[0] + above * _SHARES[1], 15)
    then = _later(now, 2)
    up = np.array([_dot(now[:, :-n], then[:, n:]) for n in range(2, 9)])
    down = np.array([_dot(now[:, n:], then[:, :-n]) for n in range(2, 9)])
    lead = np.minimum(np.abs(up - down), np.maximum(up, down) - _dot(now, then))
    return lead.max(axis=0)


def _recurring(lines: np.ndarray) -> np.ndarray:
    """Return where the lines are back in place after one turn of a vibrato, of 5 to 7 Hz."""
    lines, recurring = _unit(lines, 15), np.zeros(len(lines), bool)
    for lag in range(9, 14):
        alike = _dot(lines[:-lag], lines[lag:]) > 0.7
        recurring[:-lag] |= alike
        recurring[lag:] |= alike
    return _largest(recurring, -1, 1)


def _movement(sound: _Sound) -> np.ndarray:
    """Return the decibels that some bands gain within 64 ms while others lose as many."""
    wide = _mean(sound.bands.T, 1).T  # too wide to show harmonics
    level = 10 * np.log10(wide + sound.floor + 1e-3 * _largest(wide.max(axis=1), -7, 7)[:, None])
    change = (_later(level, 2) - _later(level, -2)) * _later(sound.own, 2) * _later(sound.own, -2)
    gained, lost = (np.maximum(0, way - 2).mean(axis=1) for way in (change, -change))
    return np.minimum(gained, lost)


def _held(lines: np.ndarray) -> np.ndarray:
    """Return from 0 to 1 how surely the lines stay put for an eighth of a second, as notes do."""
    sharp = _unit(_less(lines, _CLOSE), 5)
    return np.clip(_mean(_dot(_later(sharp, -4), _later(sharp, 4)), 7) / 0.15, 0, 1)


def _one_pitch(onsets: np.ndarray) -> np.ndarray:
    """Return where all that starts within a second has the same pitch, of 80 to 300 Hz."""
    half = _STRETCH // 2
    halves = np.add.reduceat(_unit(_less(onsets, _CLOSE), 5), np.arange(0, len(onsets), half))
    first, second = halves[:-1], halves[1:]
    comb = _unit(first + second, 10)
    regular = np.max([_dot(comb[:, n:], comb[:, :-n]) for n in range(5, 20)], axis=0) > 0.6
    found = regular & (_dot(_unit(first, 5), _unit(second, 5)) > 0.3)
    return np.repeat(np.append(found, False) | np.append(False, found), half)[: len(onsets)]


def _unsteadiness(sound: _Sound) -> float:
    """Return how far the level rises above its floor, where one is more than noise does."""
    rise = np.sum(sound.own * np.log10(np.maximum(1, sound.bands / sound.floor)), axis=1)
    return float(10 * rise.max() / len(sound.floor) / 4)
