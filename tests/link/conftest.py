import numpy as np
import pytest

from lifilab.core.waveform import Waveform
from lifilab.link import fit_probe, probe_waveform
from tests.link.channels import RATE_HZ, slow_led


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def slow_profile():
    """Fitted to `slow_led`."""
    heard = slow_led(probe_waveform(RATE_HZ), np.random.default_rng(1))
    return fit_probe(Waveform(heard, RATE_HZ)).profile()
