"""A stage that carries the receiver, run by GRBL 1.1."""

import logging
import re
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.serial_line import SerialLine
from lifilab.hardware.traffic import STAGE, TrafficLog
from lifilab.rig.instruments import StageSettings
from lifilab.support.arrays import BoolArray, FloatArray, IntArray

log = logging.getLogger(__name__)

_RESET = b"\x18"
_GREETINGS = 3
_ARRIVED_MM = 0.5
_ROUNDING_M = 1e-6
_POLL_S = (0.001, 0.2)  # GRBL's authors ask for at most five status queries a second.
_HOMING_MARGIN_S = 60
_NUMBER = r"-?\d+(?:\.\d*)?"
_INCHES, _HOMING, _HOMING_DIRECTIONS, _SEEK_RATE, _PULL_OFF, _X_TRAVEL = 13, 22, 23, 25, 27, 130
_SOFT_LIMITS, _HARD_LIMITS = 20, 21
_SEARCH_TRAVELS = 1.5  # How far GRBL looks for a switch, as a multiple of the travel.
_SEEK_STEP_MM = 2.0  # No more than a lever switch can be pressed past its click.
_RELEASE_STEP_MM = 0.1
_MOST_RELEASE_MM = 10.0
_STEP_S = 2.0  # Allowed for a step, at GRBL's slow default acceleration.
_NO_SWITCH = "9"
_TWO_AXIS_ADVICE = (
    "stock GRBL homes Z first, and this stage has no Z axis; send $20=0 and $21=0 so that lifilab "
    "can find the X and Y switches itself, or rebuild GRBL with HOMING_CYCLE_0 set to X and Y, and "
    "no HOMING_CYCLE_1, in grbl/config.h"
)
_ALARMS = {
    "1": "a limit switch was hit",
    "2": "a move went past its soft limits",
    "3": "it was reset while moving",
    "8": "it could not pull off a switch while homing",
    _NO_SWITCH: "it found no switch while homing",
}


class _Status(NamedTuple):
    """`machine_mm` is the position, and `pressed` says which axes are on their switches."""

    state: str
    machine_mm: FloatArray
    pressed: BoolArray


class _NoSwitchFound(InstrumentError):
    """GRBL's own homing cycle failed."""


def spelled(point_m: Iterable[float]) -> str:
    """Such as "(0.2, 1.8, 0)", for a message."""
    return f"({', '.join(f'{value:g}' for value in point_m)})"


