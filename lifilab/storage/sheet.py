"""Cells in rows: delimited text of any size, or a workbook's first sheet."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NoReturn, Self, TextIO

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
    is_word,
    to_number,
)
from lifilab.storage.kinds import container_of, existing_file
from lifilab.support.arrays import FloatArray
from lifilab.support.limits import MAX_RECORD_SAMPLES, require_within
from lifilab.support.outputs import StrPath

if TYPE_CHECKING:
    import pandas as pd

# What Excel and instruments save. Among more, a lone "µ" would be taken for another alphabet.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")
_HEAD_BYTES = 1 << 18  # The layout, and the encoding, are found from the start of the file.
_HEAD_LINES = 256
_SEPARATORS = (",", ";", "\t", "|", " ")
_SPACES_WEIGHT = 0.6  # Spaces must win clearly: splitting on them hides empty cells.
_MOST_COLUMNS = 16_384  # As in Excel.


class Sheet:
    """`rows` are the first rows that hold anything, as text. `numbers` reads whole columns.

    `text`, if given, stands for the contents of the file.
    """

    def __init__(self, path: StrPath, text: str | None = None) -> None:
        self.path = existing_file(path)
        self._contents = None if text is None else text.encode("utf-8-sig")
        with self._open_bytes() as file:
            head = file.read(_HEAD_BYTES)
        found = chardet.detect(head, max_bytes=len(head), include_encodings=_ENCODINGS)["encoding"]
        if not found:
            raise InputError(f"{self.path} is not plain text, nor a known format; save it as CSV")
        self._encoding = found.replace("ascii", "utf-8")  # A sign such as ∞ may come later.
        # Given a path, pandas parses on every core. But it miscounts lines that end in a bare CR.
        self._is_plain = text is None and self._encoding.lower() == "utf-8" and b"\n" in head
        with self.open() as file:
            lines = list(islice(io.StringIO(file.read(_HEAD_BYTES)), _HEAD_LINES))
        lines = lines[:-1] if len(head) == _HEAD_BYTES else lines  # The last may be cut short.
        if not lines and len(head) == _HEAD_BYTES:
            raise InputError(f"{self.path} starts with a row of over {_HEAD_BYTES:,} bytes")
        self.separator = _separator([line.strip(" \n")[:2000] for line in lines if line.strip()])
        records = list(self._split(lines))
        self._widest = max((len(row) for _, row in records), default=0)
        require_within(self._widest, _MOST_COLUMNS, f"columns in {self.path}")
        self._skipped = [at for at, (_, row) in enumerate(records) if any(row)]
        self.rows = [row for _, row in records if any(row)]
        if not self.rows:
            raise InputError(f"{self.path} has no rows")
        self.decimal = _decimal_mark(self.rows[-16:], self.separator)

    @classmethod
    def of_rows(cls, path: StrPath, rows: Iterable[Iterable[Any]]) -> Self:
        """A sheet of cells that came from `path` by other means."""
        text = io.StringIO()
        csv.writer(text, delimiter="\t").writerows(rows)
        return cls(path, text.getvalue())

    def open(self) -> TextIO:
        return io.TextIOWrapper(self._open_bytes(), self._encoding, "replace")

    def text_rows(self, first: int) -> Iterator[tuple[int, Row]]:
        """Line numbers and cells from `rows[first]` on, without empty rows and comments."""
        with self.open() as file:
            rows = ((line, row) for line, row in self._split(file) if any(row))
            yield from (pair for pair in islice(rows, first, None) if not is_comment(pair[1][0]))

    def number(self, line: int, row: Row, column: int) -> float:
        try:
            return to_number(cell_at(row, column), self.decimal)
        except ValueError as error:
            raise InputError(f"{self.path}, line {line}, column {column + 1}: {error}") from None

    def numbers(self, first: int, columns: Sequence[int], width: int | None) -> list[FloatArray]:
        """These columns from `rows[first]` on, each (rows,).

        Empty rows and comments are left out, and empty cells are NaN. Any other cell that is not a
        number is refused, as is a row with more than `width` cells.
        """
        if first >= len(self.rows):
            return [np.zeros(0) for _ in columns]
        try:
            cells = self._parse(first, max(width or 0, self._widest, max(columns) + 1))
            if width and cells.iloc[:, width:].notna().to_numpy().any():
                raise ValueError("a row has too many cells")
            values = {column: self._to_numbers(cells[column]) for column in set(columns)}
        except ValueError as error:
            self._refuse(first, columns, width, error)
        require_within(len(cells), MAX_RECORD_SAMPLES, "rows")
        if 0 < self.unended_cells() <= max(columns):
            raise InputError(f"{self.path} is truncated: its last row is cut short")
        return [values[column] for column in columns]

    def unended_cells(self) -> int:
        """How many cells follow the last line end. A file that was cut off has some."""
        with self._open_bytes() as file:
            file.seek(max(0, file.seek(0, io.SEEK_END) - _HEAD_BYTES // 4))
            tail = file.read().replace(b"\0", b"").splitlines(keepends=True)[-1:]
        line = b"".join(tail).decode("latin-1")
        if line.endswith(("\r", "\n")) or not line.strip() or is_comment(line):
            return 0
        return len(line.split(self.separator.strip(" ") or None))

    def _open_bytes(self) -> BinaryIO:
        return self.path.open("rb") if self._contents is None else io.BytesIO(self._contents)

    def _parse(self, first: int, count: int) -> "pd.DataFrame":
        import pandas as pd

        quiet = warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning)
        with self.open() as file, quiet:
            cells = pd.read_csv(
                self.path if self._is_plain else file,
                encoding=self._encoding,
                encoding_errors="replace",
                compression=None,
                skiprows=self._skipped[first],
                sep=r"\s+" if self.separator == " " else self.separator,
                decimal=self.decimal,
                names=range(count),
                index_col=False,
                skipinitialspace=True,
                # "nan" in the first column stays text, which tells its row from an empty one.
                na_values={0: [""]} | dict.fromkeys(range(1, count), MISSING),
                keep_default_na=False,
            )
        if cells[0].dtype.kind not in "iuf":
            comments = [c for c in cells[0].unique().tolist() if str(c)[:1] == "#" and is_word(c)]
            cells = cells[~cells[0].isin(comments)]
        return cells.dropna(how="all") if cells[0].hasnans else cells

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

    def _refuse(
        self, first: int, columns: Sequence[int], width: int | None, error: ValueError
    ) -> NoReturn:
        """Go through the rows again, to name the one at fault."""
        for line, row in self.text_rows(first):
            for column in columns:
                self.number(line, row, column)
            if width and any(row[width:]):
                raise InputError(
                    f"{self.path}, line {line}: it has {len(row)} cells, not {width}. Every column "
                    "needs a heading, and decimal commas need semicolons between the cells"
                )
        raise InputError(f"{self.path} is not a table: {str(error).strip()}")

    def _split(self, lines: Iterable[str]) -> Iterator[tuple[int, Row]]:
        try:
            yield from _split(lines, self.separator)
        except csv.Error as error:
            raise InputError(f"{self.path} is not a table: {error}") from None


def open_sheet(path: StrPath) -> Sheet:
    """A text file, or the first sheet of a workbook that holds anything."""
    return _read_workbook(Path(path)) if container_of(path) == "workbook" else Sheet(path)


def _read_workbook(path: Path) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = (
                book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
            )
            sheet = next((sheet for sheet in sheets if sheet.height), None)
            rows = sheet.to_python(skip_empty_area=False) if sheet else []
    except CalamineError as error:
        raise InputError(f"{path} is damaged, or is not a workbook: {error}") from error
    # A workbook stores every number as a float, even in a heading or a name.
    whole = ([int(c) if isinstance(c, float) and c.is_integer() else c for c in r] for r in rows)
    return Sheet.of_rows(path, whole)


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
