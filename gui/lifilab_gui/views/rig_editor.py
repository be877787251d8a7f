"""Dialogs that check a rig as it is changed, and the one that edits its text."""

from collections.abc import Callable

from PyQt5.QtGui import QFontDatabase
from PyQt5.QtWidgets import QDialog, QPlainTextEdit, QWidget

from lifilab.errors import LifilabError
from lifilab.rig.files import parse_rig
from lifilab.rig.rig import Rig
from lifilab_gui.widgets import Label, button, column, row


class RigDialog(QDialog):
    """Its main button is enabled while the rig is valid, and closes it if `use` returns True."""

    def __init__(self, parent: QWidget | None, title: str, use: Callable[[], bool]) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.verdict = Label(wrap=True)
        self.use = button("Use this rig", lambda: self.accept() if use() else None, main=True)

    def lay_out(self, body: QWidget) -> None:
        buttons = row(None, button("Cancel", self.reject), self.use)
        self.setLayout(column(body, self.verdict, buttons))
        self.setContentsMargins(8, 8, 8, 8)

    def check(self, make_rig: Callable[[], Rig]) -> None:
        """Say that the rig is valid, or what is wrong with it."""
        try:
            rig = make_rig()
        except LifilabError as error:
            self.verdict.say(str(error), "warning")
            self.use.setEnabled(False)
        else:
            self.verdict.say(f"{rig.name} is valid, with {len(rig.leds)} LEDs.", "good")
            self.use.setEnabled(True)


class RigEditor(RigDialog):
    """A rig file's `text`, checked as it is typed."""

    def __init__(self, parent: QWidget | None, text: str) -> None:
        super().__init__(parent, "Edit the rig", lambda: True)
        self.text = QPlainTextEdit()
        self.text.setFont(QFontDatabase.systemFont(QFontDatabase.FixedFont))
        self.text.setLineWrapMode(QPlainTextEdit.NoWrap)
        self.lay_out(self.text)
        self.resize(820, 600)
        self.text.textChanged.connect(lambda: self.check(self._rig))
        self.text.setPlainText(text)

    def _rig(self) -> Rig:
        return parse_rig(self.text.toPlainText())
