"""Checks an array against a recording, before anybody is separated.

Onsets are grouped by where they come from, which needs no geometry. Each group gives one
cross-correlation for each pair of microphones. Under the right array and polarities, one position
reaches the peaks of them all.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unmingle.core import fourier
from unmingle.core.errors import WrongGeometry
from unmingle.core.stft import OVERLAP, Stft, frame_length
from unmingle.scene.geometry import Array
from unmingle.scene.locating import direct_stft, freshness

_BAND = (150, 5000)  # Hz
_MOST_EVENTS, _MOST_SOURCES, _FEWEST_EVENTS = 160, 6, 4
_MOST_PAIRS = 32
_UPSAMPLING = 8
# A source is clear if its correlations peak this high, and this many times what chance spreads.
_CLEAR, _SIGNIFICANT = 0.3, 7
# The share of the peaks' height that the array must explain: well for half of the sources, and
# roughly for all but a few.
_WELL, _ROUGHLY, _MISFITS = 0.85, 0.7, 2
# Delays may be off by this share of a pair's spacing: rulers, temperature, casings and our grid.
_SLACK = 0.1
# People sit among the microphones of an array wider than this, in metres.
_COMPACT = 0.5
_OVERHEAD = np.cos(np.radians(78))
_SAME_DELAY = 6e-5  # seconds
# Bass is in phase at microphones under a sixth of a wavelength apart, wherever it comes from.
_BASS, _NEAR_WAVES, _BASS_SECONDS, _BASS_FRAMES = (90, 600), 1 / 6, 0.064, 400
_IN_PHASE = 0.5


@dataclass(frozen=True)
class _Sources:
    """The cross-correlations (sources, pairs, lags) of the sources that are heard clearly."""

    correlations: np.ndarray
    lags: np.ndarray  # seconds, evenly spaced
    first: np.ndarray  # each pair's channels
    second: np.ndarray


def _pairs(channels: int) -> tuple[np.ndarray, np.ndarray]:
    """Return all pairs, or for many channels a chain through them all and a sample of the rest."""
    first, second = np.triu_indices(channels, 1)
    chosen = (second == first + 1) | (np.arange(len(first)) % -(-len(first) // _MOST_PAIRS) == 0)
    return first[chosen], second[chosen]


def _spectra(audio: np.ndarray, starts: np.ndarray, stft: Stft, band: slice) -> np.ndarray:
    """Return the spectra (frames, channels, bins) of the frames at `starts`."""
    frames = sliding_window_view(audio, stft.size, axis=1).swapaxes(0, 1)[starts]
    return fourier.rfft(frames * stft.window)[..., band]


def _groups(events: np.ndarray) -> np.ndarray:
    """Return which events (events, features) are alike, as memberships (groups, events)."""
    likeness = events @ events.T
    norms = np.sqrt(likeness.diagonal()) + 1e-30
    likeness /= np.outer(norms, norms)
    np.fill_diagonal(likeness, 0)
    free, groups = np.ones(len(events), bool), list[np.ndarray]()
    while len(groups) < _MOST_SOURCES and free.sum() >= _FEWEST_EVENTS:
        among = likeness * np.outer(free, free)
        seed = np.sum(among.clip(0) ** 2, axis=1).argmax()
        core = np.append(among[seed].argsort()[1 - _FEWEST_EVENTS :], seed)
        fits = among[core].mean(axis=0)
        members = free & (fits >= 0.7 * fits[core].mean())
        members[core] = True
        groups.append(members)
        free &= ~members
    return np.array(groups, np.float32).reshape(-1, len(events))


def _sources(audio: np.ndarray, rate: float, array: Array) -> _Sources | None:
    stft = direct_stft(rate, array)
    band = slice(*(round(min(edge / rate, 0.45) * stft.size) for edge in _BAND))
    fresh = freshness(np.abs(stft.analyse(audio[:1]).filtered()[band, 0]) ** 2).T ** 2
    fresh = fresh[OVERLAP - 1 : audio.shape[1] // stft.hop]  # frames that lie wholly inside
    strength = np.pad(fresh.sum(axis=1), 1)
    peaks = np.flatnonzero((strength[1:-1] > strength[:-2]) & (strength[1:-1] >= strength[2:]))
    if len(peaks) < 2 * _FEWEST_EVENTS:
        return None
    peaks = peaks[strength[peaks + 1].argsort()[-_MOST_EVENTS:]]
    phases, weights = np.sign(_spectra(audio, peaks * stft.hop, stft, band)), fresh[peaks]
    first, second = _pairs(len(audio))
    crosses = np.ascontiguousarray(phases[:, first] * phases[:, second].conj() * weights[:, None])
    groups = _groups(crosses.reshape(len(peaks), -1).view(np.float32))
    total = groups @ weights.sum(axis=1)
    pooled = np.tensordot(groups / total[:, None], crosses, 1)
    size = 2 * _UPSAMPLING * fourier.size_from(band.stop)
    correlations = fourier.irfft(np.pad(pooled, [(0, 0), (0, 0), (band.start, 0)]), size)
    correlations = np.roll(correlations, size // 2, axis=2) * (size / 2)
    # A Hann window makes each bin's error about that of its neighbour too.
    chance = np.sqrt(groups @ np.sum(weights**2, axis=1)) / total
    heights = np.abs(correlations).max(axis=2).mean(axis=1)
    clear = heights > np.maximum(_CLEAR, _SIGNIFICANT * chance)
    lags = (np.arange(size) - size // 2) * stft.size / (size * rate)
    return _Sources(correlations[clear], lags, first, second) if clear.any() else None


def _bass_agreement(audio: np.ndarray, rate: float, spacing: float) -> np.ndarray:
    """Return how far each two channels are in phase, from -1 to 1, where `spacing` cannot matter.

    `spacing` is in seconds. The answer is zero if no bass is long enough for it.
    """
    stft = Stft(frame_length(_BASS_SECONDS, rate))
    edges = _BASS[0], min(_BASS[1], _NEAR_WAVES / spacing)
    band = slice(*(round(edge * stft.size / rate) for edge in edges))
    starts = np.arange(0, audio.shape[1] - stft.size, stft.size)
    if band.stop <= band.start or len(starts) < _FEWEST_EVENTS:
        return np.zeros((len(audio), len(audio)))
    spectra = _spectra(audio, starts[:: 1 + len(starts) // _BASS_FRAMES], stft, band)
    # The louder half, since microphones may share nothing in a pause.
    phases = np.sign(spectra[np.abs(spectra).sum(axis=(1, 2)).argsort()[len(spectra) // 2 :]])
    return np.mean(phases @ phases.conj().mT, axis=0).real / phases.shape[2]


def _likeliest_signs(sources: _Sources, bass: np.ndarray) -> np.ndarray:
    """Return signs that agree with the bass and with the correlations' highest peaks."""
    votes = np.zeros_like(bass)
    leads = sources.correlations.max(axis=2) + sources.correlations.min(axis=2)
    votes[sources.first, sources.second] = leads.mean(axis=0)
    leading = np.linalg.eigh(votes + votes.T + bass)[1][:, -1]
    return np.where(leading * leading[0] < 0, -1, 1)


