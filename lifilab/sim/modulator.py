"""The modulator's firmware in Python, driving the simulated LEDs."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from lifilab.sim.scene import Scene

_CHANNELS = 4
_LONGEST_LINE = 63
_LONGEST_PERIOD = 65_535
_CRYSTAL_ERROR = 1e-4
_LARGEST_NUMBER = 2**32 - 1
_RENEWAL = 0x06
_HELP = (
    "HELP ID? | SET n hertz percent ON/OFF | GET n | ON n/ALL | OFF n/ALL | COUNT? | PING k"
    " | LEASE START/END | SAFE n hertz percent ON/OFF"
)


class _Refusal(Exception):
    """The text of an ERR reply."""


@dataclass(frozen=True)
class _Timer:
    prescaler: int
    period: int
    pulse: int
    on: bool


class SimulatedModulator:
    """It claims the internal oscillator in a rig whose clocks are too poor for a crystal."""

    lease_s = 4.0

    def __init__(self, scene: Scene, board_name: str) -> None:
        self._scene = scene
        self._leds = scene.leds_on(board_name)
        crystal = scene.rig.simulation.clock_error <= _CRYSTAL_ERROR
        self._clock = "crystal" if crystal else "internal"
        self._clock_hz = 72_000_000 if crystal else 64_000_000
        self._commands: dict[tuple[str, int], Callable[..., str]] = {
            ("ID?", 0): self._identity,
            ("SET", 4): self._set,
            ("GET", 1): lambda channel: self._report(_channel(channel)),
            ("ON", 1): lambda channel: self._switch(channel, True),
            ("OFF", 1): lambda channel: self._switch(channel, False),
            ("COUNT?", 0): lambda: f"COUNT {self._changes}",
            ("PING", 1): lambda number: f"PONG {_fixed(number, 0)}",
            ("HELP", 0): lambda: _HELP,
            ("LEASE", 1): self._lease,
            ("SAFE", 4): self._set_safe,
        }
        self._timers: dict[int, _Timer] = {}
        self.reboot()

    def reboot(self) -> None:
        """As the reset button does."""
        self._changes = 0
        self._leased = False
        self._lease_left_s = math.inf
        self._safe: dict[int, _Timer] = {}
        self._line = bytearray()
        self._spoiled = False
        self._unsent = b"\r\nBOOT lifilab-modulator\r\n"
        for channel in range(1, _CHANNELS + 1):
            self._load(channel, self._plan(1_000_000, 5000, on=False))

    def pass_time(self, seconds: float) -> None:
        """Runs the lease down, and goes to the safe state if it lapses."""
        self._lease_left_s -= seconds
        if self._lease_left_s > 0:
            return
        self._lease_left_s = math.inf
        self._changes += 1
        for channel, timer in self._timers.items():
            safe = self._safe.get(channel)
            self._load(channel, safe if safe and safe.on else replace(timer, on=False))

    def connect(self) -> bytes:
        return self.receive(b"")

    def receive(self, data: bytes) -> bytes:
        replies, self._unsent = self._unsent, b""
        for byte in data:
            if byte == _RENEWAL:
                self._renew()
            elif byte in b"\r\n":
                if reply := self._end_line():
                    replies += f"{reply}\r\n".encode()
            elif byte in b"\b\x7f":
                del self._line[-1:]
            elif 0x20 <= byte < 0x7F and len(self._line) < _LONGEST_LINE:
                self._line.append(byte)
            else:
                self._spoiled = True
        return replies

    def _end_line(self) -> str:
        words, spoiled = self._line.decode().upper().split(), self._spoiled
        self._line, self._spoiled = bytearray(), False
        if spoiled:
            return "ERR line too long or garbled"
        if not words:
            return ""
        if (command := self._commands.get((words[0], len(words) - 1))) is None:
            return "ERR syntax try HELP"
        try:
            return command(*words[1:])
        except _Refusal as refusal:
            return f"ERR {refusal}"

    def _identity(self) -> str:
        return (
            f"ID lifilab-modulator protocol=1 firmware=simulated clock={self._clock} "
            f"hz={self._clock_hz} channels={_CHANNELS} reset=power"
        )

    def _set(self, number: str, *wave: str) -> str:
        channel, timer = _channel(number), self._parse_wave(*wave)
        self._changes += 1
        self._load(channel, timer)
        return self._report(channel)

    def _set_safe(self, number: str, *wave: str) -> str:
        channel = _channel(number)
        self._safe[channel] = self._parse_wave(*wave)
        return "OK"

    def _lease(self, action: str) -> str:
        if action not in ("START", "END"):
            raise _Refusal("syntax try HELP")
        self._leased = action == "START"
        if self._leased:
            self._safe = {}
        self._renew()
        return "OK"

    def _renew(self) -> None:
        self._lease_left_s = self.lease_s if self._leased else math.inf

    def _parse_wave(self, hertz: str, percent: str, state: str) -> _Timer:
        millihertz, duty = _fixed(hertz, 3), _fixed(percent, 2)
        if state not in ("ON", "OFF"):
            raise _Refusal("syntax try HELP")
        if not 1000 <= millihertz <= 1_000_000_000:
            raise _Refusal("range frequency is 1 to 1000000 Hz")
        if duty > 10_000:
            raise _Refusal("range duty is 0 to 100 percent")
        return self._plan(millihertz, duty, state == "ON")

    def _switch(self, which: str, on: bool) -> str:
        channels = list(self._timers) if which == "ALL" else [_channel(which)]
        self._changes += 1
        for channel in channels:
            self._load(channel, replace(self._timers[channel], on=on))
        return f"ALL {'ON' if on else 'OFF'}" if which == "ALL" else self._report(channels[0])

    def _plan(self, millihertz: int, duty: int, on: bool) -> _Timer:
        prescaler = _rounded(self._clock_hz * 1000, millihertz) // _LONGEST_PERIOD + 1
        period = _rounded(self._clock_hz * 1000, millihertz * prescaler)
        return _Timer(prescaler, period, _rounded(period * duty, 10_000), on)

    def _load(self, channel: int, timer: _Timer) -> None:
        self._timers[channel] = timer
        if led := self._leds.get(channel):
            frequency_hz = self._clock_hz / (timer.prescaler * timer.period)
            self._scene.drive(led, frequency_hz, timer.pulse / timer.period, timer.on)

    def _report(self, channel: int) -> str:
        timer = self._timers[channel]
        hertz = _rounded(self._clock_hz * 1000, timer.prescaler * timer.period) / 1000
        percent = _rounded(timer.pulse * 10_000, timer.period) / 100
        return f"CH {channel} {hertz:.3f} {percent:.2f} {'ON' if timer.on else 'OFF'}"


def _rounded(numerator: int, denominator: int) -> int:
    return (numerator + denominator // 2) // denominator


def _fixed(word: str, decimals: int) -> int:
    """A decimal number in units of its last allowed place."""
    whole, _, fraction = word.partition(".")
    if not re.fullmatch(r"\d+(\.\d+)?", word) or len(fraction) > decimals:
        raise _Refusal("syntax try HELP")
    return min(int(whole + fraction.ljust(decimals, "0")), _LARGEST_NUMBER)


def _channel(word: str) -> int:
    if not 1 <= (channel := _fixed(word, 0)) <= _CHANNELS:
        raise _Refusal("range channel is 1 to 4")
    return channel
