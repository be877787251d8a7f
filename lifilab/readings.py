"""Rows of RSS, from a table or a recording."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lifilab.arrays import FloatArray, IntArray
from lifilab.errors import InputError


@dataclass(frozen=True, eq=False)
class Readings:
    """`rss` and `flags` are (rows, LEDs); `positions_m` and `normals` are (rows, 3).

    NaN marks a missing reading or an unknown coordinate. A column that the source lacks is None.
    """

    names: tuple[str, ...]
    rss: FloatArray
    flags: IntArray | None = None
    positions_m: FloatArray | None = None
    time_s: FloatArray | None = None
    normals: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.rss)

    def trusted_rss(self) -> FloatArray:
        """RSS with NaN wherever a reading is flagged: what an estimator may see."""
        return self.rss if self.flags is None else np.where(self.flags == 0, self.rss, np.nan)

    def rows(self, index: Any) -> Self:
        """The rows that a slice, a mask or a list of row numbers picks."""
        columns = ("rss", "flags", "positions_m", "time_s", "normals")
        present = {name: getattr(self, name) for name in columns if getattr(self, name) is not None}
        return replace(self, **{name: column[index] for name, column in present.items()})

    def select(self, names: Sequence[str]) -> Self:
        """These LEDs' columns, in this order."""
        order = column_order(self.names, names)
        flags = None if self.flags is None else self.flags[:, order]
        return replace(self, names=tuple(names), rss=self.rss[:, order], flags=flags)


def column_order(present: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Where each wanted LED is among those present, whatever the letter case."""
    places = {name.casefold(): place for place, name in enumerate(present)}
    if missing := [name for name in wanted if name.casefold() not in places]:
        raise InputError(
            f"no readings of LED {', '.join(missing)}; the data has {', '.join(present) or 'none'}"
        )
    return [places[name.casefold()] for name in wanted]