def _arrivals(array: Array) -> np.ndarray:
    """Return when sound arrives (microphones, positions) from all around, near and far."""
    grid = np.meshgrid(
        np.arange(0, 360, 5.0),
        np.arange(0 if array.level else -90, 91, 10.0),
        array.aperture * np.array([1, 2, 100]),
    )
    return array.detours(*(each.ravel() for each in grid)) / array.speed_of_sound


def _explained(sources: _Sources, array: Array, signs: np.ndarray) -> np.ndarray:
    """Return the share of each source's peaks that one position explains, at the worst channel."""
    step, middle = sources.lags[1] - sources.lags[0], len(sources.lags) // 2
    arrivals, heights = _arrivals(array) / step, []
    for pair, (i, j) in enumerate(zip(sources.first, sources.second, strict=True)):
        longest = array.distances[i, j] / array.speed_of_sound / step
        slack, reach = 1 + round(_SLACK * longest), 1 + int(longest)
        near = sources.correlations[:, pair, middle - reach - slack : middle + reach + slack + 1]
        best = sliding_window_view(signs[i] * signs[j] * near, 2 * slack + 1, 1).max(axis=2)
        if array.aperture > _COMPACT:
            heights.append(best.max(axis=1, keepdims=True))
        else:
            heights.append(best[:, reach + np.rint(arrivals[i] - arrivals[j]).astype(int)])
    chosen = np.sum(heights, axis=0).argmax(axis=1)
    reached = np.array([each[np.arange(len(chosen)), chosen] for each in heights]).T
    members = np.eye(len(array))[sources.first] + np.eye(len(array))[sources.second]
    return np.min(reached @ members / (np.abs(sources.correlations).max(axis=2) @ members), axis=1)


