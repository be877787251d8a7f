"""What an estimator answers."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lifilab.support.arrays import BoolArray, FloatArray

STATUS_DTYPE = np.dtype("U12")


class Status(StrEnum):
    """Whether a reading was located, or why it was not."""

    OK = "ok"
    BLOCKED = "blocked"
    CLIPPED = "clipped"
    TOO_FEW_LEDS = "too-few-leds"
    NO_FIT = "no-fit"
    AMBIGUOUS = "ambiguous"
    GAP = "gap"
    BAD_READING = "bad-reading"
    COASTING = "coasting"


@dataclass(frozen=True, eq=False)
class Fix:
    """One row of `Fixes`: `position_m` is (3,), `covariance_m2` (3, 3) and `normal` (3,)."""

    position_m: FloatArray
    covariance_m2: FloatArray
    r95_m: float
    status: Status
    time_s: float | None = None
    unix_time_s: float | None = None
    normal: FloatArray | None = None
    heading_rad: float | None = None


@dataclass(frozen=True, eq=False)
class Fixes:
    """One row per reading. A row that was not located is NaN, and its `status` says why.

    `position_m` is (rows, 3) and `covariance_m2` (rows, 3, 3). `r95_m` is the horizontal radius
    that holds the truth 95% of the time. The rest are None where they are not known. `time_s` and
    `unix_time_s` are the reading's. `normal` (rows, 3) is the unit vector along the receiver's up
    axis, and `heading_rad` the direction of its forward axis, anticlockwise from x.
    """

    position_m: FloatArray
    covariance_m2: FloatArray
    r95_m: FloatArray
    status: NDArray[np.str_]
    time_s: FloatArray | None = None
    unix_time_s: FloatArray | None = None
    normal: FloatArray | None = None
    heading_rad: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.status)

    def __getitem__(self, row: int) -> Fix:
        values = {
            name: column[row] if column.ndim > 1 else column[row].item()
            for name, column in self._present().items()
        }
        return Fix(status=Status(values.pop("status")), **values)

    def __repr__(self) -> str:
        return f"Fixes({len(self):,} rows, {self.located.sum():,} located)"

    @property
    def located(self) -> BoolArray:
        """(rows,): whether the status is "ok"."""
        return self.status == Status.OK.value

    def status_counts(self) -> dict[str, int]:
        """How many rows have each status that occurs, starting with "ok"."""
        located = self.located
        return dict(Counter(ok=int(located.sum())) + Counter(self.status[~located].tolist()))

    def rows(self, index: Any) -> Self:
        """The rows that a slice, a mask or a list of row numbers picks."""
        return type(self)(**{name: column[index] for name, column in self._present().items()})

    def columns(self) -> dict[str, Any]:
        """As a table holds them: x, y, z, r95 and status, then the times and facing if known."""
        x, y, z = self.position_m.T
        table: dict[str, Any] = {"x": x, "y": y, "z": z, "r95": self.r95_m, "status": self.status}
        table |= {"time_s": self.time_s, "unix_time_s": self.unix_time_s}
        if self.normal is not None:
            table |= dict(zip(("nx", "ny", "nz"), self.normal.T, strict=True))
        if self.heading_rad is not None:
            table["heading_deg"] = np.degrees(self.heading_rad)
        return {name: column for name, column in table.items() if column is not None}

    def to_pandas(self) -> Any:
        """`columns` as a data frame."""
        import pandas

        return pandas.DataFrame(self.columns())

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """The rows of each part in turn, in the columns that all of them have."""
        tables = [part._present() for part in parts]
        names = set(tables[0]).intersection(*tables)
        return cls(**{name: np.concatenate([table[name] for table in tables]) for name in names})

    def _present(self) -> dict[str, Any]:
        return {name: column for name, column in vars(self).items() if column is not None}
