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
from lifilab.bench.desktop.follower import Follower
from lifilab.bench.desktop.rig_draft import RigDraft
from lifilab.bench.desktop.simulated_receiver import SimulatedReceiver
from lifilab.bench.desktop.state import Addresses, BenchState, LiveState, Task
from lifilab.bench.desktop.workspace import Workspace
from lifilab.bench.doctor.examination import examine
from lifilab.bench.live import LiveLoop
from lifilab.bench.recorder import BenchRecorder
from lifilab.core.frame import Frame
from lifilab.core.readings import Readings, readings_of
from lifilab.errors import InputError, StorageError
from lifilab.rig.files import DEFAULT_RIG, dump_rig, load_rig, rig_text
from lifilab.rig.rig import Rig
from lifilab.support.outputs import new_file

_DRAW_S = 1 / 70  # A screen shows no more frames than this.
_RATE_SPAN_S = 1.0  # The frame rate is counted over this long, or else over the last two frames.


class Station:
    """Connects the bench, takes its frames, and gives them to a `Follower` made by `follow`.

    Any `listener` is also given the readings of each frame that the station takes itself.
    """

    def __init__(self, workspace: Workspace, follow: Callable[[Rig], Follower]) -> None:
        self._workspace = workspace
        self._follow = follow
        self.state = BenchState(load_rig(DEFAULT_RIG), DEFAULT_RIG, rig_text(DEFAULT_RIG))
        self.receiver = SimulatedReceiver(workspace.publish)
        self.follower = follow(self.rig)
        self.listener: Callable[[Readings], None] | None = None
        self._loop: LiveLoop | None = None
        self._recall: Callable[[], None] | None = None
        self._asked_at: deque[float] = deque()
        self._drawn_at = 0.0

    @property
    def rig(self) -> Rig:
        return self.state.rig

    @property
    def loop(self) -> LiveLoop:
        """The live loop, or an `InputError` if the bench is not free to be used."""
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
        """The `time.monotonic()` of the next `tick`."""
        return self._loop.due if self._loop and not self._recall else np.inf

    def use(self, rig: Rig, source: str, text: str, edited: bool) -> None:
        """Disconnect, and change to another rig."""
        self.disconnect()
        self._change(rig=rig, source=source, text=text, edited=edited)
        self.refollow()

    def refollow(self) -> None:
        """Make a new follower, as the models or the tracking have changed."""
        self.follower = self._follow(self.rig)

    def find(self) -> None:
        """Search for instruments, and publish their `Addresses`."""
        with self._workspace.busy(Task.FIND):
            self._workspace.publish(Addresses(find_addresses(self.rig)))

    def connect(self, addresses: Mapping[str, str] | None = None) -> None:
        """Open the instruments, at `addresses` if those are given, and light the LEDs."""
        self.disconnect()
        self._readdress(addresses)
        self._open(self.rig)

    def disconnect(self, outcome: str = "stopped", reason: str = "") -> None:
        """Make the LEDs safe first, and then close any recording, even if that failed."""
        loop, self._loop = self._loop, None
        self.receiver.attach(None)
        with ExitStack() as afterwards:
            afterwards.callback(self._change, connected=False, off=frozenset())
            if loop:
                afterwards.callback(self._end_recording, loop, outcome, reason)
                afterwards.callback(loop.bench.close)
            self._end_loan()

    def lend(self, rig: Rig, recall: Callable[[], None]) -> Bench:
        """Stop taking frames, and hand over the bench, with its scope set as in `rig`.

        The station calls `recall` when it takes the bench back, or disconnects it.
        """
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
        """Run the doctor, which needs the instruments to itself, and publish its report.

        It looks for swapped leads if a ticked model knows this bench's light.
        """
        self.require_not_recording()
        was_connected = self.state.connected
        self.disconnect()
        self._readdress(addresses)
        model = next((each for each in self.follower.models.values() if each.light_model), None)
        with self._workspace.busy(Task.EXAMINE):
            self._workspace.publish(examine(self.rig, model=model))
        if was_connected:
            self.connect()

    def switch(self, names: Sequence[str] | None, on: bool) -> None:
        """Switch those LEDs on or off; with no names, every LED that a modulator drives."""
        try:
            for name in self.rig.wiring() if names is None else names:
                self.bench.lights.set(name, on=on)
        finally:
            outputs = self.bench.lights.outputs if self._loop else {}
            self._change(off=frozenset(name for name, output in outputs.items() if not output.on))

    def tune(self, name: str, tone_hz: float) -> None:
        """Set the tone of an LED, and of any that share its signal.

        A lamp that blinks by itself cannot be set, so the bench reconnects to listen for that tone.
        """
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
        """Write the rig, with the addresses and the tones that have been set."""
        with new_file(path, overwrite=True) as scratch:
            scratch.write_text(self.state.text, "utf-8")
        self._change(source=str(path.resolve()), edited=False)
        self._workspace.note_saved(path, "rig")

    def start_recording(self, waveforms: str = "decimated") -> None:
        """Store every frame in a new file. `waveforms` is "decimated", "raw" or "none"."""
        self.require_not_recording()
        instruments, path = self.bench.instruments(), self._workspace.new_path("run")
        self.loop.recorder = BenchRecorder.create(path, self.rig, instruments, waveforms)
        self._workspace.note_use("recording", path)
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
        self._show(step.frame, step.readings, now)
        if self.listener:
            self.listener(step.readings)

    def show(self, frame: Frame, asked_at: float) -> None:
        """Locate and draw a frame that the survey or the link has taken from the bench."""
        self._show(frame, readings_of([frame], self.rig.columns, self.rig.column_duties), asked_at)

    def _show(self, frame: Frame, readings: Readings, asked_at: float) -> None:
        """Every frame is located, but none is published if the window has only just had one."""
        self._asked_at.append(asked_at)
        while len(self._asked_at) > 2 and asked_at - self._asked_at[1] > _RATE_SPAN_S:
            self._asked_at.popleft()
        self.follower.update(readings)
        if asked_at - self._drawn_at > _DRAW_S:
            self._drawn_at, span_s = asked_at, asked_at - self._asked_at[0]
            rate_hz = (len(self._asked_at) - 1) / span_s if span_s else 1 / self.rig.scope.frame_s
            recorded = len(self._loop.recorder or ()) if self._loop else 0
            snapshot = self.follower.snapshot(frame)
            self._workspace.publish(LiveState(snapshot, rate_hz, asked_at, recorded))

    def _open(self, rig: Rig) -> None:
        with self._workspace.busy(Task.CONNECT):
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
            with self._workspace.busy(Task.CLOSE, recorder.path.name):
                recorder.close(outcome, reason)
            self._workspace.note_saved(recorder.path, "recording")

    def _readdress(self, typed: Mapping[str, str] | None) -> None:
        addresses = {instrument: text.strip() for instrument, text in (typed or {}).items()}
        if addresses and addresses != self.state.addresses:
            rig = with_addresses(self.rig, addresses)
            self._change(rig=rig, text=dump_rig(rig), edited=True)

    def _change(self, **changes: Any) -> None:
        self.state = replace(self.state, **changes)
        self._workspace.publish(self.state)
