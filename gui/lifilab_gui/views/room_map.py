"""The room from above."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import QPointF, Qt, pyqtBoundSignal, pyqtSignal
from PyQt5.QtGui import QTextOption

from lifilab.bench.desktop.simulated_receiver import SimulatedReceiver
from lifilab.bench.desktop.state import BenchState, LiveState
from lifilab.rig.rig import Rig
from lifilab.rig.room import Led, Room
from lifilab.support.arrays import FloatArray
from lifilab_gui import theme
from lifilab_gui.chart import Chart, strokes
from lifilab_gui.hub import Hub
from lifilab_gui.widgets import short_names

_MOST_NAMED_LEDS = 36
_LINE_CHARACTERS = 11  # A longer name takes two lines, so that it clears its neighbours.
_NAME_HEIGHT = 0.1  # Of the LEDs' span: the room above the topmost, for its name.
_ROOM_TO_AREA = 1.5  # A room that is larger than this beside its work area is not shown whole.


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
        self._area = self.add_line(theme.FAINT, 1)
        self._walls = self.add_line(theme.MUTED, 3)
        self._furniture = self.add_line(theme.FAINT, 1.5, dashed=True)
        self._leds = self.add_markers("star", 24, theme.MUTED, theme.LAMP)
        self._crowded_leds = self.add_markers("star", 11, theme.MUTED, theme.LAMP)
        view = self.getViewBox()
        self._pan, view.mouseDragEvent = view.mouseDragEvent, self._drag
        view.mouseClickEvent = self._click

    def on_pick(self, act: Callable[[float, float], None]) -> None:
        """Call `act` with the x and y of each click, and all through a drag."""
        self.pressed.connect(act)
        self.dragged.connect(act)

    def show_rig(self, rig: Rig) -> None:
        """Its room and LEDs, and the furniture of a simulated one."""
        self.show_room(rig.room, rig.leds)
        obstacles = rig.simulation.obstacles if rig.simulated else ()
        outlines = np.array([_outline(box.low_m, box.high_m) for box in obstacles])
        self._furniture.place(strokes(*outlines.swapaxes(0, 1)) if obstacles else None)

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
        leds_m = np.reshape([led.position_m for led in leds], (-1, 3))
        in_view_m = list(walls_m if whole else room.area_m)
        is_named = self._named and len(leds) <= _MOST_NAMED_LEDS
        if is_named and not whole:
            top_m = leds_m[:, 1].max() + _NAME_HEIGHT * np.ptp(leds_m[:, 1])
            in_view_m.append((leds_m[0, 0], top_m))
        self._frame(leds_m, in_view_m)
        self._name(leds if is_named else ())

    def show_leds(self, leds_m: FloatArray, also_in_view_m: Iterable[Sequence[float]]) -> None:
        """For data that comes with no room."""
        self._room = self._scenery = None
        for shape in (self._walls, self._area, self._furniture):
            shape.place(None)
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
        lines = textwrap.wrap(text, _LINE_CHARACTERS, break_long_words=False)
        name = pg.TextItem("\n".join(lines), theme.MUTED, anchor=(0.5, 1 + 0.4 / len(lines)))
        name.textItem.document().setDefaultTextOption(QTextOption(Qt.AlignmentFlag.AlignHCenter))
        name.setTextWidth(name.textItem.boundingRect().width())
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
    """The bench's room. In a simulated one, a click moves the receiver."""

    def __init__(self, hub: Hub) -> None:
        super().__init__()
        self.receiver = self.add_markers("+", 20, "w", theme.INK)
        self.on_pick(lambda x, y: hub.send(SimulatedReceiver.move, x, y))
        hub.watch(BenchState, self._show_bench)
        hub.watch(LiveState, lambda live: self.receiver.place(live.snapshot.frame.truth_m), self)

    def _show_bench(self, bench: BenchState) -> None:
        self.show_rig(bench.rig)
        if not bench.connected:
            self.receiver.place(None)


def _outline(low: tuple[float, ...], high: tuple[float, ...]) -> FloatArray:
    return np.array([low[:2], (high[0], low[1]), high[:2], (low[0], high[1]), low[:2]])
