"""`align`: files in, and their channels on one clock out."""

import os
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from mixtures import error_db, scene
from phones import RATE, heard, meeting, record, without
from recorded import cut, encode, scratch

import unmingle
from unmingle import InputError
from unmingle.io.recorders import opening
from unmingle.io.recorders.files import File

MIXTURE, _ = meeting()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def misfit(sound, rate, truth, start, end):
    """Return in dB what one delay, of up to 2 ms, leaves of the difference under 3.2 kHz."""
    part = slice(round(start * RATE), round(end * RATE))
    ours, true = (np.fft.rfft(x[part]) for x in (soxr.resample(sound, rate, RATE), truth))
    hertz = np.fft.rfftfreq(part.stop - part.start, 1 / RATE)
    ours, true, hertz = (each[hertz < 3200] for each in (ours, true, hertz))
    size = 64 * len(truth[part])
    near = np.arange(-1024, 1025)
    delay = near[np.fft.irfft(ours * true.conj(), size)[near].argmax()] / (64 * RATE)
    return error_db(ours * np.exp(2j * np.pi * hertz * delay), true)


def test_rates_codecs_and_starts():
    record("a.wav", MIXTURE[0], 3, 27)
    encode("b.m4a", "aac", [heard(MIXTURE[1:2], 0, 25, 48000, 170)])
    record("c.flac", MIXTURE[2], 5.5, rate=44100, ppm=-190)
    aligned = unmingle.align("a.wav", "b.m4a", "c.flac")
    audio, rate = aligned
    assert (rate, audio.dtype, audio.shape[1] / rate) == (48000, "f4", pytest.approx(30, abs=2e-3))
    assert [each.file for each in aligned.inputs] == ["a.wav", "b.m4a", "c.flac"]
    assert [each.start for each in aligned.inputs] == pytest.approx([3, 0, 5.5], abs=0.002)
    assert [each.ppm for each in aligned.inputs] == pytest.approx([0, 170, -190], abs=0.5)
    for sound, truth in zip(audio, MIXTURE, strict=True):
        assert misfit(sound, rate, truth, 6, 24) < -25
    assert not audio[2, : 5 * rate].any()
    assert not audio[0, 28 * rate :].any()


def test_the_first_file_is_untouched_and_so_is_one_that_only_started_later():
    record("a.wav", MIXTURE[0], 2)
    record("b.wav", MIXTURE[1], 0, 25, ppm=40)
    record("c.wav", MIXTURE[2], 4)
    aligned = unmingle.align("a.wav", "b.wav", "c.wav")
    for n, start in [(0, 2), (2, 4)]:
        first, original = round(aligned.inputs[n].start * RATE), MIXTURE[n, start * RATE :]
        assert np.array_equal(aligned.audio[n, first:][: len(original)], original)


@pytest.mark.parametrize("spread", [0.1, 1, 5])
@pytest.mark.parametrize("ends", [(30, 30, 30), (30, 29.5, 30), (20, 30, 25)])
def test_files_in_step_keep_their_delays_bit_for_bit(spread, ends):
    mixture = meeting(spread=spread)[0]
    aligned = unmingle.align(*(record(f"{n}.wav", mixture[n], 0, ends[n]) for n in range(3)))
    running = np.arange(30 * RATE) < RATE * np.array(ends)[:, None]
    assert np.array_equal(aligned.audio, mixture * running)
    assert {(each.start, each.ppm) for each in aligned.inputs} == {(0, 0)}


def test_of_long_files_in_step_only_the_start_is_read_twice(monkeypatch):
    taped, lengths = File.taped, []

    def noted(*arguments):
        lengths.append((tape := taped(*arguments)).seconds)
        return tape

    monkeypatch.setattr(File, "taped", noted)
    unmingle.align(*(record(f"{n}.wav", meeting(240)[0][n]) for n in range(3)))
    assert lengths == [30, 30, 30]


def test_a_real_array_stays_as_it_is(recordings):
    paths = sorted(recordings.glob("kinect/*.wav"))
    assert np.array_equal(unmingle.align(*paths).audio, unmingle.read(*paths)[0])


def test_files_trimmed_alike_may_still_drift():
    record("a.wav", MIXTURE[0], 0, 29)
    record("b.wav", heard(MIXTURE[1], ppm=8), 0, 29)
    assert unmingle.align("a.wav", "b.wav").inputs[1].ppm == pytest.approx(8, abs=0.5)


def test_the_channels_of_one_recorder_move_together():
    """Whether they are one file or two, and even if the first channel of a file is dead."""
    record("a.wav", MIXTURE[0])
    pair = heard(MIXTURE[1:], 2, rate=16000, ppm=66)
    soundfile.write("b.wav", np.vstack([0 * pair[0], pair]).T, 16000, "FLOAT")
    for n in (0, 1):
        soundfile.write(f"b{n}.wav", pair[n], 16000, "FLOAT")
    for audio, _ in (
        unmingle.align("a.wav", "b.wav", channels=[0, 2, 3]),
        unmingle.align("a.wav", "b0.wav", "b1.wav"),
    ):
        assert misfit(audio[1] - audio[2], 16000, MIXTURE[1] - MIXTURE[2], 3, 29) < -25


def test_a_recorder_that_never_ran_with_the_first_is_linked_through_another():
    mixture = meeting(48)[0]
    record("a.wav", mixture[0], 0, 20)
    record("b.wav", mixture[1], 28, ppm=-50)
    record("c.wav", mixture[2], 3, 45, ppm=100)
    inputs = unmingle.align("a.wav", "b.wav", "c.wav").inputs
    assert [each.start for each in inputs] == pytest.approx([0, 28, 3], abs=0.003)
    assert [each.ppm for each in inputs] == pytest.approx([0, -50, 100], abs=1)


