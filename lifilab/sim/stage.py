"""A GRBL 1.1 controller that carries the simulated receiver."""

import re
from itertools import compress

import numpy as np

from lifilab.rig.instruments import StageSettings
from lifilab.sim.scene import Scene
from lifilab.support.arrays import FloatArray

_PULL_OFF_MM = 1.0
_WORK_OFFSET_MM = np.array([-10.0, -20.0, -5.0])
_FIRST_FROM_SWITCH_MM = 12.34  # Where it stands at power-on, which the controller does not know.
_STOCK_TRAVEL_MM = 200.0
_AXES_AND_FEED = r"G1((?:[XYZ]-?\d+\.?\d*)+)F(\d+\.?\d*)"
_MOVE = re.compile(rf"(?:G21|G90|G94)*G53{_AXES_AND_FEED}")
_RELATIVE_MOVE = re.compile(rf"(?:G21)?G91(?:G94)?{_AXES_AND_FEED}")


class SimulatedStage:
    """`grbl` holds its `$` settings. As on a real one, it homes into negative coordinates.

    While `homes_z` is true, as in stock GRBL, $H fails on a stage that has no Z axis.
    A move advances only as its status is asked for, so a driver that does not wait reads too soon.
    """

    def __init__(self, scene: Scene, settings: StageSettings) -> None:
        self._scene = scene
        self._settings = settings
        self._has_axis = np.array(settings.travel_m) != 0
        travel_mm = 1000 * np.abs(settings.travel_m) + 2 * _PULL_OFF_MM
        self._length_mm = np.where(self._has_axis, travel_mm, _STOCK_TRAVEL_MM)
        self.homes_z = True
        self.grbl = {10: 1.0, 13: 0.0, 20: 0.0, 21: 0.0, 22: 1.0, 23: 0.0, 25: 3000.0}
        self.grbl[27] = _PULL_OFF_MM
        self.grbl |= dict(zip((130, 131, 132), self._length_mm.tolist(), strict=True))
        self._machine_mm: FloatArray = np.zeros(3)
        self._from_switch_mm = np.minimum(_FIRST_FROM_SWITCH_MM, travel_mm / 2)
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
    def _homes_low(self) -> list[int]:
        return [int(self.grbl[23]) >> axis & 1 for axis in range(3)]

    def _home(self) -> None:
        if self.homes_z and not self._has_axis[2]:
            self._machine_mm[2] = 1.5 * self.grbl[132] * (-1 if self._homes_low[2] else 1)
            self._locked = True
            self._unsent += ["ALARM:9", "ok"]
            self._reset()
            return
        home_mm = np.where(self._homes_low, _PULL_OFF_MM - self._length_mm, -_PULL_OFF_MM)
        self._machine_mm = np.where(self._has_axis, home_mm, 0.0)
        self._from_switch_mm = np.full(3, _PULL_OFF_MM)
        self._locked = False
        self._place(self._machine_mm)
        self._unsent.append("ok")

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
            self._home()
            return
        elif line == "$X":
            self._locked = False
        elif line.startswith("$"):
            reply = "error:5" if line == "$H" else "error:3"
        elif line and self._locked:
            reply = "error:9"
        elif move := _MOVE.fullmatch(line):
            self._plan(move[1], float(move[2]), np.zeros(3))
        elif move := _RELATIVE_MOVE.fullmatch(line):
            self._plan(move[1], float(move[2]), self._machine_mm)
        elif line == "G4P0":
            while self._ahead:
                self._advance()
        elif line:
            reply = "error:20"
        if not self._halted:
            self._unsent.append(reply)

    def _plan(self, words: str, feed_mm_per_min: float, zero_mm: FloatArray) -> None:
        start_mm, end_mm = self._machine_mm, self._machine_mm.copy()
        for axis, value in re.findall(r"([XYZ])([^XYZ]+)", words):
            end_mm["XYZ".index(axis)] = zero_mm["XYZ".index(axis)] + float(value)
        if self.grbl[20] and (np.any(end_mm > 0) or np.any(end_mm < -self._length_mm)):
            self.alarm(2)
            return
        self._feed_mm_per_s = max(feed_mm_per_min, 1) / 60
        self._ahead = [("Idle", start_mm), ("Run", (start_mm + end_mm) / 2), ("Idle", end_mm)]

    def _advance(self) -> str:
        state, machine_mm = self._ahead.pop(0)
        distance_mm = float(np.linalg.norm(machine_mm - self._machine_mm))
        self._scene.advance(distance_mm / self._feed_mm_per_s)
        self._place(machine_mm)
        return state

    def _report(self) -> None:
        state = self._advance() if self._ahead else "Alarm" if self._locked else "Idle"
        fields = {"MPos": self._machine_mm}
        if not int(self.grbl[10]) & 1:
            fields = {"WPos": self._machine_mm - _WORK_OFFSET_MM, "WCO": _WORK_OFFSET_MM}
        unit_mm, places = (25.4, 4) if self.grbl[13] else (1, 3)
        triples = [
            f"{name}:{','.join(f'{value / unit_mm:.{places}f}' for value in values)}"
            for name, values in fields.items()
        ]
        pressed = "".join(compress("XYZ", self._has_axis & (self._from_switch_mm <= 0)))
        pins = [f"Pn:{pressed}"] if pressed else []
        self._unsent.append(f"<{'|'.join([state, triples[0], 'FS:0,0', *pins, *triples[1:]])}>")

    def _place(self, machine_mm: FloatArray) -> None:
        moved_mm, self._machine_mm = machine_mm - self._machine_mm, machine_mm
        self._from_switch_mm += np.where(self._homes_low, moved_mm, -moved_mm)
        travel_m = np.array(self._settings.travel_m)
        from_home_m = np.clip((self._from_switch_mm - _PULL_OFF_MM) / 1000, 0, np.abs(travel_m))
        self._scene.move_to(self._settings.origin_m + np.sign(travel_m) * from_home_m)
