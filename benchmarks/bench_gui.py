"""The desktop application: the real window and session, drawn off screen where there is no display.

`python -m benchmarks.bench_gui` runs the one case that is too long for the suite: memory over
100,000 frames that are captured and recorded live.
"""

import itertools
import os
import queue
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import psutil

import lifilab
from benchmarks.bench_chain import record
from benchmarks.harness import Result, best_times, run_python
from lifilab.bench.desktop.connection import Child, Hangup, Pipe, on_end_signals
from lifilab.bench.desktop.jobs import Jobs
from lifilab.bench.desktop.lifi import BenchLifi
from lifilab.bench.desktop.link import LinkRun
from lifilab.bench.desktop.models import Models
from lifilab.bench.desktop.remote import RemoteSession
from lifilab.bench.desktop.replay import Player
from lifilab.bench.desktop.session import Session
from lifilab.bench.desktop.simulated_receiver import SimulatedReceiver
from lifilab.bench.desktop.state import (
    BenchState,
    JobState,
    LifiState,
    LinkState,
    LiveState,
    ModelCard,
    ModelsState,
    Problem,
    ReplayFile,
    ReplayState,
    SurveyState,
    Tracking,
    Used,
)
from lifilab.bench.desktop.station import Station
from lifilab.bench.desktop.survey import Surveyor
from lifilab.bench.link import link_rig, run_link
from lifilab.core.readings import Readings
from lifilab.rig.files import dump_rig
from lifilab.rig.rig import Rig
from lifilab.sim.scene import Scene
from lifilab.storage import write_table
from lifilab.support.registry import method_names

NOTICED_S = 0.1  # A user notices a longer pause.
PATIENCE_S = 300
FIRST_FRAME = """
import sys
from PyQt5.QtCore import QSettings
from lifilab.bench.desktop.state import LiveState
from lifilab.cli.main import main
import lifilab_gui.app as app

start_qt = app._start_qt
def start_and_close_on_a_frame():
    qt = start_qt()
    from lifilab_gui.window import MainWindow
    QSettings.setPath(QSettings.IniFormat, QSettings.UserScope, folder)
    def show(window):
        window.hub.watch(LiveState, lambda _: window.close())
        window.setVisible(True)
    MainWindow.show = show
    return qt
app._start_qt = start_and_close_on_a_frame
folder = sys.argv.pop()
main()
"""
ONE_PLOT = """
import lifilab, pyqtgraph
with lifilab.Bench() as bench:
    plot = pyqtgraph.plot(bench.capture().waveform.volts())
    pyqtgraph.mkQApp().processEvents()
"""


