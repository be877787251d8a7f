"""The waveform, its spectrum and each signal's RSS."""

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QWidget

from lifilab.bench.desktop.state import Picture
from lifilab_gui import theme
from lifilab_gui.widgets import Label, Plot, column, short_names

_MOST_LABELS = 8
_UPRIGHT_CHARACTERS = 16  # In all the spectrum's labels together. More are turned on their side.
_SPECTRUM_DEPTH_DB = 80


class Signals(QWidget):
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

    def draw(self, picture: Picture, source: str) -> None:
        self.source.setText(source if len(picture.waveform[0]) else f"{source}: no waveform")
        self._draw_curves(picture)
        signals, frame = picture.signals, picture.frame
        in_volts, tones_khz = picture.in_volts, np.nan_to_num(frame.tone_hz[: len(signals)] / 1e3)
        legend = (signals, tones_khz.tolist(), in_volts)
        if legend != self._legend:
            self._legend = legend
            self.rss.getAxis("bottom").setLabel("RSS (mV)" if in_volts else "RSS")
            self.waveform.getAxis("left").setLabel("detector (V)" if in_volts else "detector")
            self.spectrum.getAxis("left").setLabel("level (dBV)" if in_volts else "level (dB)")
            self.waveform.hide()
            self.spectrum.hide()
            self._label(short_names(signals), legend[1])
        if len(picture.waveform[0]):  # They stay through a frame that has none.
            self.waveform.show()
            self.spectrum.show()
        rss = np.nan_to_num(frame.rss) * (1e3 if in_volts else 1)
        self._draw_bars(len(signals), rss, (frame.flags != 0).tolist())

    def clear(self, reason: str) -> None:
        self.source.setText(reason)
        self.waveform_curve.clear()
        self.spectrum_curve.clear()
        self._flagged = None
        self.bars.setOpts(y=[], width=[], brushes=None)

    def _draw_curves(self, picture: Picture) -> None:
        (time_s, volts), (hz, levels) = picture.waveform, picture.spectrum
        self.waveform_curve.setData(1e3 * time_s, volts)
        self.spectrum_curve.setData(hz / 1e3, levels)
        if len(time_s) and len(hz):
            self.waveform.follow((0, 1e3 * time_s[-1]), volts.min(), volts.max())
            top = levels.max() + 12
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

    def _label(self, names: list[str], tones_khz: list[float]) -> None:
        for line in self.tones:
            self.spectrum.removeItem(line)
        pen = theme.pen(theme.WARNING, style=Qt.PenStyle.DotLine)
        self.tones = [pg.InfiniteLine(tone, pen=pen) for tone in tones_khz if tone]
        placing = {"position": 0.94, "anchors": [(0.5, 0.5)] * 2}
        if sum(map(len, names)) > _UPRIGHT_CHARACTERS:
            placing = {"position": 0, "anchors": [(0, 0.5)] * 2, "rotateAxis": (1, 0)}
        for line, name in zip(self.tones, names, strict=False):
            self.spectrum.addItem(line, ignoreBounds=True)
            if len(names) <= _MOST_LABELS:
                label = pg.InfLineLabel(line, color=theme.WARNING, fill="#ffffffc0", **placing)
                label.textItem.document().setDocumentMargin(0)
                label.setFormat(name.replace("{", "{{").replace("}", "}}"))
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
