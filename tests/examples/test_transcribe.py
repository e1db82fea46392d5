"""examples/transcribe.py, with a recogniser that names tones in place of a model."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest

from unmingle import Talker
from unmingle.io.results import ResultFolder

spec = importlib.util.spec_from_file_location(
    "transcribe", Path(__file__).resolve().parents[2] / "examples/transcribe.py"
)
spec.loader.exec_module(transcribe := importlib.util.module_from_spec(spec))

RATE = 8000
WORDS = {300: " Good\nmorning.", 400: "a --> <b> & ü", 500: "Yes.", 600: " "}


def recognise(sound, rate):
    return WORDS[round(np.abs(np.fft.rfft(sound)).argmax() * rate / len(sound), -2)]


def result(folder, script, names=None, **facts):
    """Write tracks that hold a tone in each turn (start, end, Hz)."""
    times = np.arange(10 * RATE) / RATE
    tracks = np.zeros((len(script), len(times)))
    for track, turns in zip(tracks, script, strict=True):
        for start, end, pitch in turns:
            track += (start <= times) * (times < end) * np.sin(2 * np.pi * pitch * times)
    names = names or [None] * len(script)
    talkers = [Talker([t[:2] for t in own], name=n) for own, n in zip(script, names, strict=True)]
    ResultFolder(folder, False).save(lambda: [tracks], RATE, talkers, facts)
    return [str(folder), "--model", "any"]


@pytest.fixture(autouse=True)
def no_model(monkeypatch):
    monkeypatch.setattr(transcribe, "whisper", lambda model, language: recognise)


def test_people_who_talk_at_once_are_written_in_order_of_time(tmp_path):
    script = [(0, 4, 300), (8, 10, 500)], [(3.5, 5, 500), (7, 8, 600), (9, 9.5, 0)], []
    transcribe.main(result(tmp_path, script))
    assert (tmp_path / "transcript.txt").read_text().splitlines() == [
        "[00:00:00] talker-1: Good morning.",
        "[00:00:03] talker-2: Yes.",
        "[00:00:08] talker-1: Yes.",
    ]


def test_webvtt_keeps_names_and_words_as_text_and_times_as_in_the_recording(tmp_path):
    transcribe.main(result(tmp_path, [[(1, 2.25, 400)]], ["<Zoë>\n& co"], offset=3598.9996))
    assert (tmp_path / "transcript.vtt").read_text("utf-8") == (
        "WEBVTT\n\n01:00:00.000 --> 01:00:01.250\n"
        "<v &lt;Zoë&gt; &amp; co>a --&gt; &lt;b&gt; &amp; ü\n"
    )


def test_a_long_turn_is_split_at_its_breaths_and_nothing_is_lost():
    track = np.random.default_rng(0).standard_normal(62 * RATE)
    for breath in 5, 19, 41:
        track[round((breath - 0.1) * RATE) : round((breath + 0.1) * RATE)] = 0
    starts, ends, sounds = zip(*transcribe.pieces(track, RATE, [(0.1, 62)]), strict=True)
    assert starts == pytest.approx((0.1, 19, 41), abs=0.01)
    assert ends == (*starts[1:], 62)
    assert np.array_equal(np.concatenate(sounds), track)


def test_mistakes_are_named_and_a_transcript_is_replaced_only_when_asked(tmp_path, capsys):
    def refusal(arguments):
        with pytest.raises(SystemExit, match="2"):
            transcribe.main(arguments)
        return capsys.readouterr().err

    assert "has no result.json" in refusal([str(tmp_path), "--model", "any"])
    arguments, text = result(tmp_path, [[(0, 1, 500)]]), tmp_path / "transcript.txt"
    text.write_text("corrected")
    assert "Pass --overwrite" in refusal(arguments)
    assert text.read_text() == "corrected"
    transcribe.main([*arguments, "--overwrite"])
    assert "Yes." in text.read_text()
    (tmp_path / "talker-1.wav").unlink()
    assert "talker-1.wav" in refusal([*arguments, "--overwrite"])
