"""What `separate` returns."""

import base64
import html
import io
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from unmingle.io.filters import Filters
from unmingle.pipeline.skew import Skew
from unmingle.pipeline.spatial import Spatial
from unmingle.scene.talkers import Talker, labels_of

_NOTEBOOK_SAMPLES = 2_000_000  # of each track


@dataclass(frozen=True)
class Separation:
    """The result of `separate`."""

    signals: np.ndarray
    """(talkers, samples), float32: each talker as the reference, or their nearest, heard them."""
    sounds: np.ndarray
    """With `sounds=True`, the other sources, loudest first. They are in `rest` too."""
    rest: np.ndarray
    """(samples,): what no talker explains at the reference, or else the first, microphone."""
    talkers: list[Talker]
    """Each talker's turns, direction and name."""
    images: np.ndarray | None
    """With `images=True`, each talker at every microphone: (talkers, channels, samples)."""
    rate: float
    method: str
    fft: int
    """The frame length of `matrices`."""
    reference: int | None
    """The microphone that `signals` are taken at. None if each is at its talker's `channel`."""
    left_out: dict[int, str]
    """The channels that were not used, each "dead", "duplicate" or "noise"."""
    iterations: int
    costs: np.ndarray | None
    """With `track_cost`, the cost at the start and after each iteration."""
    _spatial: Spatial = field(repr=False)
    _skew: Skew = field(repr=False)
    _owners: np.ndarray = field(repr=False)
    _picked: tuple[list[int], int] = field(repr=False)

    @cached_property
    def matrices(self) -> np.ndarray:
        """(bins, talkers, channels): the demixing matrices, or the closest to the signals."""
        return self._spatial.matrices(self._owners)

    @cached_property
    def mixing(self) -> np.ndarray:
        """(bins, channels, talkers): each talker's gain at each microphone over the reference's."""
        return self._spatial.mixing(self._owners)

    def _repr_html_(self) -> str:
        """Show a player for the mixture and for each talker in a notebook."""
        from scipy.io import wavfile

        signals = self.signals[:, :_NOTEBOOK_SAMPLES]
        sounds = np.vstack([signals.sum(axis=0) + self.rest[:_NOTEBOOK_SAMPLES], signals])
        sounds *= 32000 / np.abs(sounds).max(initial=1e-30)
        labels = [
            label + ("" if each.azimuth is None else f" at {each.azimuth:.0f}°")
            for label, each in zip(labels_of(self.talkers), self.talkers, strict=True)
        ]
        rows = []
        for label, sound in zip(["Mixture", *labels], sounds, strict=True):
            wavfile.write(file := io.BytesIO(), round(self.rate), sound.astype(np.int16))
            address = f"data:audio/wav;base64,{base64.b64encode(file.getvalue()).decode()}"
            player = f'<audio controls src="{address}"></audio>'
            rows.append(f"<tr><th>{html.escape(label)}</th><td>{player}</td></tr>")
        cut = signals.shape != self.signals.shape
        caption = f"<caption>The first {signals.shape[1] / self.rate:.0f} s</caption>" * cut
        return f"<table>{caption}{''.join(rows)}</table>"

    @property
    def azimuths(self) -> np.ndarray | None:
        """Each talker's direction in degrees, NaN for a spare track; None without an array."""
        azimuths = np.array([talker.azimuth for talker in self.talkers], float)
        return None if self._spatial.channels.array is None else azimuths

    @property
    def filters(self) -> Filters:
        """The matrices as time-domain filters."""
        filters = self._skew.included(Filters.from_matrices(self.matrices, self.rate))
        return filters.picking(*self._picked)
