"""Fitting the model to a survey, to a walk, or to stated gains."""
