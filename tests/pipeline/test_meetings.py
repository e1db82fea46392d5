"""Long recordings: blocks, joins, and one track for each person."""

import json
import tracemalloc
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from mixtures import conversation, error_db

import unmingle
from unmingle.cli import main
from unmingle.io import rttm
from unmingle.pipeline import blocks, joining

RATE, SECONDS = 8000, 120


def seat(person, time):
    return [20 + 20 * (time > 55), 100, 170, 240, 310][person]


def script():
    """Person 0 changes seats, 1 is silent for a minute, 4 joins late, and all pause once."""
    turns, speakers = [], cycle(range(5))
    for start in [*range(0, 78, 3), *range(84, SECONDS, 3)]:
        absent = {1} if 30 < start < 90 else set()
        person = next(n for n in speakers if n not in absent and (n != 4 or start > 45))
        turns.append((person, seat(person, start), start, start + 3.4))
    return turns


@pytest.fixture(scope="module")
def meeting(tmp_path_factory):
    mixture, talkers = conversation(script(), SECONDS, rate=RATE)
    path = tmp_path_factory.mktemp("meeting") / "team meeting.wav"
    soundfile.write(path, mixture.T, RATE, "FLOAT")
    return path, mixture, talkers


def separated(path, folder, **settings):
    settings = {"block": 20, "effort": "fast"} | settings
    saved = unmingle.separate_file(path, output=folder / "out", **settings)
    return saved, unmingle.read(*saved.files)[0]


@pytest.mark.parametrize(
    "settings", [{}, {"talkers": 5, "array": "ring:4:0.06", "effort": "default"}], ids=str
)
def test_five_people_on_four_microphones_each_keep_one_track(meeting, tmp_path, settings):
    path, mixture, talkers = meeting
    saved, tracks = separated(path, tmp_path, **settings)
    assert tracks.shape == talkers.shape
    for person, _, start, end in script():
        turn = slice(start * RATE, round(end * RATE))
        assert error_db(tracks[person, turn], talkers[person, turn]) < -12, (person, start)
    assert np.std(tracks[1, 35 * RATE : 85 * RATE]) < 0.03 * np.std(mixture[0])
    assert np.std(tracks[4, : 45 * RATE]) < 0.03 * np.std(mixture[0])
    rest = unmingle.read(tmp_path / "out/rest.wav")[0][0]
    assert np.abs(tracks.sum(axis=0) + rest - mixture[0]).max() < 1e-5
    if settings:
        assert [each.azimuth for each in saved.talkers[1:]] == pytest.approx(
            [100, 170, 240, 310], abs=5
        )

    written = rttm.read_rttm(tmp_path / "out/result.rttm")
    for person in range(5):
        found = np.array(written[f"talker-{person + 1}"])
        true = np.array([turn[2:] for turn in script() if turn[0] == person])
        for start, end in true:
            assert np.diff(found.clip(start, end)).sum() > 1.2
            assert np.abs(found[:, 0] - start).min() < 0.7, (person, start)
        assert np.diff(found).sum() == pytest.approx(np.diff(true).sum(), rel=0.2)


def test_a_guide_names_the_tracks(meeting, tmp_path):
    guide = {f"p{n}": [turn[2:] for turn in script() if turn[0] == n] for n in (4, 3, 2, 1, 0)}
    saved, tracks = separated(meeting[0], tmp_path, guide=guide)
    assert [path.stem for path in saved.files] == list(guide)
    assert max(map(error_db, tracks, meeting[2][::-1])) < -8


def test_toward_picks_one_person(meeting, tmp_path):
    _, tracks = separated(meeting[0], tmp_path, array="ring:4:0.06", toward=318)
    assert error_db(tracks, meeting[2][4:]) < -10


def test_other_methods_run_in_blocks_and_people_never_heard_get_silent_tracks(tmp_path):
    mixture, talkers = conversation([(0, 30, 0, 50), (1, 200, 0, 50)], 50, rate=RATE)
    soundfile.write(tmp_path / "a.wav", mixture.T, RATE, "FLOAT")
    _, tracks = separated(tmp_path / "a.wav", tmp_path, talkers=6, block=10)
    assert [track.any() for track in tracks] == [True] * 2 + [False] * 4
    saved = unmingle.separate_file(
        tmp_path / "a.wav", output=tmp_path / "b", block=10, method="ilrma"
    )
    assert unmingle.score(unmingle.read(*saved.files)[0], talkers).sdr.min() > 8


