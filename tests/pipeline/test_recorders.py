"""Separation of recorders that start and stop apart, and of channels that are skewed."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from mixtures import error_db, scene
from phones import RATE, meeting, record, without

import unmingle
from unmingle.cli import main
from unmingle.io.recorders.opening import Gathered
from unmingle.pipeline.blocks import joined
from unmingle.pipeline.stretches import blocks_in
from unmingle.scene.skew import skews

MIXTURE, TALKERS = meeting()


def run(line):
    return CliRunner().invoke(main, line, catch_exceptions=False)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def phones(folder):
    record("a.wav", MIXTURE[0], 1.5)
    record("b.flac", MIXTURE[1], 6, ppm=140)
    record("c.wav", MIXTURE[2], 0, 26, ppm=-90)


def test_each_talker_keeps_one_track_as_recorders_come_and_go(phones):
    done = run("separate a.wav b.flac c.wav -o out")
    index = json.loads(Path("out/result.json").read_text())
    assert [each["file"] for each in index["inputs"]] == ["a.wav", "b.flac", "c.wav"]
    assert [each["start"] for each in index["inputs"]] == pytest.approx([1.5, 6, 0], abs=0.002)
    assert [each["ppm"] for each in index["inputs"]] == pytest.approx([0, 140, -90], abs=0.5)
    assert (index["left_out"], index["reference_channel"]) == ([], 1)
    assert "b.flac\tstarts at 6.00" in done.stderr
    assert "only one channel has sound" in done.stderr
    *tracks, rest = unmingle.read(*sorted(Path("out").glob("talker*")), "out/rest.wav")[0]
    aligned = unmingle.align("a.wav", "b.flac", "c.wav").audio
    total = np.sum(tracks, axis=0) + rest
    assert error_db(total[: 3 * RATE // 2], aligned[2, : 3 * RATE // 2]) < -60
    assert error_db(total[2 * RATE + 20 :], aligned[0, 2 * RATE + 20 :]) < -60
    ours = np.array(tracks)[:, round(index["inputs"][0]["start"] * RATE) :]
    truth = TALKERS[:, 3 * RATE // 2 :]
    ours = ours[np.argmax(truth[:, : 28 * RATE] @ ours[:, : 28 * RATE].T, axis=1)]
    assert len(tracks) == 3
    for start, end, worst in [(1, 4, -10), (5, 24, -15), (25, 28, -10)]:
        part = np.s_[:, start * RATE : end * RATE]
        assert error_db(ours[part], truth[part]) < worst


def test_a_stretch_and_picked_channels(phones):
    seen = []
    index = unmingle.separate_file(
        *("a.wav", "b.flac", "c.wav"),
        output="out",
        channels=[2, 1],
        offset=4,
        duration=12,
        effort="fast",
        progress=lambda *each: seen.append(each),
    ).index
    assert (index["samples"], index["offset"], index["reference_channel"]) == (12 * RATE, 4, 3)
    assert [each["start"] for each in index["inputs"]] == pytest.approx([2, -4], abs=0.002)
    assert seen == sorted(seen)
    assert (seen[0], seen[-1]) == ((0, 12), (12, 12))


@pytest.mark.parametrize("command", ["separate -o out", "locate"])
def test_directions_are_refused_for_files_that_are_not_in_step(phones, command):
    done = run(f"{command} a.wav b.flac c.wav --array ring:3:0.4")
    assert (done.exit_code, "one recorder" in done.stderr, Path("out").exists()) == (2, True, False)


def test_saved_filters_fit_the_same_recorders(phones):
    run("separate a.wav b.flac c.wav --method auxiva --talkers 3 --save-filters -o first")
    assert run("apply first/filters.npz a.wav b.flac c.wav -o second").exit_code == 0
    first, second = (
        unmingle.read(*sorted(Path(name).glob("talker*")))[0][:, 7 * RATE : 25 * RATE]
        for name in ("first", "second")
    )
    assert error_db(second, first) < -15


def test_a_batch_aligns_too(phones):
    Path("list.csv").write_text("file,effort\na.wav|b.flac,fast\n")
    assert run("batch list.csv -o out --workers 1").exit_code == 0
    (index,) = (json.loads(path.read_text()) for path in Path("out").rglob("result.json"))
    assert index["inputs"][1]["ppm"] == pytest.approx(140, abs=0.5)


def test_the_command_aligns_and_replaces_nothing_unasked(phones):
    record("b.flac", without(MIXTURE[1], 16, 0.004), 6, ppm=140)
    line = "align a.wav b.flac c.wav -o new/all.wav"
    done = run(line)
    assert [each.split("\t")[0] for each in done.stdout.splitlines()] == line.split()[1:4]
    assert "b.flac lacks 4.0 ms at " in done.stderr
    expected = unmingle.align("a.wav", "b.flac", "c.wav").audio
    assert np.array_equal(unmingle.read("new/all.wav")[0], expected)
    record("other.wav", meeting(seed=1)[0][0])
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for refused, message in [
        (line, "--overwrite"),
        ("align a.wav c.wav -o c.wav --overwrite", "is an input"),
        ("align a.wav c.wav -o all.flac", "ends in .wav"),
        ("align a.wav c.wav -o a.wav/all.wav", "Cannot write"),
        ("align a.wav -o one.wav", "one channel"),
        ("align a.wav other.wav -o new/all.wav --overwrite", "other.wav shares no sound"),
    ]:
        done = run(refused)
        assert (done.exit_code, message in done.stderr) == (2, True), done.stderr
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert run(f"{line} --overwrite --channels 3,1").exit_code == 0
    assert soundfile.info("new/all.wav").channels == 2
    assert list(Path("new").iterdir()) == [Path("new/all.wav")]


EDGE = st.sampled_from([0, 0.03, 0.1, 0.3, 0.5, 0.52, 0.9, 1.1, 5, 5.2, 17]) | st.floats(0, 19)


@given(st.lists(st.tuples(EDGE, EDGE), min_size=1, max_size=5), st.sampled_from([10, 60]))
def test_blocks_cover_all_the_time_once_and_hold_only_recorders_that_ran(margins, seconds):
    rate, margins = 1000, [(0, 19), (19, 0), *margins]
    times = np.arange(40 * rate) / rate
    sound = np.array([(start <= times) & (times < 40 - end) for start, end in margins], "f4")
    timeline = SimpleNamespace(
        rate=rate,
        samples=len(times),
        channels=len(sound),
        running=lambda: [([n], np.array([[a, 40.0 - b]])) for n, (a, b) in enumerate(margins)],
        read=lambda first, last, rows: (sound[:, first:last] * rows[:, None] for _ in "1"),
    )
    source = Gathered(rate, len(sound), 0, 0, iter([]), [], len(sound), None, timeline=timeline)
    blocks = list(blocks_in(source, seconds))
    assert len(blocks[0].absent) == min(len(block.absent) for block in blocks)
    for block in blocks:
        present = np.delete(block.audio, block.absent, axis=0)
        assert len(present)
        assert present[:, 51:-51].all()
    blocks.sort(key=lambda block: block.span)
    assert np.all(np.diff([block.faded(block.audio)[0] for block in blocks]) > 0)
    ones = np.hstack([*joined(block.faded(np.ones((1, block.audio.shape[1]))) for block in blocks)])
    assert ones == pytest.approx(np.ones((1, len(times))), abs=1e-5)


def skewed(mixture, channel, samples):
    late = mixture.copy()
    late[channel] = np.pad(mixture[channel], (samples, 0))[: mixture.shape[1]]
    return late


@pytest.mark.parametrize(("channel", "samples"), [(1, 703), (0, 400), (1, 6000)])
def test_a_skewed_channel_separates_as_well_as_without(channel, samples):
    made = scene(2, 2, 8)
    audio = skewed(made.mixture, channel, samples)
    truth = np.array([skewed(each, channel, samples) for each in made.images])
    usual = unmingle.separate(made.mixture, 16000, effort="fast").signals
    result = unmingle.separate(audio, 16000, effort="fast", images=True)
    order = np.argmax(truth[:, 0] @ result.signals.T, axis=1)
    before = unmingle.score(usual, made.talkers).sdr.mean()
    inner = np.s_[..., samples:-samples]
    assert unmingle.score(result.signals[inner], truth[:, 0][inner]).sdr.mean() > before - 1.5
    assert error_db(result.images[order][inner], truth[inner]) < -10
    assert error_db(result.filters.apply(audio, 16000)[inner], result.signals[inner]) < -10


def test_a_skew_is_reported_and_is_part_of_saved_filters(folder):
    soundfile.write("in.wav", skewed(scene(2, 3, 6).mixture, 2, 703).T, 16000, "FLOAT")
    done = run("separate in.wav --method auxiva --talkers 2 --save-filters -o first")
    assert "Channel 3 was 44 ms late" in done.stderr
    index = json.loads(Path("first/result.json").read_text())
    assert index["skewed"] == [{"channel": 3, "seconds": pytest.approx(703 / 16000, abs=4e-4)}]
    assert index["inputs"] == [{"file": "in.wav", "start": 0, "ppm": 0, "slips": []}]
    run("apply first/filters.npz in.wav -o second")
    tracks = (unmingle.read(*sorted(Path(name).glob("talker*")))[0] for name in ("first", "second"))
    assert error_db(*tracks) < -15
    assert not skews(*unmingle.align("in.wav")).any()
    refused = run("separate in.wav --array ring:3:0.06 -o third")
    assert (refused.exit_code, "reach 44 ms" in refused.stderr) == (2, True)


@pytest.mark.parametrize("channel", range(3))
def test_channels_in_step_keep_their_delays_whichever_is_skewed(channel):
    late = skews(skewed(MIXTURE, channel, 400), RATE)
    first, second = np.delete(late, channel)
    assert first == second == pytest.approx(late[channel] - 400, abs=20)


@pytest.mark.parametrize("metres", [1, 6, 12])
def test_microphones_far_apart_have_no_skew(metres):
    """Twelve metres make delays as long as a skew's, but with talkers at both ends."""
    sound = np.random.default_rng(0).standard_normal(12 * RATE)
    delay, ends = round(metres / 343 * RATE), np.arange(len(sound)) // (3 * RATE) % 2
    other = np.where(ends, np.roll(sound, delay), np.roll(sound, -delay))
    assert skews(np.array([sound, other]), RATE).tolist() == [0, 0]
    assert not skews(meeting(spread=min(metres, 6) / 0.8)[0], RATE).any()


def test_real_recordings_have_no_skew(recordings):
    for path in [*recordings.glob("*/mixture.wav"), *recordings.glob("hissy/*")]:
        assert not skews(*unmingle.read(path)).any()
