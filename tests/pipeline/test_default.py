"""The default method, and the parts that it is made of."""

from pathlib import Path

import numpy as np
import pytest
import reference
from mixtures import complex_normal, error_db, mixed, scene
from reference import adjoint

import unmingle
from unmingle import InputError
from unmingle.bss import engine, wiener
from unmingle.bss.clustering import Mixture
from unmingle.bss.projection import project
from unmingle.bss.whitening import Whitened
from unmingle.core import tiles
from unmingle.core.tiles import Tiles
from unmingle.io import rttm


def gains(made, signals):
    return unmingle.score(signals, made.talkers, made.mixture).improvement.sdr


def delayed(X, lag):
    return np.roll(np.pad(X, [(0, 0), (0, 0), (0, abs(lag))]), lag, axis=2)[..., : X.shape[2]]


def echoing(channels, talkers=None):
    X, _ = mixed(channels, talkers, noise=0.1)
    rng = np.random.default_rng(1)
    return X + sum(
        0.15 * complex_normal(rng, 37, channels, channels) @ delayed(X, k) for k in (2, 3, 4)
    )


@pytest.mark.parametrize(("channels", "taps"), [(1, 4), (2, 4), (5, 4), (2, 11)])
def test_wpe_matches_its_equations(channels, taps):
    X = echoing(max(channels, 2))[:, :channels]
    past, Y = np.hstack([delayed(X, lag) for lag in range(2, 2 + taps)]), X
    for _ in range(3):
        weighted = past / np.mean(np.abs(Y) ** 2, axis=1, keepdims=True)
        Y = X - adjoint(np.linalg.solve(weighted @ adjoint(past), weighted @ adjoint(X))) @ past
    assert error_db(unmingle.wpe(X, taps=taps, delay=2), Y) < -60
    assert error_db(X, Y) > -25


@pytest.mark.parametrize("rule", ["ip", "ip2"])
@pytest.mark.parametrize(("channels", "talkers"), [(2, 2), (4, 2)])
def test_taps_lower_the_cost_further_and_never_raise_it(rule, channels, talkers):
    X = echoing(channels, talkers)
    settings = {"talkers": talkers, "rule": rule, "track_cost": True}
    costs = unmingle.demix(X, iterations=20, taps=3, **settings).costs
    assert np.diff(costs).max() < 1e-3
    assert costs[-1] < unmingle.demix(X, iterations=20, **settings).costs[-1] - 5


def test_projection_recovers_filtered_sources():
    rng = np.random.default_rng(0)
    sources = complex_normal(rng, 20, 3, 400)
    parts = sum(complex_normal(rng, 20, 3, 1) * delayed(sources, lag) for lag in (-1, 0, 1, 4))
    found = project(Tiles.of(sources), Tiles.of(parts.sum(axis=1, keepdims=True)), reach=5)
    assert error_db(found.filtered(), parts) < -45


def test_the_wiener_filter_nears_the_one_that_knows_the_model():
    rng = np.random.default_rng(0)
    roots = complex_normal(rng, 3, 32, 2, 2) * [1, 0.15]
    variances = np.repeat(rng.gamma(0.4, 1, (3, 1, 1, 60)), 20, axis=-1)
    images = roots @ (complex_normal(rng, 3, 32, 2, 1200) * np.sqrt(variances))
    X, covariances = (
        images.sum(axis=0),
        variances[..., 0, :, None, None] * (roots @ adjoint(roots))[:, :, None],
    )
    ideal = (covariances @ np.linalg.solve(covariances.sum(axis=0), X.mT[..., None]))[..., 0, 0]

    white = Whitened(Tiles.of(X))
    powers = tiles.to_lanes(covariances[..., 0, 0].real.transpose(1, 2, 0))
    ours = (
        wiener.filtered(white, powers, white.hearing(np.eye(2)[[0] * 3]), 2, 16000)
        .filtered()
        .swapaxes(0, 1)
    )
    assert error_db(ours.sum(axis=0), X[:, 0]) < -60
    assert error_db(ours, images[:, :, 0]) < error_db(ideal, images[:, :, 0]) + 2