def test_silence_and_a_failed_recorder_in_the_middle_cost_only_that_stretch(meeting, tmp_path):
    _, mixture, talkers = meeting
    mixture = mixture.copy()
    mixture[:, 18 * RATE : 44 * RATE] = mixture[1:, 58 * RATE : 84 * RATE] = 0
    soundfile.write(tmp_path / "a.wav", mixture.T, RATE, "FLOAT")
    saved, tracks = separated(tmp_path / "a.wav", tmp_path)
    assert saved.index["unseparated"] == [(61, 81)]
    assert not tracks[:, 19 * RATE : 43 * RATE].any()
    assert error_db(tracks[1:4, 90 * RATE :], talkers[1:4, 90 * RATE :]) < -8


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda audio: np.where(np.arange(audio.shape[1]) == 50 * RATE, np.nan, audio),
            "at 50.000 s",
        ),
        (lambda audio: audio[[0, 0]], "copies"),
        (lambda audio: 0 * audio, "silent"),
    ],
)
def test_unusable_long_recordings_leave_nothing_behind(meeting, tmp_path, spoil, message):
    soundfile.write(tmp_path / "a.wav", spoil(meeting[1][:, : 60 * RATE]).T, RATE, "FLOAT")
    with pytest.raises(unmingle.InputError, match=message):
        separated(tmp_path / "a.wav", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["a.wav"]


def test_memory_does_not_grow_with_duration(meeting, tmp_path):
    peaks = []
    for seconds in (40, 40, 120):  # the first run loads the kernels
        soundfile.write(tmp_path / "a.wav", meeting[1][:, : seconds * RATE].T, RATE, "FLOAT")
        tracemalloc.start()
        unmingle.separate_file(
            tmp_path / "a.wav", output=tmp_path / "out", block=10, effort="fast", overwrite=True
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


def test_the_commands_take_long_recordings_and_show_the_time_left(meeting, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = CliRunner().invoke
    done = run(main, ["separate", str(meeting[0]), "--effort", "fast"])
    assert "of 120 s" in done.stderr
    assert "left" in done.stderr
    assert (
        Path("team meeting-talkers/result.rttm").read_text().startswith("SPEAKER team_meeting 1 ")
    )
    located = run(main, ["locate", str(meeting[0]), "--array", "ring:4:0.06", "--json"])
    azimuths = [talker["azimuth"] for talker in json.loads(located.stdout)["talkers"]]
    assert azimuths[-4:] == pytest.approx([100, 170, 240, 310], abs=5)

    filters = unmingle.Filters(
        np.random.default_rng(0).normal(0, 1e-3, (2, 4, 20000)).astype(np.float32), 15000, RATE
    )
    filters.save("f.npz")
    assert run(main, ["apply", "f.npz", str(meeting[0]), "-o", "applied"]).exit_code == 0
    applied = unmingle.read("applied/talker-1.wav", "applied/talker-2.wav")[0]
    assert error_db(applied, filters.apply(meeting[1], RATE)) < -100


@given(st.integers(1, 9000), st.integers(1, 3000))
def test_faded_blocks_add_up_to_the_recording(samples, piece):
    audio = np.random.default_rng(samples).standard_normal((2, samples), np.float32)
    pieces = (audio[:, start : start + piece] for start in range(0, samples, piece))
    cut = list(blocks.blocks_of(pieces, 100, 10))
    assert [block.last for block in cut] == [False] * (len(cut) - 1) + [True]
    assert all(min(samples, 1200) <= block.audio.shape[1] <= 1500 for block in cut)
    assert np.allclose(
        np.hstack(list(blocks.joined(b.faded(b.audio) for b in cut))), audio, atol=1e-6
    )


def test_a_difference_between_two_blocks_fades_in_without_a_step():
    cut = blocks.blocks_of([np.ones((2, 30 * RATE), np.float32)], RATE, 10)
    joined = np.hstack(list(blocks.joined(b.faded(n * b.audio) for n, b in enumerate(cut))))
    assert joined[0, [0, -1]].tolist() == [0, 2]
    assert np.abs(np.diff(joined)).max() < 1e-3


@given(st.lists(st.booleans(), max_size=12))
def test_events_out_of_turn_are_counted_as_by_trying_every_moment(is_first):
    times, marks = np.arange(len(is_first)), np.array(is_first, bool)
    wrong = [np.sum(marks != (times < moment)) for moment in range(len(marks) + 1)]
    assert joining._out_of_turn(times[marks], times[~marks]) == min(*wrong, len(marks) - max(wrong))
