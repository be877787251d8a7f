import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, closing

import pytest

from lifilab.bench.measurement import column_waves
from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.lights import Lights
from lifilab.hardware.modulator import Output, SerialModulator
from lifilab.hardware.serial_line import SerialLine
from lifilab.rig.files import load_rig, save_rig
from lifilab.rig.instruments import ModulatorSettings
from lifilab.sim.modulator import SimulatedModulator
from lifilab.sim.scene import Scene
from lifilab.sim.server import LoopbackServer
from lifilab.support import plugins

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX terminals and signals")


class Board(SimulatedModulator):
    """A board whose cable can be pulled, and whose replies can be tampered with."""

    plugged = True
    tamper = staticmethod(lambda reply: reply)

    def receive(self, data):
        if not self.plugged:
            raise ConnectionResetError
        return self.tamper(super().receive(data))

    def lit(self):
        return [timer.on for timer in self._timers.values()]


@pytest.fixture
def wire():
    """Serves a rig's boards, and returns the rig that reaches them, and the boards."""
    with ExitStack() as servers:

        def serve(name="mmbp-cell", **settings):
            rig = load_rig(name)
            scene = Scene(rig)
            boards = [Board(scene, board.name) for board in rig.modulators]
            urls = [servers.enter_context(LoopbackServer(board)).serial_url for board in boards]
            pairs = zip(rig.modulators, urls, strict=True)
            served = [{"name": board.name, "port": url, **settings} for board, url in pairs]
            return rig.with_changes(modulators=served), *boards

        yield serve


@pytest.mark.parametrize("safe_state", ["off", "on"])
def test_leds_start_and_end_in_the_safe_state(wire, safe_state):
    rig, board = wire(safe_state=safe_state)
    with pytest.raises(ZeroDivisionError), Lights(rig) as lights:
        assert board.lit() == [safe_state == "on"] * 4
        lights.switch_all(True)
        lights.set("L2", tone_hz=3500, duty=0.4)
        lights.set("L3", on=False)
        assert board.receive(b"GET 2\n") == b"CH 2 3499.945 40.00 ON\r\n"
        tones_hz, duties = column_waves(rig, lights.outputs)
        assert tones_hz.tolist() == [4100, 3500, 5000, 2200]
        assert duties.tolist() == [0.5, 0.4, 0, 0.5]
        raise ZeroDivisionError
    assert board.lit() == [safe_state == "on"] * 4


def test_wrong_settings_are_refused_and_change_nothing(wire):
    rig, board = wire()
    with Lights(rig) as lights:
        for changes, cause in [
            ({"tone_hz": 3010}, "too close to L2"),
            ({"tone_hz": float("nan")}, "positive tone"),
            ({"duty": 1.5}, "duty between"),
        ]:
            with pytest.raises(InputError, match=cause):
                lights.set("L1", **changes)
        with pytest.raises(InputError, match="no LED is named"):
            lights.set("L9", on=True)
        assert board.receive(b"COUNT?\n") == b"COUNT 4\r\n"
        lights.apply({"L1": Output(3000, 0.5, True), "L2": Output(4100, 0.5, True)})
        assert [lights.outputs[name].tone_hz for name in ("L1", "L2")] == [3000, 4100]


def test_a_tone_that_the_timer_cannot_make_is_refused_and_undone(wire):
    rig, board = wire()
    with Lights(rig.with_changes(scope={"sample_rate_hz": 1e8})) as lights:
        with pytest.raises(InputError, match="the nearest is 984615 Hz"):
            lights.set("L1", tone_hz=992_000, on=True)
        assert board.receive(b"GET 1\n") == b"CH 1 4099.936 50.00 OFF\r\n"
        lights.verify()


def test_lamps_need_no_board():
    with Lights(load_rig("free-running")) as lights:
        lights.switch_all(False)
        lights.verify()
        assert all(output.on for output in lights.outputs.values()) and not lights.identities()
        with pytest.raises(InputError, match="runs by itself"):
            lights.set("L1", on=False)


@pytest.mark.parametrize("banner", ["heard", "lost"])
@pytest.mark.parametrize("set_first", [False, True])
def test_a_restart_is_reported_once_and_mended(wire, banner, set_first):
    rig, board = wire()
    with Lights(rig) as lights:
        lights.switch_all(True)
        board.reboot()
        if banner == "lost":
            board.receive(b"")
        if set_first:
            lights.set("L1", duty=0.45)
        with pytest.raises(InstrumentError, match="restarted"):
            lights.verify()
        assert board.lit() == [True] * 4
        lights.verify()


