"""Small widgets that every page is built from. Text in them is always plain."""

import html
import itertools
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyqtgraph as pg
from PyQt5.QtCore import QEvent, QLocale, QSize, Qt
from PyQt5.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QFormLayout,
    QGroupBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QPushButton,
    QSizePolicy,
    QSplitter,
    QVBoxLayout,
    QWidget,
)

from lifilab_gui import theme

_NAME_CHARACTERS = 18
Part = QWidget | QLayout | str | None
"""In a row or a column, text becomes a label and None a stretch."""


class Label(QLabel):
    """Plain text, whose `tone` is "", "muted", "good" or "warning"."""

    def __init__(self, text: str = "", tone: str = "", wrap: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(wrap)
        self.say(text, tone)

    def say(self, text: str, tone: str = "") -> None:
        self.setText(text)
        if tone != (self.property("tone") or ""):
            self.setProperty("tone", tone)
            if style := self.style():
                style.polish(self)


class Plot(pg.PlotWidget):
    """A plot that holds still: no zooming, no menu."""

    def __init__(self, x_label: str = "", y_label: str = "") -> None:
        super().__init__(enableMenu=False)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.plotItem.setContentsMargins(2, 8, 12, 2)
        for side, text in (("bottom", x_label), ("left", y_label)):
            axis = self.getAxis(side)
            axis.enableAutoSIPrefix(False)
            axis.setPen(theme.MUTED)
            axis.setStyle(maxTickLevel=1, tickLength=3)
            if text:
                axis.setLabel(text)

    def sizeHint(self) -> QSize:
        """Small, so that a plot takes the room that is spare and never makes a page scroll."""
        return QSize(200, 120)

    def caption(self, text: str) -> None:
        self.setTitle(html.escape(text), color=theme.MUTED, size=f"{self.font().pointSize()}pt")


def button(text: str, act: Callable[[], Any], tip: str = "", main: bool = False) -> QPushButton:
    """A button that calls `act`. A `main` one is coloured."""
    widget = QPushButton(text)
    widget.setToolTip(tip)
    widget.setProperty("primary", main)
    widget.setAutoDefault(False)  # Enter commits a number, and must not close its dialog.
    widget.clicked.connect(lambda: act())
    return widget


def check_box(text: str, act: Callable[[bool], Any], tip: str = "") -> QCheckBox:
    """A box that calls `act` when the user, and not the program, ticks or unticks it."""
    widget = QCheckBox(text)
    widget.setToolTip(tip)
    widget.clicked.connect(lambda checked: act(checked))
    return widget


def choice(items: Iterable[tuple[str, object]], act: Callable[[], Any] | None = None) -> QComboBox:
    """A list of (text, value) that calls `act` when the user picks one."""
    widget = QComboBox()
    widget.setSizeAdjustPolicy(QComboBox.AdjustToMinimumContentsLengthWithIcon)
    widget.setMinimumContentsLength(6)
    widget.setSizePolicy(QSizePolicy.Expanding, QSizePolicy.Fixed)
    for text, value in items:
        widget.addItem(text, value)
    if act:
        widget.activated.connect(lambda _: act())
    return widget


class ColumnsField(QLineEdit):
    """Which of a table's columns are which, where its headings do not say."""

    def __init__(self) -> None:
        super().__init__()
        self.setPlaceholderText("a table's columns, if unclear")
        self.setToolTip("For example: x,y,z,L1,L2,L3  or  x (cm)=East,y (cm)=North,rss=4-7")

    def value(self) -> str | None:
        return self.text().strip() or None


class Number(QDoubleSpinBox):
    """Takes a decimal point or a decimal comma, whatever the locale."""

    def __init__(
        self, low: float, high: float, value: float, suffix: str = "", decimals: int = 0
    ) -> None:
        super().__init__()
        locale = QLocale.c()
        locale.setNumberOptions(QLocale.OmitGroupSeparator | QLocale.RejectGroupSeparator)
        self.setLocale(locale)
        self.setDecimals(decimals)
        self.setRange(low, high)
        self.setValue(value)
        self.setSuffix(suffix)
        self.setKeyboardTracking(False)

    def event(self, event: Any) -> bool:
        """Space and letters are no part of a number, so they stay the page's shortcuts."""
        offered = event.type() == QEvent.Type.ShortcutOverride
        if offered and (event.text() == " " or event.text().isalpha()):
            return False
        return super().event(event)

    def validate(self, text: str | None, position: int) -> tuple:
        return super().validate((text or "").replace(",", "."), position)


def row(*parts: Part) -> QLayout:
    return _fill(QHBoxLayout(), parts)


def column(*parts: Part) -> QBoxLayout:
    return _fill(QVBoxLayout(), parts)


def form(*lines: tuple[str, QLayout]) -> QLayout:
    layout = QFormLayout()
    for text, line in lines:
        layout.addRow(Label(text), line)
    return layout


def panel(*parts: Part) -> QWidget:
    """A column, as a widget."""
    widget = QWidget()
    widget.setLayout(column(*parts))
    return widget


def group(title: str, *parts: Part) -> QGroupBox:
    """A column in a titled frame."""
    box = QGroupBox(title)
    box.setLayout(layout := column(*parts))
    layout.setContentsMargins(8, 8, 8, 8)
    return box


def split(name: str, left: QWidget, right: QWidget, left_share: float) -> QSplitter:
    """Two panes whose sizes the window remembers by `name`."""
    splitter = QSplitter()
    splitter.setObjectName(name)
    splitter.setSizePolicy(QSizePolicy.Expanding, QSizePolicy.Expanding)
    splitter.setChildrenCollapsible(False)
    splitter.addWidget(left)
    splitter.addWidget(right)
    splitter.setSizes([round(10_000 * left_share), round(10_000 * (1 - left_share))])
    return splitter


def figure(value: float, spec: str) -> str:
    """A number in that format, or a dash if it is not known."""
    return format(value, spec).removesuffix(".") if math.isfinite(value) else "–"


def centimetres(metres: float) -> str:
    return figure(100 * metres, ".1f")


def short_names(names: Sequence[str]) -> list[str]:
    """Names for a plot. Long ones lose the first words that they share, and then their ends.

    Where that would make two alike, they lose their middles instead.
    """
    if max(map(len, names), default=0) <= _NAME_CHARACTERS:
        return list(names)
    rests: dict[str, str] = {}
    for _, alike in itertools.groupby(sorted(names), lambda name: _words(name)[0]):
        family = list(alike)
        if len(family) > 1 and max(map(len, family)) > _NAME_CHARACTERS:
            columns = zip(*(_words(name)[:-1] for name in family), strict=False)
            shared = itertools.takewhile(lambda words: len(set(words)) == 1, columns)
            start = "".join(words[0] for words in shared)
            rests |= {name: name.removeprefix(start) for name in family}
    shortened = [rests.get(name, name) for name in names]
    for cut in (_cut_end, _cut_middle):
        for texts in (shortened, names):
            if len(set(found := list(map(cut, texts)))) == len(names):
                return found
    return found


def _words(name: str) -> list[str]:
    """Each with the space or the mark that ends it."""
    return re.split(r"(?<=[\W_])(?=.)", name)


def _cut_end(name: str) -> str:
    """After a whole word, unless that leaves too little."""
    start = textwrap.shorten(name, _NAME_CHARACTERS, placeholder="…")
    return start if len(start) > _NAME_CHARACTERS // 2 else _cut_middle(name)


def _cut_middle(name: str) -> str:
    half = _NAME_CHARACTERS // 2
    return name if len(name) <= _NAME_CHARACTERS else f"{name[: half - 1]}…{name[-half:]}"


def _fill(layout: QBoxLayout, parts: Sequence[Part]) -> QBoxLayout:
    layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        if part is None:
            layout.addStretch()
        elif isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(Label(part) if isinstance(part, str) else part)
    return layout
