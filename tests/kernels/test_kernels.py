"""The kernels against plain float64 arithmetic."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import reference
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st
from mixtures import complex_normal, error_db, mixed

import unmingle
from unmingle.bss import engine, models
from unmingle.bss.outputs import responses
from unmingle.bss.starts import filters_like
from unmingle.bss.whitening import Whitened
from unmingle.core import tiles
from unmingle.core.tiles import Tiles
from unmingle.methods.base import RULES


def frame_power(Y):
    return np.sum(np.abs(Y) ** 2, axis=0)


WEIGHTS = {
    "laplace": lambda Y: frame_power(Y) ** -0.5,
    "t": lambda Y: (4 + len(Y)) / (4 + frame_power(Y)),
    "gauss": lambda Y: 1 / frame_power(Y),
}


def assert_matches_reference(channels, talkers, prior, rule):
    X, mixing = mixed(channels, talkers, frames=203, noise=0.1)
    start = np.linalg.pinv(mixing) + 0.1
    ours = unmingle.demix(X, iterations=3, talkers=talkers, start=start, prior=prior, rule=rule)
    assert error_db(ours.spectra, reference.separate(X, start, WEIGHTS[prior], rule, 3)) < -60


@pytest.mark.parametrize("rule", reference.RULES)
@pytest.mark.parametrize(
    ("channels", "talkers"),
    [(2, 2), (3, 3), (5, 2), (4, 4), (6, 5), (7, 7), (13, 9), (11, 10), (11, 11), (16, 16)],
)
def test_rules_match_the_reference(channels, talkers, rule):
    assert_matches_reference(channels, talkers, "laplace", rule)


@pytest.mark.parametrize("prior", ["t", "gauss"])
def test_priors_match_the_reference(prior):
    assert_matches_reference(6, 6, prior, "ip")


@pytest.mark.parametrize(("channels", "talkers"), [(2, 2), (3, 3), (5, 4)])
def test_low_rank_model_matches_the_reference(channels, talkers):
    X, _ = mixed(channels, talkers, frames=77, noise=0.1)
    white = Whitened(Tiles.of(X))
    filters = filters_like(
        white, np.broadcast_to(np.eye(talkers, channels), (37, talkers, channels))
    )
    start = tiles.complex_bins(white.to_input(filters), white.bins).astype(complex)
    model = models.LowRank(white, talkers, 3, np.random.default_rng(0))
    B = tiles.real_bins(model.state.bases, 37).astype(float).swapaxes(0, 1)
    H = model.state.activations[..., :77].astype(float)

    def weigh(Y):
        P = np.abs(Y.swapaxes(0, 1)) ** 2
        B[:] *= np.sqrt((P / (B @ H) ** 2) @ H.mT / ((1 / (B @ H)) @ H.mT))
        H[:] *= np.sqrt(B.mT @ (P / (B @ H) ** 2) / (B.mT @ (1 / (B @ H))))
        return 1 / (B @ H).swapaxes(0, 1)

    expected = reference.separate(X, start, weigh, "ip", 4)
    engine.optimise(white, filters, model, RULES["ip"], 4)
    scaled = tiles.scale_rows((white.scales * responses(white, filters))[:, :, 0], filters)
    assert error_db(white.spectra.filtered(scaled), expected) < -60


@pytest.mark.parametrize("talkers", [2, 3])
def test_ipa_finds_the_minimum_of_each_of_its_steps(talkers):
    """A general optimiser, from several starts, solves the same sequence of problems."""
    rng = np.random.default_rng(1)
    X, _ = mixed(talkers, bins=3, frames=60, noise=0.1)
    weights = rng.gamma(1, 1, (3, talkers, 60)) + 0.05
    start = complex_normal(rng, 3, talkers, talkers)
    start /= np.sqrt(np.mean(np.abs(start @ X) ** 2, axis=2, keepdims=True))
    ours = unmingle.demix(X, iterations=1, start=start, prior=lambda _: weights, rule="ipa")

    for W, V, result in zip(start, reference.covariances(X, weights), ours.matrices, strict=True):
        for k in range(talkers):

            def moved(reals, W=W, k=k):
                row, shifts = reals.view(complex).reshape(2, talkers)
                return np.where(np.arange(talkers)[:, None] == k, row, W + np.outer(shifts, W[k]))

            def cost(reals, V=V, moved=moved):
                U = moved(np.ascontiguousarray(reals))
                return np.einsum("ni,nij,nj", U, V, U.conj()).real - 2 * np.linalg.slogdet(U)[1]

            tries = [scipy.optimize.minimize(cost, rng.normal(size=4 * talkers)) for _ in range(4)]
            W = moved(min(tries, key=lambda found: found.fun).x)
        assert error_db(result, np.linalg.inv(W)[0, :, None] * W) < -45


@given(st.integers(1, 70), st.integers(1, 9), st.integers(1, 70))
def test_tiles_give_back_what_they_were_given(bins, channels, frames):
    X = complex_normal(np.random.default_rng(0), bins, channels, frames).astype(np.complex64)
    tiled = Tiles.of(X)
    assert np.array_equal(tiled.filtered(tiles.repeated(np.eye(channels), len(tiled.grid))), X)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 processor")
@pytest.mark.parametrize("lanes", [8, 16])
def test_kernels_are_right_with_avx2_alone(lanes):
    target = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,-avx512f"}
    code = f"""if True:
        from unmingle.kernels.simd import compiler
        compiler.LANES = {lanes}
        import conftest, test_kernels, test_stft
        from unmingle.kernels.sweep import sweep
        test_kernels.assert_matches_reference(8, 8, "laplace", "ip")
        test_kernels.assert_matches_reference(5, 3, "laplace", "ip2")
        test_kernels.test_low_rank_model_matches_the_reference(3, 3)
        test_stft.test_round_trip_is_exact()
        assert test_kernels.unmingle.kernels.simd.lanes.LANES == {lanes}
        assembly = "".join(sweep.inspect_asm().values())
        assert "ymm" in assembly and "zmm" not in assembly
    """
    # A cache folder that cannot exist, as in a read-only install: everything is compiled afresh.
    environment = os.environ | target | {"NUMBA_CACHE_DIR": os.devnull}
    environment["PYTHONPATH"] = os.pathsep.join(
        [*sys.path, *map(str, Path(__file__).parents[1].iterdir())]
    )
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


def run_python(code, **environment):
    line = [sys.executable, "-c", code]
    done = subprocess.run(line, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 processor")
def test_lanes_follow_the_target_and_each_width_has_its_own_cache():
    code = "from unmingle.kernels.simd import compiler as c; print(c.LANES, c._CACHE)"
    generic, wide = (
        run_python(code, NUMBA_CPU_NAME="generic", **features)
        for features in ({}, {"NUMBA_CPU_FEATURES": "+avx2,+avx512f"})
    )
    assert (generic[0], wide[0]) == ("8", "16")
    assert generic[1] != wide[1]


def test_other_peoples_numba_functions_compile_even_without_a_module():
    code = """if True:
        import numba, unmingle.kernels.sweep
        function = eval("lambda x: x + 1", {})
        print(function.__module__, numba.njit(function)(1))
    """
    assert run_python(code) == ["None", "2"]


def test_kernels_compile_where_numba_is_switched_off_and_leave_it_off(tmp_path):
    code = """if True:
        import numba, numpy as np
        from unmingle.core.tiles import Tiles
        plain = lambda: None
        print(Tiles.of(np.full((3, 2, 5), 2j)).filtered().sum(), numba.njit(plain) is plain)
    """
    assert run_python(code, NUMBA_DISABLE_JIT="1", NUMBA_CACHE_DIR=str(tmp_path)) == ["60j", "True"]


def test_a_saved_kernel_finds_its_shared_part_even_if_that_was_deleted(tmp_path):
    code = """if True:
        import numpy as np
        from unmingle.bss.whitening import Whitened, whiten_blocks
        from unmingle.core.tiles import Tiles
        white = Whitened(Tiles.of(np.random.default_rng(0).normal(0, 9, (3, 2, 80)).view(complex)))
        print(f"{white.spectra.filtered().std():.1f}", len(whiten_blocks.stats.cache_misses))
    """
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == ["1.0", "1"]
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == ["1.0", "0"]
    (index,) = tmp_path.rglob("*add_covariances*.nbi")
    index.unlink()
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == ["1.0", "0"]
