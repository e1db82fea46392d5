"""Clustering of time-frequency points by their direction: the cACGMM and its priors."""

import numpy as np

from unmingle.bss import alignment
from unmingle.bss.models import per_frame
from unmingle.bss.whitening import Whitened
from unmingle.core import threads, tiles
from unmingle.core.tiles import Tiles
from unmingle.kernels.models.clusters import QUIET, Clusters
from unmingle.kernels.simd.lanes import LANES
from unmingle.scene.activity import Speaking

_LEAST_PRIOR = 1e-4
# A talker's activity is pooled over this many blocks either side: a kilohertz at 64 ms frames.
_REACH = 72 // LANES


class Mixture:
    """A source model whose classes share out each point of the spectra.

    Each bin starts with class weights of its own. After `align`, the weights vary in time and
    are shared by nearby bins, which holds the classes in one order. With `speaking`, they are
    given for each frame, or start from there.
    """

    def __init__(
        self,
        white: Whitened,
        classes: int,
        rng: np.random.Generator,
        speaking: Speaking | None = None,
    ) -> None:
        self._white, self._allowed = white, speaking and speaking.allowed
        self._learning = "bins" if speaking is None else "nothing" if speaking.certain else "frames"
        blocks, frames, channels = len(white.live), white.frames, white.channels
        self.state = Clusters(
            np.zeros(1, np.int64),
            tiles.complexes(blocks, classes, channels, channels),
            tiles.reals(blocks, frames, classes),
            np.ones((blocks, frames, classes), np.float32),
            tiles.copy(np.ones((blocks, classes, LANES))),
        )
        if speaking is None:
            rng.random(dtype=np.float32, out=self.state.posteriors)
            self.state.posteriors[:] *= np.square(self.state.posteriors)
        else:
            self.state.priors[:] = (speaking.weights / speaking.weights.sum(axis=0)).T + 1e-12
            self.state.posteriors[:] = self.state.priors[..., None]
            if speaking.cue:
                speaking.cue(self.state.posteriors)
        # The engine wants filters; these stay as they are.
        self.placeholders = tiles.repeated(np.ones((classes, channels)), blocks)
        gaps = np.abs(np.arange(blocks)[:, None] - np.arange(blocks))
        self._pooling = (gaps <= _REACH).astype(np.float32)
        self._pooling /= self._pooling @ (white.live + 1e-9).sum(axis=1, keepdims=True)

    def refresh(self, filters: np.ndarray) -> None:
        state = self.state
        state.fitted[0] = state.whiteners[0, 0, 0, 0, 0, 0] != 0
        if state.fitted[0] and self._learning == "bins":
            means = tiles.frame_means(state.posteriors)[:, 0] + _LEAST_PRIOR
            state.bin_priors[:] = means / means.sum(axis=1, keepdims=True)
        elif self._learning == "frames":
            self._pool()

    def _pool(self) -> None:
        """Set each frame's priors to the mean posteriors of the bins around."""
        state, live = self.state, self._white.live + 1e-9
        sums = np.empty((len(live), state.priors[0].size, 1), np.float32)

        def add_up(run: slice) -> None:
            shares = state.posteriors[run].reshape(*sums[run].shape[:2], LANES)
            np.matmul(shares, live[run, :, None], out=sums[run])

        def spread(run: slice) -> None:
            priors = state.priors[run]
            np.dot(self._pooling[run], sums[..., 0], priors.reshape(len(priors), -1))
            priors += _LEAST_PRIOR
            if self._allowed is not None:
                priors[:, :, : len(self._allowed)] *= self._allowed.T + _LEAST_PRIOR

        for step in add_up, spread:
            threads.for_each(step, tiles.runs_of(state.priors))

    def align(self) -> None:
        """Put the classes of all bins in one order, and start again from their posteriors."""
        state, bins = self.state, len(self.state.posteriors) * LANES
        shares = np.ascontiguousarray(state.posteriors.transpose(0, 3, 2, 1)).reshape(
            bins, *state.priors.shape[:0:-1]
        )
        order = alignment.extended(
            alignment.align([alignment.Envelopes(shares[: self._white.band])]), bins
        )
        del shares
        for block, orders in zip(
            state.posteriors, order.reshape(-1, LANES, order.shape[1]), strict=True
        ):
            block[:] = block[:, orders.T, np.arange(LANES)]
        state.whiteners.fill(0)
        state.fitted[0], state.bin_priors[:], self._learning = 0, 1, "frames"

    def cost(self, filters: np.ndarray) -> float:
        white, state = self._white, self.state
        whiteners = np.eye(white.channels)
        if state.fitted[0]:
            whiteners = tiles.complex_bins(state.whiteners, white.bins).astype(complex)
        points = white.spectra.filtered()
        power = np.sum(np.abs(points) ** 2, axis=1, keepdims=True) + 1e-6
        lengths = np.sum(np.abs(whiteners @ points[:, None]) ** 2, axis=2) + 1e-6
        priors = tiles.real_bins(state.priors[..., None] * state.bin_priors[:, None], white.bins).mT
        priors = priors / priors.sum(axis=1, keepdims=True)
        density = np.sum(priors * (power / lengths) ** white.channels, axis=1, keepdims=True)
        return per_frame(white, -np.log(density) * power / (power + QUIET * white.channels))

    def masked(self, heard: Tiles, count: int) -> Tiles:
        """Return the first `count` classes' shares of one channel."""
        masked = Tiles.unfilled(heard.bins, count, heard.frames)
        masked.grid[:, heard.frames :] = 0
        masks = self.state.posteriors[:, :, :count, None]
        np.multiply(masks, heard.grid[:, : heard.frames], out=masked.grid[:, : heard.frames])
        return masked