def test_a_pulled_cable_spares_the_other_boards_and_is_mended(wire):
    rig, first, *others = wire("board-per-led")
    with Lights(rig) as lights:
        first.plugged = False
        with pytest.raises(InstrumentError, match="modulator door"):
            lights.switch_all(True)
        assert all(board.lit()[0] for board in others)
        first.plugged = True
        with pytest.raises(InstrumentError, match="is now back"):
            lights.verify()
        lights.verify()
        assert first.lit()[0]
        first.plugged = False
        with pytest.raises(InstrumentError, match="may not be in their safe state"):
            lights.close()
        assert not any(board.lit()[0] for board in others)


def test_an_interrupt_while_closing_waits_for_the_safe_state(wire, monkeypatch):
    rig, board = wire()
    lights = Lights(rig)
    lights.switch_all(True)

    def interrupted(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(SerialLine, "lines", interrupted)
    with pytest.raises(KeyboardInterrupt):
        lights.close()
    assert board.lit() == [False] * 4


def test_opening_gets_past_a_reset_boot_noise_and_stale_replies(wire):
    rig, board = wire(timeout_s=0.4)
    script = [lambda _: b"", lambda _: b"\xff\x00\xfePONG 9\r\nCOUNT 3\r\nCH 1 41"]
    script.append(lambda reply: b"\x80" * 5000 + reply)
    board.tamper = lambda reply: script.pop(0)(reply) if script else reply
    with Lights(rig) as lights:
        lights.switch_all(True)
        lights.verify()
        assert board.lit() == [True] * 4


def test_half_a_reply_is_never_taken_for_a_whole_one(wire):
    rig, board = wire(timeout_s=0.5)
    with closing(SerialModulator(rig.modulators[0])) as driver:
        board.tamper = lambda reply: reply.rstrip()
        with pytest.raises(InstrumentError, match="did not answer"):
            driver.verify()
        board.tamper = lambda reply: reply
        assert driver.ask("PING 77") == "PONG 77"


@pytest.mark.parametrize(
    ("tamper", "cause"),
    [
        (lambda reply: reply.replace(b"protocol=1", b"protocol=2"), "speaks protocol 2"),
        (lambda reply: b"ok\r\n" * bool(reply), "does not answer on socket"),
    ],
)
def test_another_device_on_the_port_is_named(wire, tamper, cause):
    rig, board = wire(timeout_s=0.3)
    board.tamper = tamper
    with pytest.raises(InstrumentError, match=cause):
        Lights(rig)


@posix_only
def test_a_terminal_device_works_and_is_held_alone(cell, tmp_path):
    board = Board(Scene(cell), "main")
    far, near = os.openpty()

    def answer():
        while b"OFF ALL" not in (data := os.read(far, 1000)):
            os.write(far, board.receive(data))

    threading.Thread(target=answer, daemon=True).start()
    settings = ModulatorSettings(port=os.ttyname(near))
    with closing(SerialModulator(settings)) as driver:
        assert driver.set(1, Output(4000, 0.5, True)) == Output(4000, 0.5, True)
        with pytest.raises(InstrumentError, match="another program is using it"):
            SerialModulator(settings)
        driver._line.write(b"OFF ALL\n")
    with pytest.raises(InstrumentError, match="there is no such port"):
        SerialModulator(ModulatorSettings(port=str(tmp_path / "ttyUSB0")))


@posix_only
def test_sigterm_makes_a_plain_scripts_leds_safe(wire, tmp_path):
    rig, board = wire(timeout_s=5)
    save_rig(rig, tmp_path / "rig.toml")
    script = (
        "from lifilab.hardware.lights import Lights; from lifilab.rig.files import load_rig\n"
        "with Lights(load_rig('rig.toml')) as lights:\n"
        "    lights.switch_all(True); print(flush=True)\n"
        "    while True: lights.verify()"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as process:
        process.stdout.readline()
        was_lit = board.lit()
        process.send_signal(signal.SIGTERM)
    assert (was_lit, board.lit()) == ([True] * 4, [False] * 4)


class Generator:
    """Another package's driver."""

    identity, clock_tolerance = "a function generator", 1e-6

    def __init__(self, settings, traffic):
        self.set = lambda channel, output: output
        self.verify = self.close = lambda: None


def test_a_driver_comes_from_an_entry_point(cell, monkeypatch):
    class Entry:
        load = staticmethod(lambda: Generator)

    found = {("lifilab.modulators", "generator"): [Entry]}
    monkeypatch.setattr(plugins, "entry_points", lambda group, name: found[group, name])
    with Lights(cell.with_changes(modulators=[{"driver": "generator"}])) as lights:
        assert lights.identities() == {"main": "a function generator"}
