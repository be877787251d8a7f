"""A survey by several photodiodes: their gains and axes, and the receiver's heading at each point.

All detectors see the same LED from the same side, so the ratios between them depend on the
receiver alone. Once that is known, each detector's readings are points of an ordinary survey.
"""

from dataclasses import replace

import numpy as np

from lifilab.errors import InputError
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.fit.points import SurveyPoints
from lifilab.positioning.calibrated.fit.start import stated_orders
from lifilab.positioning.calibrated.model.lamps import Lamps, tangents, unit
from lifilab.positioning.calibrated.model.receiver import Photodiodes, rotations, tilts_of
from lifilab.rig.layout import Layout
from lifilab.support.arrays import FloatArray


def fit_photodiodes(points: SurveyPoints, layout: Layout) -> tuple[Photodiodes, SurveyPoints]:
    """The receiver, and the survey with each detector's points in turn, at a gain of one."""
    nominal = Photodiodes.nominal(layout)
    if len(nominal) == 1:
        return nominal, points
    from scipy.optimize import least_squares

    count, tilts = len(nominal), tilts_of(points.normals)
    observed = _by_detector(np.where(points.lit, np.sqrt(points.rss), np.nan), count)
    _require_light(observed, layout)
    drop2 = np.median(layout.positions_m[:, 2] - points.positions_m[0, 2]) ** 2
    lamps = Lamps.ideal(
        np.full(len(layout), drop2), stated_orders(layout), layout.positions_m, layout.axes
    )
    known = ~np.isnan(observed)
    observed = (
        np.nan_to_num(observed)
        / np.maximum(np.nan_to_num(observed).max((1, 2)), const.TINY)[:, None, None]
    )

    def receiver(changes: FloatArray) -> Photodiodes:
        log_gains, *turns = changes.reshape(3, count)
        axes = unit(nominal.axes + np.einsum("kd,kdj->dj", turns, tangents(nominal.axes)))
        return replace(nominal, axes=axes, gains=np.exp(log_gains - log_gains.mean()))

    def errors(photodiodes: Photodiodes, headings: FloatArray) -> FloatArray:
        """(LEDs, detectors, points), with a free gain for each LED at each point."""
        poses = photodiodes.poses(points.positions_m, rotations(tilts, headings))
        shapes = lamps.sqrt_rss(*poses).reshape(observed.shape) * known
        shapes *= np.sqrt(photodiodes.gains)[:, None]
        scales = np.sum(shapes * observed, axis=1) / (np.sum(shapes**2, axis=1) + const.TINY)
        return (observed - scales[:, None] * shapes) / const.RATIO_ERROR

    def residuals(unknowns: FloatArray) -> FloatArray:
        changes, headings = np.split(unknowns, [3 * count])
        priors = changes / np.repeat(const.DETECTOR_SDS, count)
        return np.concatenate([errors(receiver(changes), headings).ravel(), priors])

    tried = np.linspace(-np.pi, np.pi, const.SURVEY_HEADINGS_TRIED, endpoint=False)
    costs = [np.sum(errors(nominal, np.full(len(points), h)) ** 2, axis=(0, 1)) for h in tried]
    first = np.concatenate([np.zeros(3 * count), tried[np.argmin(costs, axis=0)]])
    changes, headings = np.split(least_squares(residuals, first, loss="soft_l1").x, [3 * count])
    photodiodes = receiver(changes)
    return photodiodes, _split(points, photodiodes, rotations(tilts, headings))


def _split(points: SurveyPoints, photodiodes: Photodiodes, turns: FloatArray) -> SurveyPoints:
    count, gains = len(photodiodes), photodiodes.gains[:, None]
    rss = _by_detector(points.rss, count) / gains
    floors = points.floors.reshape(count, -1).max(axis=0)
    rss = np.where(_by_detector(points.censored, count), floors[:, None, None], rss)
    scatter = _by_detector(points.scatter, count) / gains**2
    return SurveyPoints(
        *photodiodes.poses(points.positions_m, turns),
        *(values.reshape(len(floors), -1) for values in (rss, scatter)),
        *(np.tile(values, count) for values in (points.counts, points.rows)),
        floors,
    )


def _by_detector(values: FloatArray, detectors: int) -> FloatArray:
    """(columns, points) as (LEDs, detectors, points)."""
    return values.reshape(detectors, -1, values.shape[1]).swapaxes(0, 1)


def _require_light(observed: FloatArray, layout: Layout) -> None:
    assert layout.detectors is not None
    levels = np.nansum(observed**2, axis=(0, 2))
    if levels.min() < const.DEAD_DETECTOR * levels.max():
        raise InputError(
            f"detector {layout.detectors.names[levels.argmin()]} reads next to nothing in this "
            "survey: mend it, or take it out of the rig"
        )
