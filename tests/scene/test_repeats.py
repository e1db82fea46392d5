"""Sound that is played in a loop is no more evidence than sound that is played once."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mixtures import error_db, scene

import unmingle
from unmingle.scene.onsets import onsets_in, transform_for


@given(st.integers(24_000, 90_000), st.integers(2, 5))
def test_each_copy_is_traced_to_the_first_playing(period, times):
    made = scene()
    audio = np.tile(made.mixture[:, :period], times + 1)
    audio += 0.02 * audio.std() * np.random.default_rng(period).standard_normal(audio.shape)
    onsets, frames = onsets_in(audio, made.rate), period / transform_for(made.rate).hop
    misses = (onsets.frames - onsets.firsts + frames / 2) % frames - frames / 2
    assert np.mean((np.abs(misses) < 8) & (onsets.firsts < frames + 8)) > 0.95
    assert onsets.novelty() == pytest.approx(1 / (times + 1), rel=0.25)


def test_real_talk_holds_no_copies(recordings):
    for path in recordings.glob("sisec-*/mixture.wav"):
        onsets = onsets_in(*unmingle.read(path))
        assert len(onsets) > 1000
        assert np.isnan(onsets.firsts).all()


def test_a_loop_separates_as_well_as_one_playing():
    made = scene(2, 8, seconds=10)
    errors = []
    for times in 1, 6:
        signals = unmingle.separate(np.tile(made.mixture, times), made.rate).signals
        assert len(signals) == 2
        talkers = np.tile(made.talkers, times)
        errors.append(error_db(signals[np.abs(talkers @ signals.T).argmax(axis=1)], talkers))
    assert errors[1] < errors[0] + 2
