"""A study's numbers, as results.csv holds them."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lifilab.support.figures import save_figure
from lifilab.support.outputs import StrPath

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESULTS = "results.csv"


class Row(NamedTuple):
    """One value of one series of one figure."""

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
    """Write or replace the folder's results.csv."""
    from lifilab.storage import write_table

    columns = {name: [getattr(row, name) for row in rows] for name in Row._fields}
    columns["x"] = [x if isinstance(x, str) else f"{x:.10g}" for x in columns["x"]]
    write_table(folder / RESULTS, columns | {"value": np.array(columns["value"])}, overwrite=True)


def read_results(folder: StrPath) -> list[Row]:
    """The rows that a study wrote to `folder`. `x` is text. `pandas.DataFrame` takes the list."""
    with Path(folder, RESULTS).open(encoding="utf-8-sig", newline="") as file:
        _, *lines = csv.reader(file)
    return [
        Row(name, series, x, float(value or "nan"), unit) for name, series, x, value, unit in lines
    ]


def save_figures(figures: Mapping[str, "Figure"], folder: Path, figure_format: str) -> None:
    """Write or replace each figure, under its name."""
    for name, figure in figures.items():
        save_figure(figure, folder / f"{name}.{figure_format}")
