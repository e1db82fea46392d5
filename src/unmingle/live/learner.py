"""Online IVA on long frames, which yields long filters that look only a little way ahead."""

from collections.abc import Iterator

import numpy as np
import scipy.fft

from unmingle.bss import alignment, engine, models
from unmingle.bss.outputs import responses
from unmingle.bss.whitening import Whitened, row_powers, unit_rows
from unmingle.core import tiles
from unmingle.core.stft import Stft
from unmingle.kernels import causal, layout
from unmingle.kernels.rules.auxiliary import IterativeProjection
from unmingle.kernels.simd.lanes import LANES
from unmingle.live.recollection import Recollection

_SPEECH_HZ, _BAND_HZ = (100, 4000), 500
_OWN = 5  # the weight of an output's own powers in its variances, against its guide's
# The filters in use are a running mean of those learnt, which lengthens the memory. The mean
# starts afresh as the difference between the two nears this share of their outputs.
_LEAST_RENEWAL, _CHANGED = 0.1, 0.22
_CAUSAL_STEPS = 2
_GUIDANCE = 0.7  # the weight of the guides in alignment, against the other blocks'


def _averager(count: int) -> np.ndarray:
    """Multiplying by this is many times quicker than `mean` along a short axis."""
    return np.full((count, 1), 1 / count, np.float32)


def _relative(powers: np.ndarray) -> np.ndarray:
    """Scale powers [block, frame, talker] to a mean of one over frames."""
    return powers / (_averager(powers.shape[1]).T @ powers + 1e-30)


def _shares(powers: np.ndarray) -> np.ndarray:
    """Turn powers [block, talker, frame] into each talker's share."""
    powers = np.ascontiguousarray(powers)
    return powers / (np.einsum("bnt->bt", powers)[:, None] + 1e-30)


class _Guided(models.Banded):
    """Variances that lean a little toward a guide, which pulls the outputs apart from the start."""

    def __init__(self, white: Whitened, guides: np.ndarray, speech: slice, width: float) -> None:
        super().__init__(white, guides.shape[2], speech, width)
        self.own = self._guides = _relative(guides)

    def refresh(self, filters: np.ndarray) -> None:
        totals = self.state.totals[:, : self._guides.shape[1]]
        self.own = _relative(totals)
        totals[:] = _OWN * self.own + self._guides
        super().refresh(filters)


class _LikeGuides:
    """A cue for alignment: each talker's share of a block swells and fades like their guide's."""

    def __init__(self, shares: np.ndarray, guides: np.ndarray) -> None:
        both = shares, _shares(guides[: len(shares)].mT)
        ours, theirs = (each - each @ _averager(shares.shape[2]) for each in both)
        first, second = (np.sqrt(np.vecdot(each, each))[..., None] for each in (ours, theirs))
        self._own = ours @ theirs.mT / (first * second.mT + 1e-6)
        self._overall = ours @ theirs.mean(axis=0).T

    def first_order(self) -> np.ndarray:
        return alignment.best_orders(self._overall)

    def scores(self, order: np.ndarray) -> np.ndarray:
        return _GUIDANCE * self._own


