"""Mobility models and pose predictors."""
