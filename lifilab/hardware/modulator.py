"""What a modulator board must do, and the driver for lifilab's own firmware."""

import re
from dataclasses import dataclass
from typing import Protocol

from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.serial_line import SerialLine
from lifilab.hardware.traffic import TrafficLog, modulator_label
from lifilab.rig.instruments import ModulatorSettings
from lifilab.support.plugins import MODULATORS, find_driver

PROTOCOL_VERSION = 1
_CLOCK_TOLERANCES = {"crystal": 1e-4, "internal": 1e-2}
_PING_WAITS = (0.5, 0.5, 1, 1)  # Of the timeout.
_IDENTITY = re.compile(
    r"ID lifilab-modulator protocol=(?P<protocol>\d+) .*?clock=(?P<clock>crystal|internal)\b"
)
_OUTPUT = re.compile(r"CH (?P<channel>\d) (?P<hz>\d+\.\d{3}) (?P<percent>\d+\.\d\d) (?P<on>\w+)")


@dataclass(frozen=True)
class Output:
    """One channel's square wave."""

    tone_hz: float
    duty: float
    on: bool


class Modulator(Protocol):
    """A board. Any method may raise `InstrumentError`; the board is then closed and reopened."""

    identity: str
    clock_tolerance: float
    """How far its tones can be from what it reports, as a fraction."""

    def set(self, channel: int, output: Output) -> Output:
        """Set a channel, counted from 1, and return what the board reports of it."""

    def verify(self) -> None:
        """Raise unless every output is still as it was set. Called once a frame."""

    def close(self) -> None: ...


def open_modulator(settings: ModulatorSettings, traffic: TrafficLog | None = None) -> Modulator:
    driver = find_driver(MODULATORS, settings.driver, {"lifilab": SerialModulator})
    board: Modulator = driver(settings, traffic)
    return board


class SerialModulator:
    """Speaks the line protocol of docs/firmware.md."""

    def __init__(self, settings: ModulatorSettings, traffic: TrafficLog | None = None) -> None:
        self._settings = settings
        self._name = modulator_label(settings.name)
        self._line = SerialLine(
            self._name, settings.port, settings.baud, settings.timeout_s, traffic
        )
        self._pings = 0
        self._in_step = False
        try:
            self._identify()
            self._changes = self._count()
        except BaseException:
            self.close()
            raise

    def set(self, channel: int, output: Output) -> Output:
        state = "ON" if output.on else "OFF"
        command = f"SET {channel} {output.tone_hz:.3f} {100 * output.duty:.2f} {state}"
        reply = self.ask(command)
        if reply.startswith("ERR range "):
            raise InputError(f"{self._name} refuses {command}: {reply.removeprefix('ERR range ')}")
        found = _OUTPUT.fullmatch(reply)
        if not found or (int(found["channel"]), found["on"]) != (channel, state):
            raise self._unexpected(command, reply)
        self._changes += 1
        return Output(float(found["hz"]), float(found["percent"]) / 100, output.on)

    def verify(self) -> None:
        if self._count() != self._changes:
            raise InstrumentError(f"{self._name} restarted, or was set by something else")

    def ask(self, command: str) -> str:
        """Send one line of the protocol, and return the reply."""
        if not self._in_step:
            self._synchronise()
        self._in_step = False
        self._line.write(f"{command}\n".encode())
        reply = next(self._line.lines(self._settings.timeout_s), None)
        if reply is None:
            raise InstrumentError(f"{self._name} did not answer {command}; check the cable")
        if "BOOT" in reply:
            raise InstrumentError(f"{self._name} restarted; check its power supply")
        self._in_step = True
        return reply

    def close(self) -> None:
        self._line.close()

    def _synchronise(self) -> None:
        """Get past boot noise and stale replies, asking again in case the board was starting."""
        for wait in _PING_WAITS:
            self._pings += 1
            # The control character spoils any half-sent line, which a bare line end would run.
            self._line.write(f"\x18\nPING {self._pings}\n".encode())
            if f"PONG {self._pings}" in self._line.lines(wait * self._settings.timeout_s):
                return
        raise InstrumentError(
            f"{self._name} does not answer on {self._settings.port}; check its power and firmware, "
            "the baud rate, that TX goes to RX, and that BOOT0 is 0"
        )

    def _identify(self) -> None:
        reply = self.ask("ID?")
        if not (found := _IDENTITY.match(reply)):
            raise self._unexpected("ID?", reply)
        if int(found["protocol"]) != PROTOCOL_VERSION:
            raise InstrumentError(
                f"{self._name} speaks protocol {found['protocol']}, and this release speaks "
                f"{PROTOCOL_VERSION}; flash the firmware that came with it"
            )
        self.identity = reply.removeprefix("ID ")
        self.clock_tolerance = _CLOCK_TOLERANCES[found["clock"]]

    def _count(self) -> int:
        reply = self.ask("COUNT?")
        if not (found := re.fullmatch(r"COUNT (\d+)", reply)):
            raise self._unexpected("COUNT?", reply)
        return int(found[1])

    def _unexpected(self, command: str, reply: str) -> InstrumentError:
        self._in_step = False
        return InstrumentError(f"{self._name} answered {command} with {reply[:60]!r}")
