"""What report.html says, its sound, and the plots that it is made of."""

import io
import re
import sys
from itertools import combinations

import av
import numpy as np
import pytest
import soundfile
from made_up import RATE, lane_and_time, report, sweep
from matplotlib.figure import Figure
from matplotlib.text import Text
from mixtures import heard, scene

import unmingle
from unmingle import Talker, plots
from unmingle.core.spectrograms import Spectrogram
from unmingle.report import findings, pictures, sound
from unmingle.scene.talkers import labels_of

HOSTILE = "<img src=x onerror=alert(1)>&amp;{{7}}$_$"
SECONDS = 16
TIMES = np.arange(SECONDS * RATE) / RATE
HISS = 1e-4 * np.random.default_rng(0).standard_normal(len(TIMES))
SURE = Talker([(0, 6), (10, 14)], 20, confidence=0.9)
WALK = [[n / 2, (330 + 5 * n) % 360] for n in range(19)]


def speech(voice, turns):
    return heard(40, voice, SECONDS)[0] * sum((a <= TIMES) & (b > TIMES) for a, b in turns)


def said(folder, talkers, tracks=None, rest=HISS, **more):
    """Return the words above the timeline."""
    tracks = tracks or [speech(n, each.turns) for n, each in enumerate(talkers)]
    page = report(folder, [*tracks, rest, sum(tracks) + rest], talkers, **more).read_text("utf-8")
    top = page[page.index("<h1>") : page.index("<h2>Who spoke when")]
    return " ".join(re.sub(r"<t[dhr]>", " ", re.sub(r"<(?!t[dhr]>).*?>", "", top)).split())


@pytest.fixture
def no_media(monkeypatch):
    """Most of a page's time goes on these."""
    monkeypatch.setattr(sound, "mp3", lambda *_: b"")
    monkeypatch.setattr(pictures, "strip", lambda *_: "")


def test_the_page_leads_with_the_answer(tmp_path, no_media):
    talkers = [SURE, Talker([(4, 11.5)], 200, confidence=0.9)]
    first, second = labels_of(talkers)
    assert said(tmp_path, talkers) == (
        "a.wav 2 people speak in 16 s. "
        f"{first} 10 s in 2 turns · 20° {second} 7.5 s in 1 turn · 200° "
        "They talk at once for 3.5 s, in 2 places: "
        f"Play from 0:04 2 s: {first}, {second} Play from 0:10 1.5 s: {first}, {second}"
    )


BRIEF, LATER = [(n, n + 0.8) for n in range(0, 16, 2)], [(2, 8), (12, 16)]
PHANTOMS = {
    "Speaks for only 2 s.": (Talker([(7, 9)]), lambda: speech(1, [(7, 9)])),
    "Never speaks for a whole second.": (Talker(BRIEF), lambda: speech(1, BRIEF)),
    "Is 20 dB quieter": (Talker(LATER), lambda: np.roll(speech(0, SURE.turns), 2 * RATE) / 10),
    "Sounds little like speech.": (Talker([(0, 16)]), lambda: 300 * HISS[::-1]),
    "Swells and fades with": (Talker(SURE.turns), lambda: speech(0, SURE.turns) / 2),
    "Comes from no clear": (Talker([(5, 9)], 99, confidence=0.1), lambda: speech(1, [(5, 9)])),
    "Is in the same direction as": (Talker([(5, 9)], 25), lambda: speech(1, [(5, 9)])),
}


@pytest.mark.parametrize("reason", PHANTOMS)
def test_a_phantom_is_doubted_and_the_person_beside_it_is_not(tmp_path, no_media, reason):
    phantom, track = PHANTOMS[reason]
    words = said(tmp_path, [SURE, phantom], [speech(0, SURE.turns), track()])
    assert "2 people speak in 16 s. 1 is doubtful." in words
    assert reason in words.split(labels_of([SURE, phantom])[1], 1)[1].split("Doubtful.")[1]


def test_a_spare_track_is_not_counted(tmp_path, no_media):
    words = said(tmp_path, [SURE, Talker([])], [speech(0, SURE.turns), 0 * HISS])
    assert "1 person speaks in 16 s. " + labels_of([SURE])[0] in words
    assert words.endswith("no turns Doubtful. No speech was found in this track.")


