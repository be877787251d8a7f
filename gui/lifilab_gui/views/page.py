"""What the window's pages share."""

from PyQt5.QtCore import QBuffer, Qt, pyqtSignal
from PyQt5.QtWidgets import QAbstractButton, QFrame, QScrollArea, QShortcut, QWidget

from lifilab.bench.desktop.models import Models
from lifilab.bench.desktop.session import Session
from lifilab_gui.files import IMAGES, MODELS, Files
from lifilab_gui.hub import Hub
from lifilab_gui.widgets import column, split


def load_model(hub: Hub, files: Files) -> None:
    """Ask for a model's file, and add it to the list."""
    if path := files.to_open("Load a model", MODELS):
        hub.send(Models.load, path)


class Page(QWidget):
    """A tab. It emits `sends_to` with a page's title, to have the window turn there.

    A page that is not one of the four steps has a `hint`, which stands in for the next step.
    """

    sends_to = pyqtSignal(str)
    title: str
    hint = ""
    shows_signals = True

    def __init__(self, hub: Hub, files: Files) -> None:
        super().__init__()
        self.hub = hub
        self.send = hub.send
        self.files = files
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)

    def lay_out(self, controls: QWidget, view: QWidget, controls_share: float = 0.42) -> None:
        """Controls on the left, which scroll on a screen too small for them."""
        scroller = QScrollArea()
        scroller.setFrameShape(QFrame.NoFrame)
        scroller.setWidgetResizable(True)
        scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        scroller.setWidget(controls)
        controls.setContentsMargins(0, 0, 4, 0)
        scroller.setMinimumWidth(controls.minimumSizeHint().width())
        self.setLayout(column(split(self.title, scroller, view, controls_share)))

    def bind(self, key: str, target: QAbstractButton, repeats: bool = False) -> None:
        """While this page is shown, `key` presses `target`."""
        shortcut = QShortcut(key, self)
        shortcut.setAutoRepeat(repeats)
        shortcut.activated.connect(lambda: self._press(target))
        target.setToolTip(f"{target.toolTip()} ({key})".strip())

    def save_image(self, subject: QWidget) -> None:
        if path := self.files.to_save("Save a picture", IMAGES, "lifilab.png"):
            encoded = QBuffer()
            subject.grab().save(encoded, "PNG")
            self.send(Session.save_picture, path, encoded.data().data())

    def _press(self, target: QAbstractButton) -> None:
        self.setFocus()  # Which commits a number that is still being typed.
        target.click()
