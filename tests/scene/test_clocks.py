"""Clocks found from sound, held against the clocks that made it."""

import io

import numpy as np
import pytest
from mixtures import error_db
from phones import RATE, TABLE, heard, meeting, without
from scipy.interpolate import CubicSpline
from scipy.signal import oaconvolve, resample_poly

from unmingle.scene import synthetic
from unmingle.scene.clocks.clock import Clock
from unmingle.scene.clocks.comparing import Pair
from unmingle.scene.clocks.drift import clock_of
from unmingle.scene.clocks.tape import Tape


def pair(common, own):
    return Pair(Tape([common], io.BytesIO()), Tape([own], io.BytesIO()))


def sampled(sound, times):
    """Resample without the product's means."""
    dense = resample_poly(sound, 4, 1, window=("kaiser", 9))
    return CubicSpline(np.arange(len(dense)) / (4 * RATE), dense)(times)


@pytest.mark.parametrize(("ppm", "start"), [(200, 0), (-200, 7.3), (3, 11), (-37, -9)])
def test_offset_and_drift(ppm, start):
    mixture, _ = meeting()
    clock = clock_of(
        pair(heard(mixture[0], max(-start, 0)), heard(mixture[1], max(start, 0), ppm=ppm))
    )
    assert clock.ppm == pytest.approx(ppm, abs=0.5)
    assert clock.span[0] == pytest.approx(start, abs=0.001)
    assert not len(clock.breaks)


def test_talkers_who_speak_once_each_are_neither_drift_nor_steps():
    mixture, _ = meeting(turn=10)
    assert clock_of(pair(mixture[0], mixture[1])).is_steady
    clock = clock_of(pair(mixture[0], heard(mixture[1], ppm=50)))
    assert (clock.ppm, len(clock.breaks)) == (pytest.approx(50, abs=1), 0)


def test_somebody_who_leans_slowly_is_no_drift_between_files_of_one_length():
    """Their direct delay moves by 10 ppm of the time."""
    rng, times = np.random.default_rng(0), np.arange(24 * RATE) / RATE
    speech, mixture = synthetic.speech(rng, len(times), RATE), 0
    for n in range(9):
        room = synthetic.responses(np.random.default_rng(1), TABLE[:2], 62 + 0.8 * n, 0.25, RATE)
        part = speech * (1 - np.abs(times / 3 - n)).clip(0)
        mixture = mixture + oaconvolve(room, part[None], axes=1)
    assert clock_of(pair(*mixture)).is_steady


def test_loud_noise():
    mixture, _ = meeting()
    noisy = mixture + 0.7 * mixture.std() * np.random.default_rng(1).normal(size=mixture.shape)
    assert clock_of(pair(noisy[0], heard(noisy[2], 2, ppm=120))).ppm == pytest.approx(120, abs=1)


def test_a_clock_that_wanders():
    mixture, _ = meeting(240)
    own = np.arange(235 * RATE) / RATE

    def lags(times):  # 4 ppm either way, over ten minutes
        return 2 - 90e-6 * times + 4e-6 * 100 * np.sin(times / 100)

    clock = clock_of(pair(mixture[0], sampled(mixture[1], own + lags(own))))
    assert np.ptp((clock.lags(own) - lags(own))[::RATE]) < 20e-6
    assert np.ptp(lags(own) - np.polyval(np.polyfit(own[::99], lags(own[::99]), 1), own)) > 200e-6


@pytest.mark.parametrize("lost", [0.001, 0.004, 0.05, 3, -0.004])
def test_lost_samples_are_found_and_dated(lost):
    first, second = meeting(48)[0][:2]
    if lost > 0:
        second = without(second, 21.3, lost)
    else:
        first = without(first, 21.3, -lost)
    clock = clock_of(pair(first, heard(second, ppm=-70)))
    assert clock.steps == pytest.approx([lost], abs=2e-5)
    assert clock.breaks == pytest.approx([21.3], abs=0.3)
    assert clock.ppm == pytest.approx(-70, abs=0.5)


@pytest.mark.parametrize("lost", [0, 0.004])
def test_the_clock_carries_over_a_long_silence(lost):
    mixture = meeting(48)[0][:2]
    silence = 2e-4 * np.random.default_rng(0).standard_normal((2, 330 * RATE), np.float32)
    first, second = np.hstack([mixture[:, : 24 * RATE], silence, mixture[:, 24 * RATE :]])
    clock = clock_of(pair(first, heard(without(second, 200, lost), ppm=200)))
    own = np.array([12, 366])
    assert np.diff(clock.lags(own)) == pytest.approx(np.diff(own / 1.0002 - own) + lost, abs=2e-5)
    assert len(clock.steps) == bool(lost)


def test_one_phrase_in_two_meetings_does_not_link_them():
    one, other = meeting()[0][0], meeting(seed=1)[0][1].copy()
    assert clock_of(pair(one, other)) is None
    other[8 * RATE : 12 * RATE] = meeting()[0][1, 8 * RATE : 12 * RATE]
    assert clock_of(pair(one, other)) is None


@pytest.mark.parametrize("rate", [RATE, 44100])
def test_resampling_leaves_no_seams(rate):
    def tones(times):
        return np.sin(2 * np.pi * np.outer([310, 1234.5, 3100], times)).sum(axis=0)

    def read(first, count):
        return tones((first + np.arange(count)) / RATE).astype(np.float32)

    clock = Clock(np.array([0, 1.1, 2, 3]), 0.12345 + np.array([0, 2e-4, 3e-4, 1e-4]))
    output = np.zeros(3 * rate, np.float32)
    for first in range(0, len(output), rate):
        clock.resample(read, RATE, rate, first, output[first : first + rate])
    times = np.arange(len(output)) / rate
    own = np.interp(times, clock.knots + clock.smooth, clock.knots)
    assert error_db(output, tones(own) * (times >= 0.12345)) < -70
