"""What all simulated scopes share: the inputs, the trigger and the stored record.

Signals are kept in screen divisions. Each dialect turns those into codes and describes them in its
own way, with nothing borrowed from the drivers.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lifilab.sim import scpi
from lifilab.sim.scpi import Refused, ScpiDevice
from lifilab.support.arrays import FloatArray

Signal = Callable[[int, float], FloatArray]
"""The volts at the scope's sockets, (count,) or (channels, count), given a count and a rate."""

_NOISE_DIVISIONS = 0.016
_SLOW_TO_ARM_EVERY = 4
_TRIGGER_WAIT_S = 0.05


class Phase(Enum):
    """Where the scope is in taking a record."""

    RUNNING = auto()
    STALE = auto()  # Armed, but still reporting the last stop.
    FILLING = auto()
    WAITING = auto()
    STOPPED = auto()


@dataclass
class Input:
    """Volts are those at the socket; commands see them multiplied by `probe`."""

    shown: bool = True
    probe: float = 10.0
    coupling: str = "DC"
    socket_scale_v: float = 0.1
    socket_centre_v: float = 0.0

    @property
    def scale_v(self) -> float:
        return self.socket_scale_v * self.probe

    @property
    def centre_v(self) -> float:
        return self.socket_centre_v * self.probe


