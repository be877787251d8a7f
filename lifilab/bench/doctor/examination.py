"""Walks a bench and reports all that is wrong with it, rather than the first thing."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import numpy as np
from numpy.typing import ArrayLike

from lifilab.bench.campaigns.movers import Ask, ask_at_terminal
from lifilab.bench.doctor.imu import judge_imu
from lifilab.bench.doctor.leads import SUBJECT as LEADS
from lifilab.bench.doctor.leads import judge_leads
from lifilab.bench.doctor.light import Observation, judge_detector, judge_led, observations_of
from lifilab.bench.doctor.report import Report
from lifilab.bench.doctor.stream import judge_shared_gain, judge_stream, read_whole
from lifilab.bench.measurement import with_height
from lifilab.bench.surroundings import Surroundings, open_surroundings
from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.imu import SerialImu
from lifilab.hardware.lights import Lights, require_workable, rig_outputs
from lifilab.hardware.source import Source, open_source
from lifilab.hardware.stage import GrblStage, spelled
from lifilab.hardware.streams.sources import Stream
from lifilab.hardware.traffic import IMU, SCOPE, STAGE, TrafficLog, modulator_label
from lifilab.positioning.estimator import Estimator
from lifilab.rig.files import DEFAULT_RIG, load_rig
from lifilab.rig.instruments import SIMULATED, ModulatorSettings
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray
from lifilab.support.outputs import StrPath
from lifilab.support.progress import Progress, Step, silent

_RECORDS = 3  # For each setting of the LEDs, so that a median can drop a spoiled one.
_SETTLE_S = 0.1
_GOOD_CLOCK = 1e-3  # Any crystal is within this, and no internal oscillator is.
_IMU_LISTEN_S = 0.5


def examine(
    rig: StrPath | Rig = DEFAULT_RIG,
    traffic: TrafficLog | None = None,
    progress: Progress = silent,
    *,
    model: Estimator | None = None,
    at: Sequence[ArrayLike] = (),
    ask: Ask = ask_at_terminal,
) -> Report:
    """Check every instrument, then light one LED at a time. A stage is not moved.

    Swapped leads are looked for if there is a `model` of this bench, or known places (x, y[, z])
    in `at`. One place is where the receiver is. For several, `ask` has a person take it to each.
    """
    rig = load_rig(rig)
    require_workable(rig, rig_outputs(rig))
    model = model and model.for_rig(rig)
    places_m = [with_height(rig, place) for place in at]
    with open_surroundings(rig) as around, ExitStack() as opened:
        doctor = _Doctor(rig, around, traffic, opened)
        if places_m:
            around.truth.place(places_m[0])
        source = doctor.check_source()
        for settings in around.rig.modulators:
            doctor.check_board(settings)
        doctor.check_stage()
        doctor.check_imu()
        if doctor.check_light(source, progress) and source and (model or places_m):
            doctor.check_leads(source, model, places_m, ask)
    return doctor.report


def examine_traffic(path: StrPath, progress: Progress = silent) -> Report:
    """Examine the bench in a saved log. It is an error if the drivers now send other bytes."""
    from lifilab.sim.playback import Playback  # A real bench starts sooner without the simulator.

    with Playback(path) as playback:
        report = examine(playback.rig, progress=progress)
        try:
            playback.verify()
        except InstrumentError as error:
            report.add("error", "replay", str(error))
    return report


class _Doctor:
    def __init__(
        self, rig: Rig, around: Surroundings, traffic: TrafficLog | None, opened: ExitStack
    ) -> None:
        self.report = Report()
        self._rig, self._around, self._traffic, self._opened = rig, around, traffic, opened
        self._served, self._clock = around.rig, around.clock
        self._boards: list[Lights] = []
        self._signal_of = {led.name: led.signal_name for led in rig.leds}

    def check_source(self) -> Source | None:
        with self._noting(SCOPE):
            source = self._opened.enter_context(closing(open_source(self._served, self._traffic)))
            facts = "".join(
                f"; {record.duration_s * 1e3:.4g} ms a frame at {record.sample_rate_hz:,.0f} Sa/s"
                for record in source.read(self._clock).waveforms[:1]
            )
            self.report.add("ok", SCOPE, source.identity + facts)
            return source
        return None

    def check_board(self, settings: ModulatorSettings) -> None:
        """Each board gets its own `Lights`, so that a dead one does not hide the others."""
        subject = modulator_label(settings.name)
        wiring = self._rig.wiring()
        leds = [led for led in self._rig.leds if wiring.get(led.name, ("",))[0] == settings.name]
        alone = self._served.model_copy(update={"leds": tuple(leds), "modulators": (settings,)})
        with self._noting(subject):
            _require_served(settings.port)
            lights = Lights(alone, self._traffic)
            self._opened.callback(self._make_safe, subject, lights)
            board = lights.boards[settings.name]
            self.report.add("ok", subject, board.identity)
            self._check_clock(subject, board.clock_tolerance)
            if "reset=watchdog" in board.identity:
                self.report.add("warning", subject, "its watchdog restarted it; check its supply")
            if self._rig.simulated and settings in self._rig.modulators:
                self.report.add(
                    "warning", subject, "it is real, and the simulated scope cannot see it"
                )
            else:
                self._boards.append(lights)

    def check_stage(self) -> None:
        if settings := self._served.stage:
            with self._noting(STAGE):
                _require_served(settings.port)
                with closing(GrblStage(settings, self._traffic)) as stage:
                    self.report.add("ok", STAGE, f"{stage.identity}; the travel fits")
                    if stage.advice:
                        self.report.add("warning", STAGE, stage.advice)

    def check_imu(self) -> None:
        if (settings := self._served.imu) is None:
            return
        with self._noting(IMU):
            _require_served(settings.port)
            with closing(SerialImu(settings, self._clock)) as imu:
                self._clock.wait(_IMU_LISTEN_S)
                if samples := imu.read():
                    judge_imu(self.report, samples)

    def check_light(self, source: Source | None, progress: Progress) -> bool:
        """LEDs that share a signal are lit and judged together. True if all the light is sound."""
        rig, errors = self._rig, self.report.count("error")
        wired = rig.wiring()
        reached = [name for lights in self._boards for name in lights.outputs]
        lost = {self._signal_of[name] for name in wired.keys() - reached} if source else rig.signals
        if unchecked := [signal for signal in rig.signals if signal in lost]:
            self.report.add("warning", "light", f"not checked, as above: {', '.join(unchecked)}")
        if not source:
            return False
        lamps = {signal for name, signal in self._signal_of.items() if name not in wired}
        in_turn = dict.fromkeys(self._signal_of[name] for name in reached)
        switched = [signal for signal in in_turn if signal not in lamps]
        with self._noting("light"):
            if isinstance(source, Stream):
                self._light(rig.signals)
                judge_stream(self.report, rig, source, self._clock)
            turns = [[], *([signal] for signal in switched), list(rig.signals)]
            dark, *singly, together = self._observe_each(source, turns, progress)
            self._judge_light(lost, dark, dict(zip(switched, singly, strict=True)), together)
        return not lost and self.report.count("error") == errors

    def check_leads(
        self, source: Source, model: Estimator | None, places_m: list[FloatArray], ask: Ask
    ) -> None:
        with self._noting(LEADS):
            observed = [] if len(places_m) > 1 else [self._observe(source)]
            for place_m in places_m[len(observed) :]:
                prompt = f"Put the receiver at {spelled(place_m)} m, stand clear and press Enter: "
                if not self._rig.simulated and ask(prompt) is None:
                    raise InputError("there is nobody at the terminal to move the receiver")
                self._around.truth.place(place_m)
                observed.append(self._observe(source))
            rss = np.array([np.concatenate([one.rss for one in each]) for each in observed])
            judge_leads(self.report, self._rig, rss, places_m, model)

    def _light(self, signals: Collection[str]) -> None:
        """Switch on the LEDs of just these signals."""
        for lights in self._boards:
            for name in lights.outputs:
                lights.set(name, on=self._signal_of[name] in signals)

    def _observe_each(
        self, source: Source, turns: list[list[str]], progress: Progress
    ) -> list[list[Observation]]:
        """What each detector sees, with the signals of each turn lit."""
        observed = []
        for done, signals in enumerate(turns):
            progress(Step("lighting each LED", done, len(turns)))
            self._light(signals)
            observed.append(self._observe(source))
        progress(Step("lighting each LED", len(turns), len(turns)))
        return observed

    def _judge_light(
        self,
        lost: Collection[str],
        dark: list[Observation],
        alone: dict[str, list[Observation]],
        together: list[Observation],
    ) -> None:
        """Each signal is judged at the detector where it is brightest."""
        rig = self._rig
        judge_shared_gain(self.report, rig, alone, together)
        brightest = np.nan_to_num([seen.rss for seen in together]).argmax(axis=0)
        for signal, detector in zip(rig.signals, brightest, strict=True):
            if signal not in lost:
                there = {lit: seen[detector] for lit, seen in alone.items()}
                judge_led(self.report, rig, signal, dark[detector], there, together[detector])
        subjects = [f"detector {detector.name}" for detector in rig.detectors] or ["detector"]
        for judged in zip(subjects, dark, together, strict=True):
            judge_detector(self.report, rig, *judged)

    def _observe(self, source: Source) -> list[Observation]:
        self._clock.wait(_SETTLE_S)
        source.discard()
        captures = [read_whole(source, self._clock) for _ in range(_RECORDS)]
        for lights in self._boards:
            lights.verify()
        return observations_of(self._rig, captures)

    def _check_clock(self, subject: str, tolerance: float) -> None:
        drift = f"it runs on its internal oscillator, so tones may be {tolerance:.0%} off"
        if tolerance > max(self._rig.clock_tolerance, _GOOD_CLOCK):
            advice = f"check its crystal, or raise the rig's clock_tolerance to {tolerance:g}"
            self.report.add("error", subject, f"{drift}; {advice}")
        elif tolerance > _GOOD_CLOCK and not self._rig.simulated:
            self.report.add("warning", subject, f"{drift}; check its crystal")

    def _make_safe(self, subject: str, lights: Lights) -> None:
        with self._noting(subject):
            lights.close()

    @contextmanager
    def _noting(self, subject: str) -> Iterator[None]:
        try:
            yield
        except (InstrumentError, InputError) as error:
            self.report.add("error", subject, str(error).removeprefix(f"{subject}: "))


def _require_served(port: str) -> None:
    if port == SIMULATED:
        raise InputError(f'its port is "{SIMULATED}", but the scope is real')
