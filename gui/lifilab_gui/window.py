"""The main window: the pages, what to do next, the signals and the menus."""

import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PyQt5.QtCore import QSettings, QSize, Qt
from PyQt5.QtGui import QCloseEvent
from PyQt5.QtWidgets import (
    QAction,
    QMainWindow,
    QMenu,
    QMenuBar,
    QSplitter,
    QStackedWidget,
    QTabBar,
)

from lifilab.bench.desktop.connection import Hangup
from lifilab.bench.desktop.models import Models
from lifilab.bench.desktop.remote import RemoteSession
from lifilab.bench.desktop.replay import Player
from lifilab.bench.desktop.session import Session
from lifilab.bench.desktop.state import BenchState, LiveState, Problem, ReplayState, Used
from lifilab.rig.files import DEFAULT_RIG
from lifilab_gui.files import Files
from lifilab_gui.guide import describe_problem
from lifilab_gui.hub import Hub
from lifilab_gui.views.banners import Guide, ProblemBanner
from lifilab_gui.views.connect import ConnectPage
from lifilab_gui.views.lifi import LifiPage
from lifilab_gui.views.link import LinkPage
from lifilab_gui.views.live import LivePage
from lifilab_gui.views.page import Page, load_model
from lifilab_gui.views.replay import ReplayPage
from lifilab_gui.views.signals import Signals
from lifilab_gui.views.status import Status
from lifilab_gui.views.survey import SurveyPage
from lifilab_gui.views.train import TrainPage
from lifilab_gui.widgets import panel, row, split

_USUAL_SIZE = QSize(1440, 860)
_SIGNALS_S = 0.06  # The three plots cost more to draw than the map, and the eye follows them less.
_SESSION_LOST = "The bench's process has ended. What was stored is safe. Restart lifilab."


