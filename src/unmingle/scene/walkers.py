"""Finds the sources that move, each of which the census has cut into several still ones."""

from dataclasses import replace

import numpy as np

from unmingle.scene.census import Found, leading_sample
from unmingle.scene.courses import Course
from unmingle.scene.delays import odds_of
from unmingle.scene.fixes import Plane
from unmingle.scene.onsets import Onsets
from unmingle.scene.tracks import A_WORD, has_moved, tracks_of

_FARTHEST_SWAY = 0.3


def followed(found: list[Found], onsets: Onsets, spacing: float, times: np.ndarray) -> list[Found]:
    """Put walkers in the place of their pieces, given the bins' `spacing` and frames' `times`."""
    delays = np.array([each.course.positions[0] for each in found])
    activities = np.array([each.activity for each in found])
    plane = Plane.through(delays, activities.sum(axis=1))
    tracks = tracks_of(plane.fixes(onsets, spacing, times))
    walks = [track for track in tracks if has_moved(track)]
    if not walks:
        return found

    def sources(track: Course) -> np.ndarray:
        gaps = track.positions[:, None] - plane.positions(delays)
        return np.linalg.norm(gaps, axis=2).argmin(axis=1)

    held = np.array([np.bincount(sources(each), each.weights, len(found)) for each in tracks])
    moving = np.array([track in walks for track in tracks])
    sat, walked = held[~moving].max(axis=0, initial=0), held[moving].sum(axis=0)
    staying = sat >= np.minimum(A_WORD, walked / 4)
    if staying.all():  # then it only strayed from one neighbour to the next
        return found
    sitters = [each for each, stays in zip(found, staying, strict=True) if stays]
    smooth = [walk.smoothed() for walk in walks]
    courses = [replace(each, positions=each.positions @ plane.axes) for each in smooth]
    priors = 0.1 + activities[staying] / (activities.sum(axis=0) + 1e-9)
    priors = np.vstack([priors, *(_presence(walk, times) for walk in walks)])
    odds = [
        odds_of(onsets, spacing, course.at(times[onsets.frames]))
        for course in [*(each.course for each in sitters), *courses]
    ]
    activities = _activities(np.array(odds), onsets.frames, priors)

    numbered = len(found[0].costs)
    never = np.full(numbered + len(walks), np.inf)
    result = [
        replace(each, activity=activity, costs=np.append(each.costs, never[numbered:]))
        for each, activity in zip(sitters, activities, strict=False)
    ]
    vacated = {n: each.known for n, each in enumerate(found) if not staying[n]}
    for n, (walk, course) in enumerate(zip(smooth, courses, strict=True)):
        # The next block looks for them where they were last.
        there = np.linalg.norm(walk.at(times) - walk.positions[-1], axis=1) < _FARTHEST_SWAY
        sample = leading_sample(onsets, there & (activities.argmax(axis=0) == len(result)))
        known = vacated.pop(int(sources(walk[:1])[0]), None)
        activity = activities[len(result)]
        result.append(Found(activity, sample, numbered + n, known, never, course, plane=True))
    return result


def _presence(track: Course, times: np.ndarray) -> np.ndarray:
    """Return about one near the times of a track's fixes, and little far from them."""
    nearest = np.searchsorted((track.times[1:] + track.times[:-1]) / 2, times)
    return 0.02 + np.exp(-((times - track.times[nearest]) ** 2))


def _activities(odds: np.ndarray, frames: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Share out the onsets near each frame, given their odds (sources, onsets)."""
    weights = priors
    for _ in range(3):
        joint = odds * weights[:, frames]
        sums = [np.bincount(frames, row, priors.shape[1]) for row in joint / joint.sum(axis=0)]
        activities = np.array([np.convolve(row, np.ones(3), "same") for row in sums], np.float32)
        weights = priors * (activities + 0.1)
    return activities
