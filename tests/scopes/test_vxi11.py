"""The drivers over pyvisa-py's VXI-11 client."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from lifilab.hardware.scope import open_scope


@pytest.mark.parametrize("model", ["rigol", "keysight", "tektronix", "siglent", "siglent-hd"])
def test_each_message_is_one_command_and_each_reply_is_read_whole(cell, over_vxi11, sine, model):
    port = over_vxi11(model)
    port.unread = b"left over\n"
    rig = cell.with_changes(scope={"address": port.address, "paced": False})
    with closing(open_scope(rig)) as scope:
        assert abs(scope.acquire().volts() - sine.last).max() < 0.03
    assert (port.breaches, port.clears) == ([], 1)


def test_a_long_block_on_a_slow_link_keeps_its_timeout(cell, over_vxi11, sine, monkeypatch):
    port = over_vxi11("rigol")
    port.piece_ms = 20  # A page of 250,000 bytes then takes a fifth of the timeout.
    clock = SimpleNamespace(time=lambda: port.spent_ms / 1000)
    monkeypatch.setattr("pyvisa_py.tcpip.time", clock)
    settings = {"address": port.address, "paced": False, "sample_rate_hz": 5e7}
    with closing(open_scope(cell.with_changes(scope=settings))) as scope:
        assert abs(scope.acquire().volts() - sine.last).max() < 0.03
