"""All of a rig's LEDs, whichever boards drive them."""

import atexit
import math
import signal
import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lifilab.errors import InputError, InstrumentError, LifilabError
from lifilab.hardware.board import Board, Loop
from lifilab.hardware.modulator import Modulator, Output, PlayLimits
from lifilab.hardware.traffic import TrafficLog
from lifilab.rig.rig import Rig

# Signals that end a process at once, unless it has a handler. Windows has only the first.
_ENDING_SIGNALS = [
    getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)
]
_MOST_INTERRUPTS = 5  # While closing. Whoever sends more really wants out.


def rig_outputs(rig: Rig, on: bool = True) -> dict[str, Output]:
    """Each LED as the rig file sets it."""
    leds = zip(rig.leds, rig.tones_hz, strict=True)
    return {led.name: Output(tone_hz, led.duty, on) for led, tone_hz in leds}


def require_workable(rig: Rig, outputs: Mapping[str, Output]) -> None:
    """Refuse settings, given for every LED, that could not be demodulated."""
    for name, output in outputs.items():
        if not (0 < output.duty < 1 and 0 < output.tone_hz < math.inf):
            raise InputError(f"LED {name} needs a positive tone, and a duty between 0 and 1")
    signals: dict[str, str] = {}
    for led in (led for led in rig.leds if led.name in outputs):
        first = signals.setdefault(led.signal_name, led.name)
        if not _same_wave(outputs[first], outputs[led.name]):
            raise InputError(
                f"LEDs {first} and {led.name} share a signal, so they need the same tone and duty"
            )
    names = list(signals.values())
    tones_hz = [outputs[name].tone_hz for name in names]
    duties = [outputs[name].duty for name in names]
    if conflicts := rig.tone_planner.conflicts(names, tones_hz, duties):
        raise InputError(f"{conflicts[0]}. {rig.tone_planner.advice(duties)}")


