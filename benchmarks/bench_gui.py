"""The desktop application: the real window and session, drawn off screen where there is no display.

`python -m benchmarks.bench_gui` runs the one case that is too long for the suite: memory over
100,000 frames that are captured and recorded live.
"""

import itertools
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

import lifilab
from benchmarks.bench_chain import record
from benchmarks.harness import Result, best_times, run_python
from lifilab.bench.desktop.jobs import Jobs
from lifilab.bench.desktop.link import LinkRun
from lifilab.bench.desktop.remote import RemoteSession
from lifilab.bench.desktop.replay import Player
from lifilab.bench.desktop.session import Session
from lifilab.bench.desktop.simulated_receiver import SimulatedReceiver
from lifilab.bench.desktop.state import (
    LinkState,
    LiveState,
    ModelsState,
    Problem,
    ReplayState,
    SurveyState,
    Tracking,
    Used,
)
from lifilab.bench.desktop.station import Station
from lifilab.bench.desktop.survey import Surveyor
from lifilab.rig.files import dump_rig
from lifilab.support.registry import method_names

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


def training(app: Application) -> Iterator[Result]:
    """From the button to a model that follows the receiver, with its report and suggestions."""
    for across, up in ((3, 4), (4, 5), (10, 10)):
        count = _survey(app, across, up)
        app.rest(4 if count == 12 else 1)  # A survey by hand leaves the worker far longer to start.
        ours = app.answer(ModelsState, Session.train, ["calibrated"])
        app.send(Jobs.cancel)  # The held-out errors.

        def same_call() -> None:
            data = lifilab.load_data(app.latest(SurveyState).path)
            model = lifilab.make_estimator("calibrated", data.layout).fit_readings(data.readings)
            model.report()
            model.suggest(5)

        case = f"calibrated, {count} points" + (", the first model" if count == 12 else "")
        yield Result("Training", "GUI", case, ours, "Python", *best_times(same_call), 0.5)
        if count == 20:
            yield Result("Training", "GUI", case, ours, "a second", 1)


def live(app: Application) -> Iterator[Result]:
    app.window.turn_to("Live")
    app.send(SimulatedReceiver.walk, 0.5)
    app.send(Station.start_recording)
    app.answer(LiveState, Session.clear_trails)
    app.frame_times.clear()
    app.send(Session.train, method_names())
    cases = {"training every estimator": app.watch_drawing(lambda: _has_all(app))}
    yield _pause(app, "training and loading every estimator")
    app.send(Jobs.cancel)
    for case, tracking in (("", Tracking()), (", tracker and look-ahead", Tracking(True, 0.3))):
        app.answer(Tracking, Session.set_tracking, tracking)
        app.answer(LiveState, Session.clear_trails)
        app.rest(1)
        if tracking.smooth:
            yield _pause(app, "ticking Tracker and look-ahead")
        end = time.perf_counter() + 3
        drawing = app.watch_drawing(lambda end=end: time.perf_counter() > end)
        cases[f"running every estimator{case}"] = drawing
        del app.frame_times[:-1]
    for case, (between_s, stall_s) in cases.items():
        if case.startswith("running"):
            yield Result("Redraw", "GUI", f"recording, {case}", between_s, "30 a second", 1 / 30)
        yield Result("Longest stall", "GUI", f"recording, {case}", stall_s, "limit", 0.1)
    app.send(Session.set_tracking, Tracking())
    app.send(Station.disconnect)


def _pause(app: Application, case: str) -> Result:
    return Result(
        "Longest gap in capture", "GUI", case, max(np.diff(app.frame_times)), "limit", 0.1
    )


def linking(app: Application) -> Result:
    """The window's longest stall while the Link page draws a run."""
    app.window.turn_to("Link")
    app.send(Session.use_rig, "link-bench")
    app.answer(LinkState, LinkRun.start)
    turns: list[float] = []
    app.until(
        lambda: turns.append(time.perf_counter()) or app.latest(LinkState).update.records > 40
    )
    app.send(Station.disconnect)
    return Result("Longest stall", "GUI", "the Link page", max(np.diff(turns)), "limit", 0.1)


