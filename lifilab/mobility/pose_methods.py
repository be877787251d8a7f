"""Making, training and scoring the pose predictors, by name."""

from typing import TYPE_CHECKING

import numpy as np

from lifilab.core.sequences import Sequences
from lifilab.mobility.sequences import Scenario, read_scenario
from lifilab.storage.sequence_file import read_sequences
from lifilab.support.arrays import FloatArray
from lifilab.support.outputs import StrPath
from lifilab.support.progress import Progress, silent
from lifilab.support.registry import POSE_PREDICTOR, method_class

if TYPE_CHECKING:
    from lifilab.mobility.pose.predictor import PosePredictor


def make_predictor(method: str, scenario: Scenario, seed: int = 0) -> "PosePredictor":
    """An untrained pose predictor: "best", "lstm" or "cnn". They all need torch."""
    predictor: PosePredictor = method_class(POSE_PREDICTOR, method)(scenario, seed)
    return predictor


def train_on_sequences(
    path: StrPath,
    method: str = "best",
    epochs: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> "PosePredictor":
    """A pose predictor trained on a sequence file's training walks, in that file's scenario."""
    predictor = make_predictor(method, read_scenario(path), seed)
    train, validation = read_sequences(path, "train"), read_sequences(path, "validation")
    return predictor.fit(train, validation, epochs=epochs, progress=progress)


def mean_errors(predictor: "PosePredictor", test: Sequences) -> dict[str, FloatArray]:
    """The mean error of the position and of each angle, (4,): for 1 to 4 slots ahead."""
    forecast = predictor.predict(test.snr)
    angles = np.nanmean(forecast.angle_errors_deg(test.future), axis=0).T
    errors = {"position_m": np.nanmean(forecast.position_errors_m(test.future), axis=0)}
    return errors | dict(zip(("yaw_deg", "pitch_deg", "roll_deg"), angles, strict=True))