class Lights:
    """A rig's LEDs, by name. Any thread may call it.

    Wired LEDs start in their modulator's safe state, and return to it on closing or when the
    program ends. Lamps with no modulator are always on.
    """

    def __init__(self, rig: Rig, traffic: TrafficLog | None = None) -> None:
        self._rig = rig
        self._wiring = rig.wiring()
        self._outputs = rig_outputs(rig)
        self._signals = {led.name: led.signal_name for led in rig.leds}
        safe: dict[str, dict[int, Output]] = {settings.name: {} for settings in rig.modulators}
        for name, output in self._safe_outputs().items():
            board, channel = self._wiring[name]
            safe[board][channel] = output
        self._boards = {
            settings.name: Board(rig, settings, safe[settings.name], traffic)
            for settings in rig.modulators
        }
        self._lock = threading.RLock()
        self._caught_signals = _catch_ending_signals() if self._boards else []
        atexit.register(self.close)
        try:
            self._send(self._safe_outputs())
        except BaseException:
            self._release()
            raise

    @property
    def outputs(self) -> dict[str, Output]:
        """How each LED is set, in the rig's order."""
        return dict(self._outputs)

    @property
    def boards(self) -> dict[str, Modulator]:
        """The boards that are connected."""
        return {name: board.device for name, board in self._boards.items() if board.device}

    def identities(self) -> dict[str, str]:
        """What each connected board says that it is."""
        return {name: board.identity for name, board in self.boards.items()}

    def set(
        self,
        name: str,
        tone_hz: float | None = None,
        duty: float | None = None,
        on: bool | None = None,
    ) -> None:
        """Change one LED. What is left out stays as it is.

        LEDs that share its signal take the same tone and duty, and stay on or off.
        """
        old = self._output_of(name)
        tone_hz = old.tone_hz if tone_hz is None else tone_hz
        duty = old.duty if duty is None else duty
        sharing = {
            other: Output(tone_hz, duty, output.on)
            for other, output in self._outputs.items()
            if self._signals[other] == self._signals[name]
        }
        self.apply(sharing | {name: Output(tone_hz, duty, old.on if on is None else on)})

    def apply(self, outputs: Mapping[str, Output]) -> None:
        """Change several LEDs, so that only the end result need be free of conflicts."""
        with self._lock:
            changes = {name: new for name, new in outputs.items() if new != self._output_of(name)}
            for name in changes:
                self._wire_of(name)
            if not all(_same_wave(self._outputs[name], new) for name, new in changes.items()):
                require_workable(self._rig, self._outputs | changes)
            self._send(changes)

    def switch_all(self, on: bool) -> None:
        """Switch every wired LED."""
        with self._lock:
            self._send({name: replace(self._outputs[name], on=on) for name in self._wiring})

    def play_limits(self, name: str) -> PlayLimits:
        """The waveforms that an LED's generator can play."""
        with self._lock:
            return self._wire_of(name)[0].player.play_limits

    def play(self, name: str, drive: ArrayLike, rate_hz: float) -> float:
        """Repeat a waveform on an LED, in place of its tone, until the LED is next changed.

        `drive` is (points,), from 0 at the modulator's `low_v` to 1 at its `high_v`. Each sample is
        held until the next. Returns the samples a second that the generator reports.
        """
        loop = Loop(np.array(drive, float), rate_hz)
        with self._lock:
            _require_playable(loop, self.play_limits(name))
            board, channel = self._wire_of(name)
            board.set(channel, loop, reconnect=True)
            self._outputs[name] = replace(self._outputs[name], on=True)
            return board.played_hz[channel]

    def stop_playing(self, name: str) -> None:
        """Give an LED its tone again."""
        with self._lock:
            self._send({name: self._output_of(name)})

    def verify(self) -> None:
        """Raise `InstrumentError` if a board restarted or was lost, after trying to restore it."""
        with self._lock:
            failures = []
            for board in self._boards.values():
                try:
                    board.verify()
                except InstrumentError as error:
                    failures.append(error)
            _raise_together(failures)

    def close(self) -> None:
        """Go to the safe state. Every board is tried twice, and interrupts wait for that."""
        interrupts: list[KeyboardInterrupt] = []
        with self._lock:
            try:
                while len(interrupts) < _MOST_INTERRUPTS:
                    try:
                        self._make_safe()
                        break
                    except KeyboardInterrupt as interrupt:
                        interrupts.append(interrupt)
            finally:
                self._release()
        if interrupts:
            raise interrupts[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _output_of(self, name: str) -> Output:
        if name not in self._outputs:
            raise InputError(f"no LED is named {name!r}; the rig has {', '.join(self._outputs)}")
        return self._outputs[name]

    def _wire_of(self, name: str) -> tuple[Board, int]:
        if name not in self._wiring:
            self._output_of(name)
            raise InputError(f"LED {name} runs by itself: it has no modulator channel")
        if not self._boards:
            raise InstrumentError("the lights are closed")
        board_name, channel = self._wiring[name]
        return self._boards[board_name], channel

    def _safe_outputs(self) -> dict[str, Output]:
        lit = {settings.name: settings.safe_state == "on" for settings in self._rig.modulators}
        outputs = rig_outputs(self._rig)
        wired = self._wiring.items()
        return {name: replace(outputs[name], on=lit[board]) for name, (board, _) in wired}

    def _make_safe(self) -> None:
        safe = self._safe_outputs() if self._boards else {}
        try:
            try:
                self._send(safe)
            except InstrumentError:
                self._send(safe)
        except InstrumentError as error:
            raise InstrumentError(f"the LEDs may not be in their safe state: {error}") from error
        for board in self._boards.values():
            board.end_lease()

    def _send(self, outputs: Mapping[str, Output]) -> None:
        """A board that cannot be reached gets its settings when it comes back."""
        failures: dict[Board, LifilabError] = {}
        for name, output in outputs.items():
            board, channel = self._wire_of(name)
            try:
                board.set(channel, output, reconnect=board not in failures)
            except InstrumentError as error:
                failures.setdefault(board, error)
            self._outputs[name] = output
        _raise_together(failures.values())

    def _release(self) -> None:
        for board in self._boards.values():
            board.disconnect()
        self._boards = {}
        atexit.unregister(self.close)
        while self._caught_signals and threading.current_thread() is threading.main_thread():
            signal.signal(self._caught_signals.pop(), signal.SIG_DFL)


def _require_playable(loop: Loop, limits: PlayLimits) -> None:
    drive, rate_hz = loop
    if drive.ndim != 1 or not limits.fewest_points <= len(drive) <= limits.most_points:
        raise InputError(
            f"the generator plays one row of {limits.fewest_points} to {limits.most_points:,} "
            f"samples, and this waveform's shape is {drive.shape}"
        )
    if not np.all((drive >= 0) & (drive <= 1)):
        raise InputError("a waveform must stay between 0 (low_v) and 1 (high_v)")
    if not 0 < rate_hz <= limits.fastest_hz:
        raise InputError(
            f"the generator plays at most {limits.fastest_hz:g} samples a second, not {rate_hz:g}",
            setting="rate_hz",
        )


def _same_wave(one: Output, other: Output) -> bool:
    return (one.tone_hz, one.duty) == (other.tone_hz, other.duty)


def _raise_together(failures: Iterable[LifilabError]) -> None:
    if messages := [str(failure) for failure in failures]:
        raise InstrumentError("; ".join(messages))


def _catch_ending_signals() -> list[signal.Signals]:
    """Make them unwind a script as Ctrl-C does, but for those that it handles or ignores."""
    if threading.current_thread() is not threading.main_thread():
        return []
    caught = [number for number in _ENDING_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, signal.default_int_handler)
    return caught
