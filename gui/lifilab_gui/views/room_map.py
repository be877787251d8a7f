"""The room from above."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PyQt5.QtCore import QPointF, Qt, pyqtSignal

from lifilab.arrays import FloatArray
from lifilab.bench.session_state import BenchState, LiveState
from lifilab.rig.rig import Rig
from lifilab_gui import theme
from lifilab_gui.hub import Hub
from lifilab_gui.widgets import Plot

_MOST_NAMED_LEDS = 36


class Chart(Plot):
    """Lines and markers, with x and y to the same scale."""

    def __init__(self, x_label: str = "", y_label: str = "") -> None:
        super().__init__(x_label, y_label)
        self.setAspectLocked(True)

    def add_line(self, colour: Any, width: float, dashed: bool = False) -> pg.PlotCurveItem:
        style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
        pen = pg.mkPen(colour, width=width, style=style)
        line = pg.PlotCurveItem(pen=pen, connect="finite", antialias=True)
        self.getViewBox().addItem(line, ignoreBounds=True)
        return line

    def add_markers(self, symbol: str, size: int, edge: Any, fill: Any) -> pg.ScatterPlotItem:
        pen = pg.mkPen(edge, width=1 if fill else 2)
        markers = pg.ScatterPlotItem(
            symbol=symbol, size=size, pen=pen, brush=pg.mkBrush(fill), antialias=True
        )
        markers.setZValue(1)
        markers.mouseClickEvent = lambda event: event.ignore()
        self.getViewBox().addItem(markers, ignoreBounds=True)
        return markers


class RoomMap(Chart):
    """Walls, work area and LEDs. The wheel zooms, and a double click shows everything again."""

    picked = pyqtSignal(float, float)

    def __init__(self, named: bool = True) -> None:
        super().__init__("x (m)", "y (m)")
        self._named = named
        self._home = np.zeros(2), np.ones(2)
        self.setMouseEnabled(True, True)
        self.setMinimumSize(260, 220)
        self._rig: Rig | None = None
        self._names: list[pg.TextItem] = []
        self._walls = self.add_line(theme.MUTED, 3)
        self._area = self.add_line(theme.FAINT, 1)
        self._leds = self.add_markers("star", 24, theme.MUTED, theme.LAMP)
        view = self.getViewBox()
        self._pan, view.mouseDragEvent = view.mouseDragEvent, self._drag
        view.mouseClickEvent = self._click

    def show_rig(self, rig: Rig) -> None:
        before, self._rig = self._rig, rig
        if before is not None and _scenery(before) == _scenery(rig):
            return
        place(self._walls, _outline(rig.room.origin_m, rig.room.far_corner_m))
        place(self._area, _outline(*rig.room.area_m))
        for name in self._names:
            self.removeItem(name)
        named = rig.leds if self._named and len(rig.leds) <= _MOST_NAMED_LEDS else ()
        self._names = [pg.TextItem(led.name, theme.MUTED, anchor=(0.5, 1.4)) for led in named]
        for name, led in zip(self._names, named, strict=True):
            name.setPos(*led.position_m[:2])
            self.addItem(name, ignoreBounds=True)
        self.show_leds(np.array([led.position_m for led in rig.leds]), rig.room.area_m)

    def show_leds(self, leds_m: FloatArray, also_in_view_m: Iterable[Sequence[float]]) -> None:
        place(self._leds, leds_m)
        corners = np.array([point[:2] for point in (*leds_m, *also_in_view_m)])
        self._home = np.nanmin(corners, axis=0), np.nanmax(corners, axis=0)
        self._show_all()

    def _show_all(self) -> None:
        low, high = self._home
        self.setRange(xRange=(low[0], high[0]), yRange=(low[1], high[1]), padding=0.09)

    def _click(self, event: Any) -> None:
        event.accept()
        if event.double():
            self._show_all()
        elif event.button() == Qt.MouseButton.LeftButton:
            self._pick(event.scenePos())

    def _drag(self, event: Any, axis: int | None = None) -> None:
        if event.button() == Qt.MouseButton.LeftButton and self.receivers(self.picked):
            event.accept()
            self._pick(event.scenePos())
        else:
            self._pan(event, axis)

    def _pick(self, scene_point: QPointF) -> None:
        if self._rig is not None:
            point = self.getViewBox().mapSceneToView(scene_point)
            room = self._rig.room
            x, y = np.clip((point.x(), point.y()), room.origin_m[:2], room.far_corner_m[:2])
            self.picked.emit(x, y)


class ReceiverMap(RoomMap):
    """The bench's room. A click or a drag moves a simulated receiver."""

    def __init__(self, hub: Hub) -> None:
        super().__init__()
        self.receiver = self.add_markers("+", 20, "w", theme.INK)
        self.picked.connect(lambda x, y: hub.session.receiver.move(x, y))
        hub.watch(BenchState, self._show_bench)
        hub.watch(LiveState, lambda live: place(self.receiver, live.picture.frame.truth_m), self)

    def _show_bench(self, bench: BenchState) -> None:
        self.show_rig(bench.rig)
        if not bench.connected:
            place(self.receiver, None)


def place(item: pg.PlotCurveItem | pg.ScatterPlotItem, points_m: ArrayLike | None) -> None:
    """Put a line or markers at one point, at rows of points, or nowhere."""
    points = np.atleast_2d(np.asarray([] if points_m is None else points_m, float))
    points = points if points.size else np.empty((0, 2))
    if isinstance(item, pg.ScatterPlotItem):
        points = points[np.isfinite(points[:, :2]).all(axis=1)]
    item.setData(x=points[:, 0], y=points[:, 1])


def strokes(*stops_m: FloatArray) -> FloatArray:
    """Separate lines as one: each of `stops_m` has the next (x, y) of every line."""
    return np.stack([*stops_m, stops_m[0] * np.nan], axis=1).reshape(-1, 2)


def _outline(low: tuple[float, ...], high: tuple[float, ...]) -> FloatArray:
    return np.array([low[:2], (high[0], low[1]), high[:2], (low[0], high[1]), low[:2]])


def _scenery(rig: Rig) -> object:
    return rig.room, [(led.name, led.position_m) for led in rig.leds]
