"""What an estimator answers."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lifilab.support.arrays import BoolArray, FloatArray

STATUS_DTYPE = np.dtype("U12")


class Status(StrEnum):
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
    """One position (3,), its covariance (3, 3) and the horizontal radius that holds 95%."""

    position_m: FloatArray
    covariance_m2: FloatArray
    r95_m: float
    status: Status


@dataclass(frozen=True, eq=False)
class Fixes:
    """One row per reading. A row that was not located is NaN, and its status says why.

    A method with no measure of its own error leaves `covariance_m2` and `r95_m` NaN.
    """

    position_m: FloatArray
    covariance_m2: FloatArray
    r95_m: FloatArray
    status: NDArray[np.str_]

    def __len__(self) -> int:
        return len(self.status)

    def __getitem__(self, row: int) -> Fix:
        return Fix(
            self.position_m[row],
            self.covariance_m2[row],
            float(self.r95_m[row]),
            Status(self.status[row]),
        )

    def rows(self, index: slice) -> "Fixes":
        return Fixes(*(column[index] for column in vars(self).values()))

    def columns(self) -> dict[str, Any]:
        """As a table of fixes holds them."""
        x, y, z = self.position_m.T
        return {"x": x, "y": y, "z": z, "r95": self.r95_m, "status": self.status}

    @classmethod
    def joined(cls, parts: Iterable["Fixes"]) -> "Fixes":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    @property
    def located(self) -> BoolArray:
        return self.status == Status.OK.value
