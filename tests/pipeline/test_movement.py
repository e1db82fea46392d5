"""People who walk, cross paths or change seats, and arrays that are turned."""

import json

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from mixtures import conversation, error_db, scene, walking
from scipy.signal import fftconvolve

import unmingle
from unmingle.cli import main
from unmingle.scene import synthetic
from unmingle.scene.geometry import gap

RATE, ARRAY = 16000, "ring:4:0.06"
WAYS = [[(3, 20), (11, 110)], [(0, 240)]]


def gains(signals, talkers, mixture):
    return unmingle.score(signals, talkers, mixture).improvement.sdr


def strays(path, way):
    times, azimuths = np.transpose(path)
    return gap(azimuths, np.interp(times, *np.transpose(way)))


@pytest.fixture(scope="module")
def walk():
    return walking(WAYS, 16)


def test_a_walker_keeps_one_track_without_an_array(walk):
    result = unmingle.separate(walk[0], RATE)
    assert [each.path for each in result.talkers] == [None, None]
    assert gains(result.signals, walk[1], walk[0]).min() > 9


def test_paths_follow_the_walk_and_the_azimuth_is_where_most_was_said(walk, tmp_path):
    soundfile.write(tmp_path / "a.wav", walk[0].T, RATE, "FLOAT")
    done = CliRunner().invoke(main, ["locate", str(tmp_path / "a.wav"), "--array", ARRAY, "--json"])
    talkers = json.loads(done.stdout)["talkers"]
    assert [each["azimuth"] for each in talkers] == pytest.approx([110, 240], abs=5)
    for talker, way in zip(talkers, WAYS, strict=True):
        assert np.diff(np.transpose(talker["path"])[0]).tolist() == [0.5] * 31
        assert strays(talker["path"], way).mean() < 4


def test_toward_any_point_of_the_way_gives_the_whole_walker(walk):
    result = unmingle.separate(walk[0], RATE, array=ARRAY, toward=60, effort="fast")
    assert error_db(result.signals, walk[1][:1]) < -8


@pytest.mark.parametrize(
    "ways",
    [
        pytest.param([[(2, 0), (14, 110)], [(2, 110), (14, 0)]], id="crossing"),
        pytest.param([[(2, 0), (8, 80), (14, 0)], [(0, 200)]], id="there and back"),
        pytest.param([[(1, 0), (15, 200)]], id="alone"),
    ],
)
def test_each_way_stays_on_its_track(ways):
    mixture, _ = walking(ways, 16)
    talkers = unmingle.locate(mixture, RATE, ARRAY)
    assert len(talkers) == len(ways)
    for way in ways:
        assert min(strays(each.path, way).mean() for each in talkers) < 6


def test_a_walk_goes_on_from_block_to_block(tmp_path):
    ways = [[(6, 0), (30, 170)], [(0, 260)]]
    mixture, talkers = walking(ways, 40, rate=8000)
    soundfile.write(tmp_path / "a.wav", mixture.T, 8000, "FLOAT")
    saved = unmingle.separate_file(
        tmp_path / "a.wav", output=tmp_path / "out", block=10, array=ARRAY, effort="fast"
    )
    assert len(saved.talkers) == 2
    assert max(map(error_db, unmingle.read(*saved.files)[0], talkers)) < -7
    assert strays(saved.index["talkers"][0]["path"], ways[0]).mean() < 6


def test_everybody_keeps_their_track_when_the_array_is_turned():
    turns = [(0, 30, 0, 7), (0, 70, 7, 14), (1, 170, 0, 7), (1, 210, 7, 14)]
    mixture, talkers = conversation(turns, 14)
    signals = unmingle.separate(mixture, RATE, effort="fast").signals
    assert len(signals) == 2
    assert gains(signals, talkers, mixture).min() > 8


@pytest.mark.parametrize(("second", "people"), [("1688", 1), ("2609", 2)])
def test_the_voice_tells_who_has_crossed_the_room_in_silence(recordings, second, people):
    parts, microphones = [], scene(1, 4, 1).microphones
    for azimuth, name, start in [(30, "1688", 0), (130, second, 12 * RATE)]:
        speech = soundfile.read(recordings.parent / f"speech/long/{name}.flac", 12 * RATE, start)[0]
        room = synthetic.responses(np.random.default_rng(azimuth), microphones, azimuth, 0.2, RATE)
        parts.append(fftconvolve(room, np.pad(speech / speech.std(), (0, 3 * RATE))[None], axes=1))
    mixture = np.hstack(parts)
    mixture += 0.01 * np.random.default_rng(0).standard_normal(mixture.shape)
    assert unmingle.count_talkers(mixture, RATE) == people


def test_neighbours_who_each_speak_once_are_not_one_walker():
    mixture, talkers = conversation([(n, 30 + 30 * n, 5 * n, 5 * n + 5) for n in range(4)], 20)
    signals = unmingle.separate(mixture, RATE, effort="fast").signals
    assert len(signals) == 4
    assert max(map(error_db, signals, talkers)) < -10