class Learner:
    """Keeps improving its filters on the frames that it remembers.

    Every step weighs all of those anew. Running sums would keep the weights that old filters gave,
    and so keep pulling toward those filters after somebody has moved.
    """

    def __init__(
        self, stft: Stft, rate: float, channels: int, talkers: int, frames: int, lags: range
    ) -> None:
        """It remembers so many `frames`, and its filters span `lags`, in samples."""
        self._stft, self._lags, self._per_hz = stft, lags, stft.size / rate
        low, high = (min(int(edge * self._per_hz), stft.bins) for edge in _SPEECH_HZ)
        self._speech = slice(low // LANES, high // LANES)
        self._memory = Recollection(stft.bins, channels, talkers, frames, slice(low, high))
        blocks = tiles.blocks_for(stft.bins)
        # No output starts on one channel alone, which might be dead.
        start = np.eye(talkers, channels) + np.random.default_rng(0).normal(
            0, 0.1, (talkers, channels)
        )
        self._matrices = tiles.repeated(start, blocks)
        self._causal, self._iterate, self._wanted = (0 * self._matrices for _ in range(3))
        self.taps = np.zeros((talkers, channels, len(lags)), np.float32)
        self._fresh, self._lessons = 0, np.zeros(talkers)

    def hear(self, audio: np.ndarray, guides: np.ndarray) -> None:
        """Take in a frame (channels, size), and a rough estimate of each talker in it."""
        spectra, rough = (scipy.fft.rfft(each * self._stft.window) for each in (audio, guides))
        self._fresh += self._memory.offer(spectra, np.abs(rough) ** 2)

    def disown(self, talker: int) -> None:
        """Start an output afresh, for somebody else."""
        self._memory.disown(talker)
        self._lessons[talker] = 0

    @property
    def ready(self) -> bool:
        """Whether it has heard anything since its last lesson, and enough for one."""
        return self._fresh > 0 and len(self._memory) >= min(self.taps.shape[1], 8)

    def lesson(self) -> Iterator[None]:
        """Improve the filters in short steps. The last of them renews `taps`."""
        self._fresh, self._lessons = 0, self._lessons + 1
        guides, frames = self._memory.guides(), self._memory.frames()
        yield
        white = Whitened(frames)
        yield
        filters = unit_rows(white.from_input(self._matrices))
        model = _Guided(white, guides, self._speech, _BAND_HZ * self._per_hz)
        for _ in engine.passes(white, filters, model, IterativeProjection(), 1):
            yield
        if filters.shape[1] > 1:
            yield from self._align(white, filters, model.own, guides)
        filters = unit_rows(filters)
        self._matrices, mixing = white.to_input(filters), white.scales * responses(white, filters)
        self._blend(white, tiles.scale_rows(mixing[:, :, 0], self._matrices))
        for _ in range(_CAUSAL_STEPS):
            yield
            taps = self._nearer_causal(white)
        ahead, behind = taps[..., self._lags.start :], taps[..., : self._lags.stop]
        self.taps = np.concatenate([ahead, behind], axis=2).swapaxes(0, 1)

    @staticmethod
    def _align(
        white: Whitened, filters: np.ndarray, powers: np.ndarray, guides: np.ndarray
    ) -> Iterator[None]:
        """The model ties the bins of a block together; this ties the blocks to the guides."""
        loudness = _shares(row_powers(white.scales * responses(white, filters))) @ _averager(LANES)
        heard = _shares((powers.mT * loudness)[: tiles.blocks_for(white.band)] + 1e-12)
        cue, guided = alignment.Envelopes(heard.copy()), _LikeGuides(heard, guides)
        yield
        order = alignment.align([guided, cue])
        order = order[
            :, alignment.best_orders(alignment.reordered(guided.scores(order), order).sum(axis=0))
        ]
        filters[:] = alignment.reordered(filters, alignment.extended(order, len(filters)))
        yield

    def _blend(self, white: Whitened, learnt: np.ndarray) -> None:
        gap = learnt - self._wanted
        apart, whole = (row_powers(white.from_input(each)[self._speech]) for each in (gap, learnt))
        change = np.mean(apart / (apart + whole + 1e-30), axis=(0, 2))
        renewal = np.maximum(3 / np.maximum(self._lessons, 1), (change / _CHANGED) ** 4)
        self._wanted += renewal.clip(_LEAST_RENEWAL, 1).astype("f")[:, None, None, None] * gap

    def _nearer_causal(self, white: Whitened) -> np.ndarray:
        """Return circular filters (channels, talkers, lags), zero outside the lags allowed."""
        scratch = tiles.complexes(2, white.channels, white.channels)
        causal.approach(white.covariances, self._wanted, self._causal, self._iterate, scratch)
        spectra = tiles.complex_bins(self._iterate, white.bins).transpose(2, 1, 0)
        taps = scipy.fft.irfft(spectra, self._stft.size)
        taps[..., self._lags.stop : self._lags.start] = 0
        spectra = np.ascontiguousarray(scipy.fft.rfft(taps))
        layout.tile_by_frame(spectra.view(np.float32), 0, self._causal)
        return taps