def _all_overhead(sources: _Sources, array: Array) -> bool:
    """Whether different sources would all be right above the array: then it is far too large."""
    delays = sources.lags[np.abs(sources.correlations).argmax(axis=2)]
    longest = array.distances[sources.first, sources.second] / array.speed_of_sound
    steep = np.abs(delays).max(axis=1) < _OVERHEAD * longest.max()
    several = np.ptp(delays, axis=0).max() > _SAME_DELAY
    return bool(array.level and array.axis is None and steep.all() and several)


def polarities(audio: np.ndarray, rate: float, array: Array) -> np.ndarray | None:
    """Return the sign (+1 or -1, the first +1) by which each channel fits the array.

    The audio is (channels, samples), float32 at about unit level. None means too little evidence.

    Raises:
        WrongGeometry: The array cannot have made the recording, whatever the signs.
    """
    sources = _sources(audio, rate, array)
    if sources is None:
        return None
    upright = np.ones(len(array), int)
    bass = _bass_agreement(audio, rate, array.aperture / array.speed_of_sound)
    signs, explained = _likeliest_signs(sources, bass), _explained(sources, array, upright)
    if signs.min() < 0:
        flipped = _explained(sources, array, signs)
        if flipped.mean() > explained.mean():
            explained = flipped
        else:
            signs = upright
    # One misfit may be a group that mixes two talkers.
    misfits = np.mean(explained < _WELL) > 0.5 or np.sum(explained < _ROUGHLY) >= _MISFITS
    if misfits or _all_overhead(sources, array):
        raise WrongGeometry(
            "The delays between the channels are not ones that this array can produce. Check the "
            "array's size and units, and the channels' order; or leave the array out."
        )
    return signs


def check_device(audio: np.ndarray, rate: float, array: Array) -> None:
    """Refuse a device's recording (all its channels) whose microphones are on other channels.

    Some drivers rotate the channels. A ring then still fits its geometry, at wrong angles; the
    trace is a microphone on a playback channel, and a microphone's channel that is none.
    """
    if array.among is None or array.among[1] != len(audio) or array.among[0].stop == len(audio):
        return
    expected, channels = array.among
    agreement = np.abs(_bass_agreement(audio, rate, array.aperture / array.speed_of_sound))
    np.fill_diagonal(agreement, 0)
    best = np.sort(agreement[:, expected])[:, -2]  # the very best may be the twin of a playback
    hears = best > max(_IN_PHASE, 0.85 * np.median(best[expected]))
    if hears[expected].all() or not hears[expected.stop :].any():
        return
    rotations = (np.add(expected, shift) % channels for shift in range(channels))
    likeliest = max(rotations, key=lambda picked: hears[picked].sum())
    raise WrongGeometry(
        f"The channels seem rotated: channel {expected.stop + hears[expected.stop :].argmax() + 1} "
        f"is a microphone and channel {expected.start + hears[expected].argmin() + 1} is not, "
        "unlike on this device. List the microphones in order, probably "
        f"--channels {','.join(map(str, likeliest + 1))}."
    )
