"""A simulated logger, which prints samples or RSS on a loopback port."""

import math
import threading
from collections.abc import Callable

import numpy as np

from lifilab.dsp.demodulation import demodulate
from lifilab.sim.faults import Faults
from lifilab.sim.scene import Scene
from lifilab.sim.streams.base import Streamer
from lifilab.support.arrays import FloatArray

_TOP_CODE = 4095  # Twelve bits, which span the receiver's range.
_BOOT_TEXT = b"\x00\xff\xf8ets Jul 29 2019\r\nrst:0x1 (POWERON_RESET)\r\n115200\r\nlogger ready\r\n"
_FIRST_SAMPLE_LINES, _FIRST_RSS_LINES = 32, 2  # Enough for a driver to know that it works.
_RSS_DECIMALS = 2  # Beyond those of one code, since RSS is a mean over many samples.


class SimulatedLogger(Streamer):
    """A `Device` that restarts when it is opened, as an Arduino does, and ignores what it is sent.

    It prints volts over the rig's `probe`, so whole codes where that is the volts in one code.
    Its lines go to `send`, once `faults` has had its way with them.
    """

    def __init__(self, scene: Scene, faults: Faults | None = None) -> None:
        super().__init__(scene)
        self.send: Callable[[bytes], None] = lambda _: None
        self._faults, self._lock = faults, threading.RLock()
        self._code_v = scene.rig.receiver.saturation_v / _TOP_CODE
        self._decimals = _decimals_for(self._code_v / self.settings.probe)
        self._number, self._late = 0, b""
        self._greeting: list[bytes] | None = None

    def connect(self) -> bytes:
        with self._lock:
            self._number, self._greeting = 0, [_BOOT_TEXT]
            lines = _FIRST_RSS_LINES if self.settings.lines == "rss" else _FIRST_SAMPLE_LINES
            self.advance(lines / self.settings.line_rate_hz)
            greeting, self._greeting = self._greeting, None
        return b"".join(greeting)

    def receive(self, data: bytes) -> bytes:
        return b""

    def advance(self, seconds: float) -> None:
        with self._lock:
            super().advance(seconds)

    def _stream(self, seconds: float, lost_s: float) -> None:
        self._number += round(lost_s * self.settings.line_rate_hz)
        if self.settings.lines == "rss":
            text = self._printed(self._rss_v(seconds), self._decimals + _RSS_DECIMALS)
        else:
            codes = np.clip(np.rint(self._sample(seconds) / self._code_v), 0, _TOP_CODE)
            text = self._printed(codes * self._code_v, self._decimals)
        if self._greeting:
            self._greeting.append(text)
        elif text:
            self.send(self._spoiled(text))

    def _rss_v(self, seconds: float) -> FloatArray:
        """(frames, columns), each from the last `record_s` before its line is printed."""
        rig, rows = self.scene.rig, []
        frame_s, record_s = 1 / self.settings.line_rate_hz / self.speed, self.settings.record_s
        tones_hz = np.take(rig.tones_hz, list(rig.signals.values()))
        rate_hz = self.settings.sample_rate_hz
        end_s = self.scene.time_s + seconds
        while self.scene.time_s < end_s:
            self.scene.advance(max(frame_s - record_s, 0))
            records = self.scene.stream_volts(round(min(record_s, frame_s) * rate_hz), rate_hz)
            rows.append([demodulate(record, rate_hz, tones_hz).rss for record in records])
        return np.reshape(rows, (len(rows), len(rig.columns)))

    def _printed(self, volts: FloatArray, decimals: int) -> bytes:
        values, line = volts / self.settings.probe, ",".join([f"%.{decimals}f"] * volts.shape[1])
        if counter := self.settings.counter:
            numbers = (self._number + np.arange(len(volts))) % counter
            values, line = np.column_stack([numbers, values]), f"%d,{line}"
        self._number += len(volts)
        return ((f"{line}\r\n" * len(volts)) % tuple(values.ravel().tolist())).encode()

    def _spoiled(self, text: bytes) -> bytes:
        if not self._faults:
            return text
        outcome = self._faults.apply(text, can_reboot=True)
        due, self._late = self._late + outcome.now, outcome.late
        if outcome.reboot:
            self._number, due = 0, due + _BOOT_TEXT
        return due


def _decimals_for(step: float) -> int:
    return 0 if math.isclose(step, 1, rel_tol=0.01) else max(0, 1 - math.floor(math.log10(step)))
