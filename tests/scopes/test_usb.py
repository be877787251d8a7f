"""The drivers through pyvisa-py's own USBTMC code, on a fake device.

The device answers within the caller's thread, so a made-up clock can also hold the drivers to a
real scope's pace, exactly and in no time.
"""

import errno
import struct
import time
from array import array
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import usb.core

from lifilab.errors import InstrumentError
from lifilab.hardware.dialects.rigol import Rigol
from lifilab.hardware.scope import open_scope, record_period_s
from lifilab.sim.instruments import SCOPES

ADDRESS = "USB0::0x1AB1::0x04CE::FAKE::INSTR"
PACKET_BYTES = 64
COMMAND, REQUEST, END_OF_MESSAGE = 1, 2, 1
BULK, IN = 2, 0x80


class Interface(list):
    bInterfaceNumber = index = 0
    bInterfaceClass, bInterfaceSubClass = 0xFE, 3


class Configuration(list):
    def __getitem__(self, _setting):
        return next(iter(self))


class UsbScope:
    """A USBTMC device as pyusb shows one, with no device clear.

    It keeps unread replies, and does not mark the end of a long one: a read that waits for that
    mark times out.
    """

    serial_number = "FAKE"
    _ctx = SimpleNamespace(dispose=lambda *_: None)

    def __init__(self, twin):
        self.twin, self.unread, self.interrupted = twin, b"", 0
        self._heard = self._transfer = b""
        self._marks_end = True
        common = {"bmAttributes": BULK, "wMaxPacketSize": PACKET_BYTES}
        inward = SimpleNamespace(bEndpointAddress=IN | 1, read=self._read, **common)
        outward = SimpleNamespace(bEndpointAddress=2, write=self._write, **common)
        self._configuration = Configuration([Interface([inward, outward])])

    def __iter__(self):
        return iter([self._configuration])

    def is_kernel_driver_active(self, _interface):
        return False

    def get_active_configuration(self):
        return self._configuration

    def ctrl_transfer(self, *_, **__):
        return bytes(24)

    def _write(self, packet):
        kind, tag, size, attributes = struct.unpack_from("<BB2xIB", packet)
        if kind == REQUEST:
            data, self.unread = self.unread[:size], self.unread[size:]
            last = self._marks_end and not self.unread
            header = struct.pack("<BBBxIB3x", REQUEST, tag, ~tag & 0xFF, len(data), last)
            # A byte of padding keeps the last packet short, which is what ends a transfer.
            self._transfer = data and header + data + bytes((12 + len(data)) % PACKET_BYTES == 0)
            return len(packet)
        self._heard += packet[12 : 12 + size]
        if attributes & END_OF_MESSAGE:
            self.interrupted += bool(self.unread)
            reply, self._heard = self.twin.receive(self._heard), b""
            self.unread += reply
            self._marks_end = len(reply) < 1000
        return len(packet)

    def _read(self, size, _timeout):
        data, self._transfer = self._transfer[:size], self._transfer[size:]
        if not data:
            raise usb.core.USBError("Operation timed out", errno=errno.ETIMEDOUT)
        return array("B", data)


@pytest.fixture
def plug_in(cell, monkeypatch):
    """Makes a twin the only USB device that pyusb finds, and returns it and a rig for it."""
    devices = []
    monkeypatch.setattr(usb.core, "find", lambda **_: devices)
    import pyvisa_py.usb  # noqa: F401  Where there is no libusb, it could not load before.

    def plug(twin, **settings):
        devices[:] = [UsbScope(twin)]
        return devices[0], cell.with_changes(scope={"address": ADDRESS} | settings)

    return plug


@pytest.fixture
def clock(monkeypatch):
    """Time passes only by sleeping."""
    now = SimpleNamespace(seconds=1000.0)
    monkeypatch.setattr(time, "monotonic", lambda: now.seconds)
    monkeypatch.setattr(time, "sleep", lambda wait_s: setattr(now, "seconds", now.seconds + wait_s))
    return now


def is_copy(waveform, volts):
    step_v = waveform.volts_per_unit * 256 ** (waveform.samples.itemsize - 1)
    return np.abs(waveform.volts() - volts).max() < 4 * step_v


@pytest.mark.parametrize("model", ["rigol", "keysight", "tektronix", "siglent", "siglent-hd"])
def test_blocks_are_read_by_count_and_leave_nothing_unread(plug_in, sine, model):
    device, rig = plug_in(SCOPES[model](sine), paced=False, sample_rate_hz=2e6)
    with closing(open_scope(rig)) as scope:
        assert is_copy(scope.acquire(), sine.last)
    assert (device.interrupted, device.unread) == (0, b"")


def test_samples_left_by_an_earlier_connection_are_drained_with_no_device_clear(plug_in, sine):
    device, rig = plug_in(SCOPES["siglent"](sine), paced=False)
    device.unread = np.random.default_rng(0).bytes(3 * 16_384 - 20) + b"\n"
    with closing(open_scope(rig)) as scope:
        assert scope.identity == device.twin.identity
        assert is_copy(scope.acquire(), sine.last)


@pytest.mark.parametrize("model", SCOPES)
def test_at_its_real_pace_a_scope_loses_nothing_and_the_estimate_holds(plug_in, clock, sine, model):
    twin = SCOPES[model](sine, real_pace=True)
    _, rig = plug_in(twin, driver=model, sample_rate_hz=1e5)
    with closing(open_scope(rig)) as scope:
        scope.acquire()
        began_s = clock.seconds
        for _ in range(20):
            before = sine.records
            assert is_copy(scope.acquire(), sine.last)
            assert sine.records > before
    period_s = (clock.seconds - began_s) / 20
    assert twin.lost == 0
    assert 0.08 < period_s < 1.1  # One to eleven records a second, as users report.
    assert 0.5 < record_period_s(rig) / period_s < 2


@pytest.mark.parametrize("model", ["siglent", "siglent-hd"])
def test_a_siglent_that_is_not_paced_loses_commands(plug_in, clock, sine, model):
    twin = SCOPES[model](sine, real_pace=True)
    with pytest.raises(InstrumentError, match="did not answer"):
        open_scope(plug_in(twin, paced=False)[1])
    assert twin.lost


def test_a_rigols_empty_blocks_after_an_early_stop_cost_no_frame(plug_in, clock, sine, monkeypatch):
    class AlwaysSaysStop(SCOPES["rigol"]):
        def single(self):
            self._times_armed = 0
            super().single()

    sizes, page = [], Rigol.page
    monkeypatch.setattr(Rigol, "page", lambda *at: sizes.append(len(got := page(*at))) or got)
    with closing(open_scope(plug_in(AlwaysSaysStop(sine, real_pace=True))[1])) as scope:
        for _ in range(20):
            assert is_copy(scope.acquire(), sine.last)
    assert sizes.count(0) >= 15
