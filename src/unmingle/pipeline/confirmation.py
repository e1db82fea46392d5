"""Tries the census's doubtful sources by separating them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from unmingle.pipeline.crossings import untangled
from unmingle.pipeline.estimate import Context, Estimate
from unmingle.pipeline.stages.filters import demix
from unmingle.pipeline.stages.masks import cluster
from unmingle.scene.activity import Speaking, following
from unmingle.scene.census import Found
from unmingle.scene.courses import Course
from unmingle.scene.delays import radius_of
from unmingle.scene.onsets import over_the_floor
from unmingle.scene.speech import speechiness
from unmingle.scene.voices import voice_of

# Costs of merging (see `census`): beyond doubt, and beyond a count that the user has given.
_SURE, _UNDENIABLE = 0.55, 0.8
# A piece of a voice, or a blend of two, sounds less like speech than a voice and more than a noise.
_VOICE, _NOISE = 0.75, 0.35
_FAINT_NOISE = 0.1  # of the loudest source's energy
_SUBMERGED, _STEADY = 0.5, 2  # times the power of the room's unbroken sound
_BABBLE = 0.65  # in a crowd, what belongs to no source sounds this much like speech
_SAME_WAY, _SAME_VOICE = 0.125, -2.5  # in about radians, and in log odds
_NEVER_LEADS, _IN_STEP = 0.06, 0.35  # see `following`
_DETOUR = 1.15  # by way of a source that lies between two others
# A source is taken to sound for about so many frames after its onsets, and a little at all times.
_LINGERING, _PER_ONSET, _ALWAYS = 20, 0.17, 0.05


def _masked(found: list[Found], context: Context) -> Estimate:
    fading = _PER_ONSET * np.exp(-np.arange(5 * _LINGERING) / _LINGERING) / _LINGERING
    weights = np.array([np.convolve(each.activity, fading)[: len(each.activity)] for each in found])
    speaking, courses = Speaking(weights + _ALWAYS, False), [e.course for e in found if e.plane]
    levels = np.array([each.sample.levels() for each in found])
    return cluster(
        Estimate((None,) * len(found), speaking, courses=courses, levels=levels), context
    )


def _gaps(courses: Sequence[Course]) -> np.ndarray:
    """Return the distances between sources, in about radians. Walkers are far from all."""
    delays = np.array([course.positions[0] for course in courses])
    gaps = np.linalg.norm(delays[:, None] - delays, axis=2) / radius_of(delays)
    walks = np.array([course.moves for course in courses])
    return np.where(walks | walks[:, None] | np.eye(len(walks), dtype=bool), np.inf, gaps)


def _stands_apart(courses: Sequence[Course]) -> np.ndarray:
    """Mark the sources that lie neither near another, as a piece, nor between two, as a blend."""
    gaps = _gaps(courses)
    ways = gaps[:, :, None] + gaps[:, None]
    between = ways < _DETOUR * np.where(np.isfinite(gaps), gaps, 0)
    directed = [course.positions.any() for course in courses]
    return (gaps.min(axis=1) > 3 * _SAME_WAY) & ~between.any(axis=(1, 2)) & directed


def _pieces(
    estimate: Estimate, speech: np.ndarray, levels: np.ndarray, context: Context
) -> np.ndarray:
    """Return how much each source sounds like a mere piece of others: from 0 for not at all."""
    signals = estimate.signals
    own_voice = (speech >= _VOICE) & (bool(estimate.courses) and _stands_apart(estimate.courses))
    if not context.crowded(estimate.sources):  # filters leave little of what is no source
        quick = replace(context, options=replace(context.options, effort="fast"))
        signals = demix(estimate, quick).signals
        rows = np.vstack([signals, context.with_rest(estimate.signals)[-1]])
        filtered = speechiness(rows, context.prepared.rate, len(signals))
        speech = np.where(filtered < _NOISE, filtered, (speech + filtered) / 2)
    energies = np.vecdot(signals, signals)
    # A real noise is doubtful only if it is so steady that its onsets barely show.
    noise = (speech < _NOISE) & (energies > _FAINT_NOISE * energies.max()) & (levels < _STEADY)
    return (_VOICE - speech).clip(0) * ~(noise | own_voice) * (speech < speech.max())


def _reflections(
    estimate: Estimate, speech: np.ndarray, levels: np.ndarray, rate: float
) -> np.ndarray:
    """Mark what a wall returns. It has its own direction, but never sounds without its talker."""
    leading, likeness = following(estimate.signals, rate)
    dependent = (leading < _NEVER_LEADS) & ((likeness > _IN_STEP) | _submerged(levels))
    return dependent & (speech >= _NOISE) & (speech < _VOICE)


def _failing(
    found: list[Found], estimate: Estimate, scores: np.ndarray, levels: np.ndarray, context: Context
) -> np.ndarray:
    """Mark the sources to drop. `scores` are their `speechiness`, and then that of the rest."""
    new, numbers = [each.known is None for each in found], [each.number for each in found]
    costs = np.where(new, [each.costs[numbers].min() for each in found], np.inf)
    doubtful, speech, order = costs < _SURE, scores[:-1], np.arange(len(found))
    if (babble := doubtful & _submerged(levels) & (scores[-1] > _BABBLE)).any():
        return babble
    if (echoes := new & _reflections(estimate, speech, levels, context.prepared.rate)).any():
        return echoes
    if doubtful.any() and (pieces := doubtful * _pieces(estimate, speech, levels, context)).any():
        return order == pieces.argmax()
    voices = speech >= _VOICE
    if voices.sum() <= (context.options.talkers or np.inf):
        return order < 0
    # A voice too many is still a source if it has its own direction. It will go to the rest.
    voices &= ~_stands_apart(estimate.courses) if estimate.courses else True
    least = voices & (costs <= costs[voices].min(initial=_UNDENIABLE))
    return least & (order == np.where(least, speech, np.inf).argmin())


def _without_twin(found: list[Found], estimate: Estimate, context: Context) -> list[Found] | None:
    """Join two sources that are one voice from one direction; None if there are no such."""
    gaps, prepared = _gaps(estimate.courses), context.prepared
    for (a, first), (b, second) in combinations(enumerate(found), 2):
        if second.known is None and gaps[a, b] < _SAME_WAY:
            one, other = (
                voice_of(estimate.signals[n], prepared.rate, [(0, prepared.seconds)])
                for n in (a, b)
            )
            if one.unlikeness(other) < _SAME_VOICE:
                both = replace(first, activity=first.activity + second.activity)
                return [both if n == a else each for n, each in enumerate(found) if n != b]
    return None


def _submerged(levels: np.ndarray) -> np.ndarray:
    return levels < min(_SUBMERGED, levels.max())


def confirmed(found: list[Found], context: Context) -> tuple[Estimate, list[Found]]:
    """Return the masked sources that stand the test, and those of the census that they are."""
    most = len(context.audio) if context.options.choices.get("linear") else len(found)
    found, rate = sorted(found, key=lambda each: -each.activity.sum())[:most], context.prepared.rate
    estimate = _masked(found, context)
    if mended := untangled(found, estimate, context):
        found, estimate = mended, _masked(mended, context)
    while True:
        if estimate.courses and (fewer := _without_twin(found, estimate, context)):
            found, estimate = fewer, _masked(fewer, context)
            continue
        scores = speechiness(context.with_rest(estimate.signals), rate)
        levels = over_the_floor(estimate.signals, context.heard(), rate)
        if not (failing := _failing(found, estimate, scores, levels, context)).any():
            # A faint source's mask lets in the others, so it cannot vouch for a voice.
            speech = np.where(_submerged(levels), scores[:-1].clip(max=_NOISE), scores[:-1])
            return replace(estimate, speech=speech), found
        found = [each for each, fails in zip(found, failing, strict=True) if not fails]
        estimate = _masked(found, context)
