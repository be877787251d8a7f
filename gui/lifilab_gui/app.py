"""Starting and ending the application."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from lifilab.bench.desktop.connection import on_end_signals
from lifilab.bench.desktop.remote import RemoteSession
from lifilab.errors import LifilabError

if TYPE_CHECKING:
    from PyQt5.QtWidgets import QApplication

DEBIAN_PACKAGES = (
    "libgl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon-x11-0 libxcb-icccm4 "
    "libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-shape0 "
    "libxcb-xfixes0 libxcb-xinerama0 libxcb-xkb1 fonts-dejavu-core"
)
_WARM_UP_MS = 3000  # The worker starts once the window and the bench have.
_NO_DISPLAY = (
    "there is no display to open the window on; run it from a desktop or through `ssh -X`, "
    "or try `lifilab demo -o demo`, which needs none"
)
_NO_LIBRARY = "Qt cannot start ({}). On Debian or Ubuntu, run: sudo apt install " + DEBIAN_PACKAGES


def run(rig: str | None = None, recording: Path | None = None) -> None:
    """Show the window until it is closed. With no `rig`, the one used last is opened."""
    remote = RemoteSession()  # First, so that it loads while Qt does.
    try:
        app = _start_qt()
        from PyQt5.QtCore import QSettings, QTimer
        from pyqtgraph.util.garbage_collector import GarbageCollector

        from lifilab.bench.desktop.session import Session
        from lifilab_gui import theme
        from lifilab_gui.window import MainWindow

        theme.apply(app)
        # Qt's objects must not be collected by the thread that listens to the session.
        _collector = GarbageCollector()
        settings = QSettings(
            QSettings.Format.IniFormat, QSettings.Scope.UserScope, "lifilab", "gui"
        )
        window = MainWindow(remote, settings, rig, recording)
        QTimer.singleShot(_WARM_UP_MS, lambda: remote.send(Session.warm_up))
        # Without a hook of ours, PyQt aborts the process on any exception in a slot.
        sys.excepthook = lambda _kind, error, _trace: window.report_fault(error)
        on_end_signals(lambda: QTimer.singleShot(0, app.quit))
        window.show()
        app.exec()
        window.close()
    finally:
        remote.close()
    if remote.process.exitcode:  # It has said why.
        sys.exit(1)


def _start_qt() -> "QApplication":
    try:
        from PyQt5.QtCore import Qt, QtMsgType, qInstallMessageHandler
        from PyQt5.QtWidgets import QApplication
    except ImportError as error:
        raise LifilabError(_NO_LIBRARY.format(error)) from error
    said: list[str] = []

    def listen(kind: QtMsgType, _context: object, text: str | None) -> None:
        said.append(text or "")
        if kind == QtMsgType.QtFatalMsg:  # Qt aborts once this returns.
            no_display = any("connect to display" in line for line in said)
            cause = _NO_DISPLAY if no_display else _NO_LIBRARY.format(said[0].splitlines()[0])
            print(f"lifilab: error: {cause}", file=sys.stderr, flush=True)
            os._exit(1)

    QApplication.setAttribute(Qt.ApplicationAttribute.AA_EnableHighDpiScaling)
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_UseHighDpiPixmaps)
    QApplication.setHighDpiScaleFactorRoundingPolicy(
        Qt.HighDpiScaleFactorRoundingPolicy.PassThrough
    )
    qInstallMessageHandler(listen)
    app = QApplication(["lifilab", "-name", "lifilab"])
    qInstallMessageHandler(None)
    return app
