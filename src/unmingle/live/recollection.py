"""The frames that a stream remembers."""

import numpy as np

from unmingle.core import tiles
from unmingle.core.tiles import Tiles
from unmingle.kernels import layout
from unmingle.kernels.simd.lanes import LANES

_PROTECTED = 0.35  # of the frames, shared among the talkers
# A frame is kept if its bands' levels differ this much from a frame ago. Steady noise's do not.
_BANDS, _LIVELY_DB = 16, 2
_LOUDEST = 8  # times the usual power: a bang counts for no more
_HISS = 1e-4  # added to every frame, so that dead or duplicated channels get no huge gains
_HEARD = 0.7  # of an even share of a frame, for a talker to speak in it


class Recollection:
    """The latest frames with speech, and among older ones each talker's last few.

    So a talker who moves is forgotten outright, and one who falls silent is not.
    """

    def __init__(self, bins: int, channels: int, talkers: int, size: int, speech: slice) -> None:
        self._stored, self._lent = (Tiles.unfilled(bins, channels, size).grid for _ in range(2))
        self._stored.fill(0)
        self._bins, self._protected = bins, max(1, round(_PROTECTED * size / talkers))
        self._speech = slice(speech.start, speech.stop - (speech.stop - speech.start) % _BANDS)
        self._slots: list[int] = []  # the oldest first
        self._owners = np.zeros((size, talkers), bool)
        self._guides = np.zeros((len(self._stored), size, talkers), np.float32)
        self._before: list[np.ndarray] = []
        self._powers = np.zeros(channels)
        hiss = np.random.default_rng(0).standard_normal((channels, 2 * (bins + size)), np.float32)
        self._hiss = _HISS * hiss.view(np.complex64)

    def __len__(self) -> int:
        return len(self._slots)

    def offer(self, spectra: np.ndarray, guide: np.ndarray) -> bool:
        """Keep a frame (channels, bins) and the talkers' powers in it, if it is worth keeping."""
        powers = np.square(np.abs(spectra[:, self._speech]), dtype=float)
        levels = 10 * np.log10(powers.reshape(len(powers), _BANDS, -1).sum(axis=(0, 2)) + 1e-60)
        self._before = [*self._before[-2:], levels]
        if not powers.any() or np.sqrt(np.mean((levels - self._before[0]) ** 2)) < _LIVELY_DB:
            return False
        powers = powers.mean(axis=1)
        damping = min(1, _LOUDEST * (self._powers.sum() or np.inf) / powers.sum())
        self._powers += (damping * powers - self._powers) / (1 + len(self))
        # Frames are stored at one level, wherever the input's may wander.
        gain = np.float32(damping / self._powers.sum())
        scaled, energies = spectra * np.sqrt(gain), guide[:, self._speech].sum(axis=1)
        owners = energies > _HEARD * energies.mean()
        slot = self._free_slot(owners)
        scaled += self._hiss[:, slot : slot + self._bins]
        layout.tile_by_frame(scaled[:, None].view(np.float32), slot, self._stored)
        self._slots.append(slot)
        self._owners[slot] = owners
        self._guides[:, slot] = gain * np.add.reduceat(guide, np.arange(0, self._bins, LANES), 1).T
        return True

    def disown(self, talker: int) -> None:
        """Somebody else has taken a talker's place, and has said none of this."""
        self._owners[:, talker] = self._guides[:, :, talker] = 0

    def guides(self) -> np.ndarray:
        """Return the talkers' powers [block, frame, talker], in the order of `frames`."""
        return self._guides[:, : len(self)].copy()

    def _free_slot(self, owners: np.ndarray) -> int:
        if len(self) < len(self._owners):
            return len(self)
        spoke = self._owners[self._slots]
        since = owners + np.cumsum(spoke[::-1], axis=0)[::-1]
        return self._slots.pop(int(np.argmin((spoke & (since <= self._protected)).any(axis=1))))

    def frames(self) -> Tiles:
        """Return a copy in no particular order, which lasts until the next call."""
        padded = tiles.blocks_for(len(self)) * self._stored.shape[-1]
        source = self._stored[:, :padded]
        grid = self._lent.reshape(-1)[: source.size].reshape(source.shape)
        grid[:] = source
        return Tiles(grid, self._bins, len(self))
