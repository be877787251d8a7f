"""Delimited text of any size, as spreadsheets and instruments save it."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

import numpy as np

from lifilab.errors import InputError
from lifilab.storage.cells import MISSING, could_be_thousands, is_number, to_number
from lifilab.storage.kinds import existing_file
from lifilab.support.arrays import FloatArray
from lifilab.support.outputs import StrPath

_HEAD_BYTES = 1 << 18
_HEAD_LINES = 160
_BLOCK_BYTES = 1 << 22
_SEPARATORS = (",", ";", "\t", "|", " ")

Row = list[str]
_Bytes = bytes | bytearray


class Sheet:
    """`rows` are the first rows that hold anything, as text. `blocks` reads them all as numbers."""

    def __init__(self, path: StrPath) -> None:
        self.path = existing_file(path)
        with self.path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if b"\0" in head:
            raise InputError(f"{self.path} is not plain text; save it as CSV, in UTF-8")
        self._lines = head.splitlines(keepends=True)[:_HEAD_LINES]
        if len(head) == _HEAD_BYTES:
            self._lines.pop()
            if not self._lines:
                raise InputError(f"{self.path} starts with a row of over {_HEAD_BYTES:,} bytes")
        text = _decode(b"".join(self._lines))
        self.separator = _separator([line.strip() for line in text.splitlines() if line.strip()])
        found = list(self._split(text))
        if not found:
            raise InputError(f"{self.path} has no rows")
        self._starts = [line for line, _ in found]
        self.rows = [row for _, row in found]
        self.decimal = _decimal_mark(self.rows[-16:], self.separator)

    def text_rows(self, first: int) -> Iterator[tuple[int, Row]]:
        """Line numbers and cells of a small file, from `rows[first]` on."""
        found = self._split(_decode(self.path.read_bytes()))
        return ((line + 1, row) for line, row in list(found)[first:])

    def number(self, line: int, row: Row, column: int) -> float:
        try:
            return to_number(row[column], self.decimal) if column < len(row) else np.nan
        except ValueError as error:
            raise InputError(f"{self.path}, line {line}, column {column + 1}: {error}") from None

    def blocks(self, first: int, columns: Sequence[int], width: int) -> Iterator[FloatArray]:
        """(rows, columns) a few megabytes at a time, from `rows[first]` on.

        Empty rows are left out, and empty cells are NaN. No row may have over `width` values.
        """
        if first >= len(self.rows):
            return
        offset = sum(map(len, self._lines[: self._starts[first]]))
        for block in self._raw_blocks(offset):
            values = self._tidy_numbers(block, columns, width)
            if values is None:
                values = self._untidy_numbers(block, columns, width, offset)
            offset += len(block)
            yield values

    def numbers(self, first: int, columns: Sequence[int], width: int) -> FloatArray:
        """All the `blocks` as one array, with each column in one piece of memory."""
        values, count = np.empty((len(columns), 0)), 0
        for block in self.blocks(first, columns, width):
            if count + len(block) > values.shape[1]:
                # Room for the whole file, if it goes on like this. Unused pages cost nothing.
                expected = len(block) * (1 + 2 * self.path.stat().st_size // _BLOCK_BYTES)
                values, earlier = np.empty((len(columns), 2 * count + expected)), values
                values[:, :count] = earlier[:, :count]
            values[:, count : count + len(block)] = block.T
            count += len(block)
        return values[:, :count].T

    def _raw_blocks(self, offset: int) -> Iterator[bytearray]:
        with self.path.open("rb") as file:
            size = file.seek(0, io.SEEK_END)
            while (left := size - file.seek(offset)) > 0:
                block = bytearray(min(left, _BLOCK_BYTES))
                file.readinto(block)
                if left > _BLOCK_BYTES:
                    del block[_last_row_end(block) :]
                if not block:
                    raise InputError(f"{self.path} has a row of over {_BLOCK_BYTES:,} bytes")
                offset += len(block)
                yield block

    def _tidy_numbers(self, block: _Bytes, columns: Sequence[int], width: int) -> FloatArray | None:
        """Arrow's reading of a block, or None if it is not a plain grid of numbers."""
        import pyarrow as pa
        from pyarrow import csv as arrow

        _, top = next(self._split(_decode(block[: _last_row_end(block[:4096]) or None])), (0, []))
        if any(top[width:]) or len(top) <= max(columns):
            return None
        wanted = [str(column) for column in columns]
        # Arrow's threads abort the process if they let go of Python's memory as it exits.
        copy = pa.allocate_buffer(len(block))
        memoryview(copy).cast("B")[:] = block
        try:
            table = arrow.read_csv(
                pa.BufferReader(copy),
                arrow.ReadOptions(column_names=[str(column) for column in range(len(top))]),
                arrow.ParseOptions(delimiter=self.separator, newlines_in_values=b'"' in block),
                arrow.ConvertOptions(
                    column_types=dict.fromkeys(wanted, pa.float64()),
                    include_columns=wanted,
                    null_values=MISSING,
                    decimal_point=self.decimal,
                ),
            )
        except pa.ArrowInvalid:
            return None
        parts = [part.to_tensor(null_to_nan=True, row_major=False) for part in table.to_batches()]
        if all(column.null_count for column in table.columns):
            empty_row = rb'(?:\A|[\r\n])[ \t"]*[,;|\t][ \t",;|]*(?=[\r\n]|\Z)'
            filled, removed = re.subn(empty_row, b"", block)
            if removed:
                return self._tidy_numbers(filled, columns, width)
        return np.concatenate([part.to_numpy().T for part in parts], axis=1).T

    def _untidy_numbers(
        self, block: _Bytes, columns: Sequence[int], width: int, offset: int
    ) -> FloatArray:
        """Cell by cell: for ragged rows, comments and the like, and to name what is wrong."""
        rows = [(line, row) for line, row in self._split(_decode(block)) if not _is_comment(row)]
        if rows and not block.endswith((b"\n", b"\r")) and len(rows[-1][1]) <= max(columns):
            raise InputError(f"{self.path} is truncated: its last row is cut short")
        values = []
        for line, row in rows:
            try:
                if any(row[width:]):
                    raise ValueError
                row += [""] * (width - len(row))
                values.append([to_number(row[column], self.decimal) for column in columns])
            except ValueError:
                self._refuse(self._lines_before(offset) + line + 1, row, columns, width)
        return np.array(values, float).reshape(-1, len(columns))

    def _refuse(self, line: int, row: Row, columns: Sequence[int], width: int) -> None:
        for column in columns:
            self.number(line, row, column)
        raise InputError(
            f"{self.path}, line {line}: it has {len(row)} cells, not {width}; "
            "a decimal comma needs semicolons between the cells"
        )

    def _lines_before(self, offset: int) -> int:
        with self.path.open(encoding="latin-1", newline="") as file:
            for count, line in enumerate(file):
                if offset <= 0:
                    return count
                offset -= len(line)
        return 0

    def _split(self, text: str) -> Iterator[tuple[int, Row]]:
        """Each row that holds anything, with the lines above it."""
        try:
            yield from _split(text, self.separator)
        except csv.Error as error:
            raise InputError(f"{self.path} is not a table: {error}") from None


