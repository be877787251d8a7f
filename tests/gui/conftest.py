import gc
import time

import pytest

from lifilab.bench.desktop.remote import RemoteSession
from lifilab.bench.desktop.session import Session
from lifilab.bench.desktop.state import BenchState, Problem

PATIENCE_S = 120  # A first run compiles kernels, perhaps on a busy machine.


class Driven:
    """A session in this process, with the states that it has published."""

    def __init__(self, folder):
        self.states, self.history = {}, []
        self.session = Session(self.keep)
        self.session.set_folder(folder)
        self.session.start()

    def keep(self, state):
        self.states[type(state)] = state
        self.history.append(state)

    def __getitem__(self, kind):
        return self.states[kind]

    def problem_of(self, command, *arguments):
        self.states.pop(Problem, None)
        self.session.execute(command, *arguments)
        return self.states[Problem].text

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, self.states.get(Problem)
            time.sleep(self.session.idle_s())
            self.session.tick()

    def capture(self, frames):
        for _ in range(frames):
            self.session.station.tick()


@pytest.fixture
def driven(tmp_path):
    driven = Driven(tmp_path)
    with driven.session:
        yield driven


@pytest.fixture
def wait(qtbot):
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_S * 1000)


@pytest.fixture
def open_window(qtbot, wait, tmp_path):
    """Opens the real window on a real session, with settings and files of the test's own."""
    from PyQt5.QtCore import QSettings

    from lifilab_gui.window import MainWindow

    remotes = []

    def open_it(**options):
        settings = QSettings(str(tmp_path / "settings.ini"), QSettings.IniFormat)
        settings.setValue("data_folder", str(tmp_path / "data"))
        remotes.append(RemoteSession())
        window = MainWindow(remotes[-1], settings, **options)
        window.remote = remotes[-1]
        qtbot.addWidget(window)
        window.show()
        window.activateWindow()
        wait(lambda: window.isActiveWindow() and window.hub.latest(BenchState))
        return window

    gc.disable()  # As the application does: see lifilab_gui.app.
    yield open_it
    for remote in remotes:
        remote.close()
    gc.enable()


@pytest.fixture
def choose(monkeypatch):
    """Sets what the next file dialogs answer."""

    def answer(path):
        for dialog in ("to_open", "to_save"):
            monkeypatch.setattr(f"lifilab_gui.files.Files.{dialog}", lambda *_: path)
        return path

    return answer
