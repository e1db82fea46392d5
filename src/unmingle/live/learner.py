"""Online IVA on long frames, which yields long filters that look only a little way ahead."""

from collections.abc import Iterator

import numpy as np

from unmingle.bss import alignment, engine
from unmingle.bss.outputs import responses
from unmingle.bss.whitening import Whitened, row_powers, unit_rows
from unmingle.core import fourier, tiles
from unmingle.core.stft import Stft
from unmingle.kernels import causal, guided, layout
from unmingle.kernels.models.weights import BlockWeights
from unmingle.kernels.rules.auxiliary import IterativeProjection
from unmingle.kernels.simd.lanes import LANES
from unmingle.live.recollection import Recollection

_SPEECH_HZ, _BAND_HZ = (100, 4000), 500
_OWN = 5 / 6  # the part of an output's own powers in its variances; the rest is its guide's
_THOROUGH = 4  # one lesson in so many takes the bins above speech too, and aligns the outputs
_EARLY = 4  # lessons for a newcomer, which are all like that
# The filters in use are a running mean of those learnt, which lengthens the memory. The mean
# starts afresh as the difference between the two nears this share of their outputs.
_LEAST_RENEWAL, _CHANGED = 0.1, 0.22
_CAUSAL_STEPS = 2
_GUIDANCE = 0.7  # the weight of the guides in alignment, against the other blocks'


def _averager(count: int) -> np.ndarray:
    """Multiplying by this is many times quicker than `mean` along a short axis."""
    return np.full((count, 1), 1 / count, np.float32)


def _shares(powers: np.ndarray) -> np.ndarray:
    """Turn powers [block, talker, frame] into each talker's share."""
    powers = np.ascontiguousarray(powers)
    return powers / (np.einsum("bnt->bt", powers)[:, None] + 1e-30)


