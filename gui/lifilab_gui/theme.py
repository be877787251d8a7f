"""Colours, markers and the style sheet."""

from collections.abc import Sequence

import pyqtgraph as pg
from PyQt5.QtCore import Qt
from PyQt5.QtGui import QColor, QIcon, QPainter, QPalette, QPen, QPixmap
from PyQt5.QtWidgets import QApplication
from pyqtgraph.graphicsItems.ScatterPlotItem import drawSymbol

from lifilab.support.figures import COLOURS, series_colour

INK = "#1d2733"
MUTED = "#5b6673"
FAINT = "#c9d0d8"
PAPER = "#f3f5f7"
ACCENT = "#0067a5"
WARNING = "#b34700"
LAMP = "#f0c419"

# Shape repeats what colour says, for those who cannot tell the colours apart.
SYMBOLS = ("o", "s", "t1", "d", "t", "p", "h", "t2")

STYLE = f"""
QGroupBox {{ font-weight: bold; border: 1px solid {FAINT}; border-radius: 4px;
    margin-top: 0.7em; padding-top: 0.4em; }}
QGroupBox::title {{ subcontrol-origin: margin; left: 8px; padding: 0 3px; }}
QPushButton[primary="true"] {{ font-weight: bold; border: 1px solid {FAINT}; border-radius: 3px;
    padding: 4px 12px; }}
QPushButton[primary="true"]:enabled {{ background: {ACCENT}; color: white;
    border-color: {ACCENT}; }}
QPushButton[primary="true"]:hover, QPushButton[primary="true"]:focus {{ background: #004f80; }}
QLabel[tone="muted"] {{ color: {MUTED}; }}
QLabel[tone="warning"] {{ color: {WARNING}; font-weight: bold; }}
QLabel[tone="good"] {{ color: {ACCENT}; font-weight: bold; }}
QTabBar#steps::tab {{ padding: 7px 18px; border: none; border-bottom: 3px solid transparent;
    color: {MUTED}; }}
QTabBar#steps {{ font-weight: bold; }}
QTabBar#steps::tab:selected {{ color: {ACCENT}; border-bottom-color: {ACCENT}; }}
QFrame#guide {{ background: #e1eef7; border-radius: 4px; }}
QFrame#problem {{ background: #fde9d9; border: 1px solid {WARNING}; border-radius: 4px; }}
QStatusBar QLabel {{ padding: 0 8px; }}
QStatusBar::item {{ border: none; }}
"""


def apply(app: QApplication) -> None:
    """One light look everywhere, because the plots' colours are chosen against white."""
    app.setStyle("Fusion")
    palette = QPalette(QColor(PAPER), QColor(PAPER))
    palette.setColor(QPalette.Highlight, QColor("#cfe4f3"))
    palette.setColor(QPalette.HighlightedText, QColor(INK))
    palette.setColor(QPalette.Base, QColor("white"))
    app.setPalette(palette)
    app.setStyleSheet(STYLE)
    pg.setConfigOptions(background="w", foreground=INK)


def colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def symbol(place: int) -> str:
    return SYMBOLS[place % len(SYMBOLS)]


def styles(methods: Sequence[str]) -> list[int]:
    """A style for each model: its method's own, as in the figures, unless that one is taken."""
    chosen: list[int] = []
    for method in methods:
        own = [style for style, ink in enumerate(COLOURS) if ink == series_colour(method)]
        wanted = [*own, *reversed(range(len(COLOURS)))]
        chosen.append(next((style for style in wanted if style not in chosen), len(chosen)))
    return chosen


def pen(name: str, width: float = 1, style: Qt.PenStyle = Qt.PenStyle.SolidLine) -> QPen:
    """pyqtgraph counts a pen's width in device pixels, which are tiny on a HiDPI screen."""
    screen = QApplication.primaryScreen()
    return pg.mkPen(name, width=width * (screen.devicePixelRatio() if screen else 1), style=style)


def icon(style: int) -> QIcon:
    """The marker of that number, as a key to the plots."""
    pixmap = QPixmap(64, 64)
    pixmap.fill(QColor(0, 0, 0, 0))
    painter = QPainter(pixmap)
    painter.setRenderHint(QPainter.Antialiasing)
    painter.translate(32, 32)
    drawSymbol(painter, symbol(style), 48, pg.mkPen(None), pg.mkBrush(colour(style)))
    painter.end()
    return QIcon(pixmap)
