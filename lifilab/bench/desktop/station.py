"""A session's bench: its rig, its connection, its LEDs and its recording."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lifilab.bench.bench import Bench
from lifilab.bench.desktop.addresses import find_addresses, with_addresses
from lifilab.bench.desktop.desk import Desk
from lifilab.bench.desktop.follower import Follower
from lifilab.bench.desktop.rig_draft import RigDraft
from lifilab.bench.desktop.simulated_receiver import SimulatedReceiver
from lifilab.bench.desktop.state import Addresses, BenchState, LiveState, Task
from lifilab.bench.doctor.examination import examine
from lifilab.bench.live import LiveLoop
from lifilab.bench.recorder import BenchRecorder
from lifilab.core.frame import Frame
from lifilab.core.readings import Readings
from lifilab.errors import InputError, StorageError
from lifilab.rig.files import DEFAULT_RIG, dump_rig, load_rig, rig_text
from lifilab.rig.rig import Rig
from lifilab.support.outputs import new_file

_DRAW_S = 1 / 70
_RATE_FRAMES = 50


class Station:
    """Any `listener` is given the readings of each frame that the station takes itself."""

    def __init__(self, desk: Desk, follow: Callable[[Rig], Follower]) -> None:
        self._desk = desk
        self._follow = follow
        self.state = BenchState(load_rig(DEFAULT_RIG), DEFAULT_RIG, rig_text(DEFAULT_RIG))
        self.receiver = SimulatedReceiver(desk.publish)
        self.follower = follow(self.rig)
        self.listener: Callable[[Readings], None] | None = None
        self._loop: LiveLoop | None = None
        self._recall: Callable[[], None] | None = None
        self._asked_at: deque[float] = deque(maxlen=_RATE_FRAMES)
        self._drawn_at = 0.0

    @property
    def rig(self) -> Rig:
        return self.state.rig

    @property
    def loop(self) -> LiveLoop:
        if self._loop is None:
            raise InputError("the bench is not connected; connect it on the Connect page")
        if self._recall:
            raise InputError("the bench is sending data; stop that first, on the Link page")
        return self._loop

    @property
    def bench(self) -> Bench:
        return self.loop.bench

    @property
    def due(self) -> float:
        return self._loop.due if self._loop and not self._recall else np.inf

    def use(self, rig: Rig, source: str, text: str, edited: bool) -> None:
        self.disconnect()
        self._change(rig=rig, source=source, text=text, edited=edited)
        self.refollow()

    def refollow(self) -> None:
        self.follower = self._follow(self.rig)

    def find(self) -> None:
        with self._desk.busy(Task.FIND):
            self._desk.publish(Addresses(find_addresses(self.rig)))

    def connect(self, addresses: Mapping[str, str] | None = None) -> None:
        self.disconnect()
        self._readdress(addresses)
        self._open(self.rig)

    def disconnect(self, outcome: str = "stopped", reason: str = "") -> None:
        """The LEDs are made safe first, and the recording is closed even if that fails."""
        loop, self._loop = self._loop, None
        self.receiver.attach(None)
        with ExitStack() as afterwards:
            afterwards.callback(self._change, connected=False, off=frozenset())
            if loop:
                afterwards.callback(self._end_recording, loop, outcome, reason)
                afterwards.callback(loop.bench.close)
            self._end_loan()

    def lend(self, rig: Rig, recall: Callable[[], None]) -> Bench:
        """The bench, with its scope set as in `rig`, until `recall` is called to end the loan."""
        self.require_not_recording()
        if self.bench.rig.scope != rig.scope:
            self.disconnect()
            self._open(rig)
        bench, self._recall = self.bench, recall
        self._change(lent=True)
        return bench

    def take_back(self) -> None:
        """End any loan of the bench, and go back to taking frames."""
        self._end_loan()
        if self._loop and self.bench.rig.scope != self.rig.scope:
            self.connect()

    def examine(self, addresses: Mapping[str, str] | None = None) -> None:
        """The doctor needs the instruments to itself, and hands them back.

        It looks for swapped leads if a ticked model knows this bench's light.
        """
        self.require_not_recording()
        was_connected = self.state.connected
        self.disconnect()
        self._readdress(addresses)
        model = next((each for each in self.follower.models.values() if each.light_model), None)
        with self._desk.busy(Task.EXAMINE):
            self._desk.publish(examine(self.rig, model=model))
        if was_connected:
            self.connect()

    def switch(self, names: Sequence[str] | None, on: bool) -> None:
        """With no names, every wired LED."""
        try:
            for name in self.rig.wiring() if names is None else names:
                self.bench.lights.set(name, on=on)
        finally:
            outputs = self.bench.lights.outputs if self._loop else {}
            self._change(off=frozenset(name for name, output in outputs.items() if not output.on))

    def tune(self, name: str, tone_hz: float) -> None:
        """With any LEDs that share its signal. For a lamp that runs by itself, listen for this."""
        draft = RigDraft(self.rig)
        draft.set_tone(self.rig.names.index(name), tone_hz)
        rig = draft.rig()
        tuned = {
            new.name
            for new, old in zip(rig.leds, self.rig.leds, strict=True)
            if new.tone_hz != old.tone_hz
        }
        wired = tuned & rig.wiring().keys()
        if relisten := self.state.connected and wired != tuned:
            self.require_not_recording()
        elif self.state.connected:
            for led in wired:
                self.bench.lights.set(led, tone_hz=tone_hz)
        self._change(rig=rig, text=dump_rig(rig), edited=True)
        self.refollow()
        if relisten:
            self.connect()

    def save_rig(self, path: Path) -> None:
        with new_file(path, overwrite=True) as scratch:
            scratch.write_text(self.state.text, "utf-8")
        self._change(source=str(path.resolve()), edited=False)
        self._desk.note_saved(path, "rig")

    def start_recording(self, waveforms: str = "decimated") -> None:
        self.require_not_recording()
        instruments, path = self.bench.instruments(), self._desk.new_path("run")
        self.loop.recorder = BenchRecorder.create(path, self.rig, instruments, waveforms)
        self._desk.note_use("recording", path)
        self._change(recording=path)

    def stop_recording(self) -> None:
        if self._loop:
            self._end_recording(self._loop, "completed")

    def require_not_recording(self) -> None:
        if self.state.recording:
            raise InputError("stop the recording first, on the Live page")

    def tick(self) -> None:
        """One step of the live loop. The follower locates, so a model's fault ends no recording."""
        loop, now = self.loop, time.monotonic()
        try:
            step = loop.step()
        except StorageError as error:
            self._end_recording(loop, "failed", str(error))
            raise
        except Exception as error:
            self.disconnect("failed", str(error))
            raise
        self.show(step.frame, step.readings, now, len(loop.recorder or ()))
        if self.listener:
            self.listener(step.readings)

    def show(self, frame: Frame, readings: Readings, asked_at: float, recorded: int = 0) -> None:
        """Locate the bench's next frame, and publish it unless the window has only just had one."""
        self._asked_at.append(asked_at)
        self.follower.update(readings)
        if asked_at - self._drawn_at > _DRAW_S:
            self._drawn_at, span_s = asked_at, asked_at - self._asked_at[0]
            rate_hz = (len(self._asked_at) - 1) / span_s if span_s else 1 / self.rig.scope.frame_s
            self._desk.publish(LiveState(self.follower.picture(frame), rate_hz, asked_at, recorded))

    def _open(self, rig: Rig) -> None:
        with self._desk.busy(Task.CONNECT):
            self._loop = LiveLoop(Bench(rig))
        self.receiver.attach(self.bench.scene)
        self.follower.reset()
        self._asked_at.clear()
        self._change(connected=True, off=frozenset())

    def _end_loan(self) -> None:
        recall, self._recall = self._recall, None
        if recall:
            self._change(lent=False)
            recall()

    def _end_recording(self, loop: LiveLoop, outcome: str, reason: str = "") -> None:
        recorder, loop.recorder = loop.recorder, None
        if recorder is not None:
            self._change(recording=None, last_recording=recorder.path)
            with self._desk.busy(Task.CLOSE, recorder.path.name):
                recorder.close(outcome, reason)
            self._desk.note_saved(recorder.path, "recording")

    def _readdress(self, typed: Mapping[str, str] | None) -> None:
        addresses = {instrument: text.strip() for instrument, text in (typed or {}).items()}
        if addresses and addresses != self.state.addresses:
            rig = with_addresses(self.rig, addresses)
            self._change(rig=rig, text=dump_rig(rig), edited=True)

    def _change(self, **changes: Any) -> None:
        self.state = replace(self.state, **changes)
        self._desk.publish(self.state)
