"""The drivers over pyvisa-py's VXI-11 client, which shares its path through them with USB."""

from contextlib import closing

import pytest

from lifilab.hardware.scope import open_scope


@pytest.mark.parametrize("model", ["rigol", "keysight", "tektronix", "siglent", "siglent-hd"])
def test_each_message_is_one_command_and_each_reply_is_read_whole(cell, over_vxi11, sine, model):
    port = over_vxi11(model)
    port.unread = b"left over\n"
    with closing(open_scope(cell.with_changes(scope={"address": port.address}))) as scope:
        assert abs(scope.acquire().volts() - sine.last).max() < 0.03
    assert (port.breaches, port.clears) == ([], 1)
