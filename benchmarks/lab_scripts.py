"""The scripts that a lab would write for a Rigol scope and our boards, as peers for benchmarks.

They drive the same simulated instruments as lifilab does, with pyvisa and pyserial. They check
nothing: not a setting, a reply, a record's range, nor whether the receiver moved.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import h5py
import numpy as np
import pyvisa
import serial

from lifilab.rig.files import load_rig
from lifilab.sim.instruments import SimulatedInstruments
from lifilab.sim.scene import Scene

DEPTHS = (12_000, 120_000, 1_200_000)
TIMEBASES_S = (0.001, 0.002, 0.005, 0.01)


class ScriptedBench:
    """If `tuned`, a command shares a line with the next query, which avoids a 40 ms stall."""

    def __init__(self, rig, opened: ExitStack, tuned: bool) -> None:
        self._rig, self._tuned = rig, tuned
        self._wiring, self._lit = rig.wiring(), set()
        manager = pyvisa.ResourceManager("@py")
        ends = {"read_termination": "\n", "write_termination": "\n"}
        self._scope = opened.enter_context(manager.open_resource(rig.scope.address, **ends))
        self._boards = {board.name: serial.serial_for_url(board.port) for board in rig.modulators}
        for board in self._boards.values():
            opened.callback(_close_at_once, board)
        timebase_s = next(s for s in TIMEBASES_S if 12 * s >= rig.scope.record_s)
        depth = next(n for n in DEPTHS if n >= 12 * timebase_s * rig.scope.sample_rate_hz * 0.99)
        self._ask(
            f":CHAN2:DISP OFF;:CHAN1:PROB 1;:CHAN1:SCAL 0.5;:TIM:SCAL {timebase_s};"
            f":ACQ:MDEP {depth};:WAV:MODE RAW;:WAV:STOP {depth}",
            "*OPC?",
        )
        self._window = np.hanning(depth)

    def light(self, names) -> None:
        """Light just these LEDs. Those that are as they should be get no command."""
        changed, self._lit = self._lit ^ set(names), set(names)
        for led in (led for led in self._rig.leds if led.name in changed):
            board, channel = self._wiring[led.name]
            state = "ON" if led.name in names else "OFF"
            self._boards[board].write(f"SET {channel} {led.tone_hz:g} 50 {state}\n".encode())
            while not self._boards[board].readline().startswith(b"CH"):
                pass

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """A record in volts, and its spectrum's highest bin near each tone."""
        state = self._ask(":SING", ":TRIG:STAT?")
        while state == "STOP":  # Still from the last record.
            state = self._scope.query(":TRIG:STAT?")
        while state != "STOP":
            state = self._scope.query(":TRIG:STAT?")
        *_, interval_s, _, _, step_v, origin, middle = self._scope.query_ascii_values(":WAV:PRE?")
        codes = self._scope.query_binary_values(":WAV:DATA?", "B", container=np.array)
        volts = (codes - origin - middle) * step_v
        peaks = 2 * np.abs(np.fft.rfft(volts * self._window)) / self._window.sum()
        bins = np.rint(np.multiply(self._rig.tones_hz, interval_s * len(volts))).astype(int)
        return volts, np.max([peaks[bins + shift] for shift in (-1, 0, 1)], axis=0)

    def _ask(self, command: str, query: str) -> str:
        if self._tuned:
            return self._scope.query(f"{command};{query}")
        self._scope.write(command)
        return self._scope.query(query)


def _close_at_once(board) -> None:
    """pyserial sleeps for 0.3 s on closing a socket, which it would not on a real port."""
    board.is_open = False
    board._socket.close()


@contextmanager
def scripted(rig, tuned: bool) -> Iterator[tuple[ScriptedBench, Scene]]:
    rig = load_rig(rig)
    scene = Scene(rig)
    with SimulatedInstruments(rig, scene) as served, ExitStack() as opened:
        yield ScriptedBench(served.rig, opened, tuned), scene


def survey(rig, side: int, path, tuned: bool = True, readings: int = 5) -> None:
    """A grid, with each point's RSS and thinned records synced to the disk."""
    with scripted(rig, tuned) as (bench, scene), h5py.File(path, "w") as file:
        bench.light(scene.rig.names)
        xs, ys = np.linspace(*scene.rig.room.area_m, side).T
        for number, place in enumerate((x, y) for y in ys for x in xs):
            scene.move_to(place)
            volts, rss = map(np.array, zip(*(bench.read() for _ in range(readings)), strict=True))
            assert rss.min() > 0
            point = file.create_group(str(number))
            point["place"], point["rss"] = place, rss
            point["waveforms"] = volts.reshape(readings, -1, 10).mean(axis=2, dtype="f4")
            file.flush()
            os.fsync(file.id.get_vfd_handle())
        bench.light([])


def check_leds(rig, tuned: bool = True, records: int = 3) -> np.ndarray:
    """(turns, LEDs): the RSS with no LED lit, with each one, and with all."""
    with scripted(rig, tuned) as (bench, scene):
        names, table = scene.rig.names, []
        for lit in ([], *([name] for name in names), names):
            bench.light(lit)
            table.append(np.median([bench.read()[1] for _ in range(records)], axis=0))
        bench.light([])
    return np.array(table)
