"""Several models' positions side by side: on the map, and in a table that is its key."""

from collections.abc import Sequence

import pyqtgraph as pg
from PyQt5.QtCore import QObject
from PyQt5.QtWidgets import QWidget

from lifilab.bench.session_state import ModelCard, ModelsState, Picture, Track, Tracking
from lifilab_gui import files, theme
from lifilab_gui.hub import Hub
from lifilab_gui.table import Table
from lifilab_gui.views.room_map import RoomMap, place
from lifilab_gui.widgets import Label, button, centimetres, check_box, choice, group, panel, row

_LOOK_AHEAD_MS = (100, 200, 300, 400, 500)
_KEY = "+: the true position.  Outline: the 95% ellipse.  Hollow marker: the look-ahead."


class Tracks(QObject):
    def __init__(self, hub: Hub, dialogs: files.Files, room: RoomMap) -> None:
        super().__init__(room)
        self._session = hub.session
        self._files = dialogs
        self._room = room
        self._cards: tuple[ModelCard, ...] = ()
        self.drawings: dict[str, _Drawing] = {}
        self._truth_trail = room.add_line(theme.FAINT, 2)
        self.table = Table("Model", "Error", "Mean", "r95", "x, y (m)")
        self.table.setToolTip("Error now, its mean since the last reset, and the 95% radius, in cm")
        self.table.ticked.connect(
            lambda place, shown: hub.session.models.show(self._cards[place].label, shown)
        )
        self.smooth = check_box("Kalman tracker", lambda _: self._set(), "Smooths, and coasts")
        ahead = [(f"{ms} ms ahead", ms / 1e3) for ms in _LOOK_AHEAD_MS]
        self.ahead = choice([("No look-ahead", None), *ahead], self._set)
        self.load = button("Load model…", self.load_model)
        hub.watch(ModelsState, self._show_models)
        hub.watch(Tracking, self._show_tracking)

    def controls(self, *more: QWidget) -> QWidget:
        buttons = row(self.load, *more)
        return group("Models (errors in cm)", self.table, row(self.smooth, self.ahead), buttons)

    def view(self) -> QWidget:
        return panel(self._room, Label(_KEY, "muted", wrap=True))

    def load_model(self) -> None:
        if path := self._files.to_open("Load a model", files.MODELS):
            self._session.models.load(path)

    def draw(self, picture: Picture) -> None:
        place(self._truth_trail, picture.truth_trail_m)
        tracks = {track.label: track for track in picture.tracks}
        for label, drawing in self.drawings.items():
            drawing.draw(tracks.get(label))

    def tabulate(self, tracks: Sequence[Track]) -> None:
        found = {track.label: _cells(track) for track in tracks}
        rows = [[card.label, *found.get(card.label, [""] * 4)] for card in self._cards]
        self.table.fill(rows, [card.shown for card in self._cards])

    def _set(self) -> None:
        self._session.set_tracking(Tracking(self.smooth.isChecked(), self.ahead.currentData()))

    def _show_tracking(self, tracking: Tracking) -> None:
        self.smooth.setChecked(tracking.smooth)
        self.ahead.setCurrentIndex(max(0, self.ahead.findData(tracking.ahead_s)))

    def _show_models(self, models: ModelsState) -> None:
        self._cards = models.cards
        for drawing in self.drawings.values():
            for item in drawing.items:
                self._room.removeItem(item)
        self.drawings = {card.label: _Drawing(self._room, card.style) for card in models.cards}
        self.tabulate([])
        self.table.mark([theme.icon(card.style) for card in models.cards])


class _Drawing:
    def __init__(self, room: RoomMap, style: int) -> None:
        colour, symbol = theme.colour(style), theme.symbol(style)
        self.trail = room.add_line(theme.translucent(colour, 170), 2)
        self.ellipse = room.add_line(colour, 2)
        self.ahead = room.add_markers(symbol, 13, colour, None)
        self.marker = room.add_markers(symbol, 12, "w", colour)
        self.items: list[pg.GraphicsObject] = [self.trail, self.ellipse, self.ahead, self.marker]

    def draw(self, track: Track | None) -> None:
        for item in self.items:
            item.setVisible(track is not None)
        if track is not None:
            place(self.trail, track.trail_m)
            place(self.ellipse, track.ellipse_m)
            place(self.ahead, track.ahead_m)
            place(self.marker, track.trail_m[-1:])


def _cells(track: Track) -> list[str]:
    errors = map(centimetres, (track.error_m, track.mean_error_m, track.r95_m))
    if track.status != "ok":
        return [*errors, track.status]
    return [*errors, "{:.3f}, {:.3f}".format(*track.trail_m[-1])]
