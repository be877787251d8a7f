import struct
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pytest

from lifilab.hardware.scope import open_scope
from lifilab.sim.instruments import SCOPES
from lifilab.sim.server import LoopbackServer

CREATE_LINK, WRITE, READ, CLEAR = 10, 11, 12, 15
LAST_FRAGMENT, END, IO_TIMEOUT = 1 << 31, 4, 15


class Vxi11:
    """The core channel of VXI-11 in front of a device. It notes breaches of IEEE 488.2."""

    def __init__(self, device):
        self.device = device
        self.breaches = []
        self.clears = 0
        self.piece_ms = self.spent_ms = 0  # How long each piece of a reply takes, and all so far.
        self.unread = self.heard = b""

    def connect(self):
        return b""

    def receive(self, data):
        self.heard += data
        size = int.from_bytes(self.heard[:4]) & ~LAST_FRAGMENT
        if len(self.heard) < 4 + size:
            return b""
        call, self.heard = self.heard[4:], b""
        results = self.run(int.from_bytes(call[20:24]), call[40:])
        reply = call[:4] + struct.pack(">5I", 1, 0, 0, 0, 0) + results
        return (LAST_FRAGMENT | len(reply)).to_bytes(4) + reply

    def run(self, procedure, arguments):
        if procedure == CREATE_LINK:
            return struct.pack(">4I", 0, 1, 0, 1 << 16)
        if procedure == WRITE:
            message = arguments[20 : 20 + int.from_bytes(arguments[16:20])]
            if self.unread or message.count(b"\n") != 1:
                self.breaches.append(message)
            self.unread = self.device.receive(message)
            return struct.pack(">2I", 0, len(message))
        if procedure == READ:
            in_time = int.from_bytes(arguments[8:12]) >= self.piece_ms
            self.spent_ms += self.piece_ms
            count = min(int.from_bytes(arguments[4:8]), 5000) * in_time
            part, self.unread = self.unread[:count], self.unread[count:]
            status = (0 if part else IO_TIMEOUT, 0 if self.unread else END)
            return struct.pack(">3I", *status, len(part)) + part + bytes(-len(part) % 4)
        if procedure == CLEAR:
            self.clears += 1
            self.unread = b""
        return bytes(4)


class Sine:
    """A 1 kHz tone on a level, at a new phase each time, limited like a detector."""

    def __init__(self, level_v=0.7, amplitude_v=0.2):
        self.level_v, self.amplitude_v = level_v, amplitude_v
        self.records = 0

    def __call__(self, count, rate_hz):
        self.records += 1
        phases = 2 * np.pi * 1000 * np.arange(count) / rate_hz + self.records
        self.last = np.minimum(self.level_v + self.amplitude_v * np.sin(phases), 3.6)
        return self.last.astype(np.float32)


@pytest.fixture
def sine():
    return Sine()


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def serve(cell, stack):
    """Serves a device, and returns a rig whose scope it is."""

    def start(device, faults=None, **settings):
        server = stack.enter_context(LoopbackServer(device, faults))
        defaults = {"address": server.visa_address, "sample_rate_hz": 1e5, "paced": False}
        return cell.with_changes(scope=defaults | settings)

    return start


@pytest.fixture
def over_vxi11(stack, sine):
    """Serves a simulated scope that sees `sine`, with the ends of messages marked as on USB."""

    def start(model):
        port = Vxi11(SCOPES[model](sine))
        server = stack.enter_context(LoopbackServer(port))
        port.address = f"TCPIP0::127.0.0.1,{server.port}::inst0::INSTR"
        return port

    return start


@pytest.fixture
def connect(serve, stack, sine):
    """The real driver, opened on a simulated scope that sees `sine`."""

    def start(model="rigol", faults=None, **settings):
        twin = SCOPES[model](sine, settings.get("channel", 1)) if isinstance(model, str) else model
        rig = serve(twin, faults, **settings)
        return SimpleNamespace(twin=twin, scope=stack.enter_context(closing(open_scope(rig))))

    return start
