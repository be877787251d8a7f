"""Live positioning."""

from PyQt5.QtWidgets import QLayout, QWidget

from lifilab.bench.desktop.replay import Player
from lifilab.bench.desktop.session import Session
from lifilab.bench.desktop.simulated_receiver import SimulatedReceiver
from lifilab.bench.desktop.state import BenchState, LiveState, ReceiverState
from lifilab.bench.desktop.station import Station
from lifilab_gui import files
from lifilab_gui.hub import READABLE_S, Hub
from lifilab_gui.views.page import Page
from lifilab_gui.views.room_map import ReceiverMap
from lifilab_gui.views.tracks import Tracks
from lifilab_gui.widgets import Number, button, check_box, choice, group, panel, row

_KEPT = (("Keep waveforms", "decimated"), ("Raw waveforms", "raw"), ("RSS only", "none"))


class LivePage(Page):
    title = "Live"

    def __init__(self, hub: Hub, dialogs: files.Files) -> None:
        super().__init__(hub, dialogs)
        self._bench: BenchState | None = None
        self.map = ReceiverMap(hub)
        self.tracks = Tracks(hub, dialogs, self.map)
        self.reset = button(
            "Reset", lambda: self.send(Session.clear_trails), "Clear trails and mean errors"
        )
        self.bind("C", self.reset)
        self.simulator = self._receiver_group()
        controls = panel(self.tracks.controls(self.reset), self.simulator)
        self.lay_out(controls, panel(self.tracks.view(), self._recorder_row()))
        hub.watch(BenchState, self._show_bench)
        hub.watch(ReceiverState, self._show_receiver)
        hub.listen(LiveState, lambda live: self.tracks.extend(live.snapshot))
        hub.watch(LiveState, self._draw, self)
        hub.watch(LiveState, self._tabulate, self, READABLE_S)

    def _receiver_group(self) -> QWidget:
        self.walk = check_box("Walk", lambda _: self._walk())
        self.speed = Number(0.1, 3, 0.5, " m/s", decimals=1)
        self.speed.setSingleStep(0.1)
        self.speed.valueChanged.connect(lambda _: self._walk())
        self.tilt = Number(0, 90, 0, "°")
        self.bearing = Number(0, 359, 0, "°")
        self.bearing.setWrapping(True)
        self.bearing.setToolTip("Anticlockwise from the x axis")
        for box, step in ((self.tilt, 2), (self.bearing, 15)):
            box.setSingleStep(step)
            box.valueChanged.connect(
                lambda _: self.send(SimulatedReceiver.tilt, self.tilt.value(), self.bearing.value())
            )
        self.block = check_box("Block", lambda _: self._block())
        self.shaded = choice([], self._block)
        self.bind("W", self.walk)
        self.bind("B", self.block)
        return group(
            "Simulated receiver",
            row(self.walk, self.speed, None, "Tilt", self.tilt, "towards", self.bearing),
            row(self.block, self.shaded),
        )

    def _recorder_row(self) -> QLayout:
        self.kept = choice(_KEPT)
        self.record = button("Record", self._toggle_recording, "Start or stop recording")
        self.replay = button("Replay it", self._replay, "Open the recording that was made last")
        self.bind("Space", self.record)
        return row(self.record, self.kept, self.replay)

    def _draw(self, live: LiveState) -> None:
        if self._bench and self._bench.connected:
            self.tracks.draw(live.snapshot)

    def _tabulate(self, live: LiveState) -> None:
        if self._bench and self._bench.connected:
            self.tracks.tabulate(live.snapshot.tracks)

    def _walk(self) -> None:
        self.send(SimulatedReceiver.walk, self.speed.value() if self.walk.isChecked() else 0)
        if self.walk.isChecked():
            self.send(Session.clear_trails)

    def _block(self) -> None:
        self.send(
            SimulatedReceiver.block, self.shaded.currentData() if self.block.isChecked() else []
        )

    def _toggle_recording(self) -> None:
        if self._bench and self._bench.recording:
            self.send(Station.stop_recording)
        else:
            self.send(Station.start_recording, self.kept.currentData())

    def _replay(self) -> None:
        if self._bench and self._bench.last_recording:
            self.send(Player.open, self._bench.last_recording)
            self.sends_to.emit("Replay")

    def _show_receiver(self, receiver: ReceiverState) -> None:
        self.walk.setChecked(receiver.speed_m_per_s > 0)
        self.block.setChecked(bool(receiver.blocked))
        if not receiver.tilt_deg:
            self.tilt.setValue(0)

    def _show_bench(self, bench: BenchState) -> None:
        before, self._bench = self._bench, bench
        names = bench.rig.names
        if before is None or before.rig.names != names:
            self.shaded.clear()
            self.shaded.addItem("every LED", list(names))
            for name in names:
                self.shaded.addItem(name, [name])
        if not bench.connected:
            self.tracks.clear()
        self.simulator.setVisible(bench.rig.simulated)
        self.simulator.setEnabled(bench.connected)
        self.record.setEnabled(bench.connected)
        self.record.setText("Stop recording" if bench.recording else "Record")
        self.replay.setEnabled(bool(bench.last_recording))
        self.kept.setEnabled(not bench.recording)
