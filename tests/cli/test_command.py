"""The command, as a user meets it."""

import errno
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from mixtures import error_db, scene

import unmingle
from unmingle import methods
from unmingle.cli import main
from unmingle.io import audio

ALWAYS = {"rest.wav", "result.json", "result.rttm"}


def run(line):
    return CliRunner().invoke(main, line, catch_exceptions=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.fixture(autouse=True)
def recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("room.wav", scene(2, 3, 4).mixture.T, 16000, "FLOAT")


def test_it_writes_what_python_returns():
    assert run("separate room.wav --talkers 2").exit_code == 0
    index = json.loads(Path("room-talkers/result.json").read_text())
    assert index["format"] == 1
    assert [(t["file"], t["azimuth"]) for t in index["talkers"]] == [
        (f"talker-{n}.wav", None) for n in (1, 2)
    ]
    expected = unmingle.separate(*unmingle.read("room.wav"), talkers=2).signals
    for talker, signal in zip(index["talkers"], expected, strict=True):
        written, rate = soundfile.read(Path("room-talkers", talker["file"]))
        assert rate == 16000
        assert np.array_equal(written, signal)


def test_settings_reach_the_method():
    run("separate room.wav -o out --talkers 2 --channels 3-2 --method auxiva --fft 1000 "
        "--iterations 7 --set prior=t --set nu=.5 --set rule=ip2 --threads 1")  # fmt: skip
    expected = unmingle.separate(
        *unmingle.read("room.wav", channels=[2, 1]),
        method="auxiva", fft=1000, iterations=7, prior="t", nu=0.5, rule="ip2",
    )  # fmt: skip
    assert np.array_equal(soundfile.read("out/talker-1.wav")[0], expected.signals[0])
    assert json.loads(Path("out/result.json").read_text())["reference_channel"] == 3


def test_an_array_gives_azimuths_in_the_order_asked_for():
    made = scene(2, 3, 4)
    Path("array.json").write_text(json.dumps({"microphones": made.microphones.tolist()}))
    wanted = ",".join(f"{azimuth:.0f}" for azimuth in made.azimuths[::-1])
    result = run(
        f"separate room.wav -o out --array array.json --method gc-iva --set directions={wanted}"
    )
    talkers = json.loads(Path("out/result.json").read_text())["talkers"]
    assert [talker["azimuth"] for talker in talkers] == pytest.approx(made.azimuths[::-1], abs=4)
    assert f"{talkers[0]['azimuth']:.0f} degrees" in result.stdout


def test_with_no_options_the_talkers_are_counted_and_the_files_add_up():
    assert run("separate room.wav -o out").exit_code == 0
    assert set(contents("out")) == {"talker-1.wav", "talker-2.wav", *ALWAYS}
    tracks, _ = unmingle.read(*Path("out").glob("*.wav"))
    assert np.abs(tracks.sum(axis=0) - scene(2, 3, 4).mixture[0]).max() < 1e-6


def test_names_from_a_guide_stay_inside_the_folder():
    names = ["../Zoë", "REST", "nul"]
    lines = [f"SPEAKER m 1 {n} 2 <NA> <NA> {name} <NA> <NA>" for n, name in enumerate(names)]
    Path("who.rttm").write_text("\n".join(lines), "utf-8")
    assert run("separate room.wav -o out --guide who.rttm --effort fast").exit_code == 0
    talkers = json.loads(Path("out/result.json").read_text())["talkers"]
    assert [talker["name"] for talker in talkers] == names
    assert [talker["file"] for talker in talkers] == ["___Zoë.wav", "REST_.wav", "nul_.wav"]


def test_locate_prints_what_separate_records():
    located = json.loads(run("locate room.wav --array ring:3:0.06 --json").stdout)
    run("separate room.wav --array ring:3:0.06 --effort fast -o out")
    recorded = json.loads(Path("out/result.json").read_text())["talkers"]
    assert located["talkers"] == [{k: v for k, v in t.items() if k != "file"} for t in recorded]
    assert [t["azimuth"] for t in recorded] == pytest.approx(scene(2, 3, 4).azimuths, abs=3)


def test_a_line_array_says_that_it_cannot_tell_front_from_back():
    soundfile.write("pair.wav", scene().mixture.T, 16000)
    assert "front from back" in run("locate pair.wav --array line:2:0.12").stdout


def test_toward_writes_one_track_or_names_who_is_there():
    first, second = scene(2, 3, 4).azimuths
    run(f"separate room.wav --array ring:3:0.06 --toward {second + 9} -o out")
    assert set(contents("out")) == {"talker-1.wav", *ALWAYS}
    refused = run(f"separate room.wav --array ring:3:0.06 --toward {first + 60} -o none")
    assert (refused.exit_code, Path("none").exists()) == (2, False)
    named = re.search(r"stand at (\d+), (\d+) degrees", refused.stderr).groups()
    assert list(map(float, named)) == pytest.approx([first, second], abs=3)


def test_a_device_picks_its_microphones():
    made = scene(2, 4, 4, radius=0.032)
    microphones = made.mixture[[2, 3, 0, 1]]
    soundfile.write(
        "usb.wav", np.vstack([microphones.mean(axis=0), microphones, 0 * microphones[0]]).T, 16000
    )
    run("separate usb.wav --array respeaker-usb -o out")
    index = json.loads(Path("out/result.json").read_text())
    assert (index["reference_channel"], index["left_out"]) == (2, [])
    assert [t["azimuth"] for t in index["talkers"]] == pytest.approx(made.azimuths, abs=4)
    assert re.search("respeaker-usb .* channels 2-5 of 6", run("arrays").stdout)


def test_saved_filters_can_be_applied():
    run("separate room.wav --talkers 2 --method ilrma --save-filters -o first")
    assert run("apply first/filters.npz room.wav -o second").exit_code == 0
    first, second = (soundfile.read(f"{name}/talker-2.wav")[0] for name in ("first", "second"))
    assert error_db(second, first) < -15


def test_left_out_channels_are_named_as_in_the_file():
    soundfile.write("dead.wav", np.zeros(64000), 16000)
    result = run("separate room.wav dead.wav --channels 2-4 --talkers 2 -o out")
    assert "Left out channel 4 (dead)" in result.stderr
    assert json.loads(Path("out/result.json").read_text())["left_out"] == [
        {"channel": 4, "reason": "dead"}
    ]


def test_loud_outputs_share_one_gain_and_never_clip():
    soundfile.write("loud.wav", 10 * scene(2, 3, 4).mixture.T, 16000, "FLOAT")
    run("separate loud.wav --talkers 2 -o out")
    written, _ = unmingle.read("out/talker-1.wav", "out/talker-2.wav")
    gain = json.loads(Path("out/result.json").read_text())["gain"]
    assert np.abs(written).max() <= 1
    expected = unmingle.separate(*unmingle.read("loud.wav"), talkers=2).signals
    assert np.abs(written - gain * expected).max() < 1e-6


def test_an_earlier_result_goes_only_with_overwrite():
    run("separate room.wav --talkers 3 -o out")
    Path("out/notes.txt").write_text("mine")
    before = contents("out")
    refused = run("separate room.wav --talkers 2 -o out")
    assert (refused.exit_code, contents("out")) == (2, before)
    assert "--overwrite" in refused.stderr
    assert run("separate room.wav --talkers 2 -o out --overwrite").exit_code == 0
    assert "talker-3.wav" not in contents("out")
    assert contents("out")["notes.txt"] == b"mine"


@pytest.mark.parametrize("name", ["talker-1.wav", "talker-2.wav", "result.json"])
def test_other_peoples_files_are_never_replaced(name):
    Path("out").mkdir()
    Path("out", name).write_text("[1]")
    assert run("separate room.wav --talkers 2 -o out --overwrite").exit_code == 2
    assert contents("out") == {name: b"[1]"}


def test_an_index_cannot_point_outside_its_folder():
    Path("out").mkdir()
    index = {"format": 1, "talkers": [{}], "files": ["../room.wav"]}
    Path("out/result.json").write_text(json.dumps(index))
    assert "no part of an unmingle result" in run("demo -o out --overwrite").stderr
    assert Path("room.wav").exists()


def test_an_input_is_never_replaced():
    run("demo -o out")
    before = contents("out")
    result = run("separate out/mixture.wav --talkers 2 -o out --overwrite")
    assert (result.exit_code, contents("out")) == (2, before)
    assert "is an input" in result.stderr


def test_a_full_disk_loses_nothing(monkeypatch):
    run("separate room.wav --talkers 3 -o out")
    before, writing = contents("out"), audio.writing

    def writing_until_full(path, *rest):
        if path.name == "rest.wav":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return writing(path, *rest)

    monkeypatch.setattr(audio, "writing", writing_until_full)
    result = run("separate room.wav --talkers 2 -o out --overwrite")
    assert (result.exit_code, contents("out")) == (2, before)
    assert "No space left" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.wav", "No such file"),
        ("room.wav --channels 1", "one channel"),
        ("room.wav --channels 2-9", "3 channels"),
        ("room.wav --channels 0-1", "Count from 1"),
        ("room.wav --channels 1,1", "twice"),
        ("room.wav --set rule", "rule=ip2"),
        ("room.wav --set talkers=2", "no setting"),
        ("room.wav --method auxiva --set rule=1,2", "one of ip"),
        ("room.wav --iterations -1", "whole number"),
        ("room.wav -o room.wav", "Cannot write"),
        ("room.wav -o room.wav/out", "Cannot write"),
    ],
)
def test_mistakes_exit_with_two_and_write_nothing(arguments, message):
    result = run(f"separate {arguments}")
    assert result.exit_code == 2
    assert message in result.stderr
    assert list(contents(".")) == ["room.wav"]


