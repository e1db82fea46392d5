"""When each separated talker speaks.

In each band, a track whose talker is silent still has power: a share of every other track's,
steady noise, and its own sound smeared in time. Speech is what these fail to explain. The
shares and the turns are fitted alternately, each given the other.

Powers are shaped (bands, tracks, frames).
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from unmingle.core import fourier, threads
from unmingle.scene.bands import band_powers

_HOP_SECONDS = 0.02
_EDGES = np.geomspace(500, 7900, 21) - 400  # of bands, in Hz
_SILENCE_DB = -70  # from the talkers' mean power
_CLICK_FRAMES = 2  # beside digital silence, whose frames straddle the cut
_MASKS_SAY = 0.3

# A track's sound lingers after it, by the room, and before it, by the separating filters.
_SMEAR_FRAMES, _AFTER_DB, _BEFORE_DB = 5, -12, -15
_AFTER_FADE, _BEFORE_FADE, _LEAKAGE_FADE = 1.7, 2.7, 1.5  # dB a frame: 1.7 is an RT60 of 0.7 s
# The least, first and greatest share of one track in another, in dB.
_LEAKAGE_DB = -30, -18, -3
# The same for the noise, from this percentile of the track's power.
_NOISE_DB, _NOISE_PERCENTILE = (-20, 0, 10), 10
_ROUNDS, _STEPS, _STEP_DB = 4, 2, 6

# Levels are logistic: with these scales in dB about what is explained, and about the usual speech.
_EXPLAINED_SCALE, _SPEECH_SCALE = 1.8, 7
_SPEECH_DB = -15  # the usual speech, from the talker's mean power
# That mean is at least this far above what is explained, or noise could pass for a soft voice.
_AUDIBLE_DB = 5
# The odds that a band says nothing of the talker; and an excess beyond which it says no more.
_BLANK, _SUREST_DB = 0.15, 24
# Log odds against speech in a frame, and against starting or stopping, on the scale of one band.
_DOUBT, _CHANGE = 0.125, 2.5

# Words begin and end too softly to be found.
_MARGINS = -0.03, 0.05
# A turn goes on through a breath, and through a word that was drowned.
_SHORTEST_PAUSE = 1.0
_SHORTEST_TURN = 0.2  # no word is shorter


def turns_of(
    signals: np.ndarray, rate: float, count: int | None = None, masks: np.ndarray | None = None
) -> list[list[tuple[float, float]]]:
    """Return (start, end) times in seconds for each of the first `count` tracks, the talkers'.

    The other tracks only help to explain what has leaked into those. `masks` are the same tracks
    from short frames: they leak more but smear less, and speech is what both hold.
    """
    count, hop = len(signals[:count]), round(_HOP_SECONDS * rate)
    if not signals[:count].any():
        return [[] for _ in range(count)]
    everyone, powers = [], _powers(signals, hop, rate)
    if masks is not None and masks.any():
        powers = powers ** (1 - _MASKS_SAY) * _powers(masks, hop, rate) ** _MASKS_SAY
    for marks in _speaking(powers, count):
        edges = np.flatnonzero(np.diff(marks, prepend=False, append=False)) * hop / rate
        spans = edges.reshape(-1, 2) + _MARGINS
        turns = bridged(spans.clip(0, signals.shape[1] / rate))
        everyone.append([(start, end) for start, end in turns if end - start >= _SHORTEST_TURN])
    return everyone


def bridged(spans: ArrayLike) -> list[tuple[float, float]]:
    """Join spans (start, end) that overlap or have only a short pause between them."""
    starts, ends = np.sort(np.reshape(spans, (-1, 2)), axis=0).T
    pauses = np.flatnonzero(starts[1:] - ends[:-1] < _SHORTEST_PAUSE)
    starts, ends = np.delete(starts, pauses + 1), np.delete(ends, pauses)
    return list(zip(starts.round(2).tolist(), ends.round(2).tolist(), strict=True))


def _ratio(decibels: float) -> float:
    return 10 ** (decibels / 10)


def _powers(signals: np.ndarray, hop: int, rate: float) -> np.ndarray:
    """Return the powers in frames that are centred on each hop."""
    size, frames = fourier.size_from(2 * hop), -(-signals.shape[1] // hop)
    peak = max(signals.max(), -signals.min())

    def measured(n: int) -> np.ndarray:
        padded = np.pad(signals[n] / peak, ((size - hop) // 2, size)).astype("f4", copy=False)
        return band_powers(padded, rate, size, hop, _EDGES)[:, :frames]

    return np.stack(threads.for_each(measured, range(len(signals))), axis=1)


def _lingering(powers: np.ndarray, fade: float) -> np.ndarray:
    """Return the powers with no fall faster than `fade` dB a frame."""
    slope = np.arange(powers.shape[-1]) * np.log(_ratio(fade))
    held = np.maximum.accumulate(np.log(powers) + slope, axis=-1)
    return np.exp(held - slope, dtype=np.float32)


def _smear(powers: np.ndarray) -> np.ndarray:
    """Return the power that each track owes to its own earlier and later sound."""
    smear, lag = np.zeros_like(powers), _SMEAR_FRAMES
    for way, level, fade in (1, _AFTER_DB, _AFTER_FADE), (-1, _BEFORE_DB, _BEFORE_FADE):
        smear[..., ::way][..., lag:] += (
            _ratio(level) * _lingering(powers[..., ::way], fade)[..., :-lag]
        )
    return smear


def _share_limits(own: np.ndarray, heard: np.ndarray, tracks: int) -> np.ndarray:
    """Return the least, first and greatest shares: (3, bands, talkers, tracks and the noise)."""
    bands, talkers, _ = own.shape
    limits = np.ones((3, bands, talkers, tracks + 1), np.float32)
    for talker in np.flatnonzero(heard.any(axis=1)):
        floor = np.percentile(own[:, talker, heard[talker]], _NOISE_PERCENTILE, axis=1)
        limits[..., talker, -1] = floor
    for limit, leakage, noise in zip(limits, _LEAKAGE_DB, _NOISE_DB, strict=True):
        limit[..., :-1] = _ratio(leakage) * (1 - np.eye(talkers, tracks))
        limit[..., -1] *= _ratio(noise)
    return limits


def _evidence(
    own: np.ndarray, explained: np.ndarray, speaking: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's log odds of speech, and each band's chance that speech is on top.

    A band holds the greater of the speech and what is explained. So where leakage would cover
    the talker's usual speech, the band is evidence neither way.
    """
    weights = (speaking / (speaking.sum(axis=1, keepdims=True) + 1)).astype(np.float32)
    audible = _ratio(_AUDIBLE_DB) * explained.mean(axis=2)
    usual = np.maximum(np.vecdot(own, weights), audible)[..., None]
    per_db = 10 / float(np.log(10))
    covered = 1 / (1 + (_ratio(_SPEECH_DB) * usual / own) ** (per_db / _SPEECH_SCALE))
    excess = np.minimum(own / explained, _ratio(_SUREST_DB)) ** (per_db / _EXPLAINED_SCALE)
    on_top = _EXPLAINED_SCALE / _SPEECH_SCALE * (1 - covered) * (1 + excess)
    return np.log(_BLANK + covered * (1 + on_top)).mean(axis=0) - _DOUBT, on_top / (1 + on_top)


