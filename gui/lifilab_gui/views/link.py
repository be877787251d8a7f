"""Data over the light: the link's response, its loading, its symbols and its errors."""

from collections import deque

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QGridLayout, QSizePolicy, QWidget

from lifilab.bench.desktop.link import LinkRun
from lifilab.bench.desktop.session import Session
from lifilab.bench.desktop.state import BenchState, LinkState
from lifilab.bench.link import LinkUpdate
from lifilab.errors import InputError
from lifilab.link.modem import OFDM_MODEMS, PAM_BITS
from lifilab.link.prediction import data_leds
from lifilab.link.profile import Profile
from lifilab.link.report import FEC_LIMIT, LinkReport, si
from lifilab.link.response import LinkResponse
from lifilab_gui import files, theme
from lifilab_gui.hub import READABLE_S, Hub
from lifilab_gui.table import Table
from lifilab_gui.views.page import Page
from lifilab_gui.views.room_map import ReceiverMap
from lifilab_gui.widgets import Label, Plot, button, check_box, choice, group, panel, row

_MODEMS = [(f"{name.upper()}-OFDM", name) for name in OFDM_MODEMS] + [
    (name.upper(), name) for name in PAM_BITS
]
_LINK_RIG = "link-bench"
_FIGURES = ("Gross rate", "Net rate", "BER", "95% interval", "Bits", "EVM", "Records lost")
_RECORDS_SHOWN = 300
_MOST_POINTS = 3000  # More only blacken a constellation.
_MOST_TRACES = 150
_HIGHEST_BER = 0.5  # That of guessing.
_SECOND_COLOUR = theme.WARNING


class LinkPage(Page):
    title = "Link"
    hint = "Send known bits from one LED to the detector, and count the errors."
    shows_signals = False

    def __init__(self, hub: Hub, dialogs: files.Files) -> None:
        super().__init__(hub, dialogs)
        self._running = False
        self._measured: LinkUpdate | None = None
        self.response, self.curve = ResponsePlot(), CurvePlot()
        self.loading, self.symbols, self.errors = LoadingPlot(), SymbolPlot(), ErrorPlot()
        grid = QGridLayout()
        for place, plot in enumerate((self.response, self.loading, self.curve)):
            grid.addWidget(plot, 0, place)
        grid.addWidget(self.errors, 1, 0, 1, 2)
        grid.addWidget(self.symbols, 1, 2)
        self.figures = Table("Figure", "So far")
        self.figures.limit_height(len(_FIGURES))
        self._show_figures(None)
        self.map = ReceiverMap(hub)
        self.obstacle = Label(tone="warning", wrap=True)
        self.example = button(f"Use {_LINK_RIG}", lambda: self.send(Session.use_rig, _LINK_RIG))
        self.example.setSizePolicy(QSizePolicy.Fixed, QSizePolicy.Fixed)
        view = panel(row(self.obstacle, self.example), grid)
        self.lay_out(panel(self._run_group(), self.figures, self.map), view, 0.24)
        hub.watch(BenchState, self._show_bench)
        hub.listen(LinkState, self._keep)
        hub.watch(LinkState, self._draw, self, READABLE_S)

    def _run_group(self) -> QWidget:
        self.modem = choice(_MODEMS, self._restart)
        self.tones = check_box(
            "Keep positioning",
            lambda _: self._restart(),
            "Play the LEDs' tones under the data, so that the Live page goes on",
        )
        self.start = button("Start", self._toggle, "Measure the link and send, or stop", True)
        self.bind("Space", self.start)
        return group("Run", row("Modem", self.modem, self.start), self.tones)

    def _toggle(self) -> None:
        if self._running:
            self.send(LinkRun.stop)
        else:
            self._start()

    def _restart(self) -> None:
        if self._running:
            self._start()

    def _start(self) -> None:
        self.send(LinkRun.start, self.modem.currentData(), self.tones.isChecked())

    def _show_bench(self, bench: BenchState) -> None:
        obstacle = "" if bench.connected else "The bench is not connected."
        self.example.hide()
        try:
            data_leds(bench.rig)
        except InputError as error:
            obstacle = f"{error}."
            self.example.show()
        self.obstacle.setText(obstacle)
        self.obstacle.setVisible(bool(obstacle))
        self.start.setEnabled(not obstacle)

    def _keep(self, link: LinkState) -> None:
        self._running = link.running
        self.start.setText("Stop" if link.running else "Start")
        if link.running and link.update:
            if link.update.records == 1:
                self._measured = link.update
            self.errors.keep(link.update)

    def _draw(self, link: LinkState) -> None:
        if link.update is None:
            return
        if self._measured and (response := self._measured.response):
            self.response.draw(response)
            self.curve.draw(response)
            self.loading.draw(self._measured.profile)
            self._measured = None
        self.symbols.draw(link.update.latest)
        self.errors.draw()
        self._show_figures(link.update)

    def _show_figures(self, update: LinkUpdate | None) -> None:
        values = ["–"] * (len(_FIGURES) - 1)
        if update and (total := update.total):
            values = [
                si(total.gross_bps, "b/s"),
                si(total.net_bps, "b/s"),
                f"{total.ber:.2e}" if total.ber else "0",
                "{:.2e} to {:.2e}".format(*total.errors.interval),
                f"{total.errors.bits:,}",
                f"{total.evm:.1%}",
            ]
        values.append(f"{update.lost:,} of {update.records:,}" if update else "–")
        self.figures.fill(list(zip(_FIGURES, values, strict=True)))


