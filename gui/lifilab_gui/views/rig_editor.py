"""A rig file's text, checked as it is typed."""

from PyQt5.QtGui import QFontDatabase
from PyQt5.QtWidgets import QDialog, QPlainTextEdit, QWidget

from lifilab.errors import LifilabError
from lifilab.rig.files import parse_rig
from lifilab_gui.widgets import Label, button, column, row


class RigEditor(QDialog):
    def __init__(self, parent: QWidget, text: str) -> None:
        super().__init__(parent)
        self.setWindowTitle("Edit the rig")
        self.text = QPlainTextEdit()
        self.text.setFont(QFontDatabase.systemFont(QFontDatabase.FixedFont))
        self.text.setLineWrapMode(QPlainTextEdit.NoWrap)
        self.verdict = Label(wrap=True)
        self.use = button("Use this rig", self.accept, main=True)
        buttons = row(None, button("Cancel", self.reject), self.use)
        self.setLayout(column(self.text, self.verdict, buttons))
        self.setContentsMargins(8, 8, 8, 8)
        self.resize(820, 600)
        self.text.textChanged.connect(self._check)
        self.text.setPlainText(text)

    def _check(self) -> None:
        try:
            rig = parse_rig(self.text.toPlainText())
        except LifilabError as error:
            self.verdict.say(str(error), "warning")
            self.use.setEnabled(False)
        else:
            self.verdict.say(f"{rig.name} is valid, with {len(rig.leds)} LEDs.", "good")
            self.use.setEnabled(True)
