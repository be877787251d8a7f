"""The room from above."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import QPointF, Qt, pyqtSignal

from lifilab.bench.desktop.simulated_receiver import SimulatedReceiver
from lifilab.bench.desktop.state import BenchState, LiveState
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray
from lifilab_gui import theme
from lifilab_gui.chart import Chart
from lifilab_gui.hub import Hub

_MOST_NAMED_LEDS = 36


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
        self._walls.place(_outline(rig.room.origin_m, rig.room.far_corner_m))
        self._area.place(_outline(*rig.room.area_m))
        for name in self._names:
            self.removeItem(name)
        named = rig.leds if self._named and len(rig.leds) <= _MOST_NAMED_LEDS else ()
        self._names = [pg.TextItem(led.name, theme.MUTED, anchor=(0.5, 1.4)) for led in named]
        for name, led in zip(self._names, named, strict=True):
            name.setPos(*led.position_m[:2])
            self.addItem(name, ignoreBounds=True)
        self.show_leds(np.array([led.position_m for led in rig.leds]), rig.room.area_m)

    def show_leds(self, leds_m: FloatArray, also_in_view_m: Iterable[Sequence[float]]) -> None:
        self._leds.place(leds_m)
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
        self.picked.connect(lambda x, y: hub.send(SimulatedReceiver.move, x, y))
        hub.watch(BenchState, self._show_bench)
        hub.watch(LiveState, lambda live: self.receiver.place(live.picture.frame.truth_m), self)

    def _show_bench(self, bench: BenchState) -> None:
        self.show_rig(bench.rig)
        if not bench.connected:
            self.receiver.place(None)


def _outline(low: tuple[float, ...], high: tuple[float, ...]) -> FloatArray:
    return np.array([low[:2], (high[0], low[1]), high[:2], (low[0], high[1]), low[:2]])


def _scenery(rig: Rig) -> object:
    return rig.room, [(led.name, led.position_m) for led in rig.leds]