def test_speech_in_the_rest_is_pointed_out(tmp_path, no_media):
    assert "somebody may have no track" in said(tmp_path, [SURE], rest=speech(1, [(5, 11)]))


def test_a_silent_result_has_a_page(tmp_path):
    assert said(tmp_path, [], rest=0 * HISS) == "a.wav Nobody speaks in 16 s."


def test_faults_recorders_own_microphones_and_movement_are_shown(tmp_path, no_media):
    inputs = [
        {"file": "/home/private/a.wav", "start": 0, "ppm": 0},
        {"file": "/home/private/<b>.m4a", "start": -1.25, "ppm": 31.04, "slips": [[9, 0.02]]},
    ]
    words = said(
        tmp_path / "all",
        [SURE],
        entries=[{"channel": 2, "source": inputs[1]["file"], "path": WALK}],
        array=unmingle.load_array("ring:4:0.05"),
        inputs=inputs,
        reference_channel=None,
        damaged=[{"file": inputs[0]["file"], "start": 3, "end": 4, "reason": "unreadable"}],
        left_out=[{"channel": 4, "reason": "dead"}],
        inverted=[3],
        skewed=[{"channel": 1, "seconds": -0.012}],
        playback={"found": False},
        unseparated=[[14, 15]],
    )
    for part in (
        "· moves, 335° to 55° · at channel 2 · from &lt;b&gt;.m4a",
        "a.wav has no readable sound from 3.00 s to 4.00 s.",
        "left silent. Play from 0:03",
        "Channel 4 was left out: it had no sound.",
        "Channel 3 is wired the other way round",
        "Channel 1 was 12 ms early",
        "No echo of the playback",
        "&lt;b&gt;.m4a slips by +0.020 s here, and is put back in step. Play from 0:09",
        "From 0:14 to 0:15 only one channel has sound",
        "a.wav 0.000 s +0.0 ppm &lt;b&gt;.m4a -1.250 s +31.0 ppm",
    ):
        assert part in words
    assert "private" not in (tmp_path / "all/report.html").read_text("utf-8")
    assert "ppm" not in said(tmp_path / "in step", [SURE], inputs=[inputs[0], inputs[0]])


def test_overlaps_hold_all_who_take_part_and_turns_that_only_touch_are_none():
    turns = [(0, 5), (9, 10)], [(3, 7), (10, 12)], [(4, 8), (8, 9)], []
    assert findings.overlaps([Talker(each) for each in turns]) == [(3, 7, [0, 1, 2])]
    assert findings.overlaps([]) == findings.overlaps([Talker([])]) == []


def test_times_and_lengths_read_differently():
    assert [findings.clock(t) for t in (59.9, 61, 3661)] == ["0:59", "1:01", "1:01:01"]
    lengths = [findings.lasting(t) for t in (0.34, 9.99, 59.6, 61, 3661)]
    assert lengths == ["0.3 s", "10 s", "1 min", "1 min 1 s", "1 h 1 min"]