class MainWindow(QMainWindow):
    """Opens `rig`, or else the one used last, and shows any `recording` on the Replay page."""

    def __init__(
        self,
        remote: RemoteSession,
        settings: QSettings,
        rig: str | None = None,
        recording: Path | None = None,
    ) -> None:
        super().__init__()
        self._settings = settings
        self.files = Files(self, settings)
        self.hub = Hub(remote, self)
        self.send = remote.send
        self.send(Session.set_folder, self.files.data_folder)
        if recording:
            self.send(Player.open, recording)
        edited_text = None if rig else settings.value("edited_rig", "", str)
        self.send(Session.start, rig or settings.value("rig", DEFAULT_RIG, str), edited_text)
        self.setWindowTitle("lifilab")
        self._add_pages()
        self._add_menus()
        self.setStatusBar(status := Status(self.hub))
        self.status = status
        self._restore_layout()
        self.hub.watch(Problem, lambda problem: self.problem.say(describe_problem(problem)))
        self.hub.watch(Hangup, lambda _: self.problem.say(_SESSION_LOST))
        self.hub.watch(BenchState, self._show_bench)
        self.hub.watch(LiveState, lambda _: self._draw_signals(False), self.signals, _SIGNALS_S)
        self.hub.watch(ReplayState, lambda _: self._draw_signals(True), self.signals)
        self.hub.listen(Used, self._remember)
        self.tabs.currentChanged.connect(lambda _: self._show_page())
        self.turn_to("Replay" if recording else "Connect")
        self._show_page()

    def turn_to(self, title: str) -> None:
        self.tabs.setCurrentIndex([page.title for page in self.pages].index(title))

    def report_fault(self, error: BaseException) -> None:
        """Show an error in the window's own code."""
        traceback.print_exception(error)
        self.problem.say(f"Something went wrong in the window: {error!r}")

    def closeEvent(self, event: QCloseEvent | None) -> None:
        self.hub.timer.stop()
        self._settings.setValue("geometry", self.saveGeometry())
        self._settings.setValue("signals", self.signals_wanted.isChecked())
        for splitter in self.findChildren(QSplitter):
            self._settings.setValue(f"splitters/{splitter.objectName()}", splitter.saveState())
        self._settings.sync()

    def _add_pages(self) -> None:
        self.connect_page = ConnectPage(self.hub, self.files)
        self.survey_page = SurveyPage(self.hub, self.files)
        self.train_page = TrainPage(self.hub, self.files)
        self.live_page = LivePage(self.hub, self.files)
        self.replay_page = ReplayPage(self.hub, self.files)
        self.link_page = LinkPage(self.hub, self.files)
        self.lifi_page = LifiPage(self.hub, self.files)
        steps = [self.connect_page, self.survey_page, self.train_page, self.live_page]
        self.pages: list[Page] = [*steps, self.replay_page, self.link_page, self.lifi_page]
        self.tabs, self._stack = QTabBar(), QStackedWidget()
        self.tabs.setObjectName("steps")
        self.tabs.setDrawBase(False)
        self.tabs.setExpanding(False)
        self.tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        for number, page in enumerate(self.pages, 1):
            self.tabs.addTab(f"{number}  {page.title}" if page in steps else page.title)
            self._stack.addWidget(page)
            page.sends_to.connect(self.turn_to)
        self.guide = Guide(self.hub, self.turn_to)
        self.problem = ProblemBanner()
        self.signals = Signals()
        panes = split("signals", self._stack, self.signals, 0.76)
        centre = panel(row(self.tabs, None), self.guide, self.problem, panes)
        centre.setContentsMargins(8, 0, 8, 0)
        self.setCentralWidget(centre)

    def _add_menus(self) -> None:
        self.setMenuBar(bar := QMenuBar())
        file, view, self.recent = QMenu("&File", bar), QMenu("&View", bar), QMenu("Re&cent", bar)
        bar.addMenu(file)
        bar.addMenu(view)
        for title, text, act, key in (
            ("Connect", "New &rig…", self.connect_page.new_rig, "Ctrl+R"),
            ("Connect", "Open ri&g…", self.connect_page.open_rig, "Ctrl+G"),
            ("Survey", "&New survey…", self.survey_page.new_survey, "Ctrl+N"),
            ("Survey", "Open &survey…", self.survey_page.open_survey, "Ctrl+Shift+O"),
            ("Train", "Load &model…", partial(load_model, self.hub, self.files), "Ctrl+L"),
            ("Replay", "&Open recording or table…", self.replay_page.open_recording, "Ctrl+O"),
        ):
            file.addAction(text, partial(self._do_on, title, act), key)
        file.addMenu(self.recent)
        self.recent.aboutToShow.connect(self._list_recent)
        file.addSeparator()
        file.addAction("Data &folder…", self._choose_data_folder)
        file.addAction("Save &picture…", self._save_picture, "Ctrl+P")
        file.addAction("&Quit", self._quit, "Ctrl+Q")
        for number, page in enumerate(self.pages, 1):
            view.addAction(page.title, partial(self.turn_to, page.title), f"Ctrl+{number}")
        view.addSeparator()
        self.signals_wanted = QAction("&Signals", view)
        self.signals_wanted.setCheckable(True)
        self.signals_wanted.setShortcut("F9")
        self.signals_wanted.triggered.connect(lambda _: self._show_page())
        view.addAction(self.signals_wanted)

    def _restore_layout(self) -> None:
        settings = self._settings
        self.signals_wanted.setChecked(settings.value("signals", True, bool))
        if not self.restoreGeometry(settings.value("geometry", b"")):
            screen = self.screen()
            self.resize(screen.availableSize().boundedTo(_USUAL_SIZE) if screen else _USUAL_SIZE)
            if self.size() != _USUAL_SIZE:
                self.setWindowState(Qt.WindowState.WindowMaximized)
        for splitter in self.findChildren(QSplitter):
            splitter.restoreState(settings.value(f"splitters/{splitter.objectName()}", b""))

    @property
    def _page(self) -> Page:
        return self.pages[self.tabs.currentIndex()]

    def _show_page(self) -> None:
        page = self._page
        self._stack.setCurrentWidget(page)
        page.setFocus()
        self.problem.hide()
        self.guide.show_for(page.title, page.hint)
        self.signals.setVisible(page.shows_signals and self.signals_wanted.isChecked())
        self._draw_signals(page is self.replay_page)

    def _draw_signals(self, replayed: bool) -> None:
        if replayed != (self._page is self.replay_page):
            return
        bench, live = self.hub.latest(BenchState), self.hub.latest(LiveState)
        if replayed and (replay := self.hub.latest(ReplayState)):
            self.signals.draw(replay.snapshot, "From the file")
        elif not replayed and live and bench and bench.connected:
            self.signals.draw(live.snapshot, "From the bench")
        else:
            self.signals.clear("Nothing is open" if replayed else "Not connected")

    def _show_bench(self, bench: BenchState) -> None:
        self.setWindowTitle(f"{bench.rig.name} – lifilab")
        self._settings.setValue("rig", bench.source)
        self._settings.setValue("edited_rig", bench.text if bench.edited else "")
        self._draw_signals(False)

    def _do_on(self, title: str, act: Callable[[], object]) -> None:
        self.turn_to(title)
        act()

    def _remember(self, used: Used) -> None:
        if used.kind:
            self.files.remember(used.kind, used.path)

    def _list_recent(self) -> None:
        openers: dict[str, tuple[str, Callable[[Path], None]]] = {
            "rig": ("Connect", lambda path: self.send(Session.use_rig, str(path))),
            "survey": ("Survey", lambda path: self.send(Session.open_survey, path)),
            "model": ("Train", lambda path: self.send(Models.load, path)),
            "recording": ("Replay", lambda path: self.send(Player.open, path)),
        }
        self.recent.clear()
        for kind, path in self.files.recent():
            title, opener = openers[kind]
            text = f"{kind.capitalize()}: {path}".replace("&", "&&")
            self.recent.addAction(text, partial(self._do_on, title, partial(opener, path)))

    def _choose_data_folder(self) -> None:
        self.send(Session.set_folder, self.files.choose_data_folder())

    def _save_picture(self) -> None:
        self._page.save_image(self)

    def _quit(self) -> None:
        self.close()
