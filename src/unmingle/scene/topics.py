"""Shares onsets out among sources, as a topic model shares words.

A frame draws on a few sources, and the onsets of one source in one bin point the same way. Each
onset is predicted only from other frames and other bins, so a needless source gains nothing. That
makes the likelihood a fair test of how many there are. A copy of a frame is not another frame: its
echoes bend its direction in just the same way.
"""

from functools import partial

import numpy as np

from unmingle.core import threads
from unmingle.scene.onsets import Onsets

GROUP = 96  # onsets of about one frequency that are compared with each other
_NEAR = 1  # frames this close share their sources
_SYLLABLE = 16  # frames this close are alike for free
# A source counts as having so many more onsets in each group, from all directions.
_VAGUE = 10
_SPREAD = 0.5  # the onsets that each frame is taken to have besides its own
_FEW = 20  # onsets, added to a source's when its worth is judged
_PAIRS_AT_ONCE = 200_000


def _unit(vectors: np.ndarray) -> np.ndarray:
    # A float32 length below 1e-19 rounds to zero.
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-18)


def _levelled(vectors: np.ndarray) -> np.ndarray:
    """Return the directions of (groups, onsets, channels), less the channels' gains."""
    directions = _unit(vectors)
    return _unit(directions / (np.sqrt(np.mean(np.abs(directions) ** 2, axis=(0, 1))) + 1e-9))


def _likeness(directions: np.ndarray) -> np.ndarray:
    """Compare the directions within each group."""
    _, size, channels = directions.shape
    # Whitening spreads out directions that a small array sees as nearly alike.
    spread = directions.mT @ directions.conj() / size
    whitening = np.linalg.inv(np.linalg.cholesky(spread + 0.01 / channels * np.eye(channels)))
    directions = _unit(directions @ whitening.mT.astype(np.complex64))
    likeness = np.abs(directions @ directions.conj().mT)
    for _ in range(3):
        likeness *= likeness
    return likeness + 0.02


def _gaps(frames: np.ndarray) -> np.ndarray:
    return np.abs(frames[:, :, None] - frames[:, None])


class Topics:
    """A model of some onsets. "Shares" are shaped (groups, onsets, sources), and add up to one."""

    def __init__(self, onsets: Onsets) -> None:
        size = min(len(onsets), max(GROUP, len(onsets) // (1 + np.ptp(onsets.bins))))
        order = np.random.default_rng(0).permutation(len(onsets))[: len(onsets) // size * size]
        self.order = order[np.argsort(onsets.bins[order], kind="stable")].reshape(-1, size)
        self.frames, directions = onsets.frames[self.order], _levelled(onsets.vectors[self.order])
        self._near, self._apart, self._kernel = np.empty((3, *self.order.shape, size), np.float32)

        def compare(groups: slice) -> None:
            gaps, apart = _gaps(self.frames[groups].astype(np.int32)), self._apart[groups]
            self._near[groups], apart[:] = gaps <= _NEAR, gaps > _SYLLABLE
            if np.isfinite(firsts := onsets.firsts[self.order[groups]]).any():
                apart[_gaps(firsts) <= _SYLLABLE] = 0
            ones = np.ones((size, 1), np.float32)
            kernel = _likeness(directions[groups]) * apart
            np.multiply(kernel, apart @ ones / (kernel @ ones + 1e-9), out=self._kernel[groups])

        threads.for_each(compare, threads.even_parts(len(self.order), _PAIRS_AT_ONCE / size**2))

    def by_frame(self, values: np.ndarray) -> np.ndarray:
        """Sum over the onsets near each frame: (frames, sources)."""
        columns, length = values.reshape(self.frames.size, -1).T, self.frames.max() + 1
        sums = np.zeros((length + 2 * _NEAR, len(columns)), np.float32)
        sums[_NEAR:-_NEAR].T[:] = [np.bincount(self.frames.ravel(), each) for each in columns]
        return sum((sums[n : n + length] for n in range(1, 2 * _NEAR + 1)), sums[:length])

    def first_shares(self, count: int) -> np.ndarray:
        """Cluster the frames by k-means, on the leading eigenvectors of their likeness."""
        excess = self._kernel - self._apart
        sizes = np.sqrt(self.by_frame(np.ones((*self.frames.shape, 1))) + 10)
        vectors = np.random.default_rng(0).standard_normal((len(sizes), count + 2), np.float32)
        for _ in range(8):
            basis = np.linalg.qr(vectors).Q
            vectors = self.by_frame(excess @ (basis / sizes).take(self.frames, axis=0)) / sizes
        values, axes = np.linalg.eigh(basis.T @ vectors + vectors.T @ basis)
        points = basis @ axes * values.clip(0)
        lengths, points = np.linalg.norm(points, axis=1), _unit(points)
        clear = points[lengths >= np.percentile(lengths[self.frames], 30)]
        centres = clear[:1]
        for _ in range(count - 1):
            centres = np.vstack([centres, clear[(clear @ centres.T).max(axis=1).argmin()]])
        for _ in range(10):
            centres = _unit(
                ((clear @ centres.T).argmax(axis=1) == np.arange(count)[:, None]) @ clear
            )
        return _shares(np.exp(6 * points @ centres.T)[self.frames])

    def _evidence(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each onset's priors, its likeness with each source's onsets, and their number."""
        priors, (alike, counts) = threads.together(
            partial(self._priors, shares), lambda: (self._kernel @ shares, self._apart @ shares)
        )
        return priors, alike, counts

    def _priors(self, shares: np.ndarray) -> np.ndarray:
        totals = np.ones(self.frames.size, np.float32) @ shares.reshape(self.frames.size, -1)
        priors = self.by_frame(shares).take(self.frames, axis=0) - self._near @ shares
        return _shares(np.maximum(priors, 0) + (_SPREAD * totals / self.frames.size + 1e-6))

    def refined(self, shares: np.ndarray, steps: int) -> tuple[np.ndarray, float]:
        """Return better shares, and the log likelihood of those before the last step."""
        for _ in range(steps):
            priors, alike, counts = self._evidence(shares)
            joint = priors * (alike + _VAGUE) / (counts + _VAGUE)
            shares = _shares(joint)
        return shares, float(np.log(joint.sum(axis=2)).sum())

    def merging_costs(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the log likelihood lost by merging each pair, its `stakes`, and what there is."""
        count = shares.shape[2]
        priors, alike, counts = (
            each.reshape(-1, count).T.copy() for each in self._evidence(shares)
        )
        joint = priors * (alike + _VAGUE) / (counts + _VAGUE)
        total, losses = joint.sum(axis=0), np.full((count, count), np.inf)
        for n in range(count - 1):
            merged = (priors[n] + priors[n + 1 :]) * (alike[n] + _VAGUE + alike[n + 1 :])
            merged /= counts[n] + _VAGUE + counts[n + 1 :]
            merged += total - joint[n] - joint[n + 1 :]
            losses[n, n + 1 :] = -np.log(merged.clip(1e-6) / total).sum(axis=1)
        masses = shares.reshape(-1, count).sum(axis=0) + 1e-9
        stakes = np.outer(masses, masses) / np.add.outer(masses, masses) + _FEW
        return losses / stakes, stakes, float(np.log(total).sum())


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / (weights @ np.ones((weights.shape[-1], 1), np.float32))