@pytest.mark.parametrize("rate", [8000, 44100])
@pytest.mark.parametrize("bit_rate", sound._QUALITIES)
def test_a_track_plays_from_any_frame(tmp_path, rate, bit_rate):
    soundfile.write(path := tmp_path / "a.wav", sweep(1, 6, rate), rate, "FLOAT")
    encoded, size = sound.mp3(path, 50, bit_rate), sound.frame_bytes(bit_rate)
    assert set(encoded[::size]) == {0xFF}  # with which a frame begins
    assert 8 * len(encoded) / bit_rate == pytest.approx(6, abs=0.15)
    with av.open(io.BytesIO(encoded[4 * bit_rate // 8 // size * size :]), format="mp3") as file:
        frames = list(file.decode(audio=0))
    played, rate = np.hstack([each.to_ndarray()[0] for each in frames]), frames[0].rate
    assert lane_and_time(played[:rate], rate) == pytest.approx((1, 4.45), abs=0.1)
    assert played[rate // 2 : rate].max() == pytest.approx(0.5, rel=0.15)


def test_ten_minutes_of_three_talkers_fit_in_20_mb(tmp_path, monkeypatch):
    # The test above shows that an MP3 has this size, and to make it takes long.
    monkeypatch.setattr(sound, "mp3", lambda path, gain, bit_rate: bytes(600 * bit_rate // 8))
    tracks = [np.resize(heard(40, voice, SECONDS)[0], 600 * 8000) for voice in range(5)]
    talkers = [Talker([(start, start + 2) for start in range(n, 597, 4)]) for n in range(3)]
    assert 15e6 < report(tmp_path, tracks, talkers, rate=8000).stat().st_size < 20e6
    assert [sound.bit_rate(5 * 3600 * hours) for hours in (1, 5)] == [16_000, None]


def drawn_map(talkers, array="ring:4:0.05", paths=()):
    axes = (figure := Figure((4.6, 3.4))).add_axes((0, 0, 1, 1))
    plots.talker_map(axes, talkers, array, paths)
    figure.draw_without_rendering()
    return axes


@pytest.mark.parametrize("array", ["ring:4:0.05", "line:8:0.02", "ring:32:0.1"])
@pytest.mark.parametrize("azimuths", [[0, 0, 3], range(85, 95), [265, 270, 275], [180] * 12])
def test_labels_on_the_map_never_overprint(array, azimuths):
    talkers = [Talker([], each, name=f"Somebody with a long name {each}") for each in azimuths]
    boxes = [Text.get_window_extent(text) for text in drawn_map(talkers, array).texts]
    assert len(boxes) >= len(talkers) + 2
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_the_map_draws_a_walk_through_zero_but_not_a_sway_or_a_stray_point():
    seated = [[n / 2, 180 + 6 * np.sin(n) + 170 * (n == 5)] for n in range(19)]
    axes = drawn_map([Talker([], 15), Talker([], 180)], paths=[WALK, seated])
    walk, seat = (line.get_xydata() @ [1, 1j] for line in axes.lines)
    assert np.angle(walk, deg=True)[[0, -1]] == pytest.approx([-25, 55])
    assert np.abs(np.angle(walk, deg=True)).max() < 61
    assert (np.diff(np.abs(walk)) > 0).all()
    assert seat == pytest.approx([0, -1])


def test_a_spectrogram_shows_a_tone_at_its_time_and_pitch_whatever_the_pieces():
    times = np.arange(600 * 8000) / 8000
    signal = np.sin(2 * np.pi * 1000 * times) * (abs(times - 450) < 0.1)
    whole = Spectrogram.of([signal], len(signal), 8000)
    pieces = Spectrogram.of(np.split(signal, [100, 101, 3_600_000]), len(signal), 8000)
    assert np.array_equal(whole.levels, pieces.levels)
    place = np.divide(
        np.unravel_index(whole.levels.argmax(), whole.levels.shape), whole.levels.shape
    )
    assert place * [whole.highest, whole.seconds] == pytest.approx([1000, 450], rel=1e-3)


def test_plots_put_talkers_where_they_are():
    talkers = [Talker([(1, 3)], 90, name="$a_$"), Talker([], None)]
    figure = Figure()
    turns, room, sound = figure.subplots(3)
    plots.timeline(turns, talkers, 5)
    plots.talker_map(room, talkers, "ring:3:0.06")
    plots.spectrogram(sound, np.ones(16000), 8000)
    figure.draw_without_rendering()
    assert turns.collections[0].get_paths()[0].get_extents().intervalx.tolist() == [1, 3]
    assert [line.get_xydata()[1].round(6).tolist() for line in room.lines] == [[0, 1]]
    assert sound.images[0].get_extent() == [0, 2, 0, 4000]


def test_a_result_shows_players_in_a_notebook():
    guide = {HOSTILE: [(0, 4)], "b": [(0, 4)]}
    shown = unmingle.separate(scene(2, 3, 4).mixture, 16000, guide=guide)._repr_html_()
    assert shown.count('<audio controls src="data:audio/wav;base64,UklGR') == 3
    assert "<img" not in shown


def test_a_missing_extra_names_its_install_command_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(unmingle.InputError, match=r"pip install '\.\[plots\]'"):
        unmingle.separate_file("not even read.wav", output=tmp_path, report=True)
