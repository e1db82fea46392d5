"""`unmingle batch`, on local processes."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import soundfile
from mixtures import scene

BATCH = [sys.executable, "-m", "unmingle", "batch"]
SLOW = ["--method", "auxiva", "--talkers", "2", "--iterations", "600"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(name, scene(2, 3, 2).mixture.T, 16000)


def run(*arguments):
    return subprocess.run([*BATCH, *arguments], capture_output=True, text=True, check=False)


def results(folder="out"):
    found = (
        path.parent.relative_to(folder).as_posix() for path in Path(folder).rglob("result.json")
    )
    return {name for name in found if ".unmingle" not in name}


def midway(process, count=2):
    while len(list(Path("out").glob("*/result.json"))) < count:
        assert process.poll() is None
        time.sleep(0.01)


def test_a_folder_with_equal_names_and_a_bad_file():
    record("in/a.wav", "in/A.flac", "in/x/a.wav", "in/x.wav", "in/.hidden.wav")
    Path("in/bad.wav").write_text("not audio")
    Path("in/notes.txt").write_text("not listed")
    first = run("in", "-o", "in/out", "--method", "auxiva")
    assert (first.returncode, first.stdout[:37]) == (1, "4 separated, 0 already done, 1 failed")
    assert "bad.wav: " in first.stderr
    assert results("in/out") == {"A", "a-2", "x/a", "x-2"}
    Path("in/bad.wav").unlink()
    again = run("in", "-o", "in/out", "--method", "auxiva")
    assert (again.returncode, again.stdout[:37]) == (0, "0 separated, 4 already done, 0 failed")
    assert "other options" in run("in", "-o", "in/out", "--method", "ilrma").stderr


def test_a_manifest_sets_options_for_each_file():
    record("data/a.wav", "data/b.wav")
    Path("data/list.csv").write_text(
        "File;Talkers;channels;set;dereverb;speaker\na.wav;1.0;3-2;rule=ip2 seed=3;;x\n"
        "b.wav;;;;yes;y\na.wav;many;;;;z\nnone.wav;;;;;\n"
    )
    done = run("data/list.csv", "-o", "out", "--method", "auxiva", "--talkers", "2")
    assert done.stdout.startswith("2 separated, 0 already done, 2 failed")
    assert "'many' is not a valid integer" in done.stderr
    a, b = (json.loads(Path("out", name, "result.json").read_text()) for name in "ab")
    assert (len(a["talkers"]), a["reference_channel"], a["notes"]["options"]["rule"]) == (
        1,
        3,
        "ip2",
    )
    assert (len(b["talkers"]), b["notes"]["options"]["dereverb"]) == (2, True)


def test_a_nemo_manifest_separates_each_stretch():
    mixture = scene(2, 3, 4).mixture
    soundfile.write("a.b.wav", mixture.T, 16000, "FLOAT")
    turns = [("Ann", 0, 4), ("Bo", 2.5, 1.5), ("Cy", 0, 1)]
    Path("a.rttm").write_text(
        "".join(f"SPEAKER a.b 1 {at} {long} <NA> <NA> {name}\n" for name, at, long in turns)
    )
    rows = [
        {"offset": 0, "duration": 1.5, "num_speakers": 1, "rttm_filepath": None},
        {"offset": 2, "duration": None, "num_speakers": 3, "rttm_filepath": "a.rttm"},
    ]
    Path("list.json").write_text(
        "\n".join(json.dumps({"audio_filepath": "a.b.wav", "text": "-"} | row) for row in rows)
    )
    assert run("list.json", "-o", "out", "--effort", "fast").stdout.startswith("2 separated")
    for folder, names, start, end in [
        ("a.b", ["talker-1.wav"], 0, 24000),
        ("a.b-from-2s", ["Ann.wav", "Bo.wav"], 32000, 64000),
    ]:
        index = json.loads(Path("out", folder, "result.json").read_text())
        assert [talker["file"] for talker in index["talkers"]] == names
        total = sum(soundfile.read(Path("out", folder, name))[0] for name in [*names, "rest.wav"])
        assert np.abs(total / index["gain"] - mixture[0, start:end]).max() < 1e-4
        assert Path("out", folder, "result.rttm").read_text().startswith("SPEAKER a.b 1 ")


def test_a_resumed_run_tells_of_changed_and_of_damaged_recordings():
    record("in/a.wav", "in/b.wav")
    line = ["in", "-o", "out", "--method", "auxiva", "--workers", "1"]
    assert run(*line).returncode == 0
    soundfile.write("in/a.wav", scene(2, 3, 2).mixture[::-1].T, 16000)
    index = json.loads(Path("out/b/result.json").read_text())
    index["damaged"] = [{"file": "b.wav", "start": 0.5, "end": 0.75, "reason": "unreadable"}]
    index["damaged"] += [{"file": "b.wav", "start": 2, "end": None, "reason": "cut"}]
    Path("out/b/result.json").write_text(json.dumps(index))
    again = run(*line)
    assert again.stdout.startswith("0 separated, 1 already done, 1 failed")
    assert "has changed" in again.stderr
    assert "b.wav: b.wav has no readable sound from 0.50 s to 0.75 s." in again.stderr
    assert "b.wav breaks off at 2.00 s." in again.stderr


def test_it_resumes_after_a_kill_and_outlives_a_worker():
    record(*(f"in/{n}.wav" for n in range(24)))
    line = [*BATCH, "in", "-o", "out", "--workers", "2", *SLOW]
    with subprocess.Popen(line) as first:
        midway(first)
        children = psutil.Process(first.pid).children()
        first.kill()
    while any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children):
        time.sleep(0.05)
    stamps = {path: path.stat().st_mtime_ns for path in Path("out").glob("*/talker-1.wav")}
    assert len(stamps) < 20

    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as second:
        midway(second, len(stamps) + 2)
        psutil.Process(second.pid).children()[-1].kill()
        assert "0 failed" in second.communicate()[0]
    assert results() == set(map(str, range(24)))
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}
