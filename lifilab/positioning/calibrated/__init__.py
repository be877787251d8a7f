"""Positioning with a physical model fitted to a few points."""

from lifilab.positioning.calibrated.estimator import Calibrated

__all__ = ["Calibrated"]
