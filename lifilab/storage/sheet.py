"""Cells in rows: delimited text of any size, or a sheet of a workbook."""

import copy
import csv
import io
import re
import warnings
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self, TextIO

import chardet
import numpy as np

from lifilab.errors import InputError
from lifilab.storage.cells import (
    MISSING,
    Row,
    cell_at,
    could_be_thousands,
    is_comment,
    is_number,
    to_number,
)
from lifilab.storage.kinds import container_of, existing_file
from lifilab.support.arrays import FloatArray
from lifilab.support.limits import require_within
from lifilab.support.outputs import StrPath

if TYPE_CHECKING:
    import pandas as pd

# What Excel and instruments save. Among more, a lone "µ" would be taken for another alphabet.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")
HEAD_LINES = 256  # The layout, and the encoding, are found from the start of the file.
_HEAD_BYTES = 1 << 18
_SEPARATORS = (",", ";", "\t", "|", " ")
_SPACES_WEIGHT = 0.6  # Spaces must win clearly: splitting on them hides empty cells.
_MOST_COLUMNS = 16_384  # As in Excel.
_MOST_BYTES = 20_000_000_000  # About a billion rows, which take 16 GB of memory or more.


class Sheet:
    """`rows` are the first rows that hold anything, as text. `numbers` reads whole columns.

    `text`, if given, stands for the contents of the file.
    """

    def __init__(self, path: StrPath, text: str | None = None) -> None:
        self.path = existing_file(path)
        require_within(self.path.stat().st_size, _MOST_BYTES, f"bytes in {self.path}")
        self._contents = None if text is None else text.encode("utf-8-sig")
        with self._open_bytes() as file:
            head = self._head = file.read(_HEAD_BYTES)
        found = chardet.detect(head, max_bytes=len(head), include_encodings=_ENCODINGS)["encoding"]
        if not found:
            raise InputError(f"{self.path} is not plain text, nor a known format; save it as CSV")
        self._encoding = found.replace("ascii", "utf-8")  # A sign such as ∞ may come later.
        self._is_large = len(head) == _HEAD_BYTES
        start = io.StringIO(head.decode(self._encoding, "replace"), newline=None)
        lines = list(islice(start, HEAD_LINES))
        if self._is_large and not (lines := lines[:-1]):  # The last may be cut short.
            raise InputError(f"{self.path} starts with a row of over {_HEAD_BYTES:,} bytes")
        self.separator = _separator([line.strip(" \n")[:2000] for line in lines if line.strip()])
        self._is_padded = f"{self.separator} " in "".join(lines[-12:])
        records = [row for _, row in self._split(lines)]
        self._widest = max(map(len, records), default=0)
        require_within(self._widest, _MOST_COLUMNS, f"columns in {self.path}")
        self._records_above = [at for at, row in enumerate(records) if any(row)]
        self.rows = [records[at] for at in self._records_above]
        if not self.rows:
            raise InputError(f"{self.path} has no rows")
        self.decimal = _decimal_mark(self.rows[-16:], self.separator)

    @classmethod
    def of_rows(cls, path: StrPath, rows: Iterable[Iterable[Any]]) -> Self:
        """A sheet of cells that came from `path` by other means."""
        text = io.StringIO()
        csv.writer(text, delimiter="\t").writerows(rows)
        return cls(path, text.getvalue())

    def from_row(self, first: int) -> Self:
        """The same sheet without what stands above `rows[first]`."""
        rest = copy.copy(self)
        rest.rows, rest._records_above = self.rows[first:], self._records_above[first:]
        return rest

    def open(self) -> TextIO:
        """The whole text, with every kind of line end made into a newline."""
        return io.TextIOWrapper(self._open_bytes(), self._encoding, "replace")

    def text_rows(self, first: int) -> Iterator[tuple[int, Row]]:
        """Line numbers and cells from `rows[first]` on, without empty rows and comments."""
        if first >= len(self.rows):
            return
        with self.open() as file:
            # The added line comes back as an empty row, unless an open quote has swallowed it.
            records = self._split(chain(file, ["\n"]))
            for line, row in islice(records, self._records_above[first], None):
                if any(row) and not is_comment(row[0]):
                    yield line, row
        if row:
            raise InputError(f"{self.path}, line {line}: a quotation mark is never closed")

    def number(self, line: int, row: Row, column: int) -> float:
        """The cell's number, or NaN if it is missing. Anything else is refused by its place."""
        try:
            return to_number(cell_at(row, column), self.decimal)
        except ValueError as error:
            raise InputError(f"{self.path}, line {line}, column {column + 1}: {error}") from None

    def numbers(
        self, first: int, columns: Sequence[int], width: int | None = None
    ) -> list[FloatArray]:
        """These columns from `rows[first]` on, each (rows,).

        Empty rows and comments are left out, and empty cells are NaN. Any other cell that is not a
        number is refused, as is a row with more than `width` cells.

        pandas parses a large file. A small one is read cell by cell in a tenth of the time that
        importing pandas takes, and so is one that pandas rejects, to name the cell at fault.
        """
        if 0 < self.unended_cells() <= max(columns) and first < len(self.rows):
            raise InputError(f"{self.path} is truncated: its last row is cut short")
        if self._is_large and first < len(self.rows):
            with suppress(ValueError):
                return self._parsed_numbers(first, columns, width)
        values = array("d")
        for line, row in self.text_rows(first):
            values.extend([self.number(line, row, column) for column in columns])
            if width and any(row[width:]):
                raise InputError(
                    f"{self.path}, line {line}: it has {len(row)} cells, not {width}. Every column "
                    "needs a heading, and decimal commas need semicolons between the cells"
                )
        return list(np.reshape(values, (-1, len(columns))).T.copy())

    def unended_cells(self) -> int:
        """How many cells follow the last line end. A file that was cut off has some."""
        with self._open_bytes() as file:
            size = file.seek(0, io.SEEK_END)
            file.seek(max(2, size - _HEAD_BYTES) // 2 * 2)
            # In UTF-16, the first two bytes say how to read the rest.
            tail = (self._head[:2] + file.read()).decode(self._encoding, "replace")
        line = tail[max(tail.rfind("\n"), tail.rfind("\r")) + 1 :]
        if not line.strip() or is_comment(line):
            return 0
        return len(line.split(self.separator.strip(" ") or None))

    def _open_bytes(self) -> BinaryIO:
        return self.path.open("rb") if self._contents is None else io.BytesIO(self._contents)

    def _parsed_numbers(
        self, first: int, columns: Sequence[int], width: int | None
    ) -> list[FloatArray]:
        import pandas as pd

        count = max(width or 0, self._widest, max(columns) + 1)
        # Given a path, pandas parses on every core. But it miscounts lines that end in a bare CR.
        by_path = (
            self._contents is None and "utf-8" in self._encoding.lower() and b"\n" in self._head
        )
        quiet = warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning)
        with self.open() as file, quiet:
            cells = pd.read_csv(
                self.path if by_path else file,
                encoding=self._encoding,
                encoding_errors="replace",
                compression=None,
                skiprows=self._records_above[first],
                sep=r"\s+" if self.separator == " " else self.separator,
                decimal=self.decimal,
                names=range(count),
                index_col=False,
                skipinitialspace=self._is_padded,  # It slows pandas by a third.
                # "nan" in the first column stays text, which tells its row from an empty one.
                na_values={0: [""]} | dict.fromkeys(range(1, count), MISSING),
                keep_default_na=False,
            )
        if cells[0].dtype.kind not in "iuf":
            comments = [c for c in cells[0].unique().tolist() if is_comment(str(c))]
            cells = cells[~cells[0].isin(comments)]
        if cells[0].hasnans:
            cells = cells.dropna(how="all")
        if width and count > width and cells.iloc[:, width:].notna().to_numpy().any():
            raise ValueError("a row has too many cells")
        values = {column: self._to_numbers(cells[column]) for column in set(columns)}
        return [values[column] for column in columns]

    def _to_numbers(self, cells: "pd.Series") -> FloatArray:
        """pandas leaves text in a column if any cell is unusual, such as "∞"."""
        if cells.dtype.kind in "iuf":
            numbers = cells.to_numpy(float)
            numbers.flags.writeable = True  # Nothing else holds the frame.
            return numbers
        codes, found = cells.factorize()
        values = [
            cell if type(cell) in (int, float) else to_number(str(cell).strip(), self.decimal)
            for cell in found.tolist()
        ]
        return np.array([*values, np.nan])[codes]

    def _split(self, lines: Iterable[str]) -> Iterator[tuple[int, Row]]:
        try:
            yield from _split(lines, self.separator)
        except csv.Error as error:
            raise InputError(f"{self.path} is not a table: {error}") from None


