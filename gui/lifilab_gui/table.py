"""Rows of plain text, with optional ticks and editable numbers."""

import html
import operator
from collections.abc import Callable, Sequence
from typing import Any

from PyQt5.QtCore import QSignalBlocker, QSize, Qt, pyqtSignal
from PyQt5.QtGui import QIcon
from PyQt5.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QStyledItemDelegate,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from lifilab_gui.widgets import Number

_GAP = 8
_LEAST_NAME_EMS = 6  # A name is shortened to make room for the other columns, but not past this.
_SHORT_NAME = 8  # Characters. A longer name is also a tool tip, as it may be shortened.


class Table(QTableWidget):
    """Ticks and edits are only reported: the rows change when the session has accepted them."""

    ticked = pyqtSignal(int, bool)

    def __init__(self, *header: str) -> None:
        super().__init__()
        self.setSelectionBehavior(QAbstractItemView.SelectRows)
        self.setSelectionMode(QAbstractItemView.SingleSelection)
        self.setEditTriggers(QAbstractItemView.DoubleClicked | QAbstractItemView.EditKeyPressed)
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setWordWrap(False)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setHorizontalHeader(columns := QHeaderView(Qt.Orientation.Horizontal))
        self.setVerticalHeader(rows := QHeaderView(Qt.Orientation.Vertical))
        self._columns = columns
        columns.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        columns.setResizeContentsPrecision(50)
        columns.setMinimumSectionSize(5 * self.fontMetrics().height() // 2)
        rows.setDefaultSectionSize(self.fontMetrics().height() + 8)
        rows.hide()
        self._rows: Sequence[Sequence[str]] = []
        self._fitted: list[int] = []  # The characters that each column was last fitted to.
        self._wanted_height = self._height_of(3)  # Little, so that no page scrolls for a table.
        self._editable: set[int] = set()
        self.set_header(header)
        self.itemChanged.connect(self._report_tick)

    def set_header(self, header: Sequence[str]) -> None:
        self.setColumnCount(len(header))
        self.setHorizontalHeaderLabels(header)
        self.fit()

    def allow_edits(self, column: int, decimals: int, act: Callable[[int, float], object]) -> None:
        """A double click edits the number in `column`, and `act` gets the row and the value."""
        self._editable.add(column)
        self.setItemDelegateForColumn(column, _NumberEditor(self, decimals, act))

    def allow_text(self, column: int, act: Callable[[int, str], object]) -> None:
        """Like `allow_edits`, for a column of text."""
        self._editable.add(column)
        self.setItemDelegateForColumn(column, _TextEditor(self, act))

    def fill(
        self, rows: Sequence[Sequence[str]], ticks: Sequence[bool] = (), names: Sequence[str] = ()
    ) -> None:
        """Show these rows. The columns are fitted again only when a longer text comes.

        `names` are the first column's texts in full, where the rows have shortened them.
        """
        with QSignalBlocker(self):
            self.setRowCount(len(rows))
            for row, texts in enumerate(rows):
                if row >= len(self._rows) or texts != self._rows[row]:
                    self._write(row, texts, names[row] if names else texts[0])
            for row, tick in enumerate(ticks):
                state = Qt.CheckState.Checked if tick else Qt.CheckState.Unchecked
                self.cell(row, 0).setCheckState(state)
        resized, self._rows = len(rows) != len(self._rows), rows
        if resized or any(map(operator.gt, _longest(rows), self._fitted)):
            self.fit()

    def mark(self, icons: Sequence[QIcon]) -> None:
        """Put an icon at the start of each row."""
        with QSignalBlocker(self):
            for row, icon in enumerate(icons):
                self.cell(row, 0).setIcon(icon)
        self.fit()

    def limit_height(self, rows: int, least: int | None = None) -> None:
        """Ask for the room for `rows`. With `least`, make do with that many on a small screen."""
        scroll_bar = 0 if least is None else self.fontMetrics().height()
        self._wanted_height = self._height_of(rows) + scroll_bar
        self.setMaximumHeight(self._wanted_height)
        self.setMinimumHeight(self._height_of(min(least or rows, rows)))
        self.updateGeometry()

    def sizeHint(self) -> QSize:
        return QSize(super().sizeHint().width(), self._wanted_height)

    def fit(self) -> None:
        """Fit the columns to their texts. If they are too wide together, the first gives way."""
        self._fitted = _longest(self._rows)
        self._columns.setStretchLastSection(False)
        for column in range(self.columnCount()):
            self.resizeColumnToContents(column)
            self.setColumnWidth(column, self.columnWidth(column) + _GAP)
        least = min(self.columnWidth(0), _LEAST_NAME_EMS * self.fontMetrics().height())
        excess = max(self._columns.length() - self._columns.width(), 0)
        self.setColumnWidth(0, max(self.columnWidth(0) - excess, least))
        self._columns.setStretchLastSection(True)

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        if event.size().width() != event.oldSize().width():
            self.fit()

    def selected_row(self) -> int | None:
        return next((index.row() for index in self.selectedIndexes()), None)

    def cell(self, row: int, column: int) -> QTableWidgetItem:
        item = self.item(row, column)
        if item is None:
            item = QTableWidgetItem()
            if column not in self._editable:
                item.setFlags(item.flags() & ~Qt.ItemFlags(Qt.ItemFlag.ItemIsEditable))
            self.setItem(row, column, item)
        return item

    def _write(self, row: int, texts: Sequence[str], name: str) -> None:
        for column, text in enumerate(texts):
            self.cell(row, column).setText(text)
        tip = f"<nobr>{html.escape(name)}</nobr>" if len(name) > _SHORT_NAME else ""
        self.cell(row, 0).setToolTip(tip)

    def _height_of(self, rows: int) -> int:
        return (rows + 1) * (self.fontMetrics().height() + 8) + 6

    def _report_tick(self, item: QTableWidgetItem) -> None:
        self.ticked.emit(item.row(), item.checkState() == Qt.CheckState.Checked)


def _longest(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*rows, strict=True)]


class _TextEditor(QStyledItemDelegate):
    def __init__(self, table: Table, act: Callable[[int, str], object]) -> None:
        super().__init__(table)
        self._act = act

    def setModelData(self, editor: Any, model: Any, index: Any) -> None:
        self._act(index.row(), editor.text())


class _NumberEditor(QStyledItemDelegate):
    def __init__(self, table: Table, decimals: int, act: Callable[[int, float], object]) -> None:
        super().__init__(table)
        self._decimals = decimals
        self._act = act

    def createEditor(self, parent: QWidget | None, option: Any, index: Any) -> QWidget:
        editor = Number(-1e9, 1e9, 0, decimals=self._decimals)
        editor.setButtonSymbols(Number.NoButtons)
        editor.setParent(parent)
        return editor

    def setModelData(self, editor: Any, model: Any, index: Any) -> None:
        editor.interpretText()
        if editor.value() != float(index.data()):
            self._act(index.row(), editor.value())
