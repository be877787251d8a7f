"""The room from above."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import QPointF, Qt, pyqtBoundSignal, pyqtSignal

from lifilab.bench.desktop.simulated_receiver import SimulatedReceiver
from lifilab.bench.desktop.state import BenchState, LiveState
from lifilab.rig.room import Led, Room
from lifilab.support.arrays import FloatArray
from lifilab_gui import theme
from lifilab_gui.chart import Chart, strokes
from lifilab_gui.hub import Hub
from lifilab_gui.widgets import short_names

_MOST_NAMED_LEDS = 36
_ROOM_TO_AREA = 1.5


class RoomMap(Chart):
    """Walls, work area and LEDs. The wheel zooms, and a double click shows everything again."""

    pressed = pyqtSignal(float, float)
    dragged = pyqtSignal(float, float)

    def __init__(self, named: bool = True) -> None:
        super().__init__("x (m)", "y (m)")
        self._named = named
        self._home = np.zeros(2), np.ones(2)
        self.setMouseEnabled(True, True)
        self.setMinimumSize(260, 220)
        self.getAxis("left").setWidth(3 * self.fontMetrics().height())
        self._room: Room | None = None
        self._scenery: object = None
        self._names: list[pg.TextItem] = []
        self._walls = self.add_line(theme.MUTED, 3)
        self._area = self.add_line(theme.FAINT, 1)
        self._leds = self.add_markers("star", 24, theme.MUTED, theme.LAMP)
        self._crowded_leds = self.add_markers("star", 11, theme.MUTED, theme.LAMP)
        view = self.getViewBox()
        self._pan, view.mouseDragEvent = view.mouseDragEvent, self._drag
        view.mouseClickEvent = self._click

    def on_pick(self, act: Callable[[float, float], None]) -> None:
        """Call `act` with the x and y of each click, and all through a drag."""
        self.pressed.connect(act)
        self.dragged.connect(act)

    def show_room(self, room: Room, leds: Sequence[Led], whole: bool = False) -> None:
        """Takes in the LEDs and the work area, or the `whole` room if that costs little."""
        scenery = room, [(led.name, led.position_m) for led in leds]
        if scenery == self._scenery:
            return
        self._room, self._scenery = room, scenery
        walls_m = room.origin_m, room.far_corner_m
        whole |= bool(np.all(room.size_m[:2] <= _ROOM_TO_AREA * np.ptp(room.area_m, axis=0)))
        self._walls.place(_outline(*walls_m))
        self._area.place(_outline(*room.area_m))
        self._frame(np.array([led.position_m for led in leds]), walls_m if whole else room.area_m)
        self._name(leds if self._named and len(leds) <= _MOST_NAMED_LEDS else ())

    def show_leds(self, leds_m: FloatArray, also_in_view_m: Iterable[Sequence[float]]) -> None:
        """For data that comes with no room."""
        self._room = self._scenery = None
        self._walls.place(None)
        self._area.place(None)
        self._name([])
        self._frame(leds_m, also_in_view_m)

    def _frame(self, leds_m: FloatArray, also_in_view_m: Iterable[Sequence[float]]) -> None:
        crowded = len(leds_m) > _MOST_NAMED_LEDS
        self._leds.place(None if crowded else leds_m)
        self._crowded_leds.place(leds_m if crowded else None)
        corners = np.reshape([point[:2] for point in (*leds_m, *also_in_view_m)], (-1, 2))
        if len(corners := corners[np.isfinite(corners).all(axis=1)]):
            self._home = corners.min(axis=0), corners.max(axis=0)
        self._show_all()

    def _name(self, leds: Sequence[Led]) -> None:
        for name in self._names:
            self.removeItem(name)
        self._names = list(map(self._add_name, leds, short_names([led.name for led in leds])))

    def _add_name(self, led: Led, text: str) -> pg.TextItem:
        """A long name leans towards the middle, so that no edge cuts it off."""
        low, high = self._home
        across = (led.position_m[0] - low[0]) / (high[0] - low[0]) if len(text) > 4 else 0.5
        name = pg.TextItem(text, theme.MUTED, anchor=(across, 1.4))
        name.setPos(*led.position_m[:2])
        self.addItem(name, ignoreBounds=True)
        return name

    def _show_all(self) -> None:
        low, high = self._home
        self.setRange(xRange=(low[0], high[0]), yRange=(low[1], high[1]), padding=0.08)

    def _click(self, event: Any) -> None:
        event.accept()
        if event.double():
            self._show_all()
        elif event.button() == Qt.MouseButton.LeftButton:
            self._emit(self.pressed, event.scenePos())

    def _drag(self, event: Any, axis: int | None = None) -> None:
        if event.button() == Qt.MouseButton.LeftButton and self.receivers(self.dragged):
            event.accept()
            if event.isStart():
                self._emit(self.pressed, event.buttonDownScenePos())
            self._emit(self.dragged, event.scenePos())
        else:
            self._pan(event, axis)

    def _emit(self, signal: pyqtBoundSignal, scene_point: QPointF) -> None:
        if room := self._room:
            point = self.getViewBox().mapSceneToView(scene_point)
            signal.emit(*np.clip((point.x(), point.y()), room.origin_m[:2], room.far_corner_m[:2]))


class ReceiverMap(RoomMap):
    """The bench's room. In a simulated one, furniture is dashed, and a click moves the receiver."""

    def __init__(self, hub: Hub) -> None:
        super().__init__()
        self._furniture = self.add_line(theme.FAINT, 1.5, dashed=True)
        self.receiver = self.add_markers("+", 20, "w", theme.INK)
        self.on_pick(lambda x, y: hub.send(SimulatedReceiver.move, x, y))
        hub.watch(BenchState, self._show_bench)
        hub.watch(LiveState, lambda live: self.receiver.place(live.picture.frame.truth_m), self)

    def _show_bench(self, bench: BenchState) -> None:
        self.show_room(bench.rig.room, bench.rig.leds)
        obstacles = bench.rig.simulation.obstacles if bench.rig.simulated else ()
        outlines = np.array([_outline(box.low_m, box.high_m) for box in obstacles])
        self._furniture.place(strokes(*outlines.swapaxes(0, 1)) if obstacles else None)
        if not bench.connected:
            self.receiver.place(None)


def _outline(low: tuple[float, ...], high: tuple[float, ...]) -> FloatArray:
    return np.array([low[:2], (high[0], low[1]), high[:2], (low[0], high[1]), low[:2]])