def _decode(data: _Bytes) -> str:
    return data.decode("utf-8-sig", "replace")


def _split(text: str, separator: str) -> Iterator[tuple[int, Row]]:
    lines: Iterator[str] = io.StringIO(text, newline="")
    if separator == " ":
        lines = (line.replace("\t", " ").lstrip("#").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 0
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield start, cells
        start = reader.line_num


def _is_comment(row: Row) -> bool:
    return row[0].startswith("#") and not re.fullmatch(r"#[A-Z/0]+[!?]?", row[0])


def _separator(lines: list[str]) -> str:
    """The one that leaves the most of the last lines in numbers."""
    tail = "\n".join(line[:2000] for line in lines[-12:])

    def score(separator: str) -> int:
        rows = [row for _, row in _split(tail, separator) if len(row) > 1]
        return sum(len(cell) for row in rows for cell in row if is_number(cell))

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


def _last_row_end(block: _Bytes) -> int:
    """Just past the last line end that is not inside a quoted cell, or zero."""
    mark = b"\n" if b"\n" in block else b"\r"
    last = end = block.rfind(mark)
    if b'"' in block:
        quotes = block.count(b'"', 0, end)
        while quotes % 2 and end > max(0, last - 65536):
            end, later = block.rfind(mark, 0, end), end
            quotes -= block.count(b'"', end + 1, later)
        end = last if quotes % 2 else end
    return end + 1
