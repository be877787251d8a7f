"""Proactive LiFi: users walking, their predicted poses, and the sum rate that prediction buys."""

from collections import deque

import numpy as np
from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QWidget

from lifilab.bench.desktop.lifi import LifiShow
from lifilab.bench.desktop.state import LIFI_RIG, LifiState
from lifilab.rig.files import load_rig
from lifilab.support.arrays import FloatArray
from lifilab_gui import files, theme
from lifilab_gui.chart import CIRCLE, strokes
from lifilab_gui.hub import Hub
from lifilab_gui.table import Table
from lifilab_gui.views.page import Page
from lifilab_gui.views.room_map import RoomMap
from lifilab_gui.widgets import Label, Number, Plot, button, centimetres, group, panel, row

# Each series' wording, and the number of its colour and marker.
_SERIES = {
    "perfect": ("Perfect knowledge", 6),
    "predicted": ("With prediction", 0),
    "stale": ("Without prediction", 4),
}
_TRAIL_SLOTS = 6
_SHOWN_SLOTS = 120
_SMOOTHED_SLOTS = 10
_HEADING_M = 0.3
_LINES = (Qt.PenStyle.DotLine, Qt.PenStyle.SolidLine, Qt.PenStyle.DashLine)
_KEY = "Filled: a user.  Hollow: as predicted earlier, with the 95% circle.  Stroke: facing."


class LifiPage(Page):
    title = "LiFi"
    hint = (
        "Simulated users walk a LiFi room, and the access points precode ahead of them. "
        "The first Play trains a small predictor."
    )
    shows_signals = False

    def __init__(self, hub: Hub, dialogs: files.Files) -> None:
        super().__init__(hub, dialogs)
        self._playing = False
        self._slots: deque[LifiState] = deque(maxlen=_SHOWN_SLOTS + _SMOOTHED_SLOTS)
        self.map = RoomMap(named=False)
        rig = load_rig(LIFI_RIG)
        self.map.show_room(rig.room, rig.leds)
        guess = theme.colour(_SERIES["predicted"][1])
        self._trails = self.map.add_line(theme.FAINT, 2)
        self._rings = self.map.add_line(guess, 0.7)
        self._misses = self.map.add_line(guess, 1, dashed=True)
        self._facing = self.map.add_line(theme.INK, 2), self.map.add_line(guess, 2)
        self.users = self.map.add_markers("o", 12, "w", theme.INK)
        self.guesses = self.map.add_markers("o", 12, guess, None)
        self.plot = Plot("time (s)", "sum rate (nats/s/Hz)")
        self.plot.setMinimumHeight(150)
        self.curves = {
            name: self.plot.plot(
                pen=theme.pen(theme.colour(style), width=2, style=line),
                symbol=theme.symbol(style),
                symbolBrush=theme.colour(style),
                symbolPen=None,
            )
            for (name, (_, style)), line in zip(_SERIES.items(), _LINES, strict=True)
        }
        self.rates = Table("Precoder", "Mean sum rate", "Of perfect")
        self.rates.fill([[wording, "–", "–"] for wording, _ in _SERIES.values()])
        self.rates.mark([theme.icon(style) for _, style in _SERIES.values()])
        self.rates.limit_height(len(_SERIES))
        self.error = Label(tone="muted", wrap=True)
        results = group(
            "Sum rate (each point is the mean of ten slots)", self.plot, self.rates, self.error
        )
        view = panel(self.map, Label(_KEY, "muted", wrap=True))
        self.lay_out(panel(self._scene_group(), results), view, 0.45)
        hub.listen(LifiState, self._keep)
        hub.watch(LifiState, self._draw, self)

    def _scene_group(self) -> QWidget:
        self.play = button(
            "Play", lambda: self.send(LifiShow.play, not self._playing), "Play or pause", True
        )
        self.count, self.horizon = Number(1, 16, 4), Number(1, 4, 2, " slots")
        self.speed = Number(1, 20, 1, "×")
        for box in (self.count, self.horizon, self.speed):
            box.valueChanged.connect(lambda _: self._arrange())
        self.bind("Space", self.play)
        self.load = button(
            "Load predictor…", self._load, "One from lifilab train, with its own rig"
        )
        settings = row("Users", self.count, "Ahead", self.horizon, "Speed", self.speed, None)
        return group("Scene", row(self.play, self.load), settings)

    def _arrange(self) -> None:
        users, horizon = int(self.count.value()), int(self.horizon.value())
        self.send(LifiShow.arrange, users, horizon, self.speed.value())

    def _load(self) -> None:
        if path := self.files.to_open("Load a pose predictor", files.MODELS):
            self.send(LifiShow.load, path)

    def _keep(self, slot: LifiState) -> None:
        if slot.number == 1:
            self._slots.clear()
        if not self._slots or slot.number > self._slots[-1].number:
            self._slots.append(slot)

    def _draw(self, scene: LifiState) -> None:
        self._playing = scene.playing
        self.play.setText("Pause" if scene.playing else "Play")
        self._draw_room(scene)
        time_s = np.array([slot.time_s for slot in self._slots])[-_SHOWN_SLOTS:]
        sizes = np.where(time_s == time_s[-1], 12, 0)
        rates = {name: _smoothed([s.sum_rates[name] for s in self._slots]) for name in _SERIES}
        for name, curve in self.curves.items():
            curve.setData(time_s, rates[name], symbolSize=sizes)
        self.plot.setYRange(0, np.max(list(rates.values())))
        best = max(scene.mean_rates["perfect"], 1e-9)
        means = [(wording, scene.mean_rates[name]) for name, (wording, _) in _SERIES.items()]
        self.rates.fill([[text, f"{mean:.1f}", f"{mean / best:.0%}"] for text, mean in means])
        self.error.setText(f"Predicted positions are {centimetres(scene.mean_error_m)} cm off.")

    def _draw_room(self, scene: LifiState) -> None:
        self.map.show_room(scene.rig.room, scene.rig.leds)
        self._trails.place(strokes(*[s.poses[:, :2] for s in self._slots][-_TRAIL_SLOTS:]))
        self.users.place(scene.poses)
        self.guesses.place(scene.predicted)
        self._misses.place(strokes(scene.poses[:, :2], scene.predicted[:, :2]))
        for line, poses in zip(self._facing, (scene.poses, scene.predicted), strict=True):
            ahead = np.column_stack([np.cos(poses[:, 2]), np.sin(poses[:, 2])])
            line.place(strokes(poses[:, :2], poses[:, :2] + _HEADING_M * ahead))
        rims = (scene.predicted[:, :2] + np.outer(scene.r95_m, at) for at in CIRCLE)
        self._rings.place(strokes(*rims))

    def hideEvent(self, event: object) -> None:
        if self._playing:
            self.send(LifiShow.play, False)


def _smoothed(rates: list[float]) -> FloatArray:
    """Each slot's mean with the few before it."""
    window = np.ones(_SMOOTHED_SLOTS)
    sums, counts = (np.convolve(v, window)[: len(rates)] for v in (rates, np.ones(len(rates))))
    return (sums / counts)[-_SHOWN_SLOTS:]