@dataclass
class Stored:
    """A record, with a row for each wired channel, and the settings that it was taken at."""

    volts: FloatArray
    rate_hz: float
    inputs: dict[int, Input]
    codes: dict[tuple[Any, ...], NDArray[Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.volts.shape[1]


class SimulatedScope(ScpiDevice, ABC):
    """`signal` is wired to `channel`, or its rows to several. Unless `triggers`, it never triggers.

    It answers at once, unless it runs at its `real_pace`. Then a record takes `arming_s` beyond its
    length, and replies come at `bytes_per_s`. A command is lost, and counted in `lost`, if it comes
    within `least_gap_s` of the last, or within `deaf_after_timebase_s` of a new timebase.

    Most `set_` methods are `Handler`s, which take a channel's number and a command's text.
    """

    identity: str
    channel_count = 4
    divisions = 10
    timebase_steps: tuple[float, ...] = (1, 2, 5)
    fastest_hz = 1e9
    arming_s = 0.25
    bytes_per_s = 2e6
    least_gap_s = 0.0
    deaf_after_timebase_s = 0.0

    def __init__(
        self,
        signal: Signal,
        channel: int | Sequence[int] = 1,
        seed: int = 0,
        real_pace: bool = False,
    ) -> None:
        super().__init__()
        self.triggers = True
        self.real_pace = real_pace
        self.lost = 0
        self._deaf_until = self._ready_at = 0.0
        self._signal = signal
        self._wired = np.atleast_1d(channel).tolist()
        self._random = np.random.default_rng(seed)
        self._times_armed = 0
        self._armed_at = 0.0
        self.reset()
        self.do("*IDN?", lambda: self.identity)
        self.do("*RST", self.reset)
        self.do("*CLS", self.errors.clear)
        self.do("*WAI", self.finish)
        self.do("*OPC?", self._operation_complete)
        self.declare()

    @abstractmethod
    def declare(self) -> None:
        """Declares the dialect's commands."""

    @abstractmethod
    def depth(self) -> int:
        """The most points that a record taken now would have."""

    def reset(self) -> None:
        """As *RST does."""
        self.inputs = {n: Input(shown=n <= 2) for n in range(1, self.channel_count + 1)}
        self.timebase_s = 10.0**-3
        self.source = 1
        self.phase = Phase.RUNNING
        self.options.clear()
        self._stored: Stored | None = None

    def run_message(self, message: str) -> bytes:
        if not self.real_pace:
            return super().run_message(message)
        if (now := time.monotonic()) < self._deaf_until:
            self.lost += 1
            return b""
        self._deaf_until = now + self.least_gap_s
        reply = super().run_message(message)
        time.sleep(len(reply) / self.bytes_per_s)
        return reply

    def fields(self, prefix: str, names: Iterable[str], tell: Callable[[str], str]) -> None:
        """Declares a query for each field of a preamble."""
        for name in names:
            self.do(f"{prefix}:{name}?", partial(tell, name))

    def declare_channels(self, number_format: str, offset_sign: int) -> None:
        """Declares the commands that most makers have for a channel's input.

        The volts at mid-screen are the offset times `offset_sign`.
        """

        def tell(header: str, value: Callable[[Input], float]) -> None:
            self.on(header, lambda n, _: format(value(self.input(n)), number_format))

        def set_offset(number: int, text: str) -> None:
            self.set_centre(number, offset_sign * scpi.number(text))

        self.on("CHANnel#:COUPling", self.set_coupling)
        self.on("CHANnel#:COUPling?", lambda n, _: self.input(n).coupling)
        self.on("CHANnel#:PROBe", self.set_probe)
        tell("CHANnel#:PROBe?", lambda channel: channel.probe)
        self.on("CHANnel#:SCALe", self.set_scale)
        tell("CHANnel#:SCALe?", lambda channel: channel.scale_v)
        self.on("CHANnel#:OFFSet", set_offset)
        tell("CHANnel#:OFFSet?", lambda channel: 0 + offset_sign * channel.centre_v)

    def input(self, number: int) -> Input:
        """The channel of that number, or a refusal of the command."""
        if number not in self.inputs:
            raise Refused(scpi.UNDEFINED)
        return self.inputs[number]

    def set_shown(self, number: int, text: str) -> None:
        self.input(number).shown = scpi.switch(text)

    def set_coupling(self, number: int, text: str) -> None:
        self.input(number).coupling = scpi.word(text, ("AC", "DC"))

    def set_probe(self, number: int, text: str) -> None:
        self.input(number).probe = scpi.number(text, 0.01, 10_000)

    def set_scale(self, number: int, text: str) -> None:
        channel = self.input(number)
        channel.socket_scale_v = min(max(scpi.number(text, 0) / channel.probe, 1e-3), 10)
        self.set_centre(number, channel.centre_v)

    def set_centre(self, number: int, centre_v: float) -> None:
        channel = self.input(number)
        most_v = self.most_offset_v(channel.socket_scale_v)
        channel.socket_centre_v = min(max(centre_v / channel.probe, -most_v), most_v)

    def most_offset_v(self, scale_v: float) -> float:
        """The largest offset that the model allows at that many volts a division."""
        return 2.0 if scale_v < 0.499 else 100.0

    def set_timebase(self, _number: int, text: str) -> None:
        wanted_s = scpi.number(text, 1e-9, 100)
        steps = (step * 10.0**power for power in range(-9, 3) for step in self.timebase_steps)
        self.timebase_s = min(steps, key=lambda step: abs(np.log(step / wanted_s)))
        self._deaf_until = max(self._deaf_until, time.monotonic() + self.deaf_after_timebase_s)

    def set_source(self, text: str, prefix: str) -> None:
        self.source = int(scpi.word(text, [f"{prefix}{n}" for n in self.inputs])[-1])

    @property
    def shown_count(self) -> int:
        return sum(channel.shown for channel in self.inputs.values())

    def timing(self) -> tuple[int, float]:
        """The length and the rate of a record taken now."""
        screen_s = self.divisions * self.timebase_s
        points = max(1, min(self.depth(), round(self.fastest_hz * screen_s)))
        return points, points / screen_s

    @property
    def busy(self) -> bool:
        """Whether an armed record still needs time, which it does only at the real pace."""
        return (
            self.phase not in (Phase.RUNNING, Phase.STOPPED) and time.monotonic() < self._ready_at
        )

    def run(self) -> None:
        self.phase = Phase.RUNNING

    def stop(self) -> None:
        if self.phase is Phase.RUNNING:
            self._capture()
        self.phase = Phase.STOPPED

    def single(self) -> None:
        """Arms for one record."""
        self._times_armed += 1
        self._armed_at = time.monotonic()
        if self.real_pace:
            points, rate_hz = self.timing()
            self._ready_at = self._armed_at + self.arming_s + points / rate_hz
        slow = self.phase is Phase.STOPPED and self._times_armed % _SLOW_TO_ARM_EVERY == 2
        self.phase = Phase.STALE if slow else Phase.WAITING

    def force(self) -> None:
        """Triggers, if the scope is waiting for that."""
        if self.phase is Phase.WAITING and not self.busy:
            self._trigger()

    def finish(self) -> None:
        """Lets the time pass that an armed record needs."""
        if self.triggers and self.phase not in (Phase.RUNNING, Phase.STOPPED):
            self.wait_while_busy()
            self._trigger()

    def wait_while_busy(self) -> None:
        if self.busy:
            time.sleep(max(self._ready_at - time.monotonic(), 0))

    def poll(self, words: Sequence[str]) -> str:
        """The word, in the order of `Phase`, for the present phase, which then moves on."""
        if self.busy:
            return words[Phase.FILLING.value - 1]
        phase = self.phase
        if phase is Phase.WAITING:
            self.finish()
        elif phase in (Phase.STALE, Phase.FILLING):
            self.phase = Phase(phase.value + 1)
        return words[phase.value - 1]

    def record(self) -> Stored:
        """Until the trigger comes, this is still the last record."""
        if time.monotonic() - self._armed_at > _TRIGGER_WAIT_S and not self.busy:
            self.finish()
        if self._stored is None or self.phase is Phase.RUNNING:
            return self._capture()
        return self._stored

    def codes(
        self, record: Stored, per_division: float, middle: int, ends: tuple[int, int], dtype: str
    ) -> NDArray[Any]:
        """The source's samples, with code `middle` at mid-screen."""
        key = (self.source, per_division, middle, ends, dtype)
        if key not in record.codes:
            channel = record.inputs[self.source]
            rows = dict(zip(self._wired, record.volts, strict=True))
            volts = rows[self.source] if self.source in rows else np.zeros_like(record.volts[0])
            zero_v = channel.socket_centre_v + (volts.mean() if channel.coupling == "AC" else 0)
            levels = self._random.standard_normal(len(volts), np.float32)
            levels *= _NOISE_DIVISIONS * per_division
            levels += (volts - zero_v) * (per_division / channel.socket_scale_v) + middle
            record.codes[key] = np.rint(levels.clip(*ends)).astype(dtype)
        return record.codes[key]

    def _operation_complete(self) -> str:
        self.finish()
        return "1"

    def _trigger(self) -> None:
        self._capture()
        self.phase = Phase.STOPPED

    def _capture(self) -> Stored:
        points, rate_hz = self.timing()
        inputs = {number: replace(channel) for number, channel in self.inputs.items()}
        self._stored = Stored(np.atleast_2d(self._signal(points, rate_hz)), rate_hz, inputs)
        return self._stored