def replaying(app: Application, scratch: Path) -> Iterator[Result]:
    with lifilab.Bench() as bench:
        bench.scene.walk()
        frames = list(bench.frames(300, paced=False))
    app.window.turn_to("Replay")
    for count in (20_000, 1_000_000):
        path = record(scratch / f"{count}.h5", frames, count, "none")
        yield from _opening(app, path, count)
        if count == 20_000:
            yield _replay_memory(app, count)
            yield _exporting(app, path, count)


def _exporting(app: Application, path: Path, count: int) -> Result:
    tables = (path.with_suffix(f".{number}.csv") for number in itertools.count())
    ours = min(app.answer(Used, Session.export_readings, next(tables)) for _ in range(2))
    (theirs,) = best_times(lambda: lifilab.export_recording(path, next(tables)))
    return Result("Export to CSV", "GUI", f"{count:,} frames", ours, "Python", theirs, 0.5)


def _opening(app: Application, path: Path, count: int) -> Iterator[Result]:
    before_mb, case = app.megabytes(), f"{count:,} frames, every estimator"
    opening_s = app.answer(ReplayState, Player.open, path)
    rows = np.random.default_rng(0).integers(1, count, 30).tolist()
    slowest_s = max(app.answer(ReplayState, Player.seek, row) for row in rows)
    yield Result("Opening a recording", "GUI", case, opening_s, "a second", 1)
    yield Result("Scrubbing, slowest of 30", "GUI", case, slowest_s, "limit", 0.1)
    if count == 1_000_000:
        grown_mb, file_mb = max(app.megabytes() - before_mb, 0.1), path.stat().st_size / 1e6
        yield Result("Scrubbing, memory", "GUI", case, grown_mb, "the file", file_mb, 2, unit="MB")


def _replay_memory(app: Application, count: int) -> Result:
    app.answer(ReplayState, Player.seek, 0)
    app.send(Player.set_speed, 200)
    app.send(Player.play, True)
    app.until(lambda: app.latest(ReplayState).snapshot.frame.index > count // 10)
    early_mb = app.megabytes()
    app.until(lambda: not app.latest(ReplayState).playing)
    case = f"replaying {count:,} frames, every estimator"
    return Result(
        "Memory", "GUI", case, app.megabytes(), "after a tenth", early_mb, 0.95, unit="MB"
    )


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
    late_mb, case = app.megabytes(), f"recording {count:,} frames, every estimator"
    app.send(Station.disconnect)
    return Result("Memory", "GUI", case, late_mb, "after a tenth", early_mb, 0.95, unit="MB")


def _has_all(app: Application) -> bool:
    return len((app.latest(ModelsState) or ModelsState()).cards) == len(method_names())


def _measure(scratch: Path) -> list[Result]:
    _draw_somewhere()
    runs = [
        (run_python("-c", FIRST_FRAME, "gui", scratch), run_python("-c", ONE_PLOT)) for _ in "12"
    ]
    (our_s, peak), (their_s, _) = (min(side) for side in zip(*runs, strict=True))
    case = "start, first frame, exit"
    results = [Result("Start-up", "GUI", case, our_s, "one pyqtgraph plot", their_s, 0.5, peak)]
    with closing(Application(scratch)) as app:
        results += training(app)
        _survey(app)
        results += [*live(app), *replaying(app, scratch), live_memory(app, 2000), linking(app)]
    return results


def _survey(app: Application, across: int = 4, up: int = 5) -> int:
    app.send(Surveyor.close)
    app.send(Surveyor.follow_grid, across, up)
    app.send(Surveyor.run, True)
    app.until(lambda: len(app.latest(SurveyState).points) == across * up)
    return across * up


def _draw_somewhere() -> None:
    if sys.platform == "linux" and "DISPLAY" not in os.environ:
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
        os.environ.setdefault("QT_LOGGING_RULES", "default.warning=false")


def run(scratch: Path) -> Iterator[Result]:
    """In a new process, so that what other suites have loaded does not count as the window's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield from pool.submit(_measure, scratch).result()


def main() -> None:
    from benchmarks.__main__ import row

    _draw_somewhere()
    with tempfile.TemporaryDirectory() as scratch, closing(Application(Path(scratch))) as app:
        _survey(app)
        app.send(Session.train, method_names())
        app.until(lambda: _has_all(app))
        app.send(Jobs.cancel)
        print(f"| {' | '.join(row(live_memory(app, 100_000)))} |")


if __name__ == "__main__":
    main()