def test_demo_prints_a_real_gain():
    output = run("demo").stdout
    assert float(re.search(r"SDR improvement: (\S+) dB", output)[1]) > 10
    assert list(contents(".")) == ["room.wav"]


def test_help_names_every_method_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "unmingle", "separate", "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(method in re.sub(r"-\s+", "-", shown.stdout) for method in methods.METHODS)
    assert not re.search("numpy|numba", shown.stderr)


def test_a_compiled_run_imports_nothing_slow_that_it_does_not_need():
    run("separate room.wav")
    command = [sys.executable, "-X", "importtime", "-m", "unmingle", "separate", "room.wav", "-o"]
    shown = subprocess.run([*command, "again"], capture_output=True, text=True, check=True)
    assert "numba" in shown.stderr
    assert not re.search(r"scipy\.(fft|special|signal|linalg)|matplotlib", shown.stderr)


def test_only_the_first_run_compiles_and_says_so(tmp_path):
    command = [sys.executable, "-m", "unmingle", "separate", "room.wav", "--method", "auxiva", "-o"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = (
        subprocess.run(
            [*command, name], env=environment, capture_output=True, text=True, check=True
        )
        for name in "ab"
    )
    assert (first.stderr.count("Compiling"), second.stderr) == (1, "")
    assert contents("a") == contents("b")
