"""The census of sources, and the pauses that are cut before it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mixtures import complex_normal

from unmingle.scene.census import census
from unmingle.scene.onsets import Onsets
from unmingle.scene.pauses import sounding


def unrepeated(bins, frames, vectors):
    return Onsets(bins, frames, vectors.astype("c8"), np.full(len(bins), np.nan))


def onsets_of(owners, seed=0):
    """Six onsets in each frame, from the source that owns it. Places are the same for any seed."""
    places, rng = complex_normal(np.random.default_rng(0), 12, 90, 4), np.random.default_rng(seed)
    frames = np.repeat(np.arange(len(owners)), 6)
    bins = rng.integers(90, size=len(frames))
    vectors = places[owners[frames], bins] + 0.2 * complex_normal(rng, len(frames), 4)
    return unrepeated(bins, frames, vectors * complex_normal(rng, len(frames), 1))


@pytest.mark.parametrize(("sources", "frames"), [(1, 1200), (3, 1200), (10, 6000), (2, 26000)])
def test_every_source_is_found_once_with_its_frames(sources, frames):
    owners = np.arange(frames) // 150 % sources
    found = census(onsets_of(owners), frames, [])
    leaders = np.argmax([each.activity for each in found], axis=0)
    assert len(found) == sources
    assert np.mean([np.bincount(leaders[owners == n]).max() for n in range(sources)]) > (
        0.97 * frames / sources
    )


def test_known_sources_are_recognised_and_absent_ones_left_out():
    samples = [onsets_of(np.full(170, n), seed=n + 1) for n in range(3)]
    found = census(onsets_of(np.repeat([2, 5], 600)), 1200, samples)
    assert [(each.known, each.activity.argmax() // 600) for each in found] == [(2, 0), (None, 1)]


@given(st.integers(0, 400), st.integers(1, 60), st.integers(0, 99))
def test_any_onsets_give_finite_activities(count, frames, seed):
    rng = np.random.default_rng(seed)
    vectors = complex_normal(rng, count, 2) * 10 ** rng.uniform(-25, 2, (count, 1))
    onsets = unrepeated(rng.integers(90, size=count), rng.integers(frames, size=count), vectors)
    total = sum(each.activity.sum() for each in census(onsets, frames, []))
    assert 0 <= total <= 3.001 * count


@pytest.mark.parametrize("rate", [8000, 48000])
def test_a_pause_is_cut_and_a_faint_narrow_sound_is_not(rate):
    times = np.arange(10 * rate) / rate
    audio = np.random.default_rng(0).standard_normal((2, len(times)), np.float32)
    audio += 0.8 * np.sin(2 * np.pi * 400 * times) * (np.abs(times - 5) < 1)
    marks = sounding(audio, rate)
    assert marks[np.abs(times - 5) < 1.1].all()
    assert marks[np.abs(times - 5) > 1.6].mean() < 0.1
