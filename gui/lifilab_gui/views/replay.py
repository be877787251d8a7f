"""A recording or a table, played through the live chain."""

from typing import Any

from PyQt5.QtCore import QSignalBlocker, Qt
from PyQt5.QtWidgets import QSizePolicy, QSlider, QStyle, QWidget

from lifilab.bench.desktop.replay import Player
from lifilab.bench.desktop.session import Session
from lifilab.bench.desktop.state import ReplayFile, ReplayState
from lifilab_gui import files, theme
from lifilab_gui.hub import READABLE_S, Hub
from lifilab_gui.views.page import Page
from lifilab_gui.views.room_map import RoomMap
from lifilab_gui.views.tracks import Tracks
from lifilab_gui.widgets import ColumnsField, Label, button, choice, group, panel, row

_SPEEDS = (0.1, 0.25, 0.5, 1, 2, 4, 10)
_POSITIONS = "Tables (*.csv);;TUM trajectories (*.tum);;ROS 2 bags (*.mcap)"
_EXPORTS = "Tables (*.csv);;MATLAB files (*.mat)"


class _Timeline(QSlider):
    def mousePressEvent(self, event: Any) -> None:
        """A click jumps to its place, where a plain slider would step towards it."""
        self.setValue(QStyle.sliderValueFromPosition(0, self.maximum(), event.x(), self.width()))
        super().mousePressEvent(event)


class ReplayPage(Page):
    title = "Replay"
    hint = "Open a recording or a table, tick the models to run on it, and press Play."

    def __init__(self, hub: Hub, dialogs: files.Files) -> None:
        super().__init__(hub, dialogs)
        self._playing = False
        self.map = RoomMap()
        self.receiver = self.map.add_markers("+", 20, "w", theme.INK)
        self.tracks = Tracks(hub, dialogs, self.map)
        self.summary = Label("Nothing is open.", "muted", wrap=True)
        opener = button("Open…", self.open_recording)
        opener.setSizePolicy(QSizePolicy.Fixed, QSizePolicy.Fixed)
        self.transport, self.exports = self._transport(), self._export_group()
        self.transport.setEnabled(False)
        self.exports.setEnabled(False)
        self.columns = ColumnsField()
        recording = group("Recording or table", self.summary, row(self.columns, opener))
        controls = panel(recording, self.tracks.controls(), self.exports)
        self.lay_out(controls, panel(self.tracks.view(), self.transport))
        hub.listen(ReplayState, lambda replay: self.tracks.extend(replay.snapshot))
        hub.listen(ReplayFile, self._show_file)
        hub.watch(ReplayState, self._draw, self)
        hub.watch(ReplayState, self._describe, self, READABLE_S)

    def open_recording(self) -> None:
        if path := self.files.to_open("Open a recording or a table", files.DATA):
            self.send(Player.open, path, self.columns.value())

    def _transport(self) -> QWidget:
        self.timeline = _Timeline(Qt.Orientation.Horizontal)
        self.timeline.setPageStep(0)
        self.timeline.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.timeline.valueChanged.connect(lambda frame: self.send(Player.seek, frame))
        self.play = button(
            "Play", lambda: self.send(Player.play, not self._playing), "Play or pause", True
        )
        self.back = button("← Step", lambda: self.send(Player.step, -1), "One frame back")
        self.forward = button("Step →", lambda: self.send(Player.step, 1), "One frame on")
        self.speed = choice(
            [(f"{speed:g}×", speed) for speed in _SPEEDS],
            lambda: self.send(Player.set_speed, self.speed.currentData()),
        )
        self.speed.setCurrentIndex(_SPEEDS.index(1))
        self.clock = Label(tone="muted", wrap=True)
        self.bind("Space", self.play)
        self.bind("Left", self.back, repeats=True)
        self.bind("Right", self.forward, repeats=True)
        buttons = row(self.back, self.play, self.forward, self.speed)
        return panel(self.timeline, buttons, self.clock)

    def _export_group(self) -> QWidget:
        self.readings = button("Readings…", self._export_readings, "Every frame's RSS, as a table")
        self.positions = button("Positions…", self._export_positions, "Each ticked model's fixes")
        self.image = button("Picture…", lambda: self.save_image(self), "This page, as a PNG")
        return group("Export", row(self.readings, self.positions, self.image))

    def _show_file(self, file: ReplayFile) -> None:
        about = "a table"
        if rig := file.rig:
            self.map.show_rig(rig)
            ending = f"{file.outcome}: {file.reason}".removesuffix(": ")
            about = f"{rig.name}, {'simulated' if rig.simulated else 'measured'}; {ending}"
        else:
            self.map.show_leds(file.leds_m, file.span_m)
        self.summary.setText(f"{file.path.name}: {about}")
        self.readings.setEnabled(rig is not None)
        with QSignalBlocker(self.timeline):
            self.timeline.setRange(0, file.frames - 1)

    def _draw(self, replay: ReplayState) -> None:
        self.tracks.draw(replay.snapshot)
        self.receiver.place(replay.snapshot.frame.truth_m)
        self._playing = replay.playing
        self.play.setText("Pause" if replay.playing else "Play")
        self.transport.setEnabled(True)
        self.exports.setEnabled(True)
        with QSignalBlocker(self.timeline):
            if not self.timeline.isSliderDown():
                self.timeline.setValue(replay.snapshot.frame.index)

    def _describe(self, replay: ReplayState) -> None:
        self.tracks.tabulate(replay.snapshot.tracks)
        if file := self.hub.latest(ReplayFile):
            place = f"Frame {replay.snapshot.frame.index + 1:,} of {file.frames:,}"
            times = f", {replay.elapsed_s:,.2f} of {file.duration_s:,.2f} s"
            self.clock.setText(place + (times if file.duration_s >= 0 else ""))

    def _export_readings(self) -> None:
        if path := self.files.to_save("Export the readings", _EXPORTS, "readings.csv"):
            self.send(Session.export_readings, path)

    def _export_positions(self) -> None:
        if path := self.files.to_save("Export the positions", _POSITIONS, "positions.csv"):
            self.send(Session.export_positions, path)

    def hideEvent(self, event: object) -> None:
        if self._playing:
            self.send(Player.play, False)
