"""The positioning methods, by name."""

from typing import Any

from lifilab.positioning.estimator import Estimator
from lifilab.rig.layout import Layout
from lifilab.support.registry import ESTIMATOR, method_class, method_names

DEFAULT_METHOD = "calibrated"
METHODS = method_names()


def make_estimator(
    method: str = DEFAULT_METHOD, layout: Layout | None = None, **settings: Any
) -> Estimator:
    """An unfitted estimator of one of `method_names()`. `settings` go to its constructor."""
    estimator: Estimator = method_class(ESTIMATOR, method)(layout=layout)
    estimator.method = method.casefold()
    return estimator.set_params(**settings)
