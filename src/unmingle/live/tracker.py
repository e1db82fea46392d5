"""Finds the sources in a stream by where their onsets come from, and follows them."""

import numpy as np

from unmingle.kernels.ticks import tally
from unmingle.live.places import Places

_MOST_ONSETS, _FEWEST_ONSETS = 48, 4
_WINNERS, _EXPLAINED = 2, 0.6  # of a frame; the second gets the onsets that fit the first less
_VOTE, _LEAST_VOTE = 15, 0.15  # the log likelihood of a full vote, and the least that counts
_MEMORY = 7  # votes, for a source's place
# A source claims votes from this near, and from further as it stays silent, since it may stray.
_SAME_DEGREES, _STRAYING, _STRAYING_FRAMES = 12, 0.7, 20
_MERGED_DEGREES = 7
_STEP_DEGREES, _GONE_FRAMES = 35, 12  # in a full room, a newcomer this near has only moved
_FADING, _UNCLAIMED_FADING = 0.992, 0.985  # with each frame
_BIRTH, _BIRTH_SHARE = 2, 0.15  # in votes, one more for the spare source; and of all lately cast


class Tracker:
    """Each frame's onsets vote for a place. Votes that no source claims add up to a new one."""

    def __init__(self, places: Places, sources: int) -> None:
        """There is room for so many `sources`: one more than there are talkers."""
        self.places = places
        self.at = np.full(sources, -1)
        """Each source's place; -1 for none yet."""
        self.votes = np.zeros(sources)
        """What each has lately won."""
        self.silences = np.full(sources, np.inf)
        """Frames since each won any."""
        self.ages = np.zeros(sources, int)
        self._maps = np.zeros((sources, len(places)), np.float32)
        self._unclaimed, self._cast = np.zeros(len(places)), 0.0

    def hear(self, spectra: np.ndarray, onsets: np.ndarray) -> int | None:
        """Take a frame (microphones, bins) and its onsets. Return the source that it began."""
        self.votes *= _FADING
        self.silences += 1
        self.ages += 1
        self._unclaimed *= _UNCLAIMED_FADING
        self._cast *= _UNCLAIMED_FADING
        bins = onsets[self.places.band].nonzero()[0]
        if len(bins) < _FEWEST_ONSETS:
            return None
        bins = bins[:: 1 + len(bins) // _MOST_ONSETS]
        phases = np.sign(spectra[:, self.places.band.start + bins].T)
        if found := self.places.discover(bins, phases, self.at[self.at >= 0]):
            self._maps[:, found[0]] = 0.9 * self._maps[:, found[1]] * (self.at >= 0)
            self._unclaimed[found[0]] = 0
        fits = self.places.fits(bins, phases)
        born, place, totals = None, None, np.empty(fits.shape[1], np.float32)
        for _ in range(_WINNERS):
            if place is not None:
                fits = fits[fits[:, place] < _EXPLAINED * fits.max(axis=1)]
            place = tally(fits, np.ones(len(fits), bool), totals)
            if (vote := min(1, totals.item(place) / _VOTE)) < _LEAST_VOTE:
                break
            begun = self._count(place, fits, vote)
            born = begun if born is None else born
        return born

    def _count(self, place: int, fits: np.ndarray, vote: float) -> int | None:
        """Two at once vote for a place between them, so each onset gets a say in whose it is."""
        self._cast += vote
        gaps = self.places.gaps(place)
        apart = np.where(self.at < 0, np.inf, gaps[self.at])
        source, neighbour = apart.argsort().tolist()[:2]
        own = fits[:, self.at[source]]
        other = fits[:, self.at[neighbour]] * (self.at[neighbour] >= 0)
        straying = _STRAYING * min(1, self.silences[source] / _STRAYING_FRAMES)
        if apart[source] < _SAME_DEGREES * (1 + straying):
            self._follow(source, _outline(fits, fits[:, place] >= other), vote)
        elif self.at[neighbour] < 0 or fits[:, place].sum() > np.maximum(own, other).sum():
            self._unclaimed += vote * (1 - (gaps / _SAME_DEGREES) ** 2).clip(0)
            return self._begin(_outline(fits, np.ones(len(fits), bool)))
        return None

    def _follow(self, source: int, fits: np.ndarray, vote: float) -> None:
        self._maps[source] += vote / _MEMORY * (fits - self._maps[source])
        self.votes[source] += vote
        self.silences[source] = 0
        self.at[source] = self._maps[source].argmax()
        close = (self.at >= 0) & (self.places.gaps(self.at[source])[self.at] < _MERGED_DEGREES)
        if np.count_nonzero(close) > 1:
            self._drop(np.where(close, self.votes, np.inf).argmin())

    def claims(self) -> np.ndarray:
        """Return the sources' votes, discounted beside another's: two at once vote between them."""
        gaps = np.array([self.places.gaps(place)[self.at] for place in self.at])
        stronger = self.votes > self.votes[:, None]
        nearest = np.where(stronger, gaps, np.inf).min(axis=1)
        return self.votes * np.minimum(1, nearest / (2 * _SAME_DEGREES)) ** 2

    def _drop(self, which: np.ndarray | np.intp) -> None:
        self.at[which], self.votes[which], self.silences[which] = -1, 0, np.inf

    def drop_younger_than(self, frames: float) -> None:
        self._drop(self.ages < frames)
        self._unclaimed[:] = 0

    def _begin(self, fits: np.ndarray) -> int | None:
        place, known = int(self._unclaimed.argmax()), self.at >= 0
        support, gaps = self._unclaimed[place], self.places.gaps(place)
        full = np.sum(~known) <= 1
        if support < max(_BIRTH + full, _BIRTH_SHARE * self._cast):
            return None
        steps = np.where(known & (self.silences > _GONE_FRAMES), gaps[self.at], np.inf)
        source = int(np.where(known, self.votes, -1).argmin())
        if steps.min() < _STEP_DEGREES and full:
            source = int(steps.argmin())
        elif support < self.votes[source]:
            return None
        self._unclaimed[gaps < 2 * _SAME_DEGREES] = 0
        if gaps[self.at[known]].min(initial=np.inf) < _SAME_DEGREES:
            return None
        self.at[source], self.votes[source], self._maps[source] = place, support, 0.2 * fits
        self.silences[source] = self.ages[source] = 0
        return source


def _outline(fits: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return a narrow peak around the place that fits the `chosen` onsets best."""
    totals = np.empty(fits.shape[1], np.float32)
    peak = totals[tally(fits, chosen, totals)]
    return ((np.maximum(totals / (peak + 1e-9), 0) ** 2) ** 2) ** 2
