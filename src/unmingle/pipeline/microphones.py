"""Gives a recording's channels their roles, and refuses what can never work."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unmingle.bss.echo.whole import cancelled
from unmingle.core import checks
from unmingle.core.errors import InputError, NothingToSeparate
from unmingle.io import arrays, rttm
from unmingle.io.audio import Source
from unmingle.pipeline.blocks import Block
from unmingle.pipeline.options import Options
from unmingle.pipeline.prepared import Prepared
from unmingle.scene.channels import Channels
from unmingle.scene.screening import Screening, screen, screen_audio
from unmingle.scene.verification import check_device, polarities

# A microphone that is lost for longer is left out of the block, if others can do without it.
_SHORT_GAP_SECONDS = 1
_SMEAR_SECONDS = 0.05  # a lossy decoder takes this long to recover
_ALONE = Screening((0,), {}, np.eye(1))


@dataclass(frozen=True, kw_only=True)
class Picked(Block):
    """A block of the microphones, and what the device played meanwhile."""

    played: np.ndarray


class Microphones:
    """The channels that are microphones. A device's processed and playback channels are not."""

    def __init__(self, source: Source, options: Options) -> None:
        self._source, self._options = source, options
        read = list(options.channels or range(source.channels))
        told = options.playback
        if told and options.channels:
            told = [read.index(channel) for channel in told]
        rows, self._played = arrays.roles(options.array, source.channels, told)
        adjacent = rows[-1] - rows[0] == len(rows) - 1  # then no copy is needed
        self._rows = slice(rows[0], rows[-1] + 1) if adjacent else rows
        self._playback = [read[row] + 1 for row in self._played]
        self._sounded = self._echoed = False
        self.numbers = [read[row] for row in rows]
        """Of each among the channels of the input, from 0."""
        self.signs: np.ndarray | None = None
        """Their polarities, once a block has shown that the array fits."""
        if options.array:
            arrays.matching(options.array, len(rows))
        if options.array and source.other_order and not options.channels:
            orders = (self.numbers, [source.other_order[row] for row in rows])
            first, second = (",".join(str(n + 1) for n in order) for order in orders)
            raise InputError(
                "The order of this codec's channels is ambiguous, and a wrong one gives wrong "
                f"angles. Try a talker at a known angle with --channels {first} and with "
                f"--channels {second}; or record as WAV or FLAC."
            )
        if options.playback and options.save_filters:
            raise InputError("Fixed filters cannot follow an echo. Drop save_filters or playback.")
        if len(rows) == 1 and (options.guide or (options.count or 1) > 1 or not options.staged):
            raise InputError(
                "One microphone gives one track, without the echo. Drop talkers, guide and the "
                "method's options, or give more microphones."
            )
        at_best = screen(np.eye(len(rows))) if len(rows) > 1 else _ALONE
        at_best.reference(options.microphone)
        at_best.talkers(options.count or 1, options.preset.needs_microphones())
        if options.guide and source.stated_samples:
            rttm.check_duration(options.guide, source.stated_samples / source.rate)

    def facts(self) -> dict[str, Any]:
        """Say for result.json what became of the playback, if there was any."""
        if not (self._sounded or self._options.playback):
            return {}
        return {"playback": {"channels": self._playback, "found": self._echoed}}

    def picked(self, block: Block) -> Picked:
        """Return a block of the microphones alone."""
        own, played = block.audio[self._rows], block.audio[self._played]
        used = checks.audio(block.audio if self._played else own, block.rate)
        checks.peak(used, block.rate, block.start)
        if self._options.array and self.signs is None and np.isfinite(block.audio).all():
            check_device(block.audio, block.rate, self._options.array)
        return Picked(**vars(replace(block, audio=own)), played=played)

    def prepared(self, block: Picked) -> Prepared:
        """Leave out of a picked block what is of no use, and check it against any array."""
        audio, options = self._intact(block), self._options
        if len(audio) == 1 and not np.ptp(audio):
            raise NothingToSeparate("The microphone is silent. Check which channel is which.")
        screening = screen_audio(audio, block.rate) if len(audio) > 1 else _ALONE
        self._sounded |= bool(np.ptp(block.played, axis=1).any())
        audio, residue = cancelled(audio, block.played, block.rate)
        self._echoed |= residue is not None
        reference = screening.reference(options.microphone)
        channels = Channels(screening, reference, block.rate, options.array)
        prepared = Prepared(block, audio, channels, options, residue)
        if options.array and self.signs is None:
            array, rate = channels.geometry("Locating")
            if (signs := polarities(prepared.without_rumble, rate, array)) is not None:
                self.signs = np.ones(len(audio), np.float32)
                self.signs[list(screening.kept)] = signs if signs.sum() >= 0 else -signs
        if self.signs is None or self.signs.min() > 0:
            return prepared
        expansion = screening.expansion * self.signs[list(screening.kept)]
        channels = replace(channels, screening=replace(screening, expansion=expansion))
        return Prepared(block, audio * self.signs[:, None], channels, options, residue)

    def _intact(self, block: Block) -> np.ndarray:
        """Silence what damage has touched: one channel's gap would sound like a new source."""
        lost = None
        for damage in self._source.damaged:
            if damage.reason in ("unreadable", "cut"):
                end = np.inf if damage.reason == "cut" else damage.end or 0
                span = np.array([damage.start - _SMEAR_SECONDS, end + _SMEAR_SECONDS]) * block.rate
                first, last = (span - block.start).clip(0, block.audio.shape[1]).astype(int)
                if lost is None:
                    lost = np.zeros((self._source.channels, block.audio.shape[1]), bool)
                lost[list(damage.rows), first:last] = True
        if lost is None:
            return block.audio
        lost = lost[self._rows]
        absent = np.sum(lost & ~lost.all(axis=0), axis=1) > _SHORT_GAP_SECONDS * block.rate
        absent &= np.sum(~absent) >= 2
        return block.audio * ~(absent[:, None] | lost[~absent].any(axis=0))
