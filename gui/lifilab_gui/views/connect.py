"""Choosing a rig, reaching its instruments, and setting its LEDs."""

from functools import cache
from pathlib import Path

import numpy as np
from PyQt5.QtWidgets import QComboBox, QDialog, QFormLayout, QPlainTextEdit, QWidget

from lifilab.bench.desktop.rig_draft import RigDraft
from lifilab.bench.desktop.session import Session
from lifilab.bench.desktop.state import Addresses, BenchState, LiveState, reads_volts
from lifilab.bench.desktop.station import Station
from lifilab.bench.doctor.report import Report
from lifilab.core.flags import flag_names
from lifilab.rig.files import built_in_rigs, dump_rig, load_rig
from lifilab.rig.instruments import SIMULATED
from lifilab_gui import files
from lifilab_gui.hub import READABLE_S, Hub
from lifilab_gui.table import Table
from lifilab_gui.views.page import Page
from lifilab_gui.views.rig_builder import RigBuilder
from lifilab_gui.views.rig_editor import RigEditor
from lifilab_gui.views.room_map import ReceiverMap
from lifilab_gui.widgets import Label, button, choice, figure, group, panel, row, short_names

_TONE = 1
_HEADER = ("LED", "Tone (Hz)", "RSS (mV)", "SNR (dB)", "State")


