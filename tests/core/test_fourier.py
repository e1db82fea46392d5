"""The transforms, beside SciPy's."""

import numpy as np
import pytest
import scipy.fft

from unmingle.core import fourier


@pytest.mark.parametrize("name", ["rfft", "irfft", "ifft"])
@pytest.mark.parametrize("size", [9, 20, 64])
@pytest.mark.parametrize("axis", [0, -1])
def test_values_precision_and_layout_are_scipys(name, size, axis):
    values = np.random.default_rng(0).standard_normal((20, 40), np.float32)
    values = (values if name == "rfft" else values.view(np.complex64)).T
    ours, theirs = (getattr(each, name)(values, size, axis) for each in (fourier, scipy.fft))
    assert (ours.dtype, ours.flags.c_contiguous) == (theirs.dtype, True)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_quick_sizes_are_scipys():
    for size in [*range(1, 3000), 48_001, 480_001]:
        assert fourier.size_from(size) == scipy.fft.next_fast_len(size, real=True)
        assert fourier.size_within(size) == scipy.fft.prev_fast_len(size, real=True)


def test_turns_become_phases():
    turns = np.linspace(-3, 3, 50).reshape(5, 10).T
    np.testing.assert_allclose(fourier.turned(turns), np.exp(2j * np.pi * turns), atol=1e-5)
