"""The waveform, its spectrum and each LED's RSS."""

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QWidget

from lifilab.bench.desktop.state import Picture
from lifilab_gui import theme
from lifilab_gui.widgets import Label, Plot, column

_MOST_LABELS = 8
_AXIS_CHARACTERS = 28
_SPECTRUM_DEPTH_DB = 80


class Signals(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.source = Label(tone="muted")
        self.waveform = _SteadyPlot("time (ms)", "detector (V)")
        self.spectrum = _SteadyPlot("frequency (kHz)", "level (dBV)")
        self.rss = _SteadyPlot("", "RSS (mV)")
        self.waveform_curve = pg.PlotCurveItem(pen=theme.pen(theme.ACCENT))
        self.spectrum_curve = pg.PlotCurveItem(pen=theme.pen(theme.ACCENT))
        self.bars = pg.BarGraphItem(x=[], height=[], width=0.6, pen=None)
        self.tones: list[pg.InfiniteLine] = []
        self._legend: object = None
        self._flagged: object = None
        self.waveform.addItem(self.waveform_curve, ignoreBounds=True)
        self.spectrum.addItem(self.spectrum_curve, ignoreBounds=True)
        self.rss.addItem(self.bars, ignoreBounds=True)
        self.setLayout(column(self.source, self.waveform, self.spectrum, self.rss))
        self.setMinimumWidth(240)

    def draw(self, picture: Picture, source: str) -> None:
        self.source.setText(source if len(picture.waveform[0]) else f"{source}: no waveform")
        self._draw_curves(picture)
        frame = picture.frame
        legend = (picture.names, frame.tone_hz.tolist())
        if legend != self._legend:
            self._legend = legend
            self._label(picture.names, (frame.tone_hz / 1e3).tolist())
        millivolts = 1e3 * np.nan_to_num(frame.rss)
        flagged = (frame.flags != 0).tolist()
        if flagged != self._flagged:
            self._flagged = flagged
            brushes = [theme.FAINT if bad else theme.ACCENT for bad in flagged]
            self.bars.setOpts(x=np.arange(len(flagged)), height=millivolts, brushes=brushes)
        self.bars.setOpts(height=millivolts)
        self.rss.follow((-0.6, len(flagged) - 0.4), 0, millivolts.max())

    def clear(self, reason: str) -> None:
        self.source.setText(reason)
        self.waveform_curve.clear()
        self.spectrum_curve.clear()
        self._flagged = None
        self.bars.setOpts(x=[], height=[], brushes=None)

    def _draw_curves(self, picture: Picture) -> None:
        (time_s, volts), (hz, levels) = picture.waveform, picture.spectrum
        self.waveform_curve.setData(1e3 * time_s, volts)
        self.spectrum_curve.setData(hz / 1e3, levels)
        if len(time_s) and len(hz):
            self.waveform.follow((0, 1e3 * time_s[-1]), volts.min(), volts.max())
            top = levels.max() + 12
            self.spectrum.follow((0, hz[-1] / 1e3), top - _SPECTRUM_DEPTH_DB, top)

    def _label(self, names: tuple[str, ...], tones_khz: list[float]) -> None:
        for line in self.tones:
            self.spectrum.removeItem(line)
        pen = theme.pen(theme.WARNING, style=Qt.PenStyle.DotLine)
        self.tones = [pg.InfiniteLine(tone, pen=pen) for tone in np.nan_to_num(tones_khz)]
        for line, name in zip(self.tones, names, strict=True):
            self.spectrum.addItem(line, ignoreBounds=True)
            if len(names) <= _MOST_LABELS:
                label = pg.InfLineLabel(
                    line, position=0.94, anchors=[(0.5, 0.5)] * 2, color=theme.WARNING, fill="w"
                )
                label.setFormat(name.replace("{", "{{").replace("}", "}}"))
        every = -(-sum(len(name) + 1 for name in names) // _AXIS_CHARACTERS)
        self.rss.getAxis("bottom").setTicks([list(enumerate(names))[::every]])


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
            self.setYRange(low - margin if low else 0, high + margin, padding=0)
