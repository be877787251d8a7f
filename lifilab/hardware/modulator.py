"""What a modulator board must do, and the driver for lifilab's own firmware."""

import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.serial_line import SerialLine
from lifilab.hardware.traffic import TrafficLog, modulator_label
from lifilab.rig.instruments import ModulatorSettings
from lifilab.support.arrays import FloatArray

PROTOCOL_VERSION = 1
RENEWAL = b"\x06"
"""The byte that renews a board's lease. It gets no reply, and may come even in mid-line."""
_RENEWAL_PERIOD_S = 0.25  # The lease lasts 4 s, so many renewals can be late or lost.
_CLOCK_TOLERANCES = {"crystal": 1e-4, "internal": 1e-2}
_PING_WAITS = (0.5, 0.5, 1, 1)  # Of the timeout.
_IDENTITY = re.compile(
    r"ID lifilab-modulator protocol=(?P<protocol>\d+) .*?clock=(?P<clock>crystal|internal)\b"
)
_OUTPUT = re.compile(r"CH (?P<channel>\d) (?P<hz>\d+\.\d{3}) (?P<percent>\d+\.\d\d) (?P<on>ON|OFF)")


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

    def close(self) -> None:
        """Let go of the device. It may be called after any error."""


@runtime_checkable
class Leased(Protocol):
    """A modulator that goes to a safe state by itself if this program dies. By default, off."""

    def set_safe(self, channel: int, output: Output) -> None:
        """Choose what a channel does if the lease lapses."""

    def end_lease(self) -> None:
        """Let the outputs stay as they are, now that they are safe."""


class PlayLimits(NamedTuple):
    """The lengths and the sample rates of the waveforms that a `Player` takes."""

    fewest_points: int
    most_points: int
    fastest_hz: float


@runtime_checkable
class Player(Protocol):
    """A modulator that can also repeat an arbitrary waveform, until the channel is next `set`."""

    play_limits: PlayLimits

    def play(self, channel: int, drive: FloatArray, rate_hz: float) -> float:
        """`drive` is (points,), from 0 (dark) to 1 (fully lit). Returns the rate played."""


class SerialModulator:
    """Speaks the line protocol of docs/firmware.md.

    It takes the board's lease, and renews it from a thread until it is closed. So the LEDs stay lit
    however long the program waits, and go safe soon after it dies.
    """

    def __init__(self, settings: ModulatorSettings, traffic: TrafficLog | None = None) -> None:
        self._settings = settings
        self._name = modulator_label(settings.name)
        self._line = SerialLine(
            self._name, settings.port, settings.baud, settings.timeout_s, traffic
        )
        self._pings = 0
        self._in_step = False
        self._closing = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, name="lease", daemon=True)
        try:
            self._identify()
            self._take_lease()
            self._changes = self._count()
        except BaseException:
            self.close()
            raise

    def set(self, channel: int, output: Output) -> Output:
        self._renew()  # It may have lapsed while this computer slept.
        command = f"SET {channel} {_spelled(output)}"
        reply = self._ask_in_range(command)
        found = _OUTPUT.fullmatch(reply)
        if not found or (int(found["channel"]), found["on"] == "ON") != (channel, output.on):
            raise self._unexpected(command, reply)
        self._changes += 1
        return Output(float(found["hz"]), float(found["percent"]) / 100, output.on)

    def verify(self) -> None:
        if self._count() != self._changes:
            raise InstrumentError(
                f"{self._name} restarted, lost its lease, or was set by something else"
            )

    def set_safe(self, channel: int, output: Output) -> None:
        self._require_ok(f"SAFE {channel} {_spelled(output)}")

    def end_lease(self) -> None:
        self._require_ok("LEASE END")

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
        self._closing.set()
        if self._renewer.is_alive():
            self._renewer.join()
        self._line.close()

    def _take_lease(self) -> None:
        reply = self.ask("LEASE START")
        if reply.startswith("ERR syntax"):
            raise InstrumentError(
                f"{self._name} has older firmware, which would leave the LEDs lit if this program "
                "died; reflash it from a clone of lifilab's repository, as docs/firmware.md says"
            )
        if reply != "OK":
            raise self._unexpected("LEASE START", reply)
        self._renewer.start()

    def _keep_renewing(self) -> None:
        while not self._closing.wait(_RENEWAL_PERIOD_S):
            with suppress(InstrumentError):  # The next command reports a lost connection.
                self._renew()

    def _renew(self) -> None:
        # Renewals come by the clock, so a log that held them could not be replayed exactly.
        self._line.write(RENEWAL, logged=False)

    def _ask_in_range(self, command: str) -> str:
        reply = self.ask(command)
        if reply.startswith("ERR range "):
            raise InputError(f"{self._name} refuses {command}: {reply.removeprefix('ERR range ')}")
        return reply

    def _require_ok(self, command: str) -> None:
        if (reply := self._ask_in_range(command)) != "OK":
            raise self._unexpected(command, reply)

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


def _spelled(output: Output) -> str:
    return f"{output.tone_hz:.3f} {100 * output.duty:.2f} {'ON' if output.on else 'OFF'}"
