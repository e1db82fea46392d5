"""Power in bands, against its definition."""

import numpy as np
import pytest

from unmingle.scene.bands import band_powers


@pytest.mark.parametrize("hop", [16, 64])
def test_each_band_sums_its_bins_and_empty_ones_are_left_out(hop):
    signal = np.random.default_rng(0).standard_normal(20_010)
    frames = [signal[n : n + 64] for n in range(0, len(signal) - 63, hop)]
    powers = np.abs(np.fft.rfft(frames * np.hanning(64))).T ** 2  # bins are 100 Hz apart
    found = band_powers(signal, 6400, 64, hop, np.array([150, 160, 450, 1050]))
    assert found == pytest.approx(np.array([powers[2:5].sum(0), powers[5:11].sum(0)]), rel=1e-5)
