"""A comparison's tables and figures, written to a folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lifilab.positioning import error_figures as figures
from lifilab.positioning.comparison import Comparison
from lifilab.storage import write_table
from lifilab.support.figures import save_figure
from lifilab.support.outputs import StrPath, output_folder

_TABLES = ("errors", "readings", "learning-curve")
_FIGURES = ("cdf", "error-map", "learning-curve", "track", "error-over-time")


def report_files(figure_format: str = "png") -> list[str]:
    """The name of every file that `write_report` may write."""
    return [f"{name}.csv" for name in _TABLES] + [f"{name}.{figure_format}" for name in _FIGURES]


def write_report(comparison: Comparison, folder: StrPath, figure_format: str = "png") -> list[str]:
    """Write or replace the tables and figures that the comparison has data for, and name them."""
    truth_m, errors_m = comparison.truth_m, comparison.errors_m
    tables = {"errors": by_column(comparison.summary()), "readings": comparison.reading_columns()}
    drawn = {
        "cdf": figures.draw_cdf(errors_m),
        "error-map": figures.draw_error_maps(truth_m, errors_m),
    }
    if comparison.curves:
        tables["learning-curve"] = by_column(comparison.curve_records())
        drawn["learning-curve"] = figures.draw_learning_curves(comparison.curves)
    if comparison.time_s is not None:
        once = np.unique(comparison.rows, return_index=True)[1]  # In the order of the data.
        fixes = {name: each.rows(once) for name, each in comparison.fixes.items()}
        drawn["track"] = figures.draw_tracks(truth_m[once], fixes)
        drawn["error-over-time"] = figures.draw_errors_over_time(
            comparison.time_s[once], truth_m[once], fixes
        )
    folder = output_folder(Path(folder), [])
    for name, table in tables.items():
        write_table(folder / f"{name}.csv", table, overwrite=True)
    for name, figure in drawn.items():
        save_figure(figure, folder / f"{name}.{figure_format}")
    return [f"{name}.csv" for name in tables] + [f"{name}.{figure_format}" for name in drawn]


def by_column(records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Records that share their keys, as the columns of a table."""
    return {key: np.array([record[key] for record in records]) for key in records[0]}