class _Guided:
    """Gaussian outputs. A variance blends the power in a block, in its band and in all speech.

    The powers lean a little toward a guide's, which pulls the outputs apart from the start.
    """

    def __init__(self, white: Whitened, guides: np.ndarray, speech: slice, width: int) -> None:
        """`speech` picks blocks, and a band is `width` of them."""
        self._guides, self._speech, self._width, self._passes = guides, speech, width, 0
        blocks, _, talkers = guides.shape
        self.state = BlockWeights(
            tiles.floats(*guides.shape, zeroed=False),
            tiles.floats(blocks, talkers, zeroed=False),
            tiles.floats(blocks, white.padded_frames, talkers),
        )

    def refresh(self, filters: np.ndarray) -> None:
        self._passes += 1
        if self._passes > 1:  # there is only one iteration
            return
        weights, powers = self.state.weights, np.zeros_like(self._guides)
        guided.add_relative(self.state.totals, _OWN, powers)
        guided.add_relative(self._guides, 1 - _OWN, powers)
        self.state.totals.fill(0)
        powers, flat = powers.reshape(len(powers), -1), weights.reshape(len(powers), -1)
        speech = powers[self._speech].mean(axis=0)
        guided.banded_weights(powers, speech, self._width, np.zeros_like(speech), flat)
        np.matmul(_averager(weights.shape[1])[:, 0], weights, out=self.state.means)

    def powers(self) -> np.ndarray:
        """Return the outputs' powers after the iteration, with a mean of one over frames."""
        guided.add_relative(self.state.totals, 1.0, powers := np.zeros_like(self._guides))
        return powers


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
        self._stft, self._lags, per_hz = stft, lags, stft.size / rate / LANES
        blocks, self._band = tiles.blocks_for(stft.bins), max(1, round(_BAND_HZ * per_hz))
        self._speech = slice(*(min(int(edge * per_hz), stft.bins // LANES) for edge in _SPEECH_HZ))
        self._memory = Recollection(stft.bins, channels, talkers, frames, self._speech)
        self._covariances = tiles.complexes(blocks, channels, channels)
        # No output starts on one channel alone, which might be dead.
        start = np.eye(talkers, channels) + np.random.default_rng(0).normal(
            0, 0.1, (talkers, channels)
        )
        self._matrices = tiles.repeated(start, blocks)
        self._causal, self._iterate, self._wanted = (0 * self._matrices for _ in range(3))
        self.taps = np.zeros((talkers, channels, len(lags)), np.float32)
        self._fresh, self._lessons = 0, np.zeros(talkers)

    def hear(self, audio: np.ndarray) -> None:
        """Take in a frame (rows, size): the channels, and then a rough estimate of each talker."""
        self._fresh += self._memory.offer(fourier.rfft(audio * self._stft.window))

    def disown(self, talker: int) -> None:
        """Start an output afresh, for somebody else."""
        self._memory.disown(talker)
        self._lessons[talker] = 0

    @property
    def lessons(self) -> int:
        """How many it has had since an output last started afresh."""
        return int(self._lessons.min())

    @property
    def ready(self) -> bool:
        """Whether it has heard anything since its last lesson, and enough for one."""
        return self._fresh > 0 and len(self._memory) >= min(self.taps.shape[1], 8)

    def lesson(self) -> Iterator[None]:
        """Improve the filters in short steps. The last of them renews `taps`."""
        self._fresh, self._lessons = 0, self._lessons + 1
        thorough = self.lessons <= _EARLY or self.lessons % _THOROUGH == 0
        blocks = slice(None if thorough else self._speech.stop + 1)
        guides, white = self._memory.guides(blocks), Whitened(self._memory.frames(blocks))
        self._covariances[blocks] = white.covariances
        yield
        filters = unit_rows(white.from_input(self._matrices[blocks]))
        model = _Guided(white, guides, self._speech, self._band)
        for _ in engine.passes(white, filters, model, IterativeProjection(), 1):
            yield
        if thorough and filters.shape[1] > 1:
            yield from self._align(white, filters, model.powers(), guides)
        filters = unit_rows(filters)
        self._matrices[blocks] = matrices = white.to_input(filters)
        mixing = white.scales * responses(white, filters)
        self._blend(white, tiles.scale_rows(mixing[:, :, 0], matrices))
        for _ in range(_CAUSAL_STEPS):
            yield
            taps = self._nearer_causal()
        ahead, behind = taps[..., self._lags.start :], taps[..., : self._lags.stop]
        self.taps = np.concatenate([ahead, behind], axis=2).swapaxes(0, 1)

    @staticmethod
    def _align(
        white: Whitened, filters: np.ndarray, powers: np.ndarray, guides: np.ndarray
    ) -> Iterator[None]:
        """The model ties the bins of a block together; this ties the blocks to the guides."""
        loudness = _shares(row_powers(white.scales * responses(white, filters))) @ _averager(LANES)
        heard = _shares((powers.mT * loudness)[: tiles.blocks_for(white.band)] + 1e-12)
        cue, alike = alignment.Envelopes(heard.copy()), _LikeGuides(heard, guides)
        yield
        order = alignment.align([alike, cue])
        order = order[
            :, alignment.best_orders(alignment.reordered(alike.scores(order), order).sum(axis=0))
        ]
        filters[:] = alignment.reordered(filters, alignment.extended(order, len(filters)))
        yield

    def _blend(self, white: Whitened, learnt: np.ndarray) -> None:
        gap = learnt - self._wanted[: len(learnt)]
        apart, whole = (row_powers(white.from_input(each)[self._speech]) for each in (gap, learnt))
        change = np.mean(apart / (apart + whole + 1e-30), axis=(0, 2))
        renewal = np.maximum(3 / np.maximum(self._lessons, 1), (change / _CHANGED) ** 4)
        gap *= renewal.clip(_LEAST_RENEWAL, 1).astype(np.float32)[:, None, None, None]
        self._wanted[: len(learnt)] += gap

    def _nearer_causal(self) -> np.ndarray:
        """Return circular filters (channels, talkers, lags), zero outside the lags allowed."""
        scratch = tiles.complexes(2, *self._covariances.shape[1:3])
        causal.approach(self._covariances, self._wanted, self._causal, self._iterate, scratch)
        spectra = tiles.complex_bins(self._iterate, self._stft.bins).transpose(2, 1, 0)
        taps = fourier.irfft(spectra, self._stft.size)
        taps[..., self._lags.stop : self._lags.start] = 0
        spectra = np.ascontiguousarray(fourier.rfft(taps))
        layout.tile_by_frame(spectra.view(np.float32), 0, self._causal)
        return taps
