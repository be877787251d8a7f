import pytest

import lifilab
from benchmarks.pulse import PulseServer, installed


@pytest.fixture(scope="session")
def card_rig():
    return lifilab.load_rig("sound-card")


@pytest.fixture(scope="session")
def logger_rig():
    return lifilab.load_rig("serial-logger")


@pytest.fixture
def pulse():
    """PortAudio's device "pulse" loops two outputs back to two inputs, at 48 kSa/s."""
    if not installed():
        pytest.skip("needs pulseaudio, pulseaudio-utils, libasound2-plugins and libportaudio2")
    with PulseServer() as server:
        yield server