class _FrequencyPlot(Plot):
    def __init__(self, y_label: str) -> None:
        super().__init__("frequency", y_label)
        self.addLegend(offset=(-1, 1), labelTextColor=theme.INK, colCount=2)

    def span(self, low: float, high: float) -> None:
        """Show these values, with room above them for the legend."""
        self.setYRange(low, high + 0.2 * (high - low))

    def in_axis_unit(self, frequencies_hz: np.ndarray) -> np.ndarray:
        """Also labels the axis: in kHz for a sound card, and in MHz for a generator."""
        unit, size = ("MHz", 1e6) if frequencies_hz.max() >= 1e6 else ("kHz", 1e3)
        self.getAxis("bottom").setLabel(f"frequency ({unit})")
        self.setXRange(0, frequencies_hz.max() / size)
        return frequencies_hz / size


class ResponsePlot(_FrequencyPlot):
    def __init__(self) -> None:
        super().__init__("dB")
        self.caption("Response and SNR")
        self.snr = self.plot(pen=theme.pen(_SECOND_COLOUR), name="SNR")
        self.gain = self.plot(pen=theme.pen(theme.ACCENT, 2), name="response")

    def draw(self, response: LinkResponse) -> None:
        frequencies = self.in_axis_unit(response.frequencies_hz)
        self.gain.setData(frequencies, response.response_db)
        self.snr.setData(frequencies, response.snr_db)
        levels_db = np.ma.masked_invalid([response.response_db, response.snr_db])
        self.span(levels_db.min(), levels_db.max())
        within = np.isfinite(response.bandwidth_hz)
        where = f"at {si(response.bandwidth_hz, 'Hz')}" if within else "past the band"
        self.caption(f"Response: −3 dB {where}")


class LoadingPlot(_FrequencyPlot):
    def __init__(self) -> None:
        super().__init__("bits, or relative power")
        self.caption("Loading")
        self.bits = self.plot(pen=theme.pen(theme.ACCENT, 2), name="bits")
        self.power = self.plot(pen=theme.pen(_SECOND_COLOUR), name="power")

    def draw(self, profile: Profile) -> None:
        rows = np.array([(s.frequency_hz, s.bits, s.power) for s in profile.subcarriers])
        frequencies = self.in_axis_unit(rows[:, 0])
        loaded = profile.modem in OFDM_MODEMS
        self.caption("Loading" if loaded else "Only OFDM has a loading")
        shown = slice(None if loaded else 0)
        self.bits.setData(frequencies[shown], rows[shown, 1])
        self.power.setData(frequencies[shown], rows[shown, 2])
        self.span(0, rows[:, 1:].max())


class CurvePlot(Plot):
    """Light against drive. The band is the range that the data uses."""

    def __init__(self) -> None:
        super().__init__("drive", "light")
        self.caption("Light against drive")
        self.light = self.plot(pen=theme.pen(theme.ACCENT, 2))
        self._used = pg.LinearRegionItem(
            (0, 0), brush=f"{theme.ACCENT}20", pen=pg.mkPen(None), movable=False
        )
        self.addItem(self._used)
        self.setXRange(0, 1)

    def draw(self, response: LinkResponse) -> None:
        curve, bias, swing = response.curve, response.bias, response.swing
        self.light.setData(*((curve.drive, curve.light) if curve else ([], [])))
        self._used.setRegion((bias - swing, bias + swing))
        self.caption(f"Bias {bias:.2f}, swing ±{swing:.2f}")


