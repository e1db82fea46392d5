"""Decides which sources are talkers, which output each has, and who is speaking."""

import numpy as np

from unmingle.live.listener import Listener
from unmingle.scene.speech import SPEECH, speechiness

# Times are in hops, of about 16 ms.
_JUDGED, _TELLING = 132, 8  # a verdict on speech takes so many, and so many of them with votes
_TRUST = 0.25  # in one verdict, against those before
_NOISE, _CLEARLY = 0.3, 0.08  # a verdict that costs a source its output; a lead over another
_VOICE = 0.75  # verdicts from here up are all alike
_IDLE, _FAINT = 0.5, 0.25  # of a newcomer's claim: a silent talker gives way, and any talker
# Somebody speaks who is so far above the noise, and has these shares of their own usual energy and
# of all sound.
_LOUD, _USUAL_SHARE, _SHARE, _USUAL_FADING = 2, 0.02, 0.1, 0.998
_VOUCHED, _HANGOVER = 40, 7


class Roster:
    """A silent talker keeps their output, unless a newcomer finds none free."""

    def __init__(self, listener: Listener, talkers: int, rate: float, hop: int) -> None:
        self._listener, self._tracker, self._rate = listener, listener.tracker, rate
        count = len(listener.energies)
        self.sources = np.full(talkers, -1)
        """The source on each output; -1 for nobody."""
        self._speech, self._unjudged = np.full(count - 1, SPEECH), np.zeros(count - 1)
        self._heard, self._hops = np.zeros((count - 1, _JUDGED, hop), np.float32), 0
        self._usual, self._quiet_for = np.zeros(count), np.full(count, np.inf)

    @property
    def rows(self) -> np.ndarray:
        """The listener's row on each output. Until it knows a source, the first has everything."""
        rows = self.sources.copy()
        if max(self._tracker.at.tolist()) < 0:
            rows[0] = len(self._speech)
        return rows

    @property
    def active(self) -> np.ndarray:
        rows = self.rows
        return (rows >= 0) & (self._quiet_for[rows] < _HANGOVER)

    def hear(self, sounds: np.ndarray) -> None:
        """Take the listener's latest hop."""
        self._heard[:, self._hops % _JUDGED] = sounds[:-1]
        self._hops += 1
        self._unjudged += self._tracker.silences == 0
        if (begun := self._listener.begun) is not None:
            self._speech[begun], self._usual[begun] = SPEECH, 0
        self._note_who_speaks()
        voices = (self._tracker.at >= 0) & (self._speech > _NOISE)
        self.sources[~voices[self.sources]] = -1
        for source in voices.nonzero()[0].tolist():
            if source not in self.sources.tolist():
                self._seat(source)

    def _note_who_speaks(self) -> None:
        energies, levels = self._listener.energies.tolist(), self._listener.levels
        noise = float(levels.noise[self._tracker.places.band].sum())
        least = max(_LOUD * noise, _SHARE * energies[-1])
        # Others leak into a source, but win no votes for it.
        vouched = [silence < _VOUCHED for silence in self._tracker.silences.tolist()]
        vouched.append(np.count_nonzero(levels.alive) == 1)
        for row, (energy, usual) in enumerate(zip(energies, self._usual.tolist(), strict=True)):
            self._usual[row] = renewed = max(_USUAL_FADING * usual, 0.9 * usual + 0.1 * energy)
            speaks = vouched[row] and energy > max(least, _USUAL_SHARE * renewed)
            self._quiet_for[row] = 0 if speaks else self._quiet_for[row] + 1

    def _seat(self, source: int) -> None:
        if (self.sources < 0).any():
            self.sources[self.sources.argmin()] = source
            return
        claims, own = self._tracker.claims(), self._speech[source]
        held, speech = claims[self.sources], self._speech[self.sources]
        silent = self._tracker.silences[self.sources] > _VOUCHED
        weak = held < np.where(silent, _IDLE, _FAINT) * claims[source]
        # Those who have yet to be judged stand at `SPEECH`, and displace only the silent.
        weak &= silent if own == SPEECH else own > np.minimum(speech, _VOICE) - _CLEARLY
        if weak.any():
            self.sources[np.where(weak, held, np.inf).argmin()] = source
            return
        # A faint source needs a longer lead as a voice, since it may be a piece of the others.
        leads = _CLEARLY * np.clip(held / (claims[source] + 1e-9), 1, 2)
        if (noises := (speech < min(_VOICE, own) - leads) & (speech != SPEECH)).any():
            self.sources[np.where(noises, speech, np.inf).argmin()] = source

    def judge(self) -> None:
        """Listen for speech in the source that has sounded the most since its last turn."""
        waiting = self._unjudged * (self._tracker.ages > _JUDGED // 2)
        if waiting[source := int(waiting.argmax())] < _TELLING:
            return
        self._unjudged[source] = 0
        sound = np.roll(self._heard[source], -self._hops, axis=0).reshape(1, -1)
        verdict = speechiness(sound, self._rate)[0]
        if self._speech[source] == SPEECH:  # one verdict alone silences nobody
            self._speech[source] = max(verdict, SPEECH - _CLEARLY)
        self._speech[source] += _TRUST * (verdict - self._speech[source])
