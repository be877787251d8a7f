"""The positioning methods, by name. Each is imported only when it is asked for."""

import importlib
from typing import Any

from lifilab.errors import InputError
from lifilab.positioning.estimator import Estimator
from lifilab.rig.layout import Layout

DEFAULT_METHOD = "calibrated"
METHODS = {
    "calibrated": "lifilab.positioning.calibrated.Calibrated",
    "trilateration": "lifilab.positioning.methods.trilateration.Trilateration",
    "mmbp": "lifilab.positioning.methods.mmbp.MMBP",
    "lstm": "lifilab.positioning.methods.lstm.estimator.LSTM",
    "knn": "lifilab.positioning.methods.baselines.KNN",
    "gp": "lifilab.positioning.methods.baselines.GP",
}


def make_estimator(
    method: str = DEFAULT_METHOD, layout: Layout | None = None, **settings: Any
) -> Estimator:
    """An unfitted estimator. `settings` are its constructor's other arguments."""
    if method.casefold() not in METHODS:
        raise InputError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")
    module, _, name = METHODS[method.casefold()].rpartition(".")
    estimator: Estimator = getattr(importlib.import_module(module), name)(layout)
    return estimator.set_params(**settings)
