"""The lines above a page: what to do next, and what went wrong."""

from collections.abc import Callable

from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QFrame, QHBoxLayout, QPushButton

from lifilab.bench.desktop.state import BenchState, Busy, ModelsState, SurveyState
from lifilab_gui.guide import advise
from lifilab_gui.hub import Hub
from lifilab_gui.widgets import Label, button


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
    def __init__(self, hub: Hub, turn_to: Callable[[str], None]) -> None:
        super().__init__("guide", button("Next", lambda: turn_to(self._next), main=True))
        self._hub = hub
        self._page = self._next = self._hint = ""
        for kind in (BenchState, Busy, SurveyState, ModelsState):
            hub.watch(kind, lambda _: self.show_for(self._page, self._hint))

    def show_for(self, page: str, hint: str) -> None:
        """A page that is not one of the steps brings its own `hint`."""
        self._page, self._hint = page, hint
        latest = self._hub.latest
        survey, models = latest(SurveyState) or SurveyState(), latest(ModelsState) or ModelsState()
        advice = advise(latest(BenchState), survey, models, latest(Busy) != Busy())
        self._next = advice.page
        self.text.setText(hint or (advice.there if page == advice.page else advice.elsewhere))
        self.action.setText(f"Go to {advice.page}")
        self.action.setVisible(not hint and page != advice.page)


class ProblemBanner(_Banner):
    def __init__(self) -> None:
        super().__init__("problem", button("Dismiss", lambda: self.hide()))
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.hide()

    def say(self, text: str) -> None:
        self.text.setText(text)
        self.setVisible(bool(text))
