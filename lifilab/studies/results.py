"""A study's numbers, as results.csv holds them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

RESULTS = "results.csv"


class Row(NamedTuple):
    figure: str
    series: str
    x: float | str
    value: float
    unit: str


def confidence_rows(
    figure: str, series: str, x: float | str, samples: ArrayLike, unit: str
) -> list[Row]:
    """The mean of independent samples and, as figure FIGURE-ci95, its 95% interval's half-width."""
    from scipy.special import stdtrit

    values = np.asarray(samples, float)
    rows = [Row(figure, series, x, float(values.mean()), unit)]
    if values.size > 1:
        half_width = stdtrit(values.size - 1, 0.975) * values.std(ddof=1) / np.sqrt(values.size)
        rows.append(Row(f"{figure}-ci95", series, x, float(half_width), unit))
    return rows


def write_results(rows: Sequence[Row], folder: Path) -> None:
    from lifilab.storage.tables.csv_tables import write_table

    columns = {name: [getattr(row, name) for row in rows] for name in Row._fields}
    columns["x"] = [x if isinstance(x, str) else f"{x:.10g}" for x in columns["x"]]
    write_table(folder / RESULTS, columns | {"value": np.array(columns["value"])}, overwrite=True)