def open_sheet(path: StrPath) -> Sheet:
    """A text file, or the first sheet of a workbook that holds a number, unlike a page of notes."""
    return _read_workbook(Path(path)) if container_of(path) == "workbook" else Sheet(path)


def _read_workbook(path: Path) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    rows: list[list[Any]] = []
    try:
        with CalamineWorkbook.from_path(path) as book:
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                rows = sheet.to_python(skip_empty_area=False) or rows
                if any(is_number(str(cell)) for row in rows for cell in row if cell != ""):
                    break
    except CalamineError as error:
        raise InputError(f"{path} is damaged, or is not a workbook: {error}") from error
    return Sheet.of_rows(path, map(_as_typed, rows))


def _as_typed(row: list[Any]) -> list[Any]:
    """A workbook stores every number as a float, even in a heading or a name."""
    if row.count("") == len(row):  # One stray cell far down brings a million empty rows.
        return []
    return [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]


def _split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, Row]]:
    """Each row, with the number of the line that it starts on."""
    if separator == " ":
        lines = (re.sub(r"^#\s+", "#", line.replace("\t", " ").strip()) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 1
    for row in reader:
        yield start, [cell.strip() for cell in row]
        start = reader.line_num + 1


def _separator(lines: list[str]) -> str:
    """The one that leaves the most of the last lines in numbers."""

    def score(separator: str) -> float:
        rows = [row for _, row in _split(lines[-12:], separator) if len(row) > 1]
        digits = sum(len(cell) for row in rows for cell in row if is_number(cell))
        return digits * (_SPACES_WEIGHT if separator == " " else 1)

    best = max(_SEPARATORS, key=score)
    numbers = [line for line in lines if is_number(line)]
    if best == "," and numbers and all(map(is_number, lines[len(lines) // 2 :])):
        titles = [line for line in lines if not is_number(line)]
        if (titles and "," not in titles[-1]) or re.search(r",0\d|-0,", " ".join(numbers)):
            return ";"  # One column, with decimal commas.
    return best


def _decimal_mark(rows: list[Row], separator: str) -> str:
    numbers = [cell for row in rows for cell in row[:64] if is_number(cell)]
    commas = sum("," in n and (separator == ";" or not could_be_thousands(n)) for n in numbers)
    return "," if commas > sum("." in number for number in numbers) else "."