class ConnectPage(Page):
    title = "Connect"

    def __init__(self, hub: Hub, dialogs: files.Files) -> None:
        super().__init__(hub, dialogs)
        self._bench: BenchState | None = None
        self.map = ReceiverMap(hub)
        self.findings = QPlainTextEdit()
        self.findings.setReadOnly(True)
        self.findings.hide()
        controls = panel(self._rig_group(), self._instruments_group(), self._leds_group())
        self.lay_out(controls, panel(self.map, self.findings))
        hub.watch(BenchState, self._show_bench)
        hub.watch(Addresses, self._offer_addresses)
        hub.watch(Report, self._show_findings)
        hub.watch(LiveState, lambda _: self._show_leds(), self, READABLE_S)

    def open_rig(self) -> None:
        if path := self.files.to_open("Open a rig", files.RIGS):
            self.send(Session.use_rig, str(path))

    def new_rig(self) -> None:
        """A new rig is saved at once, so that choosing another cannot lose it."""
        draft = RigDraft()

        def use() -> bool:
            if path := self.files.to_save("Save the rig", files.RIGS, f"{draft.name}.toml"):
                self.send(Session.create_rig, draft.rig(), path)
            return path is not None

        self._run(RigBuilder(self, draft, use))

    def _rig_group(self) -> QWidget:
        self.rigs = choice([], self._choose_rig)
        self.summary = Label(tone="muted", wrap=True)
        self.new = button("New…", self.new_rig, "Draw a room and its LEDs")
        self.edit = button("Edit…", self._edit_rig, "The room, the LEDs and their tones")
        self.toml = button("TOML…", self._edit_text, "Every key of the rig, as text")
        self.save = button("Save as…", self._save_rig, "With the addresses and tones set here")
        buttons = row(self.new, button("Open…", self.open_rig), self.edit, self.toml, self.save)
        return group("Rig", self.rigs, self.summary, buttons)

    def _instruments_group(self) -> QWidget:
        self.addresses: dict[str, QComboBox] = {}
        self._form = QFormLayout()
        self.find_button = button(
            "Find", lambda: self.send(Station.find), "List ports, sound cards and VISA instruments"
        )
        self.connection = button("Connect", self._toggle_connection, "Connect or disconnect")
        self.doctor = button("Run doctor", self._examine, "Check each instrument and LED in turn")
        self.bind("Ctrl+K", self.connection)
        self.bind("Ctrl+D", self.doctor)
        return group("Instruments", self._form, row(self.find_button, self.connection, self.doctor))

    def _leds_group(self) -> QWidget:
        self.leds = Table(*_HEADER)
        self.leds.ticked.connect(
            lambda place, on: self.send(Station.switch, [self._names()[place]], on)
        )
        self.leds.allow_edits(
            _TONE, 1, lambda place, hz: self.send(Station.tune, self._names()[place], hz)
        )
        self.all_on = button("All on", lambda: self.send(Station.switch, None, True))
        self.all_off = button("All off", lambda: self.send(Station.switch, None, False))
        self._hint = Label(tone="muted", wrap=True)
        return group("LEDs", self.leds, self._hint, row(self.all_on, self.all_off))

    def _choose_rig(self) -> None:
        if source := self.rigs.currentData():
            self.send(Session.use_rig, source)
        if self._bench:  # The list shows the new rig only once the session has taken it.
            self.rigs.setCurrentIndex(self.rigs.findData(self._bench.source))

    def _names(self) -> tuple[str, ...]:
        return self._bench.rig.names if self._bench else ()

    def _show_bench(self, bench: BenchState) -> None:
        before, self._bench = self._bench, bench
        self.rigs.clear()
        for source in dict.fromkeys([*_bench_rigs(), bench.source]):
            self.rigs.addItem(Path(source).name or f"{bench.rig.name} (not saved)", source)
        self.rigs.setCurrentIndex(self.rigs.findData(bench.source))
        size = " × ".join(f"{side:g}" for side in bench.rig.room.size_m)
        edited = " Changed here; pick it again to go back." if bench.edited and bench.source else ""
        self.summary.setText(f"{len(bench.rig.leds)} LEDs in a {size} m room.{edited}")
        if before and before.source != bench.source:
            self.findings.hide()
        if before is None or before.addresses != bench.addresses:
            self._list_instruments(bench.addresses)
        for box in self.addresses.values():
            box.setEnabled(not bench.connected)
        self.connection.setText("Disconnect" if bench.connected else "Connect")
        for switch in (self.all_on, self.all_off):
            switch.setEnabled(bench.connected and bool(bench.rig.modulators))
        ticking = "Tick an LED to light it. " if bench.rig.modulators else ""
        self._hint.setText(f"{ticking}Double-click a tone to change it.")
        in_volts = reads_volts(bench.rig)
        self.leds.set_header([text if in_volts else text.replace("mV", "raw") for text in _HEADER])
        self._show_leds()

    def _list_instruments(self, addresses: dict[str, str]) -> None:
        while self._form.rowCount():
            self._form.removeRow(0)
        self.addresses = {}
        for instrument, address in addresses.items():
            box = choice((text, None) for text in dict.fromkeys([address, SIMULATED]))
            box.setEditable(True)
            box.setToolTip("Disconnect to change it. Type an address, or press Find and pick one.")
            self.addresses[instrument] = box
            self._form.addRow(Label(instrument), box)

    def _offer_addresses(self, found: Addresses) -> None:
        for instrument, box in self.addresses.items():
            offered = found.offers.get(instrument, [])
            box.addItems([address for address in offered if box.findText(address) < 0])

    def _typed_addresses(self) -> dict[str, str]:
        return {instrument: box.currentText() for instrument, box in self.addresses.items()}

    def _toggle_connection(self) -> None:
        if self._bench and self._bench.connected:
            self.send(Station.disconnect)
        else:
            self.send(Station.connect, self._typed_addresses())

    def _examine(self) -> None:
        self.send(Station.examine, self._typed_addresses())

    def _show_findings(self, report: Report) -> None:
        verdict = f"{report.count('error')} errors and {report.count('warning')} warnings"
        lines = [f"{level.upper()}  {subject}: {text}" for level, subject, text in report.findings]
        self.findings.setPlainText("\n".join([f"The doctor found {verdict}.", *lines]))
        self.findings.setMaximumHeight(14 * self.fontMetrics().height())
        self.findings.show()

    def _show_leds(self) -> None:
        """Each LED shows its signal, as the detector that has the most of it reads it."""
        if (bench := self._bench) is None:
            return
        live = self.hub.latest(LiveState) if bench.connected else None
        frame = live.snapshot.frame if live and live.snapshot.is_of(bench.rig) else None
        signals, rows = list(bench.rig.signals), []
        for led, name in zip(bench.rig.leds, short_names(bench.rig.names), strict=True):
            reading = ["–", "–", ""]
            if led.name in bench.off:
                reading[2] = "off"
            elif frame:
                first = signals.index(led.signal_name)
                place = first + len(signals) * np.argmax(frame.rss[first :: len(signals)])
                state = ", ".join(flag_names(frame.flags[place])) or "ok"
                rss = frame.rss[place] * (1e3 if reads_volts(bench.rig) else 1)
                reading = [figure(rss, "#.4g"), figure(frame.snr_db[place], ".0f"), state]
            rows.append([name, f"{led.tone_hz or 0:.10g}", *reading])
        lit = [bench.connected and name not in bench.off for name in bench.rig.names]
        self.leds.fill(rows, lit, bench.rig.names)

    def _edit_rig(self) -> None:
        if bench := self._bench:
            draft = RigDraft(bench.rig)
            if self._run(RigBuilder(self, draft, lambda: True)):
                self.send(Session.use_rig, bench.source, dump_rig(draft.rig()))

    def _edit_text(self) -> None:
        if (bench := self._bench) and self._run(editor := RigEditor(self, bench.text)):
            self.send(Session.use_rig, bench.source, editor.text.toPlainText())

    def _run(self, dialog: QDialog) -> bool:
        accepted = dialog.exec()
        dialog.deleteLater()
        return bool(accepted)

    def _save_rig(self) -> None:
        if path := self.files.to_save("Save the rig", files.RIGS, "rig.toml"):
            self.send(Station.save_rig, path)


@cache
def _bench_rigs() -> list[str]:
    """The built-in rigs that have tones to capture."""
    return [name for name in built_in_rigs() if all(led.tone_hz for led in load_rig(name).leds)]