class SymbolPlot(Plot):
    """The latest frame's constellation, or its eye."""

    def __init__(self) -> None:
        super().__init__("in phase", "quadrature")
        self.caption("Constellation or eye")
        self.points = pg.ScatterPlotItem(size=2, pen=None, brush=theme.ACCENT)
        self.traces = pg.PlotCurveItem(pen=theme.pen(f"{theme.ACCENT}50"), connect="finite")
        self.addItem(self.points, ignoreBounds=True)
        self.addItem(self.traces, ignoreBounds=True)

    def draw(self, report: LinkReport | None) -> None:
        self.points.setData([], [])
        self.traces.setData([], [])
        if report is None:
            self.caption("No frame in this record")
        elif report.eye is None:
            bits, points = report.constellation()
            self.points.setData(points.real[:_MOST_POINTS], points.imag[:_MOST_POINTS])
            name = "BPSK" if bits == 1 else f"{2**bits}-QAM"
            self._frame(f"Subcarriers with {name}", "in phase", "quadrature", 1.6, 1.6)
        else:
            traces = np.pad(report.eye[:_MOST_TRACES], ((0, 0), (0, 1)), constant_values=np.nan)
            times = np.append(np.linspace(-1, 1, report.eye.shape[1]), np.nan)
            self.traces.setData(np.tile(times, len(traces)), traces.ravel())
            self._frame("Eye, before the equaliser", "time (symbols)", "level", 1, 2.5)

    def _frame(self, caption: str, x_label: str, y_label: str, x: float, y: float) -> None:
        """Symbols have a mean power of 1, so the ranges need not follow them."""
        self.caption(caption)
        self.getAxis("bottom").setLabel(x_label)
        self.getAxis("left").setLabel(y_label)
        self.setAspectLocked(x == y)
        self.setRange(xRange=(-x, x), yRange=(-y, y), padding=0)


class ErrorPlot(Plot):
    """Each record's BER, and that of the whole run with its 95% interval."""

    def __init__(self) -> None:
        super().__init__("record", "bit error ratio")
        self.caption("BER before error correction")
        self.getAxis("left").setLogMode(True)
        self.getAxis("left").setStyle(maxTickLevel=0)
        self._rows: deque[tuple[float, ...]] = deque(maxlen=_RECORDS_SHOWN)
        self.addLegend(offset=(-1, 1), labelTextColor=theme.INK, colCount=3)
        self.each = self.plot(
            pen=None, symbol="o", symbolSize=4, symbolPen=None, symbolBrush=theme.MUTED, name="each"
        )
        self.total = self.plot(pen=theme.pen(theme.ACCENT, 2), connect="finite", name="so far")
        dotted = theme.pen(theme.ACCENT, style=Qt.PenStyle.DotLine)
        self.low = self.plot(pen=dotted, connect="finite", name="95%")
        self.high = self.plot(pen=dotted, connect="finite")
        self.addLine(
            y=np.log10(FEC_LIMIT),
            pen=theme.pen(theme.WARNING, style=Qt.PenStyle.DashLine),
            label="FEC limit",
            labelOpts={"position": 0.06, "color": theme.WARNING, "anchors": [(0.5, 1)] * 2},
        )
        self.setRange(xRange=(1, _RECORDS_SHOWN), yRange=(-4, np.log10(_HIGHEST_BER)))

    def keep(self, update: LinkUpdate) -> None:
        if update.records == 1:
            self._rows.clear()
        latest, total = update.latest, update.total
        so_far = (total.ber, *total.errors.interval) if total else (0, 0, 0)
        self._rows.append((update.records, latest.ber if latest else 0, *so_far))

    def draw(self) -> None:
        """A ratio of zero has no place on this scale, so then only its upper bound shows."""
        records, *ratios = np.array(self._rows).T
        logs = np.log10(np.where(ratios, ratios, np.nan))
        for curve, values in zip((self.each, self.total, self.low, self.high), logs, strict=True):
            known = np.isfinite(values)
            curve.setData(records[known], values[known])
        lowest = np.nanmin([np.log10(FEC_LIMIT), *logs[[0, 1, 3]].ravel()])
        self.setYRange(np.floor(lowest - 0.5), np.log10(_HIGHEST_BER))
        self.setXRange(records[0], records[0] + _RECORDS_SHOWN)
