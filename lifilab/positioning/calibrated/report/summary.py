"""A calibration as a result: each LED's fitted values, and a rig that has them."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from lifilab.positioning.calibrated.calibration import STATED, WALK, Calibration
from lifilab.positioning.calibrated.model import lamps as param
from lifilab.support.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class CalibrationReport:
    """Arrays have a row for each LED, NaN for a dead one. `*_sd` is one standard deviation.

    RSS = gain * cos(emission)**order * cos(incidence)**cosine_exponent / distance**2, apart from
    diffuse light and residual fields. `tilt_deg` is the angle from the nominal axis to `axis`.

    For each of `points_m`, `residuals` (points, LEDs) is how far a reading is above what all the
    other readings predict, as a share. For each of `left_out_m`, `errors_m` (points, 2) is how far
    from its coordinates a true refit without it locates it, or NaN. `detector_gain` (detectors,)
    and `detector_axis` (detectors, 3) are the receiver's photodiodes, as fitted.
    """

    header: ClassVar = ("LED", "gain", "order", "tilt (deg)", "x (m)", "y (m)", "z (m)", "residual")

    names: tuple[str, ...]
    gain: FloatArray
    gain_sd: FloatArray
    order: FloatArray
    order_sd: FloatArray
    tilt_deg: FloatArray
    tilt_sd_deg: FloatArray
    axis: FloatArray
    position_m: FloatArray
    position_sd_m: FloatArray
    cosine_exponent: float
    points_m: FloatArray
    residuals: FloatArray
    left_out_m: FloatArray
    errors_m: FloatArray
    left_out_error_m: float
    detector_gain: FloatArray
    detector_axis: FloatArray
    summary: str
    warnings: list[str]

    def __repr__(self) -> str:
        return f"CalibrationReport({len(self.names):,} LEDs, {len(self.warnings)} warnings)"

    @property
    def typical_residual(self) -> FloatArray:
        """Each LED's median absolute residual."""
        return np.ma.median(np.ma.masked_invalid(np.abs(self.residuals)), axis=0).filled(np.nan)

    def columns(self) -> dict[str, Any]:
        """An LED table, with the uncertainties as further columns."""
        return {
            "name": list(self.names),
            **dict(zip("xyz", self.position_m.T, strict=True)),
            "gain": self.gain,
            "order": self.order,
            "tilt_deg": self.tilt_deg,
            **dict(zip(("x_sd", "y_sd", "z_sd"), self.position_sd_m.T, strict=True)),
            "gain_sd": self.gain_sd,
            "order_sd": self.order_sd,
            "tilt_sd_deg": self.tilt_sd_deg,
            "residual": self.typical_residual,
        }

    def to_pandas(self) -> Any:
        """`columns` as a data frame, indexed by the LEDs' names. It needs pandas."""
        import pandas

        return pandas.DataFrame(self.columns()).set_index("name")

    def rows(self) -> list[list[str]]:
        """Text to go under `header`."""
        rows = []
        for led, residual in enumerate(self.typical_residual):
            places = zip(self.position_m[led], self.position_sd_m[led], strict=True)
            cells = [
                f"{self.gain[led]:.4g} ± {float(f'{self.gain_sd[led]:.2g}'):g}",
                f"{self.order[led]:.2f} ± {self.order_sd[led]:.2f}",
                f"{self.tilt_deg[led]:.1f} ± {self.tilt_sd_deg[led]:.1f}",
                *(f"{value:.3f} ± {sd:.3f}" for value, sd in places),
                "" if np.isnan(residual) else f"{residual:.1%}",
            ]
            dead = np.isnan(self.gain[led])
            rows.append([self.names[led], *(["left out", *[""] * 6] if dead else cells)])
        return rows


def make_report(calibration: Calibration, names: tuple[str, ...]) -> CalibrationReport:
    live, scales, variances, points_m, residuals = calibration.fitted_leds()

    def by_led(values: FloatArray) -> FloatArray:
        every = np.full((len(live), *values.shape[1:]), np.nan)
        every[live] = values
        return every

    lamps, sd = calibration.fit.lamps, np.sqrt(np.maximum(variances, 0))
    gain = np.exp(lamps.parameters[:, param.GAIN]) * scales
    order = np.exp(lamps.parameters[:, param.ORDER])
    shown = slice(0 if calibration.route == STATED else None)
    photodiodes, left_out = calibration.solver.photodiodes, calibration.left_out
    distances = left_out.distances_m
    return CalibrationReport(
        names=names,
        gain=by_led(gain),
        gain_sd=by_led(gain * sd[:, param.GAIN]),
        order=by_led(order),
        order_sd=by_led(order * sd[:, param.ORDER]),
        tilt_deg=by_led(np.degrees(np.arctan(np.hypot(*lamps.parameters[:, param.TILT].T)))),
        tilt_sd_deg=by_led(np.degrees(np.sqrt(np.mean(sd[:, param.TILT] ** 2, axis=1)))),
        axis=by_led(lamps.pointing()),
        position_m=by_led(lamps.positions_m),
        position_sd_m=by_led(sd[:, param.POSITION]),
        cosine_exponent=calibration.table.exponent,
        points_m=points_m[shown],
        residuals=by_led(residuals).T[shown],
        left_out_m=left_out.points_m,
        errors_m=left_out.errors_m,
        left_out_error_m=float(distances.mean()) if len(distances) else np.nan,
        detector_gain=photodiodes.gains,
        detector_axis=photodiodes.axes,
        summary=_summary(calibration),
        warnings=list(calibration.warnings),
    )


def _summary(calibration: Calibration) -> str:
    heights = calibration.table.grid.z_m
    space = "in 3-D" if len(heights) > 1 else f"at a height of {heights[0]:g} m"
    if calibration.route == STATED:
        return f"Uses the LEDs' stated gains and orders, and locates {space}."
    if calibration.route == WALK:
        return f"Calibrated from {calibration.point_count} readings of a walk, and locates {space}."
    summary = f"Calibrated from {calibration.point_count:,} points, and locates {space}."
    errors_cm, tried = 100 * calibration.left_out.distances_m, len(calibration.left_out.r95_m)
    if len(errors_cm):
        summary += (
            " A point that is left out of the fit is located with a median error of "
            f"{np.median(errors_cm):.2f} cm, and a mean of {errors_cm.mean():.2f} cm."
        )
    if len(gains := calibration.solver.photodiodes.gains) > 1:
        summary += f" The detectors' gains are {', '.join(f'{gain:.3f}' for gain in gains)}."
    if len(errors_cm) < tried:
        summary += (
            f" Of {tried:,} left-out points, {tried - len(errors_cm):,} could not be located."
        )
    return summary