def require_reachable(settings: StageSettings, points_m: FloatArray) -> None:
    """Refuses points, (points, 3) in the room, that lie outside the stage's travel."""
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

    @property
    def advice(self) -> str | None:
        """Why homing may fail, where the settings alone cannot tell."""
        limits_on = self._grbl.get(_SOFT_LIMITS) or self._grbl.get(_HARD_LIMITS)
        return _TWO_AXIS_ADVICE if limits_on and not self._settings.travel_m[2] else None

    def home(self) -> None:
        """Find the switches, and take that place as the rig's `origin_m`."""
        # Z and then X and Y may each search for one and a half times their travel.
        longest_mm = max(self._grbl.get(_X_TRAVEL + axis, 0) for axis in range(3))
        search_s = 3 * 60 * longest_mm / max(self._grbl.get(_SEEK_RATE, 0), 1)
        self._moving = True
        try:
            self._command("$H", search_s + _HOMING_MARGIN_S)
        except _NoSwitchFound as alarm:
            self._home_without_z(alarm)
        self._target_mm = self._home_mm = self._status().machine_mm
        self._moving = False

    def move_to(self, position_m: FloatArray) -> None:
        """Take the receiver to a point in the room, and return once it is at rest there."""
        if self._home_mm is None:
            raise InstrumentError("the stage must be homed before it moves")
        require_reachable(self._settings, np.atleast_2d(position_m))
        # Whichever way the room's axes point, the machine can only go away from its switches.
        away_mm = 1000 * np.abs(np.subtract(position_m, self._settings.origin_m))
        self._target_mm = self._home_mm - self._homeward * away_mm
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
        state, machine_mm, _ = self._status()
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

    @property
    def _homeward(self) -> FloatArray:
        """(3,): 1 for an axis whose switch is at its high end, and -1 for one at its low end."""
        return 1.0 - 2 * (int(self._grbl.get(_HOMING_DIRECTIONS, 0)) >> np.arange(3) & 1)

    def _home_without_z(self, alarm: InstrumentError) -> None:
        """Does for X and Y what stock GRBL would, had it not given up on a Z that is not there."""
        self._greet()
        pull_off_mm = self._grbl.get(_PULL_OFF, 1.0)
        searched_in_z = abs(self._status().machine_mm[2]) > pull_off_mm + _ARRIVED_MM
        if self._settings.travel_m[2] or not searched_in_z:
            raise alarm
        if self.advice:
            raise InstrumentError(f"{alarm}: {self.advice}")
        log.warning("The stage has no Z switch, so it is homed in small steps; this takes a while")
        self._command("$X", self._settings.timeout_s)
        search_mm = _SEARCH_TRAVELS * 1000 * np.abs(self._settings.travel_m).max()
        self._step_until(True, _SEEK_STEP_MM, search_mm)
        self._step_until(False, -_RELEASE_STEP_MM, _MOST_RELEASE_MM)
        self._step(self._axes, -pull_off_mm)

    def _step_until(self, pressed: bool, homeward_mm: float, most_mm: float) -> None:
        """Steps are short and awaited, so that nothing runs on if this program dies."""
        for _ in range(round(most_mm / abs(homeward_mm)) + 1):
            axes = self._axes[self._status().pressed[self._axes] != pressed]
            if not len(axes):
                return
            self._step(axes, homeward_mm)
        problem = "was not found" if pressed else "stays pressed; check $5"
        raise InstrumentError(f"the stage's {'XYZ'[axes[0]]} switch {problem}")

    def _step(self, axes: IntArray, homeward_mm: float) -> None:
        words = " ".join(f"{'XYZ'[axis]}{self._homeward[axis] * homeward_mm:.3f}" for axis in axes)
        feed_mm_per_min = max(self._grbl.get(_SEEK_RATE, 0), 1)
        self._command(f"G21 G91 G94 G1 {words} F{feed_mm_per_min:.1f}", self._settings.timeout_s)
        self._command("G4 P0", self._settings.timeout_s + _STEP_S)  # Answered once it is at rest.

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
            state, machine_mm, _ = self._status()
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

    def _status(self) -> _Status:
        """The position is the machine's own, in millimetres, however GRBL is set to report it."""
        self._line.write(b"?")
        report = next(line for line in self._replies(self._settings.timeout_s) if line[0] == "<")
        triples = re.findall(rf"\|(\w+):({_NUMBER}),({_NUMBER}),({_NUMBER})", report)
        fields = {name: np.array(values, float) for name, *values in triples}
        if not fields.keys() & {"MPos", "WPos"}:
            raise InstrumentError(f"the stage gave no position in {report[:60]!r}")
        self._work_offset = fields.get("WCO", self._work_offset)
        position = fields["MPos"] if "MPos" in fields else fields["WPos"] + self._work_offset
        pins = "".join(re.findall(r"\|Pn:(\w+)", report))
        return _Status(
            report[1:].split("|")[0],
            position * (25.4 if self._grbl.get(_INCHES) else 1),
            np.array([axis in pins for axis in "XYZ"]),
        )

    def _command(self, command: str, timeout_s: float) -> None:
        self._line.write(f"{command}\n".encode())
        reply = next(line for line in self._replies(timeout_s) if line.startswith(("ok", "error")))
        if reply != "ok":
            raise InstrumentError(f"the stage refused {command} with {reply[:60]!r}")

    def _replies(self, timeout_s: float) -> Iterator[str]:
        """Lines until the time is up, which is an error, as an alarm or a restart is."""
        for line in self._line.lines(timeout_s):
            if line.startswith("ALARM:"):
                code = line.removeprefix("ALARM:")
                cause = _ALARMS.get(code, "see GRBL's list of alarms")
                error = _NoSwitchFound if code == _NO_SWITCH else InstrumentError
                raise error(f"the stage raised {line[:20]}: {cause}")
            if "Grbl" in line:
                raise InstrumentError("the stage restarted, and lost its position")
            yield line
        raise InstrumentError("the stage stopped answering; check its cable and power")
