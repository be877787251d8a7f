"""The pose predictors, by name."""

from typing import TYPE_CHECKING

from lifilab.mobility.sequences import Scenario
from lifilab.support.registry import POSE_PREDICTOR, method_class

if TYPE_CHECKING:
    from lifilab.mobility.pose.predictor import PosePredictor


def make_predictor(method: str, scenario: Scenario, seed: int = 0) -> "PosePredictor":
    """An untrained pose predictor: "best", "lstm" or "cnn". They all need torch."""
    predictor: PosePredictor = method_class(POSE_PREDICTOR, method)(scenario, seed)
    return predictor