class Application:
    def __init__(self, scratch: Path) -> None:
        from PyQt5.QtCore import QSettings
        from PyQt5.QtWidgets import QApplication
        from pyqtgraph.util.garbage_collector import GarbageCollector

        from lifilab_gui import theme
        from lifilab_gui.window import MainWindow

        self._remote = RemoteSession()
        self.send = self._remote.send
        self._qt = QApplication([])
        theme.apply(self._qt)
        self._collector = GarbageCollector()
        settings = QSettings(str(scratch / "settings.ini"), QSettings.IniFormat)
        settings.setValue("data_folder", str(scratch))
        self.window = MainWindow(self._remote, settings)
        self.window.showNormal()
        self.window.resize(1366, 768)
        self.latest = self.window.hub.latest
        self.frame_times: list[float] = []
        self.window.hub.listen(LiveState, lambda live: self.frame_times.append(live.asked_at))
        self.until(lambda: self.latest(LiveState))
        self.send(Session.warm_up)

    @property
    def cards(self) -> tuple[ModelCard, ...]:
        return self.window.hub.current(ModelsState).cards

    def close(self) -> None:
        self.window.close()
        self._remote.close()

    def until(self, condition: Callable[[], object]) -> float:
        """Run the event loop, and return the seconds that it took."""
        from PyQt5.QtCore import QEventLoop

        start = time.perf_counter()
        while not condition():
            if (problem := self.latest(Problem)) and problem.text:
                raise RuntimeError(problem.text)
            if self.latest(Hangup) or time.perf_counter() - start > PATIENCE_S:
                raise RuntimeError("the session does not answer")
            self._qt.processEvents(QEventLoop.WaitForMoreEvents)
        return time.perf_counter() - start

    def answer(self, kind: type, command: Callable[..., None], *arguments: object) -> float:
        """The seconds from a command to the next state of that kind."""
        before = self.latest(kind)
        self.send(command, *arguments)
        return self.until(lambda: self.latest(kind) is not before)

    def rest(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        self.until(lambda: time.perf_counter() > end)

    def gap(self, case: str) -> Result:
        """The longest wait between two frames since `frame_times` was last cleared."""
        self.rest(0.3)
        gap_s = np.diff(self.frame_times).max()
        del self.frame_times[:-1]
        return Result("Longest gap in capture", "GUI", case, gap_s, "limit", NOTICED_S)

    def use_rig(self, rig: Rig) -> None:
        self.send(Session.use_rig, "", dump_rig(rig))
        self.until(lambda: (bench := self.latest(BenchState)).rig == rig and bench.connected)
        self.rest(0.3)

    def megabytes(self) -> float:
        """Resident, in the window's process and the session's together."""
        processes = (psutil.Process(), psutil.Process(self._remote.process.pid))
        return sum(process.memory_info().rss for process in processes) / 1e6

    def watch_drawing(self, condition: Callable[[], object]) -> tuple[float, float]:
        """The mean time between paints of the live map, and the event loop's longest stall."""
        room, paints, turns = self.window.live_page.map, [], []
        paint = room.paintEvent
        room.paintEvent = lambda event: (paint(event), paints.append(time.perf_counter()))[0]
        seconds = self.until(lambda: turns.append(time.perf_counter()) or condition())
        room.paintEvent = paint
        return seconds / len(paints), float(np.diff(turns).max())


def starting(scratch: Path) -> Result:
    runs = [
        (run_python("-c", FIRST_FRAME, "gui", scratch), run_python("-c", ONE_PLOT)) for _ in "12"
    ]
    (our_s, peak), (their_s, _) = (min(side) for side in zip(*runs, strict=True))
    case = "start, first frame, exit"
    return Result("Start-up", "GUI", case, our_s, "one pyqtgraph plot", their_s, 0.5, peak)


def training(app: Application, scratch: Path) -> Iterator[Result]:
    """From the button to a model that follows the receiver, with its report and suggestions."""
    rig = app.latest(BenchState).rig
    _train(app, None)  # The worker has then started, as it has by the end of a survey by hand.
    for count, table in ((20, None), (200, _table(scratch / "survey.csv", rig, 200))):
        ours = _train(app, table)

        def same_call(table: Path | None = table) -> None:
            data = lifilab.load_data(table or app.latest(SurveyState).path, rig)
            model = lifilab.make_estimator("calibrated", data.layout).fit_readings(data.readings)
            model.report()
            model.suggest(5)

        case = f"calibrated, {count} points"
        yield Result("Training", "GUI", case, ours, "Python", *best_times(same_call), 0.5)
        yield Result("Training", "GUI", case, ours, "a second", 1)


def _train(app: Application, data: Path | None) -> float:
    seconds = app.answer(ModelsState, Session.train, ["calibrated"], data)
    app.until(lambda: app.cards[0].held_out and not app.latest(JobState).work)
    return seconds


def live(app: Application) -> Iterator[Result]:
    app.window.turn_to("Live")
    app.send(SimulatedReceiver.walk, 0.5)
    app.send(Station.start_recording)
    app.until(lambda: app.latest(LiveState).recorded)
    app.frame_times.clear()
    app.send(Session.train, method_names())
    _, stall_s = app.watch_drawing(lambda: len(app.cards) == len(method_names()))
    case = "recording, training every method"
    yield app.gap(case)
    yield Result("Longest stall", "GUI", case, stall_s, "limit", NOTICED_S)
    app.send(Jobs.cancel)  # The cross-validation.
    for name, tracking in (("", Tracking()), (", tracker and look-ahead", Tracking(True, 0.3))):
        app.answer(Tracking, Session.set_tracking, tracking)
        end, case = time.perf_counter() + 2, f"recording, running every method{name}"
        between_s, stall_s = app.watch_drawing(lambda end=end: time.perf_counter() > end)
        yield Result("Redraw", "GUI", case, between_s, "30 a second", 1 / 30)
        yield Result("Longest stall", "GUI", case, stall_s, "limit", NOTICED_S)
        yield app.gap(case)
    app.send(Session.set_tracking, Tracking())
    app.send(Station.disconnect)


def replaying(app: Application, scratch: Path) -> Iterator[Result]:
    with lifilab.Bench() as bench:
        bench.scene.walk()
        frames = list(bench.frames(100, paced=False))
    app.window.turn_to("Replay")
    for count in (10_000, 100_000):
        path = record(scratch / f"{count}.h5", frames, count, "none")
        yield from _scrubbing(app, path, f"a recording of {count:,} frames")
        yield _exporting(app, path, count)
        yield from _scrubbing(app, path.with_suffix(".0.csv"), f"a table of {count:,} rows")
    yield _replay_memory(app, scratch / "10000.h5")


def _scrubbing(app: Application, path: Path, name: str) -> Iterator[Result]:
    case = f"{name}, every method"
    yield Result("Opening", "GUI", case, app.answer(ReplayState, Player.open, path), "a second", 1)
    slowest_s = 0.0
    for row in np.random.default_rng(0).integers(1, app.latest(ReplayFile).frames, 15).tolist():
        app.send(Player.seek, row)
        seconds = app.until(lambda row=row: app.latest(ReplayState).snapshot.frame.index == row)
        slowest_s = max(slowest_s, seconds)
    yield Result("Scrubbing, slowest of 15", "GUI", case, slowest_s, "limit", NOTICED_S)
    trails_s = app.until(lambda: app.latest(ReplayState).settled)
    yield Result("Trails after a jump", "GUI", case, trails_s, "a second", 1)


def _exporting(app: Application, path: Path, count: int) -> Result:
    tables = (path.with_suffix(f".{number}.csv") for number in itertools.count())
    ours = min(app.answer(Used, Session.export_readings, next(tables)) for _ in range(2))
    (theirs,) = best_times(lambda: lifilab.export_recording(path, next(tables)))
    return Result("Export to CSV", "GUI", f"{count:,} frames", ours, "Python", theirs, 0.5)


def _replay_memory(app: Application, path: Path) -> Result:
    for card in app.cards[1:]:
        app.send(Models.remove, card.label)
    app.until(lambda: len(app.cards) == 1)
    app.answer(ReplayFile, Player.open, path)
    app.until(lambda: app.latest(ReplayState).snapshot.frame.index == 0)
    count = app.latest(ReplayFile).frames
    app.send(Player.set_speed, 200)
    app.send(Player.play, True)
    app.until(lambda: app.latest(ReplayState).snapshot.frame.index > count // 10)
    early_mb = app.megabytes()
    app.until(lambda: not app.latest(ReplayState).playing)
    app.send(Player.close)
    case = f"replaying {count:,} frames, calibrated"
    return Result(
        "Memory", "GUI", case, app.megabytes(), "after a tenth", early_mb, 0.95, unit="MB"
    )


def loading(app: Application, scratch: Path) -> Iterator[Result]:
    """A model from a file, and then its tracker, on a small rig and on a larger one."""
    cell = lifilab.load_rig()
    detectors = [
        {"name": f"D{n}", "channel": n + 1, "axis": (0.4 * np.cos(angle), 0.4 * np.sin(angle), 1)}
        for n, angle in enumerate(np.radians([0, 120, 240]).tolist())
    ]
    larger = lifilab.load_rig("lab-room").with_changes(detectors=detectors, imu={})
    app.window.turn_to("Live")
    for rig, case in ((cell, "4 LEDs"), (larger, "6 LEDs, 3 detectors and an IMU")):
        model = lifilab.make_estimator("calibrated", rig.layout())
        lifilab.save_model(model.fit_readings(_readings(rig, 20)), path := scratch / f"{case}.h5")
        app.send(Models.hide_all)
        app.use_rig(rig)
        app.frame_times.clear()
        ours = app.answer(ModelsState, Models.load, path)
        yield Result("Loading a model", "GUI", case, ours, "a second", 1)
        yield app.gap(f"loading a model, {case}")
        app.answer(Tracking, Session.set_tracking, Tracking(True))
        yield app.gap(f"ticking Tracker, {case}")
        app.send(Session.set_tracking, Tracking())
    app.send(Models.hide_all)


def precoding(app: Application) -> Result:
    app.window.turn_to("LiFi")
    app.use_rig(lifilab.load_rig())
    app.frame_times.clear()
    app.send(BenchLifi.play)
    app.until(lambda: app.latest(LifiState).bits_per_s)
    return app.gap("starting the LiFi page")


def linking(app: Application) -> Iterator[Result]:
    """From Start to the results of the first records, beside a script that draws nothing."""
    app.window.turn_to("Link")
    app.use_rig(rig := lifilab.load_rig("link-bench"))
    for count in (5, 50):

        def script(count: int = count) -> None:
            with lifilab.Bench(link_rig(rig)) as bench, closing(run_link(bench)) as updates:
                list(itertools.islice(updates, count))

        turns: list[float] = []

        def is_done(count: int = count, turns: list[float] = turns) -> bool:
            turns.append(time.perf_counter())
            link = app.window.hub.current(LinkState)
            return link.running and link.update.records >= count

        app.send(Station.connect)
        app.send(LinkRun.start)
        ours, case = app.until(is_done), f"{count} records of DCO-OFDM"
        app.send(Station.disconnect)
        app.until(lambda: not app.latest(BenchState).connected)
        yield Result("Link page", "GUI", case, ours, "Python", *best_times(script), 0.5)
    yield Result("Longest stall", "GUI", "the Link page", max(np.diff(turns)), "limit", NOTICED_S)


def live_memory(app: Application, count: int) -> Result:
    """Short records at high tones lift the rig's limit on the frame rate."""
    rig = lifilab.load_rig()
    tones_hz = (15_200, 11_700, 18_700, 8250)
    leds = [led.model_dump() | {"tone_hz": hz} for led, hz in zip(rig.leds, tones_hz, strict=True)]
    quick = rig.with_changes(leds=leds, scope={"record_s": 5e-4, "frame_rate_hz": 2000})
    app.send(Session.use_rig, "quick", dump_rig(quick))
    app.window.turn_to("Live")
    app.send(SimulatedReceiver.walk, 0.5)
    app.send(Station.start_recording)
    app.until(lambda: app.latest(LiveState).snapshot.frame.tone_hz[0] == tones_hz[0])
    app.until(lambda: app.latest(LiveState).recorded > count // 10)
    early_mb = app.megabytes()
    app.until(lambda: app.latest(LiveState).recorded > count)
    late_mb, case = app.megabytes(), f"recording {count:,} frames, every method"
    app.send(Station.disconnect)
    return Result("Memory", "GUI", case, late_mb, "after a tenth", early_mb, 0.95, unit="MB")


def _readings(rig: Rig, count: int) -> Readings:
    places_m = np.random.default_rng(0).uniform(*rig.room.area_m, (count, 2))
    places_m = np.column_stack([places_m, np.full(count, rig.receiver.height_m)])
    return Readings(rig.columns, Scene(rig).noisy_rss(places_m), None, places_m)


def _table(path: Path, rig: Rig, count: int) -> Path:
    readings = _readings(rig, count)
    values = np.hstack([readings.positions_m, readings.rss]).T
    write_table(path, dict(zip((*"xyz", *rig.columns), values, strict=True)))
    return path


def _survey(app: Application) -> None:
    app.send(Surveyor.run, True)
    app.until(lambda: not len(app.latest(SurveyState).pending_m))


def _measure(scratch: Path) -> Iterator[Result]:
    _draw_somewhere()
    yield starting(scratch)
    with closing(Application(scratch)) as app:
        _survey(app)
        yield from training(app, scratch)
        yield from live(app)
        yield from replaying(app, scratch)
        yield from loading(app, scratch)
        yield precoding(app)
        yield from linking(app)


def _serve(scratch: Path, connection: Connection) -> None:
    """If this process ends, however it does, the session and its worker end too."""
    on_end_signals(lambda: os._exit(1))
    pipe = Pipe(connection, lambda _: os._exit(1))  # The only message is the parent's hangup.
    for result in _measure(scratch):
        pipe.send(result)


def _draw_somewhere() -> None:
    if sys.platform == "linux" and "DISPLAY" not in os.environ:
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
        os.environ.setdefault("QT_LOGGING_RULES", "default.warning=false")


def run(scratch: Path) -> Iterator[Result]:
    """In a new process, so that what other suites have loaded does not count as the window's."""
    results: queue.SimpleQueue[Result | Hangup] = queue.SimpleQueue()
    child = Child(partial(_serve, scratch), results.put)
    try:
        while not isinstance(result := results.get(), Hangup):
            yield result
        child.process.join()
    finally:
        child.kill()
    if child.process.exitcode:
        raise RuntimeError("the suite's window failed")


def main() -> None:
    from benchmarks.__main__ import row

    _draw_somewhere()
    with tempfile.TemporaryDirectory() as scratch, closing(Application(Path(scratch))) as app:
        _survey(app)
        app.send(Session.train, method_names())
        app.until(lambda: len(app.cards) == len(method_names()))
        app.send(Jobs.cancel)
        print(f"| {' | '.join(row(live_memory(app, 100_000)))} |")


if __name__ == "__main__":
    main()
