"""Brings the session's states to the views."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from PyQt5.QtCore import QObject, Qt, QTimer
from PyQt5.QtWidgets import QWidget

from lifilab.bench.desktop.remote import RemoteSession

State = TypeVar("State")
_POLL_MS = 8
READABLE_S = 0.25  # Text that changes more often than this cannot be read.


@dataclass
class _Watcher:
    kind: type
    draw: Callable[[Any], object]
    view: QWidget | None
    rest_s: float
    drawn: object = None
    due: float = 0.0


class Hub(QObject):
    """Views give commands through `send`, and `watch` for the states that they draw."""

    def __init__(self, remote: RemoteSession, parent: QObject) -> None:
        super().__init__(parent)
        self.send = remote.send
        self._remote = remote
        self._states: dict[type, Any] = {}
        self._watchers: list[_Watcher] = []
        self._listeners: list[tuple[type, Callable[[Any], object]]] = []
        self.timer = QTimer(self)
        self.timer.setTimerType(Qt.TimerType.PreciseTimer)
        self.timer.timeout.connect(self._poll)
        self.timer.start(_POLL_MS)

    def watch(
        self,
        kind: type[State],
        draw: Callable[[State], object],
        view: QWidget | None = None,
        rest_s: float = 0.0,
    ) -> None:
        """Call `draw` with the newest state, while `view` shows, and at most every `rest_s`."""
        self._watchers.append(_Watcher(kind, draw, view, rest_s))

    def listen(self, kind: type[State], hear: Callable[[State], object]) -> None:
        """Call `hear` with every state of that kind, even those that are never drawn."""
        self._listeners.append((kind, hear))

    def latest(self, kind: type[State]) -> State | None:
        """The newest state of that kind, if one has come."""
        return self._states.get(kind)

    def current(self, kind: type[State]) -> State:
        """`latest`, for a kind whose defaults say how things stand before any has come."""
        return self._states.get(kind) or kind()

    def _poll(self) -> None:
        for state in self._remote.take_states():
            self._states[type(state)] = state
            for kind, hear in self._listeners:
                if kind is type(state):
                    hear(state)
        now = time.monotonic()
        for watcher in self._watchers:
            state = self._states.get(watcher.kind)
            if state is watcher.drawn or now < watcher.due:
                continue
            if watcher.view is None or watcher.view.isVisible():
                watcher.drawn, watcher.due = state, now + watcher.rest_s
                watcher.draw(state)
