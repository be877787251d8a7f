"""Tables that are stored as arrays: other people's .mat, .npy, .npz, .h5 and .tdms files."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lifilab.errors import InputError
from lifilab.storage.cells import key_of
from lifilab.storage.sheet import HEAD_LINES, Sheet
from lifilab.storage.tables.column_map import MATRIX_MARK
from lifilab.storage.units import parse_label
from lifilab.storage.variables import Variable, read_variables
from lifilab.support.arrays import FloatArray
from lifilab.support.limits import MAX_RECORD_SAMPLES, require_within

_POSITIONS = re.compile(r"pos(itions?)?|xyz?|coord(inate)?s?|locations?|points")


class _ArraySheet(Sheet):
    """Only the headings and the first rows become text. The numbers stay in `columns`."""

    columns: list[NDArray[Any]]

    def numbers(
        self, first: int, columns: Sequence[int], width: int | None = None
    ) -> list[FloatArray]:
        return [np.array(self.columns[column], float) for column in columns]


def array_sheet(path: Path, signals: Sequence[str]) -> Sheet:
    """The arrays that have one row a reading, side by side.

    A matrix named `rss` has the columns that the file's `names` gives, or else `signals`, in order.
    """
    variables = read_variables(path)
    numeric = [v for v in variables if v.is_numeric and v.values.ndim <= 2]
    if not numeric:
        raise InputError(f"{path} holds no matrix of numbers; save its table as one, or as CSV")
    lengths = Counter(length for variable in numeric for length in set(variable.values.shape))
    rss = next((v for v in numeric if key_of(parse_label(v.name).name) == "rss"), None)
    longest = rss or max(numeric, key=lambda variable: variable.values.size)
    # Rows run along the axis that most arrays share, unless that is just x, y and z.
    count = max(longest.values.shape, key=lambda length: (length > 3, lengths[length], length))
    own = next((v.values for v in variables if v.name == "names" and not v.is_numeric), None)
    names = signals if own is None else [str(name).strip() for name in own]
    if rss and not names:
        names = [f"L{number + 1}" for number in range(rss.values.size // count)]
    headings, columns = [], []
    for variable in numeric:
        if count in variable.values.shape:
            values = variable.values if len(variable.values) == count else variable.values.T
            columns += list(values.reshape(count, -1).T)
            headings += _headings(variable, values.size // count, names, path)
    require_within(count * len(columns), MAX_RECORD_SAMPLES, f"values in {path}")
    top = zip(*(column[:HEAD_LINES].tolist() for column in columns), strict=True)
    sheet = _ArraySheet.of_rows(path, chain([headings], top))
    sheet.columns = columns
    return sheet


def _headings(variable: Variable, count: int, signals: Sequence[str], path: Path) -> list[str]:
    if not variable.name or count == 1:
        return [variable.name] * count
    label = parse_label(variable.name)
    key, unit = key_of(label.name), f" ({label.unit})" if label.unit else ""
    if key == "rss" and count != len(signals):
        raise InputError(f"{path}: its rss has {count} columns, but there are {len(signals)} LEDs")
    if key == "rss":
        return [name + unit for name in signals]
    if key == "flags" and count == len(signals):
        return [f"{name}_flags" for name in signals]
    if count <= 3 and _POSITIONS.fullmatch(key):
        return [axis + unit for axis in "xyz"[:count]]
    if count == 3 and key == "normals":
        return ["nx", "ny", "nz"]
    return [f"{variable.name}{MATRIX_MARK}{number + 1}" for number in range(count)]
