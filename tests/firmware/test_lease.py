"""The LEDs go safe whatever happens to the host: in the firmware, and in its twin."""

import os
import signal
import subprocess
import sys
import time

import pytest

from lifilab.errors import InstrumentError
from lifilab.hardware.lights import Lights
from lifilab.rig.files import save_rig
from lifilab.sim.modulator import SimulatedModulator
from lifilab.sim.scene import Scene
from lifilab.sim.server import LoopbackServer
from tests.firmware import chips

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
RENEWAL = b"\x06"
HOST = """
import sys
from lifilab.hardware.lights import Lights
from lifilab.rig.files import load_rig
lights = Lights(load_rig('rig.toml'))
lights.switch_all(True)
print(flush=True)
sys.stdin.readline()
"""


class TickedChip(chips.Chip):
    def pass_time(self, seconds):
        ticks_per_s = self.clock_hz / (self.registers[0xE000_E014] + 1)  # SysTick's reload value.
        for _ in range(round(seconds * ticks_per_s)):
            self.interrupt(chips.SYSTICK)
            self.run(1000)


@pytest.fixture(params=["firmware", "twin"])
def board(request, cell):
    if request.param == "twin":
        return SimulatedModulator(Scene(cell), "main")
    return TickedChip(request.getfixturevalue("image"))


def lit(board):
    return [board.receive(f"GET {n}\n".encode()).endswith(b"ON\r\n") for n in (1, 2, 3, 4)]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_person_typing_needs_no_lease(board):
    for typed in (b"ON ALL\n" + RENEWAL, b"LEASE START\nLEASE END\n" + RENEWAL):
        board.receive(typed)
        board.pass_time(10)
        assert lit(board) == [True] * 4


def test_a_lease_lasts_while_it_is_renewed_and_then_lapses_within_five_seconds(board):
    board.receive(b"LEASE START\nSAFE 2 4000 25 ON\nSET 2 1000 50 OFF\nON 1\n")
    for _ in range(3):
        board.pass_time(3.5)
        assert board.receive(RENEWAL) == b""
    board.pass_time(3.5)
    assert lit(board) == [True, False, False, False]  # Other commands renew nothing.
    board.pass_time(1)
    assert lit(board) == [False, True, False, False]
    assert board.receive(b"GET 2\nCOUNT?\n") == b"CH 2 4000.000 25.00 ON\r\nCOUNT 3\r\n"


def test_after_a_lapse_a_person_is_left_alone_and_a_waking_host_is_covered(board):
    board.receive(b"SAFE 1 4000 50 ON\nLEASE START\n")  # A new lease forgets the last one's state.
    board.pass_time(5)
    board.receive(b"ON ALL\n")
    board.pass_time(5)
    assert lit(board) == [True] * 4
    board.receive(RENEWAL)
    board.pass_time(5)
    assert lit(board) == [False] * 4


class Twin(SimulatedModulator):
    """Its time passes only when a test says so."""

    pass_time = None
    renewals = 0

    def receive(self, data):
        self.renewals += data.count(RENEWAL)
        return super().receive(data)

    def wait(self, seconds):
        SimulatedModulator.pass_time(self, seconds)

    def lit(self):
        return [timer.on for timer in self._timers.values()]


@pytest.fixture
def served(cell):
    twin = Twin(Scene(cell), "main")
    with LoopbackServer(twin) as server:
        yield (
            twin,
            lambda **more: cell.with_changes(modulators=[{"port": server.serial_url} | more]),
        )


def test_the_lease_is_renewed_while_the_host_waits_and_ended_when_it_closes(served):
    twin, rig = served
    with Lights(rig()) as lights:
        lights.switch_all(True)
        for _ in range(2):
            twin.wait(3)
            wait_until(lambda due=twin.renewals + 2: twin.renewals >= due)
        lights.verify()
    twin.receive(b"ON 1\n")
    twin.wait(10)
    assert twin.lit() == [True, False, False, False]


def test_a_lapse_gives_the_rigs_safe_state_and_is_reported_once_and_mended(served):
    twin, rig = served
    with Lights(rig(safe_state="on")) as lights:
        lights.set("L1", tone_hz=3700, on=False)
        twin.wait(5)
        assert twin.receive(b"GET 1\n") == b"CH 1 4099.936 50.00 ON\r\n"
        with pytest.raises(InstrumentError, match="lost its lease"):
            lights.verify()
        assert twin.lit() == [False, True, True, True]
        lights.verify()


def test_an_older_board_is_refused_with_the_way_to_mend_it(served):
    twin, rig = served
    del twin._commands["LEASE", 1]
    with pytest.raises(InstrumentError, match=r"older firmware.*reflash"):
        Lights(rig())
    assert twin.lit() == [False] * 4


@pytest.fixture
def host(cell, tmp_path):
    """Starts a script that lights the LEDs on a port, and then waits for a person."""
    started = []

    def start(port):
        save_rig(
            cell.with_changes(modulators=[{"port": port, "timeout_s": 5}]), tmp_path / "rig.toml"
        )
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        started.append(subprocess.Popen([sys.executable, "-c", HOST], cwd=tmp_path, **pipes))
        assert started[0].stdout.readline()
        return started[0]

    yield start
    for process in started:
        with process:
            process.kill()


def test_a_killed_host_leaves_the_twin_dark(cell, host):
    twin = SimulatedModulator(Scene(cell), "main")
    with LoopbackServer(twin) as server:
        process = host(server.serial_url)
        assert all(Twin.lit(twin))
        process.kill()
        wait_until(lambda: not any(Twin.lit(twin)))


def test_a_killed_host_leaves_the_firmware_dark_under_qemu(qemu, host):
    def duties():
        return [qemu.wave(channel)[1] for channel in (1, 2, 3, 4)]

    process = host(qemu.url)
    assert duties() == pytest.approx([0.5] * 4, abs=1e-3)
    process.kill()
    wait_until(lambda: duties() == [0] * 4)


@posix_only
@pytest.mark.parametrize("name", ["SIGHUP", "SIGQUIT"])
def test_a_script_that_never_closes_its_lights_is_safe_at_once_on_a_signal(served, host, name):
    twin, rig = served
    process = host(rig().modulators[0].port)
    process.send_signal(getattr(signal, name))
    process.wait()
    assert twin.lit() == [False] * 4