def test_the_sound_after_a_drop_is_in_step_again():
    record("a.wav", MIXTURE[0])
    record("b.wav", without(MIXTURE[1], 16, 0.005), ppm=90)
    aligned = unmingle.align("a.wav", "b.wav")
    ((time, lost),) = aligned.inputs[1].slips
    assert (time, lost) == (pytest.approx(16, abs=0.3), pytest.approx(0.005, abs=2e-5))
    around = np.abs(np.arange(aligned.audio.shape[1]) / RATE - 16) > 0.3
    assert (
        misfit(
            aligned.audio[1] * around, RATE, MIXTURE[1, : 29 * RATE] * around[: 29 * RATE], 1, 29
        )
        < -25
    )


def test_minutes_apart_in_bounded_memory():
    mixture, peaks = meeting(240)[0], []
    for end in (120, 240):
        record("a.wav", mixture[0], 0, end, 32000)
        record("b.wav", mixture[1], 70, end, 32000, 200)
        tracemalloc.start()
        with opening.opened(["a.wav", "b.wav"]) as source:
            samples = sum(block.shape[1] for block in source.blocks)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert samples / 32000 == pytest.approx(end, abs=0.002)
        assert source.inputs[1].start == pytest.approx(70, abs=0.002)
    assert peaks[1] - peaks[0] < 4 * 32000 * 120 / 2  # half of one channel's extra sound


def test_a_stretch_is_a_part_of_the_whole():
    paths = [record("a.wav", MIXTURE[0], 3), record("b.flac", MIXTURE[1], 0, 20, 16000, 80)]
    whole = unmingle.align(*paths)
    with opening.opened(paths, [1, 0], offset=2.5, duration=20) as source:
        part = np.hstack(list(source.blocks))
    assert error_db(part, whole.audio[::-1, 40000:360000]) < -70
    assert [each.start for each in source.inputs] == pytest.approx([0.5, -2.5], abs=0.002)
    with pytest.raises(InputError, match="before the offset"), opening.opened(paths, offset=31):
        pass


def test_damage_is_dated_on_the_common_clock():
    record("a.wav", MIXTURE[0])
    scratch(record(Path("b.flac"), MIXTURE[1], 4, ppm=50), 0.3)
    cut(Path("b.flac"), 0.8)
    with opening.opened(["b.flac"]) as alone, opening.opened(["a.wav", "b.flac"]) as source:
        list(alone.blocks)
    assert [each.reason for each in source.damaged] == ["unreadable", "cut"]
    for ours, own in zip(source.damaged, alone.damaged, strict=True):
        assert (ours.start, ours.rows) == (pytest.approx(own.start + 4, abs=0.005), (1,))


@pytest.mark.parametrize("order", ["abc", "cab"])
def test_a_file_of_another_meeting_is_named(order):
    record("a.wav", MIXTURE[0])
    record("b.wav", MIXTURE[1], 2, ppm=30)
    record("c.wav", meeting(seed=1)[0][2], 5, rate=16000)
    paths = [f"{name}.wav" for name in order]
    with pytest.raises(InputError, match=r"^c.wav shares no sound with a.wav, b.wav, or"):
        unmingle.align(*paths)
    picked = [order.index("a"), order.index("b")]
    assert unmingle.align(*paths, channels=picked).rate == RATE


def test_isolated_tracks_are_named_but_can_be_read():
    paths = [record(f"{n}.wav", talker) for n, talker in enumerate(meeting()[1])]
    with pytest.raises(InputError, match=r"1.wav, 2.wav share no sound with 0.wav.*remote call"):
        unmingle.align(*paths)
    assert len(unmingle.read(*paths)[0]) == 3


@pytest.mark.parametrize("level", [0, 0.02])
@pytest.mark.parametrize("channel", [0, 2])
def test_a_broken_microphone_among_files_in_step_is_no_stranger(channel, level):
    mixture = scene(2, 3, 6).mixture.astype(np.float32)
    mixture[channel] = level * np.random.default_rng(0).standard_normal(mixture.shape[1])
    for n, sound in enumerate(mixture):
        soundfile.write(f"{n}.wav", sound, 16000, "FLOAT")
    assert np.array_equal(unmingle.align("0.wav", "1.wav", "2.wav").audio, mixture)


def test_an_array_file_that_is_cut_to_a_stub_is_damage_and_no_stranger(caplog):
    paths = [record(Path(f"{n}.flac"), MIXTURE[n]) for n in range(3)]
    cut(paths[1], 0.03)
    assert np.array_equal(unmingle.align(*paths).audio, unmingle.read(*paths)[0])
    assert "1.flac breaks off" in caplog.text


@pytest.mark.parametrize("samples", [1, 100, 4000])
@pytest.mark.parametrize("order", [1, -1])
def test_a_tiny_file_is_refused_by_name(samples, order):
    paths = [record("a.wav", MIXTURE[0]), record("b.wav", MIXTURE[1, :samples])][::order]
    with pytest.raises(InputError, match=r"b\.wav"):
        unmingle.align(*paths)


def test_a_sample_that_is_no_number_is_named_with_its_file():
    record("a.wav", MIXTURE[0])
    record("b.wav", np.where(np.arange(30 * RATE) == 9 * RATE, np.inf, MIXTURE[1]), 2)
    with pytest.raises(InputError, match=r"b.wav: .* at 7.000 s"):
        unmingle.align("a.wav", "b.wav")


def test_pipes_are_taken_as_they_are():
    content = record(Path("b.wav"), MIXTURE[1]).read_bytes()
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[content], daemon=True).start()
    assert np.array_equal(unmingle.align(record("a.wav", MIXTURE[0]), "pipe").audio, MIXTURE[:2])
