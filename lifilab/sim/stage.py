"""A GRBL 1.1 controller that carries the simulated receiver."""

import re

import numpy as np

from lifilab.rig.instruments import StageSettings
from lifilab.sim.scene import Scene
from lifilab.support.arrays import FloatArray

_PULL_OFF_MM = 1.0
_WORK_OFFSET_MM = np.array([-10.0, -20.0, -5.0])
_MOVE = re.compile(r"(?:G21|G90|G94)*G53G1((?:[XYZ]-?\d+\.?\d*)+)F(\d+\.?\d*)")


class SimulatedStage:
    """`grbl` holds its `$` settings. As on a real one, machine coordinates are all negative.

    A move advances only as its status is asked for, so a driver that does not wait reads too soon.
    """

    def __init__(self, scene: Scene, settings: StageSettings) -> None:
        self._scene = scene
        self._settings = settings
        self._length_mm = 1000 * np.abs(settings.travel_m) + 2 * _PULL_OFF_MM
        self.grbl = {10: 1.0, 13: 0.0, 20: 1.0, 22: 1.0, 23: 0.0, 25: 3000.0, 27: _PULL_OFF_MM}
        self.grbl |= dict(zip((130, 131, 132), self._length_mm.tolist(), strict=True))
        self._machine_mm: FloatArray = np.zeros(3)
        self._ahead: list[tuple[str, FloatArray]] = []
        self._feed_mm_per_s = 1.0
        self._line = b""
        self._unsent: list[str] = []
        self._locked = True
        self._halted = False

    def alarm(self, code: int = 1) -> None:
        """As a limit switch does: nothing more is answered until a reset."""
        self._ahead, self._locked, self._halted = [], True, True
        self._unsent += [f"ALARM:{code}", "[MSG:Reset to continue]"]

    def connect(self) -> bytes:
        """Nothing: a real one restarts, but its banner is lost to the reset that drivers send."""
        return b""

    def receive(self, data: bytes) -> bytes:
        for byte in data:
            if byte == 0x18:
                self._reset()
            elif self._halted:
                continue
            elif byte == ord("?"):
                self._report()
            elif byte in b"\r\n":
                line, self._line = self._line, b""
                self._run(line.decode("ascii", "replace").replace(" ", "").upper())
            else:
                self._line += bytes([byte])
        lines, self._unsent = self._unsent, []
        return "".join(f"{line}\r\n" for line in lines).encode()

    @property
    def _home_mm(self) -> FloatArray:
        homes_low = [int(self.grbl[23]) >> axis & 1 for axis in range(3)]
        return np.where(homes_low, _PULL_OFF_MM - self._length_mm, -_PULL_OFF_MM)

    def _reset(self) -> None:
        if self._ahead:
            self._locked = True
            self._unsent.append("ALARM:3")
        self._ahead, self._line, self._halted = [], b"", False
        self._unsent += ["", "Grbl 1.1h ['$' for help]"]
        if self._locked:
            self._unsent.append("[MSG:'$H'|'$X' to unlock]")

    def _run(self, line: str) -> None:
        reply = "ok"
        if line == "$$":
            self._unsent += [f"${key}={value:g}" for key, value in self.grbl.items()]
        elif line == "$H" and self.grbl[22]:
            self._locked = False
            self._place(self._home_mm)
        elif line.startswith("$"):
            reply = "error:5" if line == "$H" else "error:3"
        elif line and self._locked:
            reply = "error:9"
        elif move := _MOVE.fullmatch(line):
            self._plan(move[1], float(move[2]))
        elif line:
            reply = "error:20"
        if not self._halted:
            self._unsent.append(reply)

    def _plan(self, words: str, feed_mm_per_min: float) -> None:
        start_mm, end_mm = self._machine_mm, self._machine_mm.copy()
        for axis, value in re.findall(r"([XYZ])([^XYZ]+)", words):
            end_mm["XYZ".index(axis)] = float(value)
        if np.any(end_mm > 0) or np.any(end_mm < -self._length_mm):
            self.alarm(2)
            return
        self._feed_mm_per_s = max(feed_mm_per_min, 1) / 60
        self._ahead = [("Idle", start_mm), ("Run", (start_mm + end_mm) / 2), ("Idle", end_mm)]

    def _report(self) -> None:
        state = "Alarm" if self._locked else "Idle"
        if self._ahead:
            state, machine_mm = self._ahead.pop(0)
            distance_mm = float(np.linalg.norm(machine_mm - self._machine_mm))
            self._scene.advance(distance_mm / self._feed_mm_per_s)
            self._place(machine_mm)
        fields = {"MPos": self._machine_mm}
        if not int(self.grbl[10]) & 1:
            fields = {"WPos": self._machine_mm - _WORK_OFFSET_MM, "WCO": _WORK_OFFSET_MM}
        unit_mm, places = (25.4, 4) if self.grbl[13] else (1, 3)
        triples = [
            f"{name}:{','.join(f'{value / unit_mm:.{places}f}' for value in values)}"
            for name, values in fields.items()
        ]
        self._unsent.append(f"<{'|'.join([state, triples[0], 'FS:0,0', *triples[1:]])}>")

    def _place(self, machine_mm: FloatArray) -> None:
        self._machine_mm = machine_mm
        from_home_m = np.abs(machine_mm - self._home_mm) / 1000
        self._scene.move_to(
            self._settings.origin_m + np.sign(self._settings.travel_m) * from_home_m
        )