def test_smoothing_crosses_the_blocks_of_bins():
    powers = np.random.default_rng(0).random((48, 9, 2))
    smooth = tiles.real_bins(tiles.smoothed(tiles.to_lanes(powers), 0, 0.25), 48)
    assert smooth[1:-1] == pytest.approx(
        (powers[:-2] + 2 * powers[1:-1] + powers[2:]) / 4, rel=1e-5
    )


@pytest.mark.parametrize(("channels", "talkers"), [(2, 2), (2, 3), (4, 2)])
def test_fastmnmf_lowers_its_cost_and_shares_out_the_microphone(channels, talkers):
    X, _ = mixed(channels, talkers, noise=0.1)
    demixed = unmingle.demix(X, "fastmnmf", 40, talkers=talkers, track_cost=True)
    assert np.diff(demixed.costs).max() < 1e-3
    assert error_db(demixed.spectra.sum(axis=1), X[:, 0]) < -60


def test_cacgmm_takes_the_steps_of_its_equations():
    X, _ = mixed(3, 2, noise=0.1)
    white = Whitened(Tiles.of(X))
    mixture = Mixture(white, 2, np.random.default_rng(0))
    Z = white.spectra.filtered().astype(complex)
    shares, priors = tiles.real_bins(mixture.state.posteriors, 37).mT, 1
    power = lengths = np.sum(np.abs(Z) ** 2, axis=1, keepdims=True)
    for _ in range(3):
        B = reference.covariances(Z, shares * power / (power + 3e-3) / lengths)
        lengths = np.einsum("fit,fnij,fjt->fnt", Z.conj(), np.linalg.inv(B), Z).real
        priors = shares.mean(axis=2, keepdims=True)
        shares = priors / np.linalg.det(B).real[..., None] / lengths**3
        shares /= shares.sum(axis=1, keepdims=True)
    engine.optimise(white, mixture.placeholders, mixture, mixture.state, 4)
    assert error_db(tiles.real_bins(mixture.state.posteriors, 37).mT, shares) < -40


@pytest.mark.parametrize(
    ("settings", "least"),
    [
        ({"method": "cacgmm"}, 5),
        ({"method": "fastmnmf"}, 8),
        ({"method": "fastmnmf", "noises": 1}, 8),
        ({"method": "ilrma", "taps": 2}, 10),
        ({"method": "auxiva", "wiener": True}, 10),
        ({"effort": "fast"}, 15),
        ({"effort": "best"}, 15),
        ({"linear": True}, 15),
        ({"fft": 2048}, 8),
    ],
    ids=str,
)
def test_each_part_separates_alone(settings, least):
    made = scene(2, 3)
    assert (
        gains(made, unmingle.separate(made.mixture, made.rate, 2, **settings).signals).min() > least
    )


@pytest.mark.parametrize("settings", [{}, {"dereverb": True}, {"iterations": 30}], ids=str)
def test_more_talkers_than_microphones(settings):
    made = scene(3, 2)
    result = unmingle.separate(made.mixture, made.rate, 3, made.microphones, **settings)
    assert gains(made, result.signals).min() > 3
    assert np.sort(result.azimuths) == pytest.approx(made.azimuths, abs=8)


@pytest.mark.parametrize(("talkers", "channels"), [(1, 2), (1, 6), (2, 2), (3, 4)])
def test_talkers_are_counted_and_leave_little_in_the_rest(talkers, channels):
    made = scene(talkers, channels, 12)
    result = unmingle.separate(made.mixture, made.rate, effort="fast")
    assert len(result.signals) == talkers
    assert unmingle.score(result.signals, made.talkers).sdr.min() > 12
    assert result.rest.std() < 0.1 * made.mixture[0].std()


def test_the_count_is_nearly_always_right():
    errors = [
        unmingle.count_talkers(scene(talkers, 8, 20, 8000, seed=seed).mixture, 8000) - talkers
        for talkers in range(1, 7)
        for seed in range(2)
    ]
    assert errors.count(0) >= 10


