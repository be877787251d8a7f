"""A survey by several photodiodes: their gains and axes, and the receiver's heading at each point.

All detectors see the same LED from the same side, so the ratios between them depend on the
receiver alone. Once that is known, each detector's readings are points of an ordinary survey.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lifilab.errors import InputError
from lifilab.optics.lambertian import falloff
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.fit.points import SurveyPoints
from lifilab.positioning.calibrated.fit.start import stated_orders
from lifilab.positioning.calibrated.model.lamps import tangents
from lifilab.positioning.calibrated.model.receiver import Photodiodes, rotations, tilts_of
from lifilab.positioning.calibrated.model.wall_light import WallLight
from lifilab.rig.layout import Layout
from lifilab.support.arrays import FloatArray, unit


class DetectorSurvey(NamedTuple):
    """`points` holds each detector's in turn, at a gain of one and less the `walls`' RSS."""

    points: SurveyPoints
    photodiodes: Photodiodes
    walls: WallLight | None


def split_by_detector(
    points: SurveyPoints, layout: Layout, walls: WallLight | None
) -> DetectorSurvey:
    nominal = Photodiodes.nominal(layout)
    if len(nominal) == 1:
        return DetectorSurvey(points, nominal, None)
    ratios = _Ratios(points, layout, walls)
    photodiodes, wall_gain, headings = ratios.fit()
    poses = photodiodes.poses(points.positions_m, rotations(ratios.tilts, headings))
    count, gains = len(photodiodes), photodiodes.gains[:, None]
    rss = (_by_detector(points.rss, count) / gains).reshape(len(layout), -1)
    scatter = (_by_detector(points.scatter, count) / gains**2).reshape(rss.shape)
    censored = _by_detector(points.censored, count).reshape(rss.shape)
    floors = points.floors.reshape(count, -1).max(axis=0)
    if walls:
        light = ratios.light(*poses, wall_gain)
        shares = np.ma.masked_invalid(np.where(censored, np.nan, rss / light))
        led_gains = np.ma.median(shares, axis=1).filled(0)
        walls = walls.scaled(wall_gain * led_gains, np.ones(len(layout), bool))
        rss = np.maximum(rss - walls(*poses).T, 0)
    rss = np.where(censored, np.where(walls is None, floors[:, None], np.nan), rss)
    counts, rows = (np.tile(values, count) for values in (points.counts, points.rows))
    return DetectorSurvey(
        SurveyPoints(*poses, rss, scatter, counts, rows, floors), photodiodes, walls
    )


class _Ratios:
    """Least squares on the detectors' readings, with a free gain for each LED at each point."""

    def __init__(self, points: SurveyPoints, layout: Layout, walls: WallLight | None) -> None:
        self.positions_m, self.tilts = points.positions_m, tilts_of(points.normals)
        self.layout, self.walls, self.nominal = layout, walls, Photodiodes.nominal(layout)
        self.lit = _by_detector(points.lit, len(self.nominal))
        observed = self.lit * _by_detector(np.sqrt(np.nan_to_num(points.rss)), len(self.nominal))
        _require_light(observed, layout)
        self.observed = observed / (observed.max(axis=(1, 2), keepdims=True) + const.TINY)

    def fit(self) -> tuple[Photodiodes, float, FloatArray]:
        """The photodiodes, the walls' light over what the rig says, and each point's heading."""
        from scipy.optimize import least_squares

        sds = np.append(np.repeat(const.DETECTOR_SDS, len(self.nominal)), const.WALL_GAIN_SD)

        def residuals(unknowns: FloatArray, scale: float) -> FloatArray:
            errors = self._errors(*self._unpack(unknowns)).ravel() / scale
            return np.concatenate([errors, unknowns[: len(sds)] / sds])

        tried = np.linspace(-np.pi, np.pi, const.SURVEY_HEADINGS_TRIED, endpoint=False)
        costs = [np.sum(self._errors(self.nominal, 1, each) ** 2, axis=(0, 1)) for each in tried]
        unknowns, scale = np.append(0 * sds, tried[np.argmin(costs, axis=0)]), const.RATIO_ERROR
        for _ in range(2):
            options = {"loss": "cauchy", "ftol": const.RATIO_TOLERANCE, "args": (scale,)}
            unknowns = least_squares(residuals, unknowns, **options).x
            errors = self._errors(*self._unpack(unknowns))[self.lit]
            scale = const.RATIO_MEDIANS * float(np.median(np.abs(errors))) + const.NUDGE
        return self._unpack(unknowns)

    def light(self, positions_m: FloatArray, normals: FloatArray, wall_gain: float) -> FloatArray:
        """(LEDs, poses), from nominal LEDs of gain one."""
        layout = self.layout
        leds = layout.positions_m[:, None], layout.axes[:, None], stated_orders(layout)[:, None]
        direct = falloff(*leds, positions_m, normals, layout.fov_deg) + const.TINY
        return direct + wall_gain * self.walls(positions_m, normals).T if self.walls else direct

    def _unpack(self, unknowns: FloatArray) -> tuple[Photodiodes, float, FloatArray]:
        count, nominal = len(self.nominal), self.nominal
        changes, (log_wall_gain,), headings = np.split(unknowns, [3 * count, 3 * count + 1])
        log_gains, *turns = changes.reshape(3, count)
        axes = unit(nominal.axes + np.einsum("kd,kdj->dj", turns, tangents(nominal.axes)))
        photodiodes = replace(nominal, axes=axes, gains=np.exp(log_gains - log_gains.mean()))
        return photodiodes, np.exp(log_wall_gain), headings

    def _errors(
        self, photodiodes: Photodiodes, wall_gain: float, headings: ArrayLike
    ) -> FloatArray:
        """(LEDs, detectors, points)."""
        poses = photodiodes.poses(self.positions_m, rotations(self.tilts, headings))
        light = self.light(*poses, wall_gain).reshape(self.lit.shape)
        shapes = self.lit * np.sqrt(light * photodiodes.gains[:, None])
        scales = np.sum(shapes * self.observed, axis=1) / (np.sum(shapes**2, axis=1) + const.TINY)
        return self.observed - scales[:, None] * shapes


def _by_detector(values: NDArray[Any], detectors: int) -> NDArray[Any]:
    """(columns, points) as (LEDs, detectors, points)."""
    return values.reshape(detectors, -1, values.shape[1]).swapaxes(0, 1)


def _require_light(observed: FloatArray, layout: Layout) -> None:
    assert layout.detectors is not None
    levels = np.sum(observed**2, axis=(0, 2))
    if levels.min() < const.DEAD_DETECTOR * levels.max():
        raise InputError(
            f"detector {layout.detectors.names[levels.argmin()]} reads next to nothing in this "
            "survey: mend it, or take it out of the rig"
        )
