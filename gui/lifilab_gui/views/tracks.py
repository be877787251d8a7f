"""Several models' positions side by side: on the map, and in a table that is its key."""

from collections.abc import Sequence

import numpy as np
from PyQt5.QtCore import QObject
from PyQt5.QtWidgets import QWidget

from lifilab.bench.desktop.models import Models
from lifilab.bench.desktop.replay import LEAD_IN_FRAMES
from lifilab.bench.desktop.session import Session
from lifilab.bench.desktop.state import ModelCard, ModelsState, Snapshot, Track, Tracking, no_points
from lifilab.core.fixes import Fix
from lifilab.support.arrays import FloatArray
from lifilab_gui import files, theme
from lifilab_gui.chart import Chart, Shape, ellipse_95
from lifilab_gui.guide import describe_faults
from lifilab_gui.hub import Hub
from lifilab_gui.table import Table
from lifilab_gui.views.page import load_model
from lifilab_gui.views.room_map import RoomMap
from lifilab_gui.widgets import Label, button, centimetres, check_box, choice, group, panel, row

TRAIL_FRAMES = LEAD_IN_FRAMES
_MOST_ROWS = 6  # Of the table, so that the close-up keeps its room.
_NEARLY_AS_GOOD = 2.0  # Times the best model's error.
_FIRST_REACH_CM = 10.0
_LOOK_AHEAD_MS = (100, 200, 300, 400, 500)
_KEY = "Cross: truth.  Outline: 95% ellipse.  Hollow: look-ahead.  Stroke: heading.  Dashes: tilt."
_HEADING_M = 0.3
_AXIS_M = 1.0  # Of the receiver's up axis, seen from above: 17 cm at a tilt of 10°.


class Tracks(QObject):
    """What the Live and Replay pages share: the models in `room`, a close-up, and their table."""

    def __init__(self, hub: Hub, dialogs: files.Files, room: RoomMap) -> None:
        super().__init__(room)
        self._send = hub.send
        self._room = room
        self._cards: tuple[ModelCard, ...] = ()
        self.drawings: dict[str, _Drawing] = {}
        self._truth_trail = room.add_line(theme.FAINT, 2)
        self.close_up = Chart()
        self.close_up.setMinimumHeight(130)
        self._truth = self.close_up.add_markers("+", 20, "w", theme.INK)
        self._reach_cm = 0.0
        self._centre_label = Label("Close-up, in cm", "muted")
        self._centre_label.setMinimumWidth(1)  # It may name a model.
        self.notes = Label(tone="warning", wrap=True)
        self.notes.hide()
        self.table = Table("Model", "Error", "Mean", "r95", "x, y (m)")
        self.table.setToolTip("Error now, its mean since the last reset, and the 95% radius, in cm")
        self.table.ticked.connect(
            lambda place, shown: hub.send(Models.show, self._cards[place].label, shown)
        )
        self.smooth = check_box(
            "Tracker", lambda _: self._set(), "Smooth the fixes, and coast through a shadow"
        )
        ahead = [(f"{ms} ms ahead", ms / 1e3) for ms in _LOOK_AHEAD_MS]
        self.ahead = choice([("No look-ahead", None), *ahead], self._set)
        self.load = button("Load model…", lambda: load_model(hub, dialogs))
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
        return panel(self._room, self.notes, Label(_KEY, "muted", wrap=True))

    def extend(self, snapshot: Snapshot) -> None:
        """Lengthen the trails. Every snapshot must come here, whether or not it is drawn."""
        _lengthen(self._truth_trail, snapshot.true_path_m, snapshot.restarted)
        paths_m = {track.label: track.path_m for track in snapshot.tracks}
        for label, drawing in self.drawings.items():
            _lengthen(drawing.trail, paths_m.get(label, no_points()), snapshot.restarted)

    def draw(self, snapshot: Snapshot) -> None:
        """Place the markers. The close-up is centred on the truth, or else on the first fix."""
        tracks = {track.label: track for track in snapshot.tracks}
        centres = {"the truth": snapshot.frame.truth_m}
        centres |= {label: track.fix.position_m for label, track in tracks.items() if track.fix}
        about = next((name for name, at in centres.items() if np.isfinite(at[0])), "the truth")
        self._centre_label.setText(f"Close-up, in cm from {about}")
        self._truth.place(100 * (snapshot.frame.truth_m - centres[about]))
        edges_cm = 0.93 * np.abs(self.close_up.viewRange()).min(axis=1)
        for label, drawing in self.drawings.items():
            drawing.draw(tracks.get(label) or Track(label), centres[about], edges_cm)

    def clear(self) -> None:
        for drawing in self.drawings.values():
            for shape in (*drawing.shapes, self._truth_trail, self._truth):
                shape.place(None)
        self.tabulate([])

    def tabulate(self, tracks: Sequence[Track]) -> None:
        """Fill the table, and choose the close-up's scale."""
        found = {track.label: _cells(track) for track in tracks}
        rows = [[card.label, *found.get(card.label, [""] * 4)] for card in self._cards]
        self.table.fill(rows, [card.shown for card in self._cards])
        self.notes.setText(notes := describe_faults(tracks))
        self.notes.setVisible(bool(notes))
        spread_cm = _spread_cm(tracks) or self._reach_cm or _FIRST_REACH_CM
        if not self._reach_cm / 2 < spread_cm <= self._reach_cm:
            self._reach_cm = reach_cm = 1.25 * spread_cm
            self.close_up.setRange(
                xRange=(-reach_cm, reach_cm), yRange=(-reach_cm, reach_cm), padding=0
            )

    def _set(self) -> None:
        self._send(
            Session.set_tracking, Tracking(self.smooth.isChecked(), self.ahead.currentData())
        )

    def _show_tracking(self, tracking: Tracking) -> None:
        self.smooth.setChecked(tracking.smooth)
        self.ahead.setCurrentIndex(max(0, self.ahead.findData(tracking.ahead_s)))

    def _show_models(self, models: ModelsState) -> None:
        self._cards = models.cards
        for drawing in self.drawings.values():
            self._room.remove(*drawing.shapes)
            self.close_up.remove(*drawing.shapes)
        styles = theme.styles([card.method for card in models.cards])
        self.drawings = {
            card.label: _Drawing(self._room, self.close_up, style)
            for card, style in zip(models.cards, styles, strict=True)
        }
        self.tabulate([])
        self.table.limit_height(min(max(len(models.cards), 1), _MOST_ROWS))
        self.table.mark([theme.icon(style) for style in styles])


