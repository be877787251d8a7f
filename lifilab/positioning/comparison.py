"""The result of comparing methods, with its tables and its confidence intervals."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.positioning.errors import (
    ErrorStatistics,
    confidence_intervals,
    error_bar_statistics,
    error_statistics,
    horizontal_errors,
)
from lifilab.support.arrays import FloatArray, IntArray


@dataclass(eq=False)
class Comparison:
    """Each method's `fixes`, with one row for each tested reading.

    `rows` are those readings' row numbers in the data, `points` number the places that they were
    read at, `truth_m` is (rows, 3), and `time_s` is (rows,) if the data has times. A reading that
    was in several test sets appears once for each. `curves` gives the statistics for each number
    of training points, and `skipped` says why a method could not be trained.
    """

    rows: IntArray
    points: IntArray
    truth_m: FloatArray
    time_s: FloatArray | None = None
    fixes: dict[str, Fixes] = field(default_factory=dict)
    curves: dict[str, dict[int, ErrorStatistics]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        means = (f"{name} {100 * row.mean_m:.3g} cm" for name, row in self.statistics().items())
        return f"Comparison({len(self.rows):,} readings; mean errors: {', '.join(means)})"

    @cached_property
    def errors_m(self) -> dict[str, FloatArray]:
        """Each method's horizontal errors, (rows,); NaN where a reading was not located."""
        return {name: horizontal_errors(fixes, self.truth_m) for name, fixes in self.fixes.items()}

    def statistics(self) -> dict[str, ErrorStatistics]:
        """Each method's errors, summed up."""
        return {name: error_statistics(errors) for name, errors in self.errors_m.items()}

    def summary(self) -> list[dict[str, Any]]:
        """A record for each method: its statistics, their 95% intervals, and how `r95` held."""
        return [
            {"method": name}
            | error_statistics(errors)._asdict()
            | confidence_intervals(errors, self.points)
            | error_bar_statistics(errors, self.fixes[name].r95_m)._asdict()
            for name, errors in self.errors_m.items()
        ]

    def curve_records(self) -> list[dict[str, Any]]:
        """A record for each method and each number of training points."""
        return [
            {"method": name, "points": points} | curve[points]._asdict()
            for name, curve in self.curves.items()
            for points in sorted(curve)
        ]

    def reading_columns(self) -> dict[str, Any]:
        """A table with a row for each method and reading. `row` counts the data's rows from 1."""
        shared = {"row": self.rows + 1} | ({} if self.time_s is None else {"time_s": self.time_s})
        shared |= dict(zip(("true_x", "true_y", "true_z"), self.truth_m.T, strict=True))
        tables = [
            {"method": np.full(len(fixes), name)}
            | shared
            | {key: fixes.columns()[key] for key in ("x", "y", "z", "r95", "status")}
            | {"error_m": self.errors_m[name]}
            for name, fixes in self.fixes.items()
        ]
        return {key: np.concatenate([table[key] for table in tables]) for key in tables[0]}

    def to_pandas(self, readings: bool = False) -> Any:
        """`summary` as a data frame indexed by method; with `readings`, `reading_columns`."""
        import pandas

        if readings:
            return pandas.DataFrame(self.reading_columns())
        return pandas.DataFrame(self.summary()).set_index("method")