def test_a_fan_is_no_talker_and_goes_to_the_rest():
    made = scene(1, 4)
    fan = 0.02 * np.random.default_rng(0).standard_normal(made.mixture.shape[1])
    noisy = made.mixture + [np.roll(fan, delay) for delay in (0, 2, 5, 3)]
    result = unmingle.separate(noisy, made.rate)
    assert len(result.signals) == 1
    assert error_db(result.signals, made.talkers) < error_db(noisy[:1], made.talkers) - 6


@pytest.mark.parametrize("method", ["auto", "fastica"])
def test_dereverb_comes_closer_to_the_early_sound(method):
    made = scene(2, 4, 12, rt60=0.6)
    wet, dry = (
        unmingle.score(
            unmingle.separate(made.mixture, made.rate, 2, method=method, dereverb=d).signals,
            made.early,
        ).sdr
        for d in (False, True)
    )
    assert (dry - wet).min() > 2


def test_a_guide_names_the_talkers():
    made, guide = scene(3, 2, 12), {"Cy": [(0, 6)], "Al": [(4, 10)], "Bo": [(0, 2), (8, 12)]}
    times = np.arange(made.mixture.shape[1]) / made.rate
    on = np.array([sum((a <= times) & (times < b) for a, b in spans) for spans in guide.values()])
    images = made.images * on[:, None]
    result = unmingle.separate(images.sum(axis=0), made.rate, guide=guide)
    scores = unmingle.score(result.signals, images[:, 0], images.sum(axis=0))
    assert ([each.name for each in result.talkers], list(scores.assignment)) == (
        ["Cy", "Al", "Bo"],
        [0, 1, 2],
    )
    assert scores.improvement.sdr.min() > 8


def test_rttm_as_people_save_it(tmp_path):
    text = "\ufeff;; a comment\r\nSPEAKER m 1 0.5 2 <NA> <NA> Zoë <NA> <NA>\r\n\r\n"
    text += "SPEAKER\tm\t1\t3\t1e0\t<NA>\t<NA>\tZoë\t<NA>"
    Path(tmp_path, "a.rttm").write_bytes(text.encode())
    assert rttm.read_rttm(tmp_path / "a.rttm") == {"Zoë": [(0.5, 2.5), (3, 4)]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no turns"),
        ("SPEAKER m 1 0,5 2 <NA> <NA> A <NA> <NA>", "Line 1"),
        ("SPEAKER m 1 0 2 <NA> <NA> Ann Lee <NA> <NA>", "no spaces"),
        ("SPEAKER m 1 0 2 <NA> <NA> Ann Lee <NA>", "no spaces"),
        ("SPEAKER m 1 3 -2 <NA> <NA> A <NA> <NA>", "later end"),
        ("SPEAKER m 1 500 2000 <NA> <NA> A <NA> <NA>", "in seconds"),
        ("SPEAKER m 1 0 2 <NA> <NA> A\nSPEAKER n 1 0 2 <NA> <NA> B", "2 recordings"),
    ],
)
def test_bad_guides_are_explained(tmp_path, text, message):
    Path(tmp_path, "a.rttm").write_text(text)
    with pytest.raises(InputError, match=message):
        unmingle.separate(scene().mixture, 16000, guide=tmp_path / "a.rttm")


@pytest.mark.parametrize("seed", range(12))
def test_awkward_scenes_give_finite_tracks_no_louder_than_the_recording(seed):
    rng = np.random.default_rng(seed)
    channels, talkers, seconds = (
        rng.choice([2, 3, 8, 32]),
        rng.integers(1, 5),
        rng.choice([0.25, 0.6, 2]),
    )
    audio = scene(2, channels, 2, 8000).mixture[:, -int(8000 * seconds) :].copy()
    if seed % 3 == 0:
        audio = np.sin(
            np.outer(np.ones(channels), np.arange(audio.shape[1])) + rng.random((channels, 1))
        )
    audio[:, : rng.integers(audio.shape[1] // 2)] = 0
    for settings in [
        {},
        {"dereverb": True},
        {"method": "fastmnmf"},
        {"method": "cacgmm"},
        {"talkers": None},
    ]:
        result = unmingle.separate(audio, 8000, **{"talkers": talkers} | settings)
        assert np.isfinite(result.matrices).all()
        assert result.signals.std(axis=1).max(initial=0) < 2 * audio[0].std()
