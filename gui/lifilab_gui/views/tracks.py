"""Several models' positions side by side: on the map, and in a table that is its key."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import QObject
from PyQt5.QtWidgets import QWidget

from lifilab.arrays import FloatArray
from lifilab.bench.session_state import ModelCard, ModelsState, Picture, Track, Tracking
from lifilab_gui import files, theme
from lifilab_gui.hub import Hub
from lifilab_gui.table import Table
from lifilab_gui.views.room_map import Chart, RoomMap, place
from lifilab_gui.widgets import Label, button, centimetres, check_box, choice, group, panel, row

_LOOK_AHEAD_MS = (100, 200, 300, 400, 500)
_REACHES_CM = (2.5, 10, 50)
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
        self.close_up = Chart()
        self.close_up.setMinimumHeight(130)
        self._truth = self.close_up.add_markers("+", 20, "w", theme.INK)
        self._reach_cm = 0.0
        self._centre_label = Label(tone="muted")
        self.table = Table("Model", "Error", "Mean", "r95", "x, y (m)")
        self.table.setToolTip("Error now, its mean since the last reset, and the 95% radius, in cm")
        self.table.ticked.connect(
            lambda place, shown: hub.session.models.show(self._cards[place].label, shown)
        )
        self.smooth = check_box("Kalman tracker", lambda _: self._set(), "Smooths, and coasts")
        ahead = [(f"{ms} ms ahead", ms / 1e3) for ms in _LOOK_AHEAD_MS]
        self.ahead = choice([("No look-ahead", None), *ahead], self._set)
        self.load = button("Load model…", self.load_model)
        self._show_models(ModelsState())
        hub.watch(ModelsState, self._show_models)
        hub.watch(Tracking, self._show_tracking)

    def controls(self, *more: QWidget) -> QWidget:
        buttons = row(self.load, *more)
        return group(
            "Models (errors in cm)",
            self.table,
            self._centre_label,
            self.close_up,
            row(self.smooth, self.ahead),
            buttons,
        )

    def view(self) -> QWidget:
        return panel(self._room, Label(_KEY, "muted", wrap=True))

    def load_model(self) -> None:
        if path := self._files.to_open("Load a model", files.MODELS):
            self._session.models.load(path)

    def draw(self, picture: Picture) -> None:
        place(self._truth_trail, picture.truth_trail_m)
        tracks = {track.label: track for track in picture.tracks}
        centres = {"the truth": picture.frame.truth_m}
        centres |= {
            label: track.trail_m[-1] for label, track in tracks.items() if len(track.trail_m)
        }
        about = next((name for name, at in centres.items() if np.isfinite(at[0])), "the truth")
        self._centre_label.setText(f"Close-up, in cm from {about}")
        place(self._truth, 100 * (picture.frame.truth_m - centres[about]))
        for label, drawing in self.drawings.items():
            drawing.draw(tracks.get(label), centres[about])

    def tabulate(self, tracks: Sequence[Track]) -> None:
        found = {track.label: _cells(track) for track in tracks}
        rows = [[card.label, *found.get(card.label, [""] * 4)] for card in self._cards]
        self.table.fill(rows, [card.shown for card in self._cards])
        if (reach_cm := _reach_cm(tracks)) != self._reach_cm:
            self._reach_cm = reach_cm
            self.close_up.setRange(xRange=(-reach_cm, reach_cm), yRange=(-reach_cm, reach_cm))

    def _set(self) -> None:
        self._session.set_tracking(Tracking(self.smooth.isChecked(), self.ahead.currentData()))

    def _show_tracking(self, tracking: Tracking) -> None:
        self.smooth.setChecked(tracking.smooth)
        self.ahead.setCurrentIndex(max(0, self.ahead.findData(tracking.ahead_s)))

    def _show_models(self, models: ModelsState) -> None:
        self._cards = models.cards
        for drawing in self.drawings.values():
            for item in drawing.items:
                item.getViewBox().removeItem(item)
        self.drawings = {
            card.label: _Drawing(self._room, self.close_up, card.style) for card in models.cards
        }
        self.tabulate([])
        self.table.limit_height(min(max(len(models.cards), 1), 6))
        self.table.mark([theme.icon(card.style) for card in models.cards])


class _Drawing:
    """One model, in the room and in the close-up. Those listed first lie on top."""

    def __init__(self, room: RoomMap, close_up: Chart, style: int) -> None:
        colour, symbol = theme.colour(style), theme.symbol(style)
        self.trail = room.add_line(theme.translucent(colour, 190), 2)
        self.ellipse = room.add_line(colour, 2)
        self.ahead = room.add_markers(symbol, 13, colour, None)
        self.marker = room.add_markers(symbol, 12, "w", colour)
        self.near_ellipse = close_up.add_line(colour, 2)
        self.near_marker = close_up.add_markers(symbol, 12, "w", colour)
        self.items: list[pg.GraphicsObject] = list(vars(self).values())
        for item in self.items:
            item.setZValue(item.zValue() + 1 / (2 + style))

    def draw(self, track: Track | None, centre_m: FloatArray) -> None:
        for item in self.items:
            item.setVisible(track is not None)
        if track is not None:
            place(self.trail, track.trail_m)
            place(self.ellipse, track.ellipse_m)
            place(self.ahead, track.ahead_m)
            place(self.marker, track.trail_m[-1:])
            place(self.near_ellipse, 100 * (track.ellipse_m[:, :2] - centre_m[:2]))
            place(self.near_marker, 100 * (track.trail_m[-1:] - centre_m))


def _reach_cm(tracks: Sequence[Track]) -> float:
    """Half the close-up's height: a round number that holds the better half of the models."""
    sizes_m = np.fmax(
        [track.r95_m for track in tracks], [2 * track.mean_error_m for track in tracks]
    )
    known_m = np.sort(sizes_m[np.isfinite(sizes_m)])
    needed_cm = 150 * known_m[(len(known_m) - 1) // 2] if len(known_m) else 10
    return next((reach for reach in _REACHES_CM if reach >= needed_cm), _REACHES_CM[-1])


def _cells(track: Track) -> list[str]:
    errors = map(centimetres, (track.error_m, track.mean_error_m, track.r95_m))
    if track.status != "ok":
        return [*errors, track.status]
    return [*errors, "{:.3f}, {:.3f}".format(*track.trail_m[-1])]