def _carried(odds: np.ndarray) -> np.ndarray:
    """Return what the frames so far say of the next: a running sum, held within `_CHANGE`.

    Any stretch of frames shifts that sum and clips it, so stretches can be joined in pairs.
    """
    shift, bounds, span = odds.copy(), np.multiply.outer([-_CHANGE, _CHANGE], np.ones_like(odds)), 1
    while span < odds.shape[-1] and (bounds[0, ..., span:] < bounds[1, ..., span:]).any():
        earlier = bounds[..., :-span] + shift[..., span:]
        bounds[..., span:] = earlier.clip(*bounds[..., span:])
        shift[..., span:] += shift[..., :-span]
        span *= 2
    return shift.clip(*bounds)


def _likeliest(odds: np.ndarray) -> np.ndarray:
    """Return each row's best path through speech and silence: Viterbi's, for two states."""
    total = odds.copy()
    for way in 1, -1:
        total[:, ::way][:, 1:] += _carried(odds[:, ::way])[:, :-1]
    return total > 0


def _speaking(powers: np.ndarray, count: int) -> np.ndarray:
    """Return whether each talker speaks in each frame."""
    # Digital silence says nothing of the noise, and the click at its edge is no speech.
    sounding = np.pad(powers[:, :count].max(axis=0) > 0, [(0, 0), (_CLICK_FRAMES,) * 2], "edge")
    speaking = heard = sliding_window_view(sounding, 2 * _CLICK_FRAMES + 1, axis=1).min(axis=2)
    powers = powers / (powers[:, :count].mean() + 1e-20) + _ratio(_SILENCE_DB)
    own, steady = powers[:, :count], np.ones_like(powers[:, :1])
    causes, smear = np.hstack([_lingering(powers, _LEAKAGE_FADE), steady]), _smear(own)
    least, shares, greatest = _share_limits(own, heard, powers.shape[1])
    for rounds_left in range(_ROUNDS, -1, -1):
        odds, on_top = _evidence(own, shares @ causes + smear, speaking)
        speaking = _likeliest(np.where(heard, odds, -_CHANGE))
        bare = heard * (1 - speaking * on_top)
        for _ in range(_STEPS if rounds_left else 0):
            # A bare band pulls the shares either way; one under speech only keeps them below it.
            explained = shares @ causes + smear
            above = 1 / (1 + (explained / own) ** 2)
            pulls = (bare * above - heard * (1 - above)) / explained @ causes.mT
            steps = pulls / (bare / explained @ causes.mT + 1e-9)
            shares = np.clip(shares * _ratio(_STEP_DB) ** steps.clip(-2, 2), least, greatest)
    return speaking
