"""The waveform, its spectrum and each signal's RSS."""

import html

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QWidget

from lifilab.bench.desktop.state import Snapshot
from lifilab_gui import theme
from lifilab_gui.widgets import Label, Plot, column, short_names

_MOST_LABELS = 8
_LABEL_CHARACTERS = 3  # The spectrum has no room for longer names, so it numbers the signals.
_LABEL_HEIGHTS = (0.95, 0.85)  # Neighbouring tones take turns.
_SPECTRUM_DEPTH_DB, _HEADROOM_DB = 85, 15


class Signals(QWidget):
    """The panel at the right of the window."""

    def __init__(self) -> None:
        super().__init__()
        self.source = Label(tone="muted", wrap=True)
        self.waveform = _SteadyPlot("time (ms)", "detector (V)")
        self.spectrum = _SteadyPlot("frequency (kHz)", "level (dBV)")
        self.rss = Plot("RSS (mV)")
        self.rss.invertY()
        self.waveform_curve = pg.PlotCurveItem(pen=theme.pen(theme.ACCENT))
        self.spectrum_curve = pg.PlotCurveItem(pen=theme.pen(theme.ACCENT))
        self.bars = pg.BarGraphItem(x0=0, y=[], width=[], height=0.6, pen=None)
        self.tones: list[pg.InfiniteLine] = []
        self._legend: object = None
        self._flagged: object = None
        self.waveform.addItem(self.waveform_curve, ignoreBounds=True)
        self.spectrum.addItem(self.spectrum_curve, ignoreBounds=True)
        self.rss.addItem(self.bars, ignoreBounds=True)
        self.setLayout(column(self.source, self.waveform, self.spectrum, self.rss))
        self.setMinimumWidth(240)

    def draw(self, snapshot: Snapshot, source: str) -> None:
        """`source` says where the frame came from."""
        self.source.setText(source if len(snapshot.waveform[0]) else f"{source}: no waveform")
        self._draw_curves(snapshot)
        signals, frame = snapshot.signals, snapshot.frame
        in_volts, tones_khz = snapshot.in_volts, np.nan_to_num(frame.tone_hz[: len(signals)] / 1e3)
        legend = (signals, tones_khz.tolist(), in_volts, snapshot.detectors)
        if legend != self._legend:
            self._legend = legend
            self._label_axes(in_volts, snapshot.detectors)
            self._label_signals(short_names(signals), tones_khz.tolist())
            self.waveform.hide()
            self.spectrum.hide()
        if len(snapshot.waveform[0]):  # They stay through a frame that has none.
            self.waveform.show()
            self.spectrum.show()
        rss = np.nan_to_num(frame.rss) * (1e3 if in_volts else 1)
        self._draw_bars(len(signals), rss, (frame.flags != 0).tolist())

    def clear(self, reason: str) -> None:
        self.source.setText(reason)
        for curve in (self.waveform_curve, self.spectrum_curve):
            curve.setData([], [])  # Its own `clear` leaves the old picture on the screen.
        self._flagged = None
        self.bars.setOpts(y=[], width=[], brushes=None)

    def _draw_curves(self, snapshot: Snapshot) -> None:
        (time_s, volts), (hz, levels) = snapshot.waveform, snapshot.spectrum
        self.waveform_curve.setData(1e3 * time_s, volts)
        self.spectrum_curve.setData(hz / 1e3, levels)
        if len(time_s) and len(hz):
            self.waveform.follow((0, 1e3 * time_s[-1]), volts.min(), volts.max())
            top = levels.max() + _HEADROOM_DB
            self.spectrum.follow((0, hz[-1] / 1e3), top - _SPECTRUM_DEPTH_DB, top)

    def _draw_bars(self, signals: int, rss: np.ndarray, flagged: list[bool]) -> None:
        """Bars lie on their side, so that names have room. Each detector has its own colour."""
        if (signals, flagged) != self._flagged:
            self._flagged = signals, flagged
            detector, signal = np.divmod(np.arange(len(flagged)), signals)
            thickness = 0.7 * signals / len(flagged)
            self.bars.setOpts(
                y=signal + thickness * (detector - detector.mean()),
                height=thickness,
                width=rss,
                brushes=np.where(flagged, theme.FAINT, [*map(theme.colour, detector)]).tolist(),
            )
            self.rss.setYRange(-0.6, signals - 0.4, padding=0)
        self.bars.setOpts(width=rss)
        longest, room = rss.max(), self.rss.viewRange()[0][1]
        if longest > 0 and not 0.4 * room < longest <= room:
            self.rss.setXRange(0, 1.15 * longest, padding=0)

    def _label_axes(self, in_volts: bool, detectors: tuple[str, ...]) -> None:
        self.waveform.getAxis("left").setLabel("detector (V)" if in_volts else "detector")
        self.spectrum.getAxis("left").setLabel("level (dBV)" if in_volts else "level (dB)")
        self.rss.getAxis("bottom").setLabel("RSS (mV)" if in_volts else "RSS")
        key = " ".join(
            f'<span style="color: {theme.colour(place)}">■</span> {html.escape(name)}'
            for place, name in enumerate(detectors)
        )
        self.rss.setTitle(key if len(detectors) > 1 else None, size=f"{self.font().pointSize()}pt")

    def _label_signals(self, names: list[str], tones_khz: list[float]) -> None:
        for line in self.tones:
            self.spectrum.removeItem(line)
        pen = theme.pen(theme.WARNING, style=Qt.PenStyle.DotLine)
        self.tones = [pg.InfiniteLine(tone, pen=pen) for tone in tones_khz if tone]
        marks, is_marked = names, bool(self.tones) and len(names) <= _MOST_LABELS
        if is_marked and max(map(len, names)) > _LABEL_CHARACTERS:
            marks = [str(number) for number in range(1, len(names) + 1)]
            names = [f"{name} ({mark})" for name, mark in zip(names, marks, strict=True)]
        ranks = np.argsort(np.argsort(tones_khz))
        for line, mark, rank in zip(self.tones, marks, ranks, strict=False):
            self.spectrum.addItem(line, ignoreBounds=True)
            if is_marked:
                placing = {"position": _LABEL_HEIGHTS[rank % 2], "anchors": [(0.5, 0.5)] * 2}
                label = pg.InfLineLabel(line, color=theme.WARNING, fill="#ffffffc0", **placing)
                label.textItem.document().setDocumentMargin(0)
                label.setFormat(mark.replace("{", "{{").replace("}", "}}"))
        axis, every = self.rss.getAxis("left"), -(-len(names) // _MOST_LABELS)
        axis.setTicks([list(enumerate(names))[::every]])
        axis.setWidth(12 + max(map(self.fontMetrics().horizontalAdvance, names)))


class _SteadyPlot(Plot):
    """Rescales only when the data leaves the view or shrinks in it: axes are slow to redraw."""

    def __init__(self, x_label: str, y_label: str) -> None:
        super().__init__(x_label, y_label)
        self.getAxis("left").setWidth(4 * self.fontMetrics().height())
        self.setRange(xRange=(0, 1), yRange=(0, 100))

    def follow(self, x_range: tuple[float, float], low: float, high: float) -> None:
        (left, right), (bottom, top) = self.viewRange()
        if not np.allclose((left, right), x_range, rtol=0.02):
            self.setXRange(*x_range, padding=0)
        if high > low and (low < bottom or high > top or high - low < 0.4 * (top - bottom)):
            margin = 0.15 * (high - low)
            self.setYRange(low - margin, high + margin, padding=0)
