"""`unmingle live`, through real pipes and a virtual sound device."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import soundfile
from devices import device
from loudspeakers import sound_server
from mixtures import conversation, error_db

import unmingle
from unmingle.live import sources

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends signals")
RATE = 8000
LIVE = [sys.executable, "-m", "unmingle", "live"]
RAW = ["--rate", str(RATE), "--input-channels", "4"]


@pytest.fixture(scope="module")
def pcm():
    mixture, _ = conversation([(0, 40, 0, 6), (1, 200, 0, 6)], 6, rate=RATE)
    return np.rint(mixture.T * 2**15).astype("<i2")


def expected(pcm, array=None):
    stream = unmingle.Stream(RATE, 4, array=array)
    return np.hstack([stream.process(pcm.T / 2**15), stream.flush()])


def listening(folder, *arguments, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    process = subprocess.Popen([*LIVE, *arguments], cwd=folder, bufsize=0, **pipes, **options)
    while b"Listening" not in (line := process.stderr.readline()):
        assert line, "it ended before it listened"
    return process


def test_a_pipe_fed_at_real_time_pace_answers_each_block_before_the_next(tmp_path, pcm):
    process, received = listening(tmp_path, *RAW, "-o", "-"), b""
    start, delay = time.monotonic(), round(unmingle.Stream(RATE, 4).latency * RATE)
    for number, block in enumerate(np.split(pcm[: 3 * RATE], 300), 1):
        time.sleep(max(0, start + number / 100 - time.monotonic()))
        process.stdin.write(block.tobytes()[:13])  # a pipe may cut anywhere
        process.stdin.write(block.tobytes()[13:])
        while len(received) < 4 * (80 * number - delay):
            received += process.stdout.read(1 << 16) or pytest.fail("the output ended")
    received += process.communicate()[0]
    assert process.returncode == 0
    assert received == sources.packed(expected(pcm[: 3 * RATE]), "s16le")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interruption_leaves_valid_files(tmp_path, pcm, name):
    process = listening(tmp_path, *RAW, "--array", "ring:4:0.06", "-o", "out")
    process.stdin.write(pcm.tobytes())
    track = tmp_path / "out/talker-2.wav"
    while not (track.exists() and track.stat().st_size > 4 * (len(pcm) - RATE // 25)):
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(getattr(signal, name))
    assert process.wait() == 0
    index = json.loads((tmp_path / "out/result.json").read_text())
    assert sorted(each["azimuth"] for each in index["talkers"]) == pytest.approx([40, 200], abs=8)
    assert soundfile.info(track).frames == index["samples"] > 0.99 * len(pcm)
    tracks = expected(pcm[: index["samples"]], "ring:4:0.06")
    assert np.array_equal(soundfile.read(track)[0], tracks[1])


@pytest.mark.parametrize(
    ("arguments", "data", "message"),
    [
        ([], b"", "--rate"),
        (RAW, b"", "is empty"),
        (RAW, b"RIFF" + bytes(99), "no header"),
        ([*RAW, "--channels", "2-5"], b"", "4 channels"),
        ([*RAW, "--playback", "5"], b"", "4 channels"),
        ([*RAW, "--events", "-", "-o", "-"], b"", "audio or the events"),
        ([*RAW, "--format", "f32le"], b"\xff" * 64, "NaN"),
    ],
)
def test_mistakes_get_a_short_message(tmp_path, arguments, data, message):
    done = subprocess.run(
        [*LIVE, *arguments], cwd=tmp_path, input=data, capture_output=True, check=False
    )
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert message in done.stderr.decode()


@pytest.mark.parametrize("redirection", ["</dev/null", "<&-"])
def test_no_standard_input_gets_a_plain_message(tmp_path, redirection):
    line = ["sh", "-c", f'"$@" {redirection}', "sh", *LIVE]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (2, f"Error: {sources.NO_INPUT}\n")


def test_events_and_turns_tell_who_speaks_while_the_device_plays(tmp_path):
    turns = [(0, 40, 2, 4), (1, 170, 5, 7), (0, 40, 8, 9.5)]
    audio, talkers = device(*turns, seconds=10)
    line = [*LIVE, "--rate", str(RATE), "--array", "ring:4:0.06", "--playback", "5"]
    data = sources.packed(audio / 4, "s16le")
    lines = subprocess.check_output([*line, "--events", "-"], cwd=tmp_path, input=data)
    events = list(map(json.loads, lines.splitlines()))
    index = json.loads((tmp_path / "live-talkers/result.json").read_text())
    for talker, azimuth, start, end in turns:
        own = [e for e in events if start - 0.5 < e["time"] < end + 0.5]
        assert {e["output"] for e in own} == {talker + 1}
        assert [e["azimuth"] for e in own] == pytest.approx([azimuth] * len(own), abs=8)
        assert (own[0]["event"], own[-1]["event"]) == ("start", "stop")
        loud = np.flatnonzero(np.abs(talkers[talker]) > 0.05) / RATE
        loud = loud[(start < loud) & (loud < end)]
        assert [own[0]["time"], own[-1]["time"]] == pytest.approx(loud[[0, -1]], abs=0.2)
        spans = np.array(index["talkers"][talker]["turns"]).clip(start, end)
        assert np.diff(spans).sum() > 0.7 * (end - start)


def test_a_file_of_events_follows_a_move_and_is_replaced_only_on_request(tmp_path):
    steps = [(0, 40 + 5 * k, k / 2, k / 2 + 0.5) for k in range(10)]
    data = sources.packed(conversation(steps, 5, rate=RATE)[0], "s16le")
    line = [*LIVE, *RAW, "--array", "ring:4:0.06", "--events", "log.jsonl", "-o", "-"]
    runs = [subprocess.run(line, cwd=tmp_path, input=data, capture_output=True) for _ in range(2)]
    assert [run.returncode for run in runs] == [0, 2]
    events = list(map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines()))
    assert {e["event"] for e in events} == {"start", "move", "stop"}
    assert [events[0]["azimuth"], events[-1]["azimuth"]] == pytest.approx([40, 85], abs=10)


def test_a_name_that_fits_two_devices_lists_them(monkeypatch):
    try:
        import sounddevice
    except OSError:
        pytest.skip("needs PortAudio")
    lookup = sounddevice.query_devices
    listed = [{"name": f"USB {n}", "max_input_channels": 2, "hostapi": 0} for n in "AB"]
    monkeypatch.setattr(sounddevice, "query_devices", lambda *by: lookup(*by) if by else listed)
    monkeypatch.setattr(sounddevice, "query_hostapis", lambda _: {"name": "ALSA"})
    with pytest.raises(unmingle.InputError, match=r"2 devices: \[0\] USB A.*\[1\] USB B.*number"):
        sources.device_named("usb")
    with pytest.raises(unmingle.InputError, match="no input device 'jack'"):
        sources.device_named("jack")


def test_an_earlier_result_is_replaced_only_on_request(tmp_path, pcm):
    def run(*more):
        line = [*LIVE, *RAW, *more]
        return subprocess.run(line, cwd=tmp_path, input=pcm[:999].tobytes(), check=False).returncode

    assert [run("--talkers", "3"), run(), run("--overwrite")] == [0, 2, 0]
    names = {path.name for path in (tmp_path / "live-talkers").iterdir()}
    assert names == {"talker-1.wav", "talker-2.wav", "result.json"}


@pytest.fixture
def virtual_device(tmp_path):
    with sound_server(tmp_path, RATE) as environment:
        yield environment


def test_a_sound_device_is_recorded_and_a_stall_counts_as_an_overrun(tmp_path, pcm, virtual_device):
    listed = subprocess.check_output([*LIVE, "--list-devices"], env=virtual_device, text=True)
    assert "pulse" in listed
    options = [
        "--device",
        "pulse",
        "--rate",
        str(RATE),
        "--input-channels",
        "2",
        "--format",
        "f32le",
    ]
    process = listening(tmp_path, *options, "-o", "-", env=virtual_device)
    play = ["pacat", "--raw", f"--rate={RATE}", "--channels=2"]
    # Nobody reads the output meanwhile, so after a second the pipe is full and the command stalls.
    subprocess.run(play, input=pcm[: 5 * RATE, :2].tobytes(), env=virtual_device, check=True)
    received = b""
    while len(received) < 8 * 5 * RATE:
        received += process.stdout.read(1 << 16) or pytest.fail("the output ended")
    process.send_signal(signal.SIGINT)
    assert "with 0 overruns" not in process.communicate()[1].decode()
    assert process.returncode == 0
    total, first = (
        np.frombuffer(received[: 8 * 3 * RATE], "<f4").reshape(-1, 2).sum(axis=1),
        pcm[:RATE, 0] / 2**15,
    )
    lag = np.correlate(total, first).argmax()
    assert error_db(total[lag : lag + RATE], first) < -5
