"""Who speaks when, from tracks with known leakage, reverberation and noise."""

import numpy as np
import pytest
from scipy.signal import fftconvolve

from unmingle.scene import synthetic
from unmingle.scene.turns import _CHANGE, _likeliest, bridged, turns_of

RATE, SECONDS = 16000, 14
SCRIPT = [(1, 4), (8, 12)], [(3.5, 7), (10, 10.3)]


def gain(db):
    return 10 ** (db / 20)


def voice(seed, turns, rate=RATE):
    """Return speech with no gaps between its words, within the turns."""
    speech = synthetic.speech(np.random.default_rng(seed), 2 * SECONDS * rate, rate)
    times = np.arange(SECONDS * rate) / rate
    gates = [np.clip(100 * np.minimum(times - start, end - times), 0, 1) for start, end in turns]
    speech = speech[speech != 0][: len(times)]
    return sum(gates) * speech / speech.std()


def in_room(signal, seed, rt60=0.5, direct=1, rate=RATE):
    times = np.arange(round(rt60 * rate)) / rate
    response = np.random.default_rng(seed).standard_normal(len(times)) * 1e-3 ** (times / rt60)
    response /= np.linalg.norm(response)
    response[0] += direct
    return fftconvolve(signal, response / np.linalg.norm(response))[: len(signal)]


def hiss(db, rows=1, rate=RATE):
    return gain(db) * np.random.default_rng(9).standard_normal((rows, SECONDS * rate))


def tracks(script=SCRIPT, second_db=0, leakage_db=-20, rt60=0.5, rate=RATE):
    first, second = voice(0, script[0], rate), gain(second_db) * voice(1, script[1], rate)
    own = [in_room(first, 2, rt60, rate=rate), in_room(second, 3, rt60, rate=rate)]
    leaked = [in_room(second, 4, rt60, 0.5, rate), in_room(first, 5, rt60, 0.5, rate)]
    return np.array(own) + gain(leakage_db) * np.array(leaked) + hiss(-40, 2, rate)


def assert_near(found, script, seconds=0.2):
    for turns, true in zip(found, script, strict=True):
        assert np.reshape(turns, (-1, 2)) == pytest.approx(np.reshape(true, (-1, 2)), abs=seconds)


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("leakage_db", [-12, -40])
def test_turns_and_an_interjection_are_found_but_leakage_is_not(rate, leakage_db):
    assert_near(turns_of(tracks(leakage_db=leakage_db, rate=rate), rate), SCRIPT)


def test_an_interjection_counts_under_a_louder_talker():
    assert_near(turns_of(tracks(second_db=-10), RATE), SCRIPT)


@pytest.mark.parametrize("rt60", [0.6, 0.9])
def test_a_turn_ends_before_its_reverberation_has_fallen_by_20_db(rt60):
    assert_near(turns_of(tracks(rt60=rt60), RATE), SCRIPT, rt60 / 3)


def test_a_quiet_talker_who_is_never_alone_keeps_every_word():
    script = [(0, SECONDS)], [(0, SECONDS)]
    assert_near(turns_of(tracks(script, second_db=-15, leakage_db=-23), RATE), script)


@pytest.mark.parametrize("db", [-10, -30])
def test_a_track_of_leakage_or_of_noise_has_no_turns(db):
    both = tracks()
    spare = gain(db) * in_room(both.sum(axis=0), 6, direct=0.5)
    found = turns_of(np.vstack([both, spare, hiss(db)]), RATE)
    assert_near(found, [*SCRIPT, [], []])


@pytest.mark.parametrize("db", [-6, -20])
def test_the_only_talker_has_no_turns_if_the_track_holds_only_other_sounds(db):
    other, (noise, more_noise) = tracks()[0], hiss(0, 2)
    assert turns_of(np.array([gain(db) * in_room(other, 6), other]), RATE, 1) == [[]]
    assert turns_of(np.array([gain(db) * noise, more_noise]), RATE, 1) == [[]]
    assert turns_of(noise[None], RATE) == [[]]


def test_speech_is_found_in_noise_as_loud_as_it_is():
    assert_near(turns_of(tracks()[0] + hiss(0), RATE), SCRIPT[:1], 0.25)


def test_other_sounds_explain_their_leakage_and_get_no_turns():
    other = voice(7, [(5.5, 6.5)])
    talkers = tracks() + [[gain(-12)], [0]] * in_room(other, 8)
    assert_near(turns_of(np.vstack([talkers, other]), RATE, 2), SCRIPT)
    assert len(turns_of(talkers, RATE)[0]) == len(SCRIPT[0]) + 1


def test_a_voice_split_over_two_tracks_is_not_lost():
    assert_near(turns_of(tracks(leakage_db=-60)[[0, 0]], RATE), [SCRIPT[0]] * 2, 0.3)


def test_noise_between_stretches_of_digital_silence_is_no_speech():
    signals = np.hstack([tracks() + hiss(-15, 2), np.zeros((2, 30 * RATE))])
    assert_near(turns_of(signals, RATE), SCRIPT)


@pytest.mark.parametrize("level", [1e-30, 1e30])
def test_the_level_does_not_matter(level):
    assert turns_of((level * tracks()).astype(np.float32), RATE) == turns_of(tracks(), RATE)


@pytest.mark.parametrize("samples", [1, 400, RATE // 4])
def test_turns_stay_inside_the_shortest_blocks(samples):
    first, second = turns_of(tracks()[:, 2 * RATE :][:, :samples], RATE)
    assert all(0 <= start < end <= samples / RATE + 0.005 for start, end in first)
    assert second == []
    assert first or samples < RATE // 4


def test_silent_tracks_and_no_talkers_give_no_turns():
    assert turns_of(np.zeros((2, RATE)), RATE) == [[], []]
    assert turns_of(tracks(), RATE, 0) == []
    assert turns_of(tracks() * [[1], [0]], RATE)[1] == []


def test_short_pauses_are_bridged():
    assert bridged([(5, 6), (1, 2), (2.9, 3.9), (3, 3.5)]) == [(1, 3.9), (5, 6)]
    assert bridged([]) == []


def test_the_clicks_around_a_pause_that_was_cut_out_do_not_stretch_a_turn():
    times = np.arange(SECONDS * RATE) / RATE
    hum = gain(-20) * np.cos(2 * np.pi * 100 * times) * np.minimum(times, 1)
    signals = in_room(voice(0, SCRIPT[0]), 2) + hiss(-60) + hum
    signals[:, round(4.8 * RATE) : round(7.2 * RATE)] = 0
    assert_near(turns_of(signals, RATE), SCRIPT[:1])


@pytest.mark.parametrize("spread", [0.1, 1, 4])
def test_the_path_through_speech_and_silence_is_the_best_of_all(spread):
    odds = spread * np.random.default_rng(0).standard_normal((40, 11))
    paths = np.array(list(np.ndindex((2,) * 11)), bool)
    scores = odds @ paths.T - _CHANGE * np.diff(paths).sum(axis=1)
    assert np.array_equal(_likeliest(odds), paths[scores.argmax(axis=1)])
