import numpy as np
import pytest

from lifilab.link.ofdm import FFT_SIZE
from lifilab.link.response import LinkResponse


def test_noise_on_the_lowest_subcarriers_does_not_set_the_bandwidth():
    subcarriers, rate_hz, corner_hz = np.arange(4, 230), 48_000, 9000
    gain = 1 / np.hypot(1, subcarriers * rate_hz / FFT_SIZE / corner_hz)
    snr = 100 * gain**2
    gain[:5], snr[:5] = 2, 0.05
    response = LinkResponse("dco", rate_hz, subcarriers, gain, snr)
    assert response.bandwidth_hz == pytest.approx(corner_hz, rel=0.02)
