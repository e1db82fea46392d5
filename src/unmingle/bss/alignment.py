"""Remedies for the permutation problem: they put the outputs of every bin in one order.

An order is an integer array (bins, outputs): order[f, n] is the output of bin f that belongs
to talker n. A cue scores each output against each talker, given the order so far.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Protocol

import numpy as np

from unmingle.core import fourier
from unmingle.scene import compass
from unmingle.scene.geometry import Array

_ROUNDS = 4


class Cue(Protocol):
    def first_order(self) -> np.ndarray:
        """Return an order found from scratch."""

    def scores(self, order: np.ndarray) -> np.ndarray:
        """Return how well outputs suit talkers, shaped (bins, outputs, talkers), at most one."""


def align(cues: Sequence[Cue], start: np.ndarray | None = None) -> np.ndarray:
    """Refine an order, by default the first cue's, with all of the cues together."""
    order = cues[0].first_order() if start is None else start
    for _ in range(_ROUNDS):
        order, before = best_orders(np.sum([cue.scores(order) for cue in cues], axis=0)), order
        if np.mean(order != before) < 0.002:
            break
    # Name the talkers so that most bins stay as they were.
    votes = np.sum(order[:, :, None] == np.arange(order.shape[1]), axis=0)
    return order[:, best_orders(votes)]


def best_orders(scores: np.ndarray) -> np.ndarray:
    """Return orders (..., outputs) that no swap improves, given scores[..., output, talker]."""
    count = scores.shape[-1]
    table = list(np.moveaxis(scores.reshape(-1, count, count), 0, -1).copy())
    orders = [np.full(table[0].shape[-1], n) for n in range(count)]
    for _ in range(count - 1):
        for a, b in combinations(range(count), 2):
            swap = table[a][b] + table[b][a] > table[a][a] + table[b][b]
            for rows in (table, orders):
                rows[a], rows[b] = (
                    np.where(swap, rows[b], rows[a]),
                    np.where(swap, rows[a], rows[b]),
                )
    return np.stack(orders, axis=-1).reshape(scores.shape[:-1])


def extended(order: np.ndarray, bins: int) -> np.ndarray:
    """Add bins that stay as they are."""
    return np.vstack([order, np.tile(np.arange(order.shape[1]), (bins - len(order), 1))])


