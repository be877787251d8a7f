"""What a calibration has to tell its user about the LEDs and the points."""

import numpy as np

from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.fit.optimise import Fit
from lifilab.positioning.calibrated.fit.points import SurveyPoints
from lifilab.positioning.calibrated.fit.start import Start
from lifilab.rig.layout import Layout
from lifilab.support.arrays import BoolArray, FloatArray


def of_leds(start: Start, fit: Fit, layout: Layout) -> list[str]:
    names, told = layout.names, []
    for column, source in enumerate(start.sources):
        if start.sources[source] == column and column < source:
            told.append(
                f"the columns of LEDs {names[column]} and {names[source]} are swapped against the "
                "layout; each was fitted at the other's position"
            )
        elif start.sources[source] != column:
            told.append(
                f"column {names[column]} is swapped: it holds the light of LED {names[source]}, "
                "and was fitted at that position"
            )
    for column in np.flatnonzero(start.dead).tolist():
        told.append(
            f"LED {names[column]} is dead or blocked: its readings do not follow the receiver, "
            "so it was left out"
        )
    for column, place in zip(
        np.flatnonzero(~start.dead).tolist(), fit.lamps.positions_m, strict=True
    ):
        given = layout.positions_m[start.sources[column]]
        told += of_place(names[column], place, given, fit.hyper.drop_m)
    return told


def of_place(name: str, found_m: FloatArray, given_m: FloatArray, drop_m: float) -> list[str]:
    if np.linalg.norm(found_m[:2] - given_m[:2]) > const.MOVED_LED * drop_m:
        return [f"LED {name} seems to be at {_place(found_m)}, not {_place(given_m)}"]
    return []


def of_unseen_leds(layout: Layout, live: BoolArray) -> tuple[str, ...]:
    return tuple(
        f"LED {name} was left out: it is dead or blocked, or the walk never came near it"
        for name in np.array(layout.names)[~live]
    )


def of_points(points: SurveyPoints, found_m: FloatArray) -> list[str]:
    """About points that were left out. `found_m` is where each was located, or NaN."""
    told = []
    for row, given, found in zip(
        points.rows[: const.POINTS_NAMED], points.positions_m, found_m, strict=False
    ):
        cause = f"looks mistyped: its readings belong near {_place(found)}"
        cause = "has readings that fit no position" if np.isnan(found).any() else cause
        told.append(f"the point at {_place(given)} (reading {row + 1}) {cause}; it was left out")
    if len(points) > const.POINTS_NAMED:
        told.append(
            f"{len(points) - const.POINTS_NAMED} more points disagree with their coordinates"
        )
    return told


def _place(position_m: FloatArray) -> str:
    return "({:g}, {:g}, {:g})".format(*(position_m.round(3) + 0.0))
