"""Estimators, calibration, tracking and evaluation."""
