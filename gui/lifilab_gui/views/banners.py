"""The lines above a page: what to do next, and what went wrong."""

import math
import time
from collections.abc import Callable

from PyQt5.QtCore import Qt, QTimer
from PyQt5.QtWidgets import QFrame, QHBoxLayout, QPushButton

from lifilab.bench.desktop import state
from lifilab.bench.desktop.state import Task
from lifilab_gui.guide import COMPILING, Advice, advise
from lifilab_gui.hub import Hub
from lifilab_gui.widgets import Label, button

_REFRESH_MS = 100
_WARNING_S = 10.0
_BETWEEN_KERNELS_S = 1.5  # The notice of compiling stays through a pause as long as this.
_MAKES_A_MODEL = (Task.READ, Task.TRAIN, Task.LOAD)


class _Banner(QFrame):
    def __init__(self, name: str, action: QPushButton) -> None:
        super().__init__()
        self.setObjectName(name)
        self.text = Label(wrap=True)
        self.text.setMinimumHeight(action.sizeHint().height() + 2)
        self.action = action
        layout = QHBoxLayout(self)
        layout.setContentsMargins(10, 3, 4, 3)
        layout.addWidget(self.text, 1)
        layout.addWidget(action)


class Guide(_Banner):
    """Says what to do next. A warning, or the notice that lifilab is compiling, comes first."""

    def __init__(self, hub: Hub, turn_to: Callable[[str], None]) -> None:
        super().__init__("guide", button("Next", lambda: turn_to(self._next), main=True))
        self._hub = hub
        self._page = self._next = self._hint = self._warning = ""
        self._warning_until = self._compiling_until = 0.0
        hub.listen(state.LoggedWarning, self._warn)
        timer = QTimer(self)
        timer.timeout.connect(self._refresh)
        timer.start(_REFRESH_MS)

    def show_for(self, page: str, hint: str) -> None:
        """A page that is not one of the steps brings its own `hint`."""
        self._page, self._hint = page, hint
        self._refresh()

    def _warn(self, warning: state.LoggedWarning) -> None:
        self._warning, self._warning_until = warning.text, time.monotonic() + _WARNING_S

    def _refresh(self) -> None:
        advice, now = self._advice(), time.monotonic()
        self._next, is_there = advice.page, self._page == advice.page
        ends_at = min(self._compiling_until, now + _BETWEEN_KERNELS_S)
        self._compiling_until = math.inf if self._waits_for_compiler() else ends_at
        if now < self._warning_until:
            self.text.say(self._warning, "warning")
        elif now < self._compiling_until:
            self.text.say(COMPILING, "good")
        else:
            self.text.say(self._hint or (advice.there if is_there else advice.elsewhere))
        self.action.setText(f"Go to {advice.page}")
        self.action.setVisible(not (self._hint or is_there))

    def _advice(self) -> Advice:
        latest, current = self._hub.latest, self._hub.current
        works = current(state.JobState).work, current(state.Loading).work
        return advise(
            latest(state.BenchState),
            current(state.SurveyState),
            current(state.ModelsState),
            busy=latest(state.Busy) != state.Busy(),
            training=any(work and work.task in _MAKES_A_MODEL for work in works),
        )

    def _waits_for_compiler(self) -> bool:
        """The worker also compiles ahead of need, which holds nobody up."""
        job = self._hub.current(state.JobState)
        return self._hub.current(state.Compiling).active or bool(job.compiling and job.work)


class ProblemBanner(_Banner):
    """Shows an error until it is mended or dismissed, or the page is turned."""

    def __init__(self) -> None:
        super().__init__("problem", button("Dismiss", lambda: self.hide()))
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.hide()

    def say(self, text: str) -> None:
        self.text.setText(text)
        self.setVisible(bool(text))
