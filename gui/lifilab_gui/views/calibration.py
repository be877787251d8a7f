"""A calibration's report: each LED's fit, what the fit leaves, and where to measure next."""

import numpy as np
from PyQt5.QtCore import pyqtSignal
from PyQt5.QtWidgets import QGroupBox, QPlainTextEdit

from lifilab.bench.desktop.models import Models
from lifilab.bench.desktop.session import Session
from lifilab.bench.desktop.state import ModelCard
from lifilab.positioning.calibrated.report import CalibrationReport
from lifilab.support.arrays import FloatArray
from lifilab_gui import files, theme
from lifilab_gui.chart import strokes
from lifilab_gui.hub import Hub
from lifilab_gui.table import Table
from lifilab_gui.views.room_map import RoomMap
from lifilab_gui.widgets import button, column, row

_NOTE_LINES = 5
_MOST_ROWS, _SCROLLED_ROWS = 12, 6  # A table that cannot show every LED leaves room for the plots.
_TYPICAL_ARROW = 0.05  # Of the map's width.


class CalibrationView(QGroupBox):
    """Its `map` is left for the page to place. It emits `followed` once it has planned a survey."""

    followed = pyqtSignal()

    def __init__(self, hub: Hub, dialogs: files.Files) -> None:
        super().__init__("Calibration")
        self._send = hub.send
        self._files = dialogs
        self._label = ""
        self.leds = Table()
        self.notes = QPlainTextEdit()
        self.notes.setReadOnly(True)
        self.notes.setPlaceholderText("Train the method calibrated to see each LED's fit here.")
        self.map = RoomMap()
        self._errors = self.map.add_line(theme.ACCENT, 2)
        self._points = self.map.add_markers("o", 6, "w", theme.ACCENT)
        self._suggested = self.map.add_markers("o", 20, theme.WARNING, None)
        self.follow = button(
            "Survey suggestions", self._follow, "Plan the points that would teach it most"
        )
        self.export_rig = button("Export rig…", self._export_rig, "A rig file with the fitted LEDs")
        self.export_report = button("Export table…", self._export_report)
        self.notes.setFixedHeight(_NOTE_LINES * self.fontMetrics().height())
        self.map.setMinimumHeight(170)
        buttons = row(self.follow, self.export_rig, self.export_report)
        self.setLayout(layout := column(self.leds, self.notes, buttons))
        layout.setContentsMargins(8, 8, 8, 8)

    def show_model(self, card: ModelCard | None) -> None:
        report = card.calibration if card else None
        self._label = card.label if card else ""
        for widget in (self.follow, self.export_rig, self.export_report):
            widget.setEnabled(report is not None)
        self.map.setVisible(report is not None)
        self.leds.setVisible(report is not None)
        self.notes.clear()
        self.setTitle(f"Calibration: {self._label}".removesuffix(": ").replace("&", "&&"))
        if report:
            self._describe(*report)
            self._draw(*report)

    def _describe(self, report: CalibrationReport, suggested_m: FloatArray) -> None:
        self.leds.set_header(report.header)
        self.leds.fill(report.rows())
        self.leds.fit()
        count = len(report.names)
        self.leds.limit_height(count if count <= _MOST_ROWS else _SCROLLED_ROWS, least=4)
        lines = [report.summary, *(f"Warning: {w}" for w in report.warnings)]
        lines += [f"Measure next at ({x:.2f}, {y:.2f}) m." for x, y, _ in suggested_m[:1]]
        self.notes.setPlainText("\n".join(lines))

    def _draw(self, report: CalibrationReport, suggested_m: FloatArray) -> None:
        """Each line leads from a point towards where the other points would locate it."""
        starts = report.left_out_m[:, :2]
        self.map.show_leds(report.position_m, [*report.points_m, *suggested_m])
        self._points.place(report.points_m)
        self._suggested.place(suggested_m[:1])
        lengths = np.linalg.norm(report.errors_m, axis=1)
        lengths = lengths[lengths > 0]
        width_m = np.ptp(report.points_m[:, :2])
        scale = _TYPICAL_ARROW * width_m / np.median(lengths) if len(lengths) else 1
        scale = max(1, float(f"{scale:.1g}"))
        self._errors.place(strokes(starts, starts + scale * report.errors_m))
        self.map.caption(f"Errors × {scale:g}. Ring: measure next")

    def _follow(self) -> None:
        self._send(Session.follow_suggestions, self._label)
        self.followed.emit()

    def _export_rig(self) -> None:
        if path := self._files.to_save("Export the fitted rig", files.RIGS, "calibrated.toml"):
            self._send(Models.export_rig, self._label, path)

    def _export_report(self) -> None:
        if path := self._files.to_save("Export the fitted LEDs", files.CSV, "leds.csv"):
            self._send(Models.export_report, self._label, path)