def reordered(array: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Apply an order to an array shaped (bins, outputs, ...)."""
    return array[np.arange(len(order))[:, None], order]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def _selectors(orders: np.ndarray) -> np.ndarray:
    """Turn orders (groups, bins, outputs) into matrices that sum each talker's rows over bins."""
    groups, _, count = orders.shape
    chosen = orders.swapaxes(1, 2)[..., None] == np.arange(count)
    return chosen.reshape(groups, count, -1).astype(np.float32)


class Envelopes:
    """A talker is active at the same times in all bins (Sawada, Araki and Makino 2007).

    The envelopes are each output's share of its bin's power, which it takes over from `shares`,
    shaped (bins, outputs, frames).
    """

    _STARTS, _START_BINS, _START_ROUNDS = 8, 256, 6
    # A bin is matched with its own band and those nearby, and less so with the whole spectrum.
    _BANDS, _REACH, _OVERALL_WEIGHT = 64, 2, 0.5
    _SEAM_MARGIN = 0.3  # the gain in correlation that justifies swapping a whole band

    def __init__(self, shares: np.ndarray) -> None:
        shares -= shares.mean(axis=2, keepdims=True)
        shares *= 1 / (np.sqrt(np.vecdot(shares, shares))[..., None] + 1e-6)
        self._features = shares

    def first_order(self) -> np.ndarray:
        """Cluster a sample of the bins around one pattern for each talker, from several starts."""
        features, count = self._features, self._features.shape[1]
        sample = features[:: -(-len(features) // self._START_BINS)]
        rows = sample.reshape(-1, sample.shape[2])
        centres = np.stack([sample.sum(axis=0), *sample[:: -(-len(sample) // self._STARTS)]])
        for _ in range(self._START_ROUNDS):
            scores = rows @ _unit(centres).reshape(-1, rows.shape[1]).T
            orders = best_orders(
                scores.reshape(len(sample), count, -1, count).transpose(2, 0, 1, 3)
            )
            centres = (_selectors(orders).reshape(-1, len(rows)) @ rows).reshape(centres.shape)
        best = _unit(centres[np.linalg.norm(centres, axis=-1).sum(axis=-1).argmax()])
        scores = features.reshape(-1, rows.shape[1]) @ best.T
        return self._mended(best_orders(scores.reshape(-1, count, count)))

    def _band_sums(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the features grouped in bands, and each talker's sum in each band."""
        bins, count, frames = self._features.shape
        width = max(1, bins // self._BANDS)
        whole = bins - bins % width
        banded = self._features[:whole].reshape(-1, width * count, frames)
        return banded, _selectors(order[:whole].reshape(-1, width, count)) @ banded

    def _mended(self, order: np.ndarray) -> np.ndarray:
        """Undo swaps of a whole upper band, where the bands on both sides of the seam say so.

        In a short recording, one talker's hisses can happen to follow the other's vowels.
        """
        for _ in range(3):
            banded, sums = self._band_sums(order)
            steps = np.arange(len(sums)) - np.arange(1, len(sums))[:, None] + 0.5
            nearness = np.exp(-np.abs(steps) / self._REACH, dtype=np.float32)
            below, above = (
                _unit(
                    ((nearness * side) @ sums.reshape(len(sums), -1)).reshape(-1, *sums.shape[1:])
                )
                for side in (steps < 0, steps > 0)
            )
            scores = above @ below.mT
            swaps = best_orders(scores)
            gains = np.einsum("snn->s", reordered(scores, swaps) - scores)
            if not len(gains) or gains.max() < self._SEAM_MARGIN:
                break
            seam = (gains.argmax() + 1) * banded.shape[1] // order.shape[1]
            order[seam:] = order[seam:, swaps[gains.argmax()]]
        return order

    def scores(self, order: np.ndarray) -> np.ndarray:
        (banded, sums), count = self._band_sums(order), order.shape[1]
        whole = banded.shape[0] * banded.shape[1] // count  # the rest use the last band
        gaps = np.abs(np.arange(len(sums))[:, None] - np.arange(len(sums)))
        near = np.exp(-gaps / self._REACH, dtype=np.float32) @ sums.reshape(len(sums), -1)
        centres = _unit(near.reshape(sums.shape)) + self._OVERALL_WEIGHT * _unit(sums.sum(axis=0))
        centres = _unit(centres).swapaxes(1, 2)
        scores = (banded @ centres).reshape(whole, count, count)
        return np.concatenate([scores, self._features[whole:] @ centres[-1]])


class Smoothness:
    """In the right order the mixing filters are short, so their spectra are smooth.

    Each output's phase differences between microphones are cut to `taps` lags either way,
    and each bin is matched with what is left.
    """

    _MOST_PAIRS = 12

    def __init__(self, mixing: np.ndarray, taps: int) -> None:
        pairs = sorted(combinations(range(mixing.shape[1]), 2), key=lambda pair: pair[1] - pair[0])
        first, second = np.array(pairs[: self._MOST_PAIRS]).T
        vectors = _unit(mixing.swapaxes(1, 2))
        self._features = _unit(vectors[..., first] * vectors[..., second].conj())
        self._size = max(2, 2 * len(mixing) - 2)
        lags = np.abs(np.fft.fftfreq(self._size, 1 / self._size))
        self._window = np.maximum(0, 1 - lags / taps, dtype=np.float32)[:, None, None]
        self._span = max(1, self._size // (2 * taps))  # bins over which the spectra stay alike

    def first_order(self) -> np.ndarray:
        """Join ever wider runs of bins, each time in the order that makes the seam smoothest."""
        bins, count, _ = self._features.shape
        order, width = np.tile(np.arange(count), (bins, 1)), 1
        while width < bins:
            seams, reach = np.arange(width, bins, 2 * width), np.arange(min(width, self._span))
            features = reordered(self._features, order)
            below = features[seams[:, None] - 1 - reach].sum(axis=1)
            above = features[np.minimum(seams[:, None] + reach, bins - 1)].sum(axis=1)
            swaps = best_orders((above @ below.conj().swapaxes(1, 2)).real)
            upper = np.flatnonzero(np.arange(bins) // width % 2)
            order[upper] = reordered(order[upper], swaps[upper // (2 * width)])
            width *= 2
        return order

    def scores(self, order: np.ndarray) -> np.ndarray:
        filters = fourier.irfft(reordered(self._features, order), self._size, axis=0)
        smooth = fourier.rfft(filters * self._window, axis=0)[: len(order)]
        return np.einsum("fnp,fkp->fnk", self._features, smooth.conj()).real


class Directions:
    """A talker stands in the same direction in all bins (Kurita et al. 2000)."""

    def __init__(self, mixing: np.ndarray, array: Array, rate: float) -> None:
        self._mixing, self._array, self._rate = mixing, array, rate
        self._frequencies = compass.frequencies_of(len(mixing), rate)

    def first_order(self) -> np.ndarray:
        count = self._mixing.shape[2]
        azimuths = compass.talkers_in(self._mixing, self._array, self._rate, count)
        return best_orders(self._agreement(azimuths))

    def scores(self, order: np.ndarray) -> np.ndarray:
        mixing = reordered(self._mixing.swapaxes(1, 2), order).swapaxes(1, 2)
        return self._agreement(compass.likeliest(mixing, self._array, self._rate))

    def _agreement(self, azimuths: np.ndarray) -> np.ndarray:
        return compass.Compass(self._frequencies, self._array, azimuths).agreement(self._mixing)
