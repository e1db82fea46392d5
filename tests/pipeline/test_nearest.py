"""People with a microphone each."""

import json
from functools import cache

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from mixtures import error_db, scene
from scipy.signal import fftconvolve

import unmingle
from unmingle.cli import main
from unmingle.scene import synthetic

# Turns, as (talker, start, end), and each talker's metres from each microphone.
TURNS = ((2, 0, 4), (0, 4.5, 9), (1, 8, 13), (2, 12, 16), (0, 15, 18))
TABLE = ((0.2, 1.2, 1.4), (1.3, 0.2, 1.1), (1.2, 1.4, 0.2))


def heard(rng, speech, distances, rate):
    rooms = rng.standard_normal((len(distances), rate // 4)) * np.logspace(0, -3, rate // 4)
    rooms *= 0.6 / np.linalg.norm(rooms, axis=1, keepdims=True)
    for room, distance in zip(rooms, distances, strict=True):
        arrival = round(distance / 343 * rate)
        room[: arrival + 1] = [0] * arrival + [1 / distance]
    return fftconvolve(rooms, speech[None], axes=1)[:, : len(speech)]


@cache
def podcast(metres=TABLE, turns=TURNS, rate=16000):
    """Return each talker at each microphone."""
    rng, samples = np.random.default_rng(0), round(max(turn[2] for turn in turns) * rate)
    times, images = np.arange(samples) / rate, []
    for talker, distances in enumerate(metres):
        spans = [turn[1:] for turn in turns if turn[0] == talker]
        gate = sum(np.clip(50 * np.minimum(times - a, b - times), 0, 1) for a, b in spans)
        speech = 0.02 * gate * synthetic.speech(rng, samples, rate)
        images.append(heard(rng, speech, distances, rate))
    return np.array(images)


def recorded(images):
    return images.sum(axis=0) + 1e-4 * np.random.default_rng(1).standard_normal(images.shape[1:])


@pytest.mark.parametrize("gains", [(1, 1, 1), (0.3, 2, 1)])
def test_each_track_is_the_talkers_own_microphone_without_the_bleed(gains):
    images = podcast() * np.array(gains)[:, None]
    mixture, own = recorded(images), images[range(3), range(3)]
    result = unmingle.separate(mixture, 16000)
    assert ([each.channel for each in result.talkers], result.reference) == ([0, 1, 2], None)
    for track, microphone, talker in zip(result.signals, mixture, own, strict=True):
        assert error_db(track, talker) < error_db(microphone, talker) - 12
    assert np.std(result.rest) < 0.1 * np.std(mixture[0])
    assert error_db(result.filters.apply(mixture, 16000), own) < -15


def test_somebody_who_speaks_alone_keeps_the_whole_band_at_48_khz():
    images = podcast(TABLE[:2], ((0, 0, 4), (1, 4.5, 9), (0, 8, 10)), 48000)[:, :2]
    signals = unmingle.separate(recorded(images), 48000).signals
    for talker, alone in enumerate([slice(0, 4 * 48000), slice(5 * 48000, 7 * 48000)]):
        both = signals[talker, alone], images[talker, talker, alone]
        assert error_db(*both) < -30
        assert error_db(*np.diff(both, 3)) < -25  # the treble


def test_a_hiss_between_vowels_stays_with_its_talker():
    rate, rng = 16000, np.random.default_rng(0)
    times = np.arange(12 * rate) / rate
    high = np.fft.rfftfreq(len(times), 1 / rate) > 4000
    tracks = []
    for talker, distances in enumerate(TABLE):
        # Each talker's hisses fall on the next one's vowels.
        vowels, hisses = (
            np.sin(2 * np.pi * (1.3 * times - (talker + n) / 3)) > 0.3 for n in (0, 1)
        )
        voice = np.fft.rfft(synthetic.speech(rng, len(times), rate) * vowels) * ~high
        hiss = np.fft.rfft(0.3 * rng.standard_normal(len(times)) * hisses) * high
        tracks.append(heard(rng, 0.02 * np.fft.irfft(voice + hiss), distances, rate))
    images = np.array(tracks)
    result = unmingle.separate(recorded(images), rate, 3)
    for signal, channel in zip(result.signals, [t.channel for t in result.talkers], strict=True):
        assert error_db(*np.fft.rfft([signal, images[channel, channel]])[:, high]) < -15


def test_a_guest_without_a_microphone_gets_a_track():
    images = podcast(((0.2, 1.3), (1.3, 0.2), (1.4, 0.8)))
    result = unmingle.separate(recorded(images), 16000)
    assert [each.channel for each in result.talkers] == [0, 1, 1]
    for talker, channel in enumerate([0, 1, 1]):
        assert min(error_db(track, images[talker, channel]) for track in result.signals) < -10


def test_a_compact_array_keeps_the_first_microphone_whatever_its_gains():
    made = scene(2, 4)
    result = unmingle.separate(made.mixture * [[1], [5], [0.2], [1]], 16000, effort="fast")
    assert ([each.channel for each in result.talkers], result.reference) == ([None] * 2, 0)


@pytest.mark.parametrize(
    "settings", [{"method": "auxiva", "talkers": 3}, {"linear": True}, {"dereverb": True}], ids=str
)
def test_nearest_can_be_asked_of_any_method(settings):
    images = podcast()
    result = unmingle.separate(recorded(images), 16000, reference="nearest", **settings)
    assert max(map(error_db, result.signals, images[range(3), range(3)])) < -12


def test_the_command_says_so_and_scores_over_each_own_microphone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = podcast(turns=((1, 0, 13), (0, 14, 19), (2, 18, 24), (1, 23, 27), (0, 26, 30)))
    mixture, own, names = recorded(images), images[range(3), range(3)], ["a.wav", "b.wav", "c.wav"]
    for name, sound in zip([*names, "all.wav", "own.wav"], [*mixture, mixture, own], strict=True):
        soundfile.write(name, sound.T, 16000, "FLOAT")

    def run(*words):
        return CliRunner().invoke(main, words)

    done = run("separate", *names, "-o", "out", "--block", "10", "--effort", "fast")
    assert done.stdout.count("nearest microphone") == 1
    index = json.loads((tmp_path / "out/result.json").read_text())
    assert index["reference_channel"] is None
    assert [(e["channel"], e["source"]) for e in index["talkers"]] == [*enumerate(names, 1)]
    score = ("score", "out", "--reference", "own.wav", "--json")
    assert "improvement" not in json.loads(run(*score).stdout)["mean"]
    scores = json.loads(run(*score, "--mixture", "all.wav").stdout)["mean"]
    before = np.mean([unmingle.score(*pair).sdr for pair in zip(mixture, own, strict=True)])
    assert scores["sdr"] - scores["improvement"]["sdr"] == pytest.approx(before, abs=0.01)
    assert scores["improvement"]["sdr"] > 10

    run("separate", *names, "-o", "second", "--reference", "2")
    assert json.loads((tmp_path / "second/result.json").read_text())["reference_channel"] == 2
    tracks = unmingle.read(*sorted((tmp_path / "second").glob("talker*")))[0]
    for track, talker in zip(tracks[1:], images[[0, 2], 1], strict=True):
        assert error_db(track, talker) < error_db(mixture[1], talker) - 20
    assert "from 1, or nearest" in run("separate", "all.wav", "--reference", "0").stderr
