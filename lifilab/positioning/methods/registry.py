"""The positioning methods, by name."""

import inspect
from typing import Any

from lifilab.errors import InputError
from lifilab.positioning.estimator import Estimator
from lifilab.rig.layout import Layout
from lifilab.support.registry import ESTIMATOR, method_class

DEFAULT_METHOD = "calibrated"


def make_estimator(
    method: str = DEFAULT_METHOD, layout: Layout | None = None, **settings: Any
) -> Estimator:
    """An unfitted estimator of one of `method_names()`. `settings` go to its constructor."""
    estimator_class = method_class(ESTIMATOR, method)
    if not {"layout", "height_m", "seed"} <= inspect.signature(estimator_class).parameters.keys():
        raise InputError(f"the constructor of method {method} must take layout, height_m and seed")
    estimator: Estimator = estimator_class(layout=layout)
    estimator.method = method.casefold()
    return estimator.set_params(**settings)
