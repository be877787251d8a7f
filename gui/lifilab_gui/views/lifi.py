"""Proactive LiFi: the sum rate that prediction buys, on the bench or for simulated users."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QWidget

from lifilab.bench.desktop.lifi import BenchLifi, SimulatedLifi
from lifilab.bench.desktop.simulated_receiver import SimulatedReceiver
from lifilab.bench.desktop.state import BenchState, LifiState, ReceiverState, SimulatedUsers
from lifilab.link.report import si
from lifilab.rig.files import load_rig
from lifilab.support.arrays import FloatArray
from lifilab_gui import files, theme
from lifilab_gui.chart import CIRCLE, strokes
from lifilab_gui.hub import READABLE_S, Hub
from lifilab_gui.table import Table
from lifilab_gui.views.page import Page
from lifilab_gui.views.room_map import ReceiverMap, RoomMap
from lifilab_gui.widgets import (
    Label,
    Number,
    Plot,
    button,
    centimetres,
    check_box,
    choice,
    group,
    panel,
    row,
)

_LIFI_RIG = "lifi-room"
_USERS = [
    ("The bench's receivers", None),
    ("Simulated, in this rig's room", None),
    (f"Simulated, in {_LIFI_RIG}", _LIFI_RIG),
]
# Each series' wording, the number of its colour and marker, and its line.
_SERIES = {
    "perfect": ("Perfect knowledge", 6, Qt.PenStyle.DotLine),
    "robust": ("With prediction, robust", 2, Qt.PenStyle.SolidLine),
    "predicted": ("With prediction", 0, Qt.PenStyle.SolidLine),
    "line": ("Extrapolating a line", 1, Qt.PenStyle.DashDotLine),
    "stale": ("Without prediction", 4, Qt.PenStyle.DashLine),
}
_TRAIL_SLOTS = 6
_SHOWN_SLOTS = 300
_SMOOTHED_SLOTS = 10
_HEADING_M = 0.3
_WALK_M_PER_S = 0.5
_ONE_USER = "With one receiver there is no interference, so the precoders differ little."
_KEY = "Filled: a user.  Hollow: as predicted earlier, with the 95% circle.  Stroke: facing."


class LifiPage(Page):
    title = "LiFi"
    hint = "The LEDs precode for where the users will be. Choose the users, and press Play."
    shows_signals = False

    def __init__(self, hub: Hub, dialogs: files.Files) -> None:
        super().__init__(hub, dialogs)
        self._playing = False
        self._slots: deque[LifiState] = deque(maxlen=_SHOWN_SLOTS + _SMOOTHED_SLOTS)
        self.bench_map, self.map = ReceiverMap(hub), UsersMap()
        self._simulation_view = panel(self.map, Label(_KEY, "muted", wrap=True))
        self.plot = Plot("time (s)", "sum rate (Mb/s)")
        self.plot.setMinimumHeight(150)
        self.curves = {
            name: self.plot.plot(pen=theme.pen(theme.colour(style), width=2, style=line))
            for name, (_, style, line) in _SERIES.items()
        }
        self.rates = Table("Precoder", "Mean sum rate", "Of perfect")
        self.rates.limit_height(len(_SERIES))
        self.note = Label(tone="muted", wrap=True)
        results = group(
            "Sum rate (each point is the mean of ten)", self.plot, self.rates, self.note
        )
        view = panel(self.bench_map, self._simulation_view)
        self.lay_out(panel(self._users_group(), results), view, 0.45)
        self._show_users()
        hub.listen(LifiState, self._keep)
        hub.watch(LifiState, self._draw_room, self)
        hub.watch(LifiState, self._draw_rates, self, READABLE_S)
        hub.watch(BenchState, lambda _: self._show_users())
        hub.watch(ReceiverState, lambda now: self.walk.setChecked(now.speed_m_per_s > 0))

    @property
    def _on_bench(self) -> bool:
        return self.source.currentIndex() == 0

    def _users_group(self) -> QWidget:
        self.source = choice(_USERS, self._change_users)
        self.play = button("Play", self._toggle, "Play or pause", True)
        self.bind("Space", self.play)
        self.ahead = Number(50, 2000, 500, " ms")
        self.ahead.setSingleStep(50)
        self.ahead.valueChanged.connect(lambda _: self._play() if self._playing else None)
        self.walk = check_box(
            "Walk",
            lambda on: self.send(SimulatedReceiver.walk, on * _WALK_M_PER_S),
            "Move the simulated bench's receivers",
        )
        self.count, self.horizon = Number(1, 16, 4), Number(1, 4, 2, " slots")
        self.speed = Number(1, 20, 1, "×")
        for box in (self.count, self.horizon, self.speed):
            box.valueChanged.connect(lambda _: self._arrange())
        self.load = button(
            "Load predictor…", self._load, "One from lifilab train, with its own rig"
        )
        self._bench_settings = panel(row("Ahead", self.ahead, self.walk, None))
        self._simulation_settings = panel(
            row("Users", self.count, "Ahead", self.horizon, "Speed", self.speed, None, self.load)
        )
        first = row(self.source, self.play)
        return group("Users", first, self._bench_settings, self._simulation_settings)

    def _change_users(self) -> None:
        self.send(BenchLifi.stop)
        self.send(SimulatedLifi.clear)
        self._show_users()

    def _show_users(self) -> None:
        for widget in (self.bench_map, self._bench_settings):
            widget.setVisible(self._on_bench)
        for widget in (self._simulation_view, self._simulation_settings):
            widget.setVisible(not self._on_bench)
        if bench := self.hub.latest(BenchState):
            self.walk.setEnabled(bench.connected and bench.rig.simulated)
            if not (self._slots and self._slots[-1].users):
                rig = load_rig(self.source.currentData() or bench.rig)
                self.map.show_room(rig.room, rig.leds)

    def _toggle(self) -> None:
        if self._playing:
            self._pause()
        else:
            self._play()

    def _play(self) -> None:
        if self._on_bench:
            self.send(BenchLifi.play, self.ahead.value() / 1e3)
        else:
            self.send(SimulatedLifi.play, True, self.source.currentData())

    def _pause(self) -> None:
        if self._on_bench:
            self.send(BenchLifi.stop)
        else:
            self.send(SimulatedLifi.play, False)

    def _arrange(self) -> None:
        users, horizon = int(self.count.value()), int(self.horizon.value())
        self.send(SimulatedLifi.arrange, users, horizon, self.speed.value())

    def _load(self) -> None:
        if path := self.files.to_open("Load a pose predictor", files.MODELS):
            self.send(SimulatedLifi.load, path)

    def _keep(self, slot: LifiState) -> None:
        self._playing = slot.playing
        self.play.setText("Pause" if slot.playing else "Play")
        if slot.number <= 1 or (self._slots and slot.time_s < self._slots[-1].time_s):
            self._slots.clear()
        if slot.number == 0:
            self._show_users()
        if slot.bits_per_s and not (self._slots and slot.number == self._slots[-1].number):
            self._slots.append(slot)

    def _draw_room(self, _: LifiState) -> None:
        self.map.draw([slot.users for slot in list(self._slots)[-_TRAIL_SLOTS:] if slot.users])

    def _draw_rates(self, latest: LifiState) -> None:
        time_s = np.array([slot.time_s for slot in self._slots])[-_SHOWN_SLOTS:]
        highest = 0.0
        for name, curve in self.curves.items():
            if rates := [s.bits_per_s[name] / 1e6 for s in self._slots if name in s.bits_per_s]:
                curve.setData(time_s, smoothed := _smoothed(rates))
                highest = max(highest, smoothed.max())
            else:
                curve.clear()
        self.plot.setYRange(0, highest or 1)
        means = {n: latest.mean_bits_per_s[n] for n in _SERIES if n in latest.mean_bits_per_s}
        best = means.get("perfect") or np.inf
        self.rates.fill(
            [[_SERIES[n][0], si(v, "b/s"), f"{v / best:.0%}"] for n, v in means.items()]
        )
        self.rates.mark([theme.icon(_SERIES[name][1]) for name in means])
        note = latest.reason
        if latest.users and not note:
            note = f"Predicted positions are {centimetres(latest.users.mean_error_m)} cm off."
        elif means and not note and (bench := self.hub.latest(BenchState)):
            note = _ONE_USER if len(bench.rig.receivers) <= 1 else ""
        self.note.setText(note)

    def hideEvent(self, event: object) -> None:
        if self._playing:
            self._pause()


class UsersMap(RoomMap):
    """Simulated users, beside the poses that were predicted for them."""

    def __init__(self) -> None:
        super().__init__(named=False)
        guess = theme.colour(_SERIES["predicted"][1])
        self._trails = self.add_line(theme.FAINT, 2)
        self._rings = self.add_line(guess, 0.7)
        self._misses = self.add_line(guess, 1, dashed=True)
        self._facing = self.add_line(theme.INK, 2), self.add_line(guess, 2)
        self.users = self.add_markers("o", 12, "w", theme.INK)
        self.guesses = self.add_markers("o", 12, guess, None)

    def draw(self, recent: Sequence[SimulatedUsers]) -> None:
        """The last of `recent`, with trails through the others."""
        if not recent:
            lines = (self._trails, self._rings, self._misses, *self._facing)
            for shape in (*lines, self.users, self.guesses):
                shape.place(None)
            return
        users = recent[-1]
        self.show_room(users.rig.room, users.rig.leds)
        self._trails.place(strokes(*(earlier.poses[:, :2] for earlier in recent)))
        self.users.place(users.poses)
        self.guesses.place(users.predicted)
        self._misses.place(strokes(users.poses[:, :2], users.predicted[:, :2]))
        for line, poses in zip(self._facing, (users.poses, users.predicted), strict=True):
            ahead = np.column_stack([np.cos(poses[:, 2]), np.sin(poses[:, 2])])
            line.place(strokes(poses[:, :2], poses[:, :2] + _HEADING_M * ahead))
        rims = (users.predicted[:, :2] + np.outer(users.r95_m, at) for at in CIRCLE)
        self._rings.place(strokes(*rims))


def _smoothed(rates: list[float]) -> FloatArray:
    """Each slot's mean with the few before it."""
    window = np.ones(_SMOOTHED_SLOTS)
    sums, counts = (np.convolve(v, window)[: len(rates)] for v in (rates, np.ones(len(rates))))
    return (sums / counts)[-_SHOWN_SLOTS:]
