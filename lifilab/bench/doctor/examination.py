"""Walks a bench and reports all that is wrong with it, rather than the first thing."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from lifilab.bench.doctor.light import Sample, judge_detector, judge_led
from lifilab.bench.doctor.report import Report
from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.lights import Lights, require_workable, rig_outputs
from lifilab.hardware.scope import Scope, open_scope
from lifilab.hardware.stage import GrblStage
from lifilab.hardware.traffic import SCOPE, STAGE, TrafficLog, modulator_label
from lifilab.rig.files import DEFAULT_RIG, load_rig
from lifilab.rig.instruments import SIMULATED, ModulatorSettings
from lifilab.rig.rig import Rig
from lifilab.sim.instruments import SimulatedInstruments
from lifilab.sim.playback import Playback
from lifilab.sim.scene import Scene
from lifilab.support.outputs import StrPath
from lifilab.support.progress import Progress, Step, silent

_RECORDS = 3
_SETTLE_S = 0.1
_GOOD_CLOCK = 1e-3


def examine(
    rig: StrPath | Rig = DEFAULT_RIG, traffic: TrafficLog | None = None, progress: Progress = silent
) -> Report:
    """Check every instrument, then light one LED at a time. A stage is not moved."""
    rig = load_rig(rig)
    require_workable(rig, rig_outputs(rig))
    with SimulatedInstruments(rig, Scene(rig)) as served, ExitStack() as opened:
        doctor = _Doctor(rig, served.rig, traffic, opened)
        scope = doctor.check_scope()
        for settings in served.rig.modulators:
            doctor.check_board(settings)
        doctor.check_stage()
        doctor.check_light(scope, progress)
    return doctor.report


def examine_traffic(path: StrPath, progress: Progress = silent) -> Report:
    """Examine the bench in a saved log. It is an error if the drivers now send other bytes."""
    with Playback(path) as playback:
        report = examine(playback.rig, progress=progress)
        try:
            playback.verify()
        except InstrumentError as error:
            report.add("error", "replay", str(error))
    return report


class _Doctor:
    def __init__(
        self, rig: Rig, served: Rig, traffic: TrafficLog | None, opened: ExitStack
    ) -> None:
        self.report = Report()
        self._rig, self._served, self._traffic, self._opened = rig, served, traffic, opened
        self._boards: list[Lights] = []

    def check_scope(self) -> Scope | None:
        with self._noting(SCOPE):
            scope = self._opened.enter_context(closing(open_scope(self._served, self._traffic)))
            record = scope.acquire()
            self.report.add(
                "ok",
                SCOPE,
                f"{scope.identity}; records of {record.duration_s * 1e3:.4g} ms at "
                f"{record.sample_rate_hz:,.0f} Sa/s",
            )
            return scope
        return None

    def check_board(self, settings: ModulatorSettings) -> None:
        """Each board gets its own `Lights`, so that a dead one does not hide the others."""
        subject = modulator_label(settings.name)
        wiring = self._rig.wiring()
        leds = [led for led in self._rig.leds if wiring.get(led.name, ("",))[0] == settings.name]
        alone = self._served.model_copy(update={"leds": tuple(leds), "modulators": (settings,)})
        with self._noting(subject):
            lights = Lights(alone, self._traffic)
            self._opened.callback(self._make_safe, subject, lights)
            board = lights.boards[settings.name]
            self.report.add("ok", subject, board.identity)
            self._check_clock(subject, board.clock_tolerance)
            if "reset=watchdog" in board.identity:
                self.report.add("warning", subject, "its watchdog restarted it; check its supply")
            if self._shares_the_light(subject, was_served=settings not in self._rig.modulators):
                self._boards.append(lights)

    def check_stage(self) -> None:
        if settings := self._served.stage:
            with self._noting(STAGE), closing(GrblStage(settings, self._traffic)) as stage:
                self.report.add("ok", STAGE, f"{stage.identity}; homing is on, and the travel fits")

    def check_light(self, scope: Scope | None, progress: Progress) -> None:
        wired = [name for lights in self._boards for name in lights.outputs]
        lamps = [name for name in self._rig.names if name not in self._rig.wiring()]
        seen = wired + lamps if scope else []
        if unchecked := [name for name in self._rig.names if name not in seen]:
            self.report.add("warning", "light", f"not checked, as above: {', '.join(unchecked)}")
        if not scope:
            return
        with self._noting("light"):
            turns = [(), *((name,) for name in wired), tuple(wired)]
            samples = {}
            for done, lit in enumerate(turns):
                progress(Step("lighting each LED", done, len(turns)))
                samples[lit] = self._sample(scope, lit)
            progress(Step("lighting each LED", len(turns), len(turns)))
            dark, together = samples[()], samples[tuple(wired)]
            alone = {name: samples[name,] for name in wired}
            for name in self._rig.names:
                if name in seen:
                    judge_led(self.report, self._rig, name, dark, alone, together)
            judge_detector(self.report, self._rig, dark, together)

    def _sample(self, scope: Scope, lit: tuple[str, ...]) -> Sample:
        for lights in self._boards:
            for name in lights.outputs:
                lights.set(name, on=name in lit)
        if not self._rig.simulated:
            time.sleep(_SETTLE_S)
        records = [scope.acquire() for _ in range(_RECORDS)]
        for lights in self._boards:
            lights.verify()
        return Sample.of(self._rig, records)

    def _check_clock(self, subject: str, tolerance: float) -> None:
        drift = f"it runs on its internal oscillator, so tones may be {tolerance:.0%} off"
        if tolerance > max(self._rig.clock_tolerance, _GOOD_CLOCK):
            advice = f"check its crystal, or raise the rig's clock_tolerance to {tolerance:g}"
            self.report.add("error", subject, f"{drift}; {advice}")
        elif tolerance > _GOOD_CLOCK and not self._rig.simulated:
            self.report.add("warning", subject, f"{drift}; check its crystal")

    def _shares_the_light(self, subject: str, was_served: bool) -> bool:
        if was_served and not self._rig.simulated:
            self.report.add("error", subject, f'its port is "{SIMULATED}", but the scope is real')
        elif self._rig.simulated and not was_served:
            self.report.add("warning", subject, "it is real, and the simulated scope cannot see it")
        return was_served == self._rig.simulated

    def _make_safe(self, subject: str, lights: Lights) -> None:
        with self._noting(subject):
            lights.close()

    @contextmanager
    def _noting(self, subject: str) -> Iterator[None]:
        try:
            yield
        except (InstrumentError, InputError) as error:
            self.report.add("error", subject, str(error).removeprefix(f"{subject}: "))
