"""All that locating needs: a table of the light, the receiver, and what left-out points showed."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.locate.correction import Correction
from lifilab.positioning.calibrated.model.receiver import Photodiodes
from lifilab.positioning.calibrated.model.table import LightTable
from lifilab.positioning.calibrated.model.wall_light import WallLight
from lifilab.support.arrays import BoolArray, FloatArray

if TYPE_CHECKING:
    from lifilab.positioning.calibrated.locate.search import Search


@dataclass(frozen=True, eq=False)
class Solver:
    """Covariances are multiplied by `inflation`, and no r95 is under `least_r95_m`.

    Where there are `walls`, their light is in the table's scales, and adds to the table's.
    """

    table: LightTable
    photodiodes: Photodiodes
    inflation: float = 1.0
    least_r95_m: float = 0.0
    correction: Correction | None = None
    walls: WallLight | None = None

    @cached_property
    def search(self) -> "Search":
        from lifilab.positioning.calibrated.locate.search import Search  # It loads numba.

        return Search(self.table, self.photodiodes, self.walls, self.inflation)

    def locate(
        self,
        rss: FloatArray,
        normals: FloatArray,
        snr_db: FloatArray | None = None,
        room_m: FloatArray | None = None,
        protect: bool = True,
    ) -> tuple[Fixes, BoolArray]:
        """The fixes, and (rows,) whether each set an LED aside as shadowed.

        `rss` and `snr_db` are (rows, detectors * LEDs), and the unit `normals` (rows, 3).
        `room_m` is the low and high corner of the room, if that is known.
        """
        from lifilab.positioning.calibrated.locate.verdict import judge

        parts = []
        for start in range(0, len(rss), const.ROWS_AT_ONCE):
            rows = slice(start, start + const.ROWS_AT_ONCE)
            solutions = self.search(
                rss[rows], normals[rows], None if snr_db is None else snr_db[rows]
            )
            parts.append(judge(solutions, self.search, self.least_r95_m, room_m, protect))
        located, shadowed = zip(*parts, strict=True)
        fixes = Fixes.joined(located)
        if self.correction:
            # The correction knows only a level receiver, and leaves rows with NaN alone.
            level = np.where(normals[:, 2:] == 1, rss / self.table.scales, np.nan)
            fixes = self.correction.apply(np.sqrt(level), fixes)
        return fixes, np.concatenate(shadowed)

    def bare_fixes(self, rss: FloatArray, normals: FloatArray) -> Fixes:
        """With error bars that allow for no fault, to compare with the errors at known points."""
        return self.locate(rss, normals, protect=False)[0]
