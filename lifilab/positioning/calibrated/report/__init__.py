"""What a calibration tells its user: fitted values, a rig, and where to measure next."""

from lifilab.positioning.calibrated.report.summary import CalibrationReport

__all__ = ["CalibrationReport"]
