"""A stage that carries the receiver, run by GRBL 1.1."""

import re
import time
from collections.abc import Iterable, Iterator

import numpy as np

from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.serial_line import SerialLine
from lifilab.hardware.traffic import STAGE, TrafficLog
from lifilab.rig.instruments import StageSettings
from lifilab.support.arrays import FloatArray

_RESET = b"\x18"
_GREETINGS = 3
_ARRIVED_MM = 0.5
_ROUNDING_M = 1e-6
_POLL_S = (0.001, 0.2)  # GRBL's authors ask for at most five status queries a second.
_HOMING_MARGIN_S = 60
_NUMBER = r"-?\d+(?:\.\d*)?"
_INCHES, _HOMING, _HOMING_DIRECTIONS, _SEEK_RATE, _PULL_OFF, _X_TRAVEL = 13, 22, 23, 25, 27, 130
_ALARMS = {
    "1": "a limit switch was hit",
    "2": "a move went past its soft limits",
    "3": "it was reset while moving",
    "8": "it could not pull off a switch while homing",
    "9": "it found no switch while homing",
}


def spelled(point_m: Iterable[float]) -> str:
    """Such as "(0.2, 1.8, 0)", for a message."""
    return f"({', '.join(f'{value:g}' for value in point_m)})"


def require_reachable(settings: StageSettings, points_m: FloatArray) -> None:
    low, high = settings.reach_m
    inside = ((points_m >= low - _ROUNDING_M) & (points_m <= high + _ROUNDING_M)).all(axis=1)
    if not inside.all():
        raise InputError(
            f"the stage cannot reach {spelled(points_m[~inside][0])}: "
            f"it travels from {spelled(low)} to {spelled(high)}"
        )


