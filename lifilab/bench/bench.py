"""The chain from LEDs to RSS, on real instruments or simulated ones."""

import itertools
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lifilab.bench.measurement import measure
from lifilab.core.frame import NO_POINT, Frame
from lifilab.core.waveform import Waveform
from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.lights import Lights
from lifilab.hardware.scope import open_scope
from lifilab.hardware.traffic import TrafficLog
from lifilab.optics.lambertian import UP
from lifilab.rig.files import DEFAULT_RIG, load_rig
from lifilab.rig.instruments import SIMULATED
from lifilab.rig.rig import Rig
from lifilab.sim.faults import Faults
from lifilab.sim.instruments import SimulatedInstruments
from lifilab.sim.scene import Scene
from lifilab.storage.recordings.recorder import Recorder
from lifilab.support.arrays import FloatArray
from lifilab.support.outputs import StrPath

log = logging.getLogger(__name__)

GIVE_UP_S = 300.0  # Longer than a scope takes to restart.
_LONGEST_PAUSE_S = 1.0


class Bench:
    """Opens a rig's instruments and lights its LEDs. Closing makes them safe before all else."""

    def __init__(
        self,
        rig: StrPath | Rig = DEFAULT_RIG,
        traffic: TrafficLog | None = None,
        faults: Faults | None = None,
        seed: int | None = None,
    ) -> None:
        self.rig = load_rig(rig)
        _require_runnable(self.rig)
        self.scene = Scene(self.rig, seed) if self.rig.simulated else None
        self.fault: str | None = None
        """Why the last frame was a gap."""
        with ExitStack() as opened:
            self._recorders = opened.enter_context(ExitStack())
            self.twins: SimulatedInstruments | None = None
            if self.scene:
                twins = SimulatedInstruments(self.rig, self.scene, faults=faults)
                self.twins = opened.enter_context(twins)
            self.served_rig = self.twins.rig if self.twins else self.rig
            self.scope = open_scope(self.served_rig, traffic)
            opened.callback(self.scope.close)
            self.lights = opened.enter_context(Lights(self.served_rig, traffic))
            self.lights.switch_all(True)
            self._opened = opened.pop_all()
        self._period_s = max(1 / self.rig.scope.frame_rate_hz, self.rig.scope.record_s)
        self._numbers = itertools.count()
        self._began = self._failing_since = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._opened.__exit__(*error)

    def close(self) -> None:
        self._opened.close()

    def instruments(self) -> dict[str, Any]:
        """Identities and settings, for a recording to keep."""
        scope = {"identity": self.scope.identity, **self.scope.settings()}
        return {"scope": scope, "modulators": self.lights.identities()}

    def record_to(
        self, path: StrPath, waveforms: str = "decimated", plan: str = "", resume: bool = False
    ) -> Recorder:
        """A recorder that ends with the bench, once the LEDs are safe."""
        if resume:
            return self._recorders.enter_context(Recorder.resume(path))
        recorder = Recorder.create(path, self.rig, self.instruments(), waveforms, plan)
        return self._recorders.enter_context(recorder)

    def capture(self, truth_m: ArrayLike | None = None, point: int = NO_POINT) -> Frame:
        """One frame. If an instrument fails it is a gap, and the next capture reconnects."""
        tones_hz, duties = self.lights.tones_hz, self.lights.duties
        time_s = self.scene.time_s if self.scene else time.monotonic() - self._began
        truth = self._truth(truth_m)
        waveform = self._acquire()
        if self.scene:
            self.scene.advance(self._period_s)
        heard = measure(self.rig, waveform, tones_hz)
        # A real bench knows only how the receiver was mounted, so a simulated tilt stays hidden.
        mounted = self.rig.receiver.axis
        return Frame(
            index=next(self._numbers),
            time_s=time_s,
            rss=heard.rss,
            frequency_hz=heard.frequency_hz,
            snr_db=heard.snr_db,
            flags=heard.flags,
            tone_hz=tones_hz,
            duty=duties,
            truth_m=truth,
            normal=np.full(3, np.nan) if mounted == UP else np.array(mounted),
            point=point,
            waveform=waveform,
        )

    def frames(
        self, count: int | None = None, paced: bool = True, truth_m: ArrayLike | None = None
    ) -> Iterator[Frame]:
        """`count` frames, or no end of them. Paced, they come no faster than the rig's rate."""
        due = time.monotonic()
        for _ in itertools.count() if count is None else range(count):
            if paced:
                time.sleep(max(due - time.monotonic(), 0))
                due = max(due, time.monotonic() - self._period_s) + self._period_s
            yield self.capture(truth_m)

    def wait(self, seconds: float) -> None:
        """Let the receiver settle. A simulated one takes no real time."""
        if self.scene:
            self.scene.advance(seconds)
        else:
            time.sleep(seconds)

    def _truth(self, given_m: ArrayLike | None) -> FloatArray:
        if given_m is not None:
            return np.append(given_m, self.rig.receiver.height_m)[:3]
        return self.scene.pose()[0] if self.scene else np.full(3, np.nan)

    def _acquire(self) -> Waveform | None:
        try:
            waveform = self.scope.acquire()
            self.lights.verify()  # Afterwards, to vouch for the light during the record.
        except InstrumentError as error:
            self._note_fault(error)
            return None
        if self.fault:
            log.warning("The instruments answer again")
        self.fault = None
        return waveform

    def _note_fault(self, error: InstrumentError) -> None:
        if not self.fault:
            log.warning("%s; marking a gap and reconnecting", error)
            self._failing_since = time.monotonic()
        self.fault = str(error)
        failing_s = time.monotonic() - self._failing_since
        if failing_s > GIVE_UP_S:
            raise InstrumentError(f"no frame for {GIVE_UP_S:g} s: {error}") from error
        time.sleep(min(failing_s, _LONGEST_PAUSE_S))


def _require_runnable(rig: Rig) -> None:
    if rig.vcsel:
        raise InputError(f"{rig.name} has lasers, not LEDs: it serves studies only")
    ports = {f"modulator {board.name}": board.port for board in rig.modulators}
    for device, port in (ports | {"the stage": rig.stage and rig.stage.port}).items():
        if port == SIMULATED and not rig.simulated:
            raise InputError(f'{rig.name}: the scope is real, so {device} needs a port, not "sim"')
