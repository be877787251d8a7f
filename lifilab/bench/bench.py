"""The chain from LEDs to RSS."""

import itertools
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lifilab.bench.measurement import StreamMeter, column_waves, measure, with_height
from lifilab.bench.recorder import BenchRecorder
from lifilab.bench.surroundings import Surroundings, open_surroundings, require_runnable
from lifilab.core.frame import NO_POINT, Frame, unknown_vector
from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.imu import SerialImu
from lifilab.hardware.lights import Lights
from lifilab.hardware.source import Capture, Source, open_source
from lifilab.hardware.stage import GrblStage
from lifilab.hardware.traffic import TrafficLog
from lifilab.optics.lambertian import UP
from lifilab.rig.files import DEFAULT_RIG, load_rig
from lifilab.rig.rig import Rig
from lifilab.sim.faults import Faults
from lifilab.storage.recordings.columns import Columns
from lifilab.support.arrays import FloatArray
from lifilab.support.outputs import StrPath

log = logging.getLogger(__name__)

GIVE_UP_S = 300.0  # Longer than a scope takes to restart.
_LONGEST_PAUSE_S = 1.0  # Between tries to reconnect.
_INSTANT_S = 1e-6  # Keeps a gap's time after that of the frame before it.


class Bench:
    """Opens a rig's instruments and lights its LEDs. Closing makes them safe before all else.

    By default the rig decides where samples, time and truth come from, and `faults` and `seed` act
    on what it simulates. A `source` or `surroundings` of your own replaces the rig's, and stays
    yours to close.

    `rig` is the loaded `Rig`, and `lights` sets its LEDs. `scope` is the `Scope` that is read or,
    where there is none, the `source`. `scene` is the simulated room and `twins` are the simulated
    instruments, or None. `fault` says why the last frame was a gap, and `due` is the
    `time.monotonic()` at which a paced run takes its next.
    """

    def __init__(
        self,
        rig: StrPath | Rig = DEFAULT_RIG,
        traffic: TrafficLog | None = None,
        faults: Faults | None = None,
        seed: int | None = None,
        *,
        source: Source | None = None,
        surroundings: Surroundings | None = None,
    ) -> None:
        self.rig = load_rig(rig)
        require_runnable(self.rig)
        with ExitStack() as opened:
            self._recorders = opened.enter_context(ExitStack())
            around = surroundings or opened.enter_context(open_surroundings(self.rig, faults, seed))
            self._served_rig, self.clock, self.truth = around.rig, around.clock, around.truth
            self.scene, self.twins = around.scene, around.twins
            self.source = source or opened.enter_context(closing(open_source(around.rig, traffic)))
            self.imu: SerialImu | None = None
            if around.rig.imu:
                self.imu = opened.enter_context(closing(SerialImu(around.rig.imu, self.clock)))
            self.lights = opened.enter_context(Lights(around.rig, traffic))
            self.lights.switch_all(True)
            self._opened = opened.pop_all()
        self.scope: Any = getattr(self.source, "scope", self.source)
        self.fault: str | None = None
        self.due = self._failing_since = time.monotonic()
        self._numbers = itertools.count()
        self._conditions: object = None
        self._latest_s = -np.inf
        self._meter: StreamMeter | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._opened.__exit__(*error)

    def close(self) -> None:
        """Make the LEDs safe, let go of the instruments, and finish any recordings."""
        self._opened.close()

    @cached_property
    def stage(self) -> GrblStage:
        """The rig's stage, which is opened and homed when it is first asked for."""
        if self._served_rig.stage is None:
            raise InputError(f"{self.rig.name} has no [stage]")
        with ExitStack() as homing:
            stage = homing.enter_context(closing(GrblStage(self._served_rig.stage)))
            stage.home()
            self._opened.push(homing.pop_all())
        return stage

    def instruments(self) -> dict[str, Any]:
        """Identities and settings, for a recording to keep."""
        scope = {"identity": self.source.identity, **self.source.settings()}
        scope["continuous"] = self.source.continuous
        return {"scope": scope, "modulators": self.lights.identities()}

    def record_to(
        self,
        path: StrPath,
        waveforms: str = "decimated",
        plan: str = "",
        resume: bool = False,
        extra_columns: Columns | None = None,
    ) -> BenchRecorder:
        """A recorder that ends with the bench, once the LEDs are safe.

        `waveforms` is "decimated", "raw" or "none", and `plan` is any text to keep with the run.
        With `resume`, it carries on with an existing recording, which keeps its own settings.
        """
        if resume:
            return self._recorders.enter_context(BenchRecorder.resume(path))
        return self._recorders.enter_context(
            BenchRecorder.create(path, self.rig, self.instruments(), waveforms, plan, extra_columns)
        )

    def capture(self, truth_m: ArrayLike | None = None, point: int = NO_POINT) -> Frame:
        """One frame, taken where the receiver is known to rest if `truth_m` (x, y[, z]) is given.

        If an instrument fails the frame is a gap, and the next capture reconnects.
        """
        period_s, now_s = self.source.period_s, time.monotonic()
        # Frames that are taken early, as in a survey, must not delay the paced ones after them.
        self.due = min(max(self.due, now_s - period_s), now_s) + period_s
        given_m = None if truth_m is None else with_height(self.rig, truth_m)
        self._follow_changes(given_m)
        tones_hz, duties = self._tones_hz.copy(), self._duties.copy()
        capture = self._read()
        if self._meter and capture.waveforms:
            heard = self._meter.measure(capture.waveforms)
        else:
            heard = measure(self.rig, capture.waveforms, tones_hz, capture.rss)
        if given_m is None:
            given_m = self.truth.position_m(capture.time_s + capture.drift_s)
        if self.imu and not capture.is_gap:
            self.imu.drift_s = capture.drift_s
        # A real bench knows only how the receiver was mounted, so a simulated tilt stays hidden.
        mounted = self.rig.receiver.axis
        return Frame(
            index=next(self._numbers),
            time_s=capture.time_s,
            unix_time_s=capture.unix_time_s,
            **heard._asdict(),
            tone_hz=tones_hz,
            duty=duties,
            truth_m=given_m,
            normal=unknown_vector() if mounted == UP else np.array(mounted),
            point=point,
            waveforms=capture.waveforms,
            imu=self.imu.read() if self.imu else None,
        )

    def frames(
        self, count: int | None = None, paced: bool = True, truth_m: ArrayLike | None = None
    ) -> Iterator[Frame]:
        """`count` frames, or no end of them. Paced, they come no faster than the rig's rate.

        `truth_m` is where the receiver rests, as for `capture`.
        """
        self.due = time.monotonic()
        for _ in itertools.count() if count is None else range(count):
            if paced:
                time.sleep(max(self.due - time.monotonic(), 0))
            yield self.capture(truth_m)

    def wait(self, seconds: float) -> None:
        """Let the receiver settle. The next frame is of the light after that."""
        self.clock.wait(seconds)
        self.source.discard()

    def _follow_changes(self, position_m: FloatArray | None) -> None:
        """Samples from before a change of the LEDs, or of the receiver's place, are of no use."""
        outputs = self.lights.outputs
        conditions = outputs, None if position_m is None else position_m.tolist()
        if conditions != self._conditions:
            self._conditions = conditions
            self._tones_hz, self._duties = column_waves(self.rig, outputs)
            if self.source.continuous:
                self._meter = StreamMeter(self.rig, self._tones_hz)
                with suppress(InstrumentError):  # It mends a fault that no frame has seen yet.
                    self.lights.verify()
            self.source.discard()

    def _read(self) -> Capture:
        # A stream counts its own time, which may run ahead of the clock or behind it.
        self._latest_s = max(self.clock.time_s, self._latest_s + _INSTANT_S)
        gap = Capture(self._latest_s, time.time())
        try:
            capture = self.source.read(self.clock)
            gap, self._latest_s = capture._replace(waveforms=(), rss=None), capture.time_s
            self.lights.verify()  # Afterwards, to vouch for the light during the record.
        except InstrumentError as error:
            self.source.discard()
            self._note_fault(error)
            return gap
        if self.fault:
            log.warning("The instruments answer again")
        self.fault = None
        return capture

    def _note_fault(self, error: InstrumentError) -> None:
        if not self.fault:
            log.warning("%s; marking a gap and reconnecting", error)
            self._failing_since = time.monotonic()
        self.fault = str(error)
        failing_s = time.monotonic() - self._failing_since
        if failing_s > GIVE_UP_S:
            raise InstrumentError(f"no frame for {GIVE_UP_S:g} s: {error}") from error
        time.sleep(min(failing_s, _LONGEST_PAUSE_S))