class GrblStage:
    """Opening moves nothing. It checks the rig's travel against the controller's own settings."""

    def __init__(self, settings: StageSettings, traffic: TrafficLog | None = None) -> None:
        self._settings = settings
        self._axes = np.flatnonzero(settings.travel_m)
        self._line = SerialLine(STAGE, settings.port, settings.baud, settings.timeout_s, traffic)
        self._home_mm: FloatArray | None = None
        self._target_mm: FloatArray = np.zeros(3)
        self._work_offset = np.zeros(3)
        self._moving = False
        try:
            self.identity, self._grbl = self._greet()
            self._check_setup()
        except BaseException:
            self.close()
            raise

    def home(self) -> None:
        # Z and then X and Y may each search for one and a half times their travel.
        longest_mm = max(self._grbl.get(_X_TRAVEL + axis, 0) for axis in range(3))
        search_s = 3 * 60 * longest_mm / max(self._grbl.get(_SEEK_RATE, 0), 1)
        self._moving = True
        self._command("$H", search_s + _HOMING_MARGIN_S)
        _, self._home_mm = self._status()
        self._target_mm = self._home_mm
        self._moving = False

    def move_to(self, position_m: FloatArray) -> None:
        """Take the receiver to a point in the room, and return once it is at rest there."""
        if self._home_mm is None:
            raise InstrumentError("the stage must be homed before it moves")
        require_reachable(self._settings, np.atleast_2d(position_m))
        # Whichever way the room's axes point, the machine can only go away from its switches.
        homes_low = int(self._grbl.get(_HOMING_DIRECTIONS, 0)) >> np.arange(3) & 1
        away_mm = 1000 * np.abs(np.subtract(position_m, self._settings.origin_m))
        self._target_mm = self._home_mm + np.where(homes_low, away_mm, -away_mm)
        words = " ".join(f"{'XYZ'[axis]}{self._target_mm[axis]:.3f}" for axis in self._axes)
        feed_mm_per_min = 60_000 * self._settings.speed_m_per_s
        self._moving = True
        self._command(
            f"G21 G90 G94 G53 G1 {words} F{feed_mm_per_min:.1f}", self._settings.timeout_s
        )
        self._wait_until_there()
        self._moving = False

    def verify(self) -> None:
        """Raise unless it is still at rest where it was sent."""
        state, machine_mm = self._status()
        if state != "Idle" or not self._is_there(machine_mm):
            raise InstrumentError(f"the stage did not stay where it was sent (it is in {state})")

    def close(self) -> None:
        """A move in progress is cut short: a reset stops the motors at once."""
        try:
            if self._moving:
                self._moving = False
                self._line.write(_RESET)
        except InstrumentError:
            pass  # With the cable out, the error that ended the move says more.
        finally:
            self._line.close()

    def _greet(self) -> tuple[str, dict[int, float]]:
        """Opening the port restarts an Arduino, which may swallow the first try or two."""
        timeout_s = self._settings.timeout_s
        for _ in range(_GREETINGS):
            self._line.write(_RESET)
            banners = (line for line in self._line.lines(timeout_s) if "Grbl" in line)
            if banner := next(banners, None):
                self._line.write(b"$$\n")
                values = {}
                for line in self._line.lines(timeout_s):
                    if found := re.match(rf"\$(\d+)=({_NUMBER})", line):
                        values[int(found[1])] = float(found[2])
                    elif line == "ok" and values:
                        return banner[banner.index("Grbl") :].split(" [")[0], values
        raise InstrumentError(
            f"the stage does not answer as GRBL on {self._settings.port}; check the port and baud"
        )

    def _check_setup(self) -> None:
        problems = []
        if self.identity.startswith("Grbl 0."):
            problems.append(f"it runs {self.identity}, and 1.1 or later is needed")
        if not self._grbl.get(_HOMING):
            problems.append("homing is off: fit limit switches and send $22=1")
        for axis in self._axes:
            key = _X_TRAVEL + int(axis)
            usable_m = (self._grbl.get(key, np.inf) - self._grbl.get(_PULL_OFF, 0)) / 1000
            if abs(self._settings.travel_m[axis]) > usable_m + _ROUNDING_M:
                problems.append(f"travel_m in {'xyz'[axis]} is past the {usable_m:g} m of ${key}")
        if problems:
            raise InstrumentError(f"stage: {'; '.join(problems)}")

    def _wait_until_there(self) -> None:
        """GRBL says "ok" when a move is queued, and may be Idle for a moment before it starts."""
        pause_s, longest_pause_s = _POLL_S
        last_run_s = time.monotonic()
        was_there = False
        while True:
            state, machine_mm = self._status()
            is_there = state == "Idle" and self._is_there(machine_mm)
            if is_there and was_there:
                return
            was_there = is_there
            if is_there or state == "Run":
                last_run_s = time.monotonic()
            elif state != "Idle" or time.monotonic() - last_run_s > self._settings.timeout_s:
                raise InstrumentError(f"the stage stopped short of its target (it is in {state})")
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, longest_pause_s)

    def _is_there(self, machine_mm: FloatArray) -> bool:
        return bool(np.all(np.abs(machine_mm - self._target_mm) <= _ARRIVED_MM))

    def _status(self) -> tuple[str, FloatArray]:
        """The state, and the machine's position in millimetres, however it is set to report."""
        self._line.write(b"?")
        report = next(line for line in self._replies(self._settings.timeout_s) if line[0] == "<")
        triples = re.findall(rf"\|(\w+):({_NUMBER}),({_NUMBER}),({_NUMBER})", report)
        fields = {name: np.array(values, float) for name, *values in triples}
        if not fields.keys() & {"MPos", "WPos"}:
            raise InstrumentError(f"the stage gave no position in {report[:60]!r}")
        self._work_offset = fields.get("WCO", self._work_offset)
        position = fields["MPos"] if "MPos" in fields else fields["WPos"] + self._work_offset
        return report[1:].split("|")[0], position * (25.4 if self._grbl.get(_INCHES) else 1)

    def _command(self, command: str, timeout_s: float) -> None:
        self._line.write(f"{command}\n".encode())
        reply = next(line for line in self._replies(timeout_s) if line.startswith(("ok", "error")))
        if reply != "ok":
            raise InstrumentError(f"the stage refused {command} with {reply[:60]!r}")

    def _replies(self, timeout_s: float) -> Iterator[str]:
        """Lines until the time is up, which is an error, as an alarm or a restart is."""
        for line in self._line.lines(timeout_s):
            if line.startswith("ALARM:"):
                cause = _ALARMS.get(line.removeprefix("ALARM:"), "see GRBL's list of alarms")
                raise InstrumentError(f"the stage raised {line[:20]}: {cause}")
            if "Grbl" in line:
                raise InstrumentError("the stage restarted, and lost its position")
            yield line
        raise InstrumentError("the stage stopped answering; check its cable and power")
