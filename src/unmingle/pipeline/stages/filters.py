"""Linear filters on long frames, which cover the room's reverberation."""

from dataclasses import dataclass

from unmingle.bss.fitting import Fitting
from unmingle.bss.projection import project
from unmingle.bss.whitening import unit_rows
from unmingle.core.stft import OVERLAP, Stft, frame_length
from unmingle.methods.base import WithAlignment
from unmingle.methods.guided import guided, refine
from unmingle.pipeline.estimate import Context, Estimate

# How far back taps look for reverberation, and how far filters reach to put it back.
_TAP_SECONDS, _ROOM_SECONDS = 0.2, 0.4
_FRAMES_PER_COEFFICIENT, _MOST_COEFFICIENTS = 12, 32
_LEAST_TAPS, _AMPLE_FRAMES = 3, 350


def _room_for(context: Context, seconds: float, least: int) -> tuple[int, int]:
    """Return the microphones and taps that frames so long can teach. Taps come first."""
    frames = Stft(frame_length(seconds, context.prepared.rate)).frames(context.audio.shape[1])
    width = min(int(context.novelty * frames / _FRAMES_PER_COEFFICIENT), _MOST_COEFFICIENTS)
    microphones = min(max(width // _LEAST_TAPS, least), context.microphones(least - 2))
    return microphones, max(1, min(round(_TAP_SECONDS * OVERLAP / seconds), width // microphones))


def _thinned(fitting: Fitting) -> Fitting:
    return fitting.thinned(min(OVERLAP, 1 + fitting.white.frames // _AMPLE_FRAMES))


def demix(estimate: Estimate, context: Context) -> Estimate:
    """Fit plain filters, and realign the bins that the estimate had in the wrong order."""
    microphones, _ = _room_for(context, context.frame_seconds, max(5, estimate.sources + 2))
    stft, fitting = context.transformed(context.frame_seconds, estimate.sources, 0, microphones)
    filters = guided(_thinned(fitting), stft.analyse(estimate.signals).powers())
    refine(_thinned(fitting), filters, 4, 4 if context.hurried else 10)
    outputs = fitting.outputs(WithAlignment("envelope").aligned(fitting, filters))
    return estimate.improved(context.signals(stft, fitting.white.spectra, outputs.heard()))


@dataclass(frozen=True)
class Taps:
    """Separate and dereverberate at once, then give each source its reverberation back."""

    frame: float = 1  # relative to the usual length
    refining: int = 2  # iterations in which the filters leave their guide

    def __call__(self, estimate: Estimate, context: Context) -> Estimate:
        seconds = self.frame * context.frame_seconds
        microphones, taps = _room_for(context, seconds, max(4, estimate.sources + 1))
        stft, fitting = context.transformed(seconds, estimate.sources, taps, microphones)
        filters = guided(_thinned(fitting), stft.analyse(estimate.signals).powers())
        if self.refining and not context.hurried:
            refine(_thinned(fitting), filters, 8, self.refining)
        sources, heard = map(fitting.white.outputs, (unit_rows(filters), fitting.microphone()))
        del fitting
        spectra = project(sources, heard, round(_ROOM_SECONDS * OVERLAP / seconds))
        return estimate.improved(context.signals(stft, spectra))
