"""Writing tables as CSV."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from lifilab.core.readings import Readings
from lifilab.storage.cells import is_text
from lifilab.support.outputs import StrPath, new_file

Columns = Mapping[str, ArrayLike]
_NEEDS_QUOTES = re.compile(rb'[,"\r\n]')


def write_table(path: StrPath, columns: Columns, overwrite: bool = False) -> None:
    """Write named columns of numbers or of text, each (rows,), as a CSV file.

    NaN is an empty cell, and no text becomes a spreadsheet's formula.
    """
    with table_writer(path, overwrite) as write:
        write(columns)


@contextmanager
def table_writer(path: StrPath, overwrite: bool = False) -> Iterator[Callable[[Columns], None]]:
    """Yield a function that adds rows as `write_table` does, always under the same names.

    The file appears when the block ends, and not at all if it fails.
    """
    with new_file(path, overwrite=overwrite) as scratch, scratch.open("wb") as file:

        def write(columns: Columns) -> None:
            if not file.tell():
                header = io.StringIO()
                csv.writer(header, lineterminator="\n").writerow(map(_as_text, columns))
                file.write(header.getvalue().encode())
            _write_rows(file, columns)

        yield write


def reading_columns(readings: Readings) -> dict[str, ArrayLike]:
    """The named columns, each (rows,), from which `read_table` gets these readings back."""
    times = {"time_s": readings.time_s, "unix_time_s": readings.unix_time_s}
    columns: dict[str, ArrayLike] = {name: t for name, t in times.items() if t is not None}
    groups = (
        ("xyz", readings.positions_m),
        (("nx", "ny", "nz"), readings.normals),
        (readings.names, readings.rss),
        ([f"{name}_flags" for name in readings.names], readings.flags),
        ([f"{name}_snr_db" for name in readings.names], readings.snr_db),
    )
    for names, values in groups:
        if values is not None:
            columns.update(zip(names, values.T, strict=True))
    return columns


def _write_rows(file: BinaryIO, columns: Columns) -> None:
    """Arrow is given its buffers directly, since `pyarrow.array` spends 0.3 s importing pandas."""
    import pyarrow as pa
    from pyarrow import csv as arrow

    arrays, quoted = [], False
    for column in columns.values():
        values = np.asarray(column)
        if values.dtype.kind in "biuf":
            numbers = values.astype(np.uint8 if values.dtype == bool else values.dtype.type)
            kind, present = pa.from_numpy_dtype(numbers.dtype), ~np.isnan(numbers)
            contents: list[Any] = [numbers]
        else:
            texts = {cell: _as_text(str(cell)).encode() for cell in set(values.tolist())}
            quoted |= any(map(_NEEDS_QUOTES.search, texts.values()))
            cells = [texts[cell] for cell in values.tolist()]
            kind, present = pa.large_string(), np.ones(len(cells), bool)
            contents = [np.cumsum([0, *map(len, cells)], dtype=np.int64), b"".join(cells)]
        buffers = map(pa.py_buffer, [np.packbits(present, bitorder="little"), *contents])
        arrays.append(pa.Array.from_buffers(kind, len(values), list(buffers)))
    options = arrow.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
    arrow.write_csv(pa.RecordBatch.from_arrays(arrays, list(columns)), file, options)


def _as_text(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) and is_text(text) else text