class _Drawing:
    """One model, in the room and in the close-up. Those listed first lie on top."""

    def __init__(self, room: RoomMap, close_up: Chart, style: int) -> None:
        colour, symbol = theme.colour(style), theme.symbol(style)
        self.trail = room.add_line(colour, 1.5)
        self.ellipse = room.add_line(colour, 2)
        self.heading = room.add_line(colour, 3)
        self.tilt = room.add_line(colour, 2, dashed=True)
        self.ahead = room.add_markers(symbol, 13, colour, None)
        self.marker = room.add_markers(symbol, 12, "w", colour)
        self.near_ellipse = close_up.add_line(colour, 2)
        self.near_marker = close_up.add_markers(symbol, 12, "w", colour)
        self.beyond = close_up.add_markers(symbol, 8, colour, None)
        self.shapes = list(vars(self).values())
        for shape in self.shapes:
            shape.depth -= 1 / (2 + style)

    def draw(self, track: Track, centre_m: FloatArray, edges_cm: FloatArray) -> None:
        """A fix that is beyond the close-up's `edges_cm` is drawn small and hollow at its edge."""
        position_m, ellipse_m = np.full(2, np.nan), np.empty((0, 2))
        if fix := track.fix:
            position_m = fix.position_m[:2]
            ellipse_m = position_m + ellipse_95(fix.covariance_m2[:2, :2])
        self.ellipse.place(ellipse_m)
        self.ahead.place(track.ahead_m)
        self.marker.place([position_m, *(other_m[:2] for other_m in track.others_m)])
        self._draw_facing(track.fix)
        near_cm = 100 * (ellipse_m - centre_m[:2])
        in_view = np.ptp(near_cm, axis=0).max() < 4 * edges_cm.min() if len(near_cm) else False
        self.near_ellipse.place(near_cm if in_view else None)  # A far wider one is only clutter.
        offset_cm = 100 * (position_m - centre_m[:2])
        beyond = np.max(np.abs(offset_cm) / edges_cm)
        self.near_marker.place(None if beyond > 1 else offset_cm)
        self.beyond.place(offset_cm / beyond if beyond > 1 else None)

    def _draw_facing(self, fix: Fix | None) -> None:
        self.heading.place(None)
        self.tilt.place(None)
        if fix and fix.heading_rad is not None:
            forward = np.array([np.cos(fix.heading_rad), np.sin(fix.heading_rad), 0])
            self.heading.place([fix.position_m, fix.position_m + _HEADING_M * forward])
        if fix and fix.normal is not None:
            self.tilt.place([fix.position_m, fix.position_m + _AXIS_M * fix.normal])


def _lengthen(trail: Shape, path_m: FloatArray, restart: bool) -> None:
    before_m = trail.points[:0] if restart else trail.points
    trail.place(np.concatenate([before_m, path_m[:, :2]])[-TRAIL_FRAMES:])


def _spread_cm(tracks: Sequence[Track]) -> float:
    """How far off the best model, and those nearly as good, usually are; 0 if that is unknown."""
    radii_m = [track.fix.r95_m if track.fix else np.nan for track in tracks]
    sizes_m = np.fmax(radii_m, [1.5 * track.mean_error_m for track in tracks])
    sizes_m = sizes_m[sizes_m > 0]
    good_m = sizes_m[sizes_m <= _NEARLY_AS_GOOD * sizes_m.min(initial=np.inf)]
    return float(100 * good_m.max(initial=0))


def _cells(track: Track) -> list[str]:
    if (fix := track.fix) is None:
        return ["–", "–", "–", "refused" if track.refusal else ""]
    errors = map(centimetres, (track.error_m, track.mean_error_m, fix.r95_m))
    x, y, _ = fix.position_m
    return [*errors, f"{x:.3f}, {y:.3f}" if fix.status == "ok" else fix.status.value]
