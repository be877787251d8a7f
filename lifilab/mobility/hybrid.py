"""The GM-LSTM predictor (eq. 3 of its paper), and the same network with no Gauss-Markov part."""

import numpy as np

from lifilab.core.orientation import turn, wrap
from lifilab.mobility.state_predictors import (
    StatePredictor,
    fit_gauss_markov,
    gauss_markov_future,
    held,
)
from lifilab.mobility.states import (
    AZIMUTH,
    HEADING,
    POSITION,
    SPEED,
    TILT,
    Area,
    X,
    Y,
    difference,
    room_ahead_m,
    unit_vector,
)
from lifilab.nn import require_torch
from lifilab.nn.recurrent import run_lstm
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress
from lifilab.support.state import State

_BATCH = 256
_LAYERS = 2
_LEARNING_RATE = 8e-3
_ROBUST_FROM = 0.1  # In units of the targets' RMS.
_FAR_WALL_M = 3.0  # A wall that is further ahead has no bearing on the next half second.
_SMALLEST_SCALE = 1e-6


class LstmAlone(StatePredictor):
    """A stacked LSTM learns the whole change of state.

    `robust` minimises the absolute error, not the squared one, for pasts that hold wild values.
    """

    method = "lstm"
    state_version = 2

    def __init__(
        self,
        area_m: Area | None = None,
        seed: int = 0,
        hidden: int = 48,
        epochs: int = 4,
        robust: bool = False,
    ) -> None:
        super().__init__(area_m, seed)
        self.hidden, self.epochs, self.robust = hidden, epochs, robust

    def _migrate(self, state: State, version: int) -> State:
        """Version 1 called the network's head its output."""
        return {name.replace("output.", "head."): value for name, value in state.items()}

    def _fit_base(self, past: FloatArray, future: FloatArray) -> dict[str, FloatArray]:
        return {}

    def _base(self, arrays: dict[str, FloatArray], past: FloatArray) -> FloatArray:
        """The prediction that the network corrects."""
        return held(past, len(arrays["target_scale"]))

    def _fit(
        self, past: FloatArray, future: FloatArray, progress: Progress
    ) -> dict[str, FloatArray]:
        arrays = self._fit_base(past, future) | {"target_scale": np.ones(future.shape[1:])}
        targets = _turned(difference(future, self._base(arrays, past)), -past[:, -1:, HEADING])
        inputs = _features(past, self.area_m)
        arrays["input_mean"] = inputs.mean(axis=(0, 1), dtype=float)
        arrays["input_scale"] = np.maximum(inputs.std(axis=(0, 1), dtype=float), _SMALLEST_SCALE)
        arrays["target_scale"] = np.maximum(np.sqrt(np.mean(targets**2, axis=0)), _SMALLEST_SCALE)
        scaled = (targets / arrays["target_scale"]).reshape(len(past), -1)
        return arrays | self._train(_standardise(inputs, arrays), scaled, progress)

    def _train(self, inputs: FloatArray, targets: FloatArray, progress: Progress) -> State:
        require_torch(f"training {self.method}")
        from torch import nn

        from lifilab.nn.lstm import LstmRegressor
        from lifilab.nn.training import seeded, train_network, weights_of

        with seeded(self.seed):
            network = LstmRegressor(inputs.shape[-1], self.hidden, targets.shape[-1], _LAYERS)
        for parameter in network.head.parameters():  # Training starts from no correction at all.
            nn.init.zeros_(parameter)
        train_network(
            network,
            inputs,
            targets,
            nn.SmoothL1Loss(beta=_ROBUST_FROM) if self.robust else nn.MSELoss(),
            epochs=self.epochs,
            batch_size=_BATCH,
            learning_rate=_LEARNING_RATE,
            seed=self.seed,
            progress=progress,
            task=f"training {self.method}",
        )
        return weights_of(network)

    def _predict(self, past: FloatArray) -> FloatArray:
        future = self._base(self.arrays_, past)
        for start in range(0, len(past), _BATCH):
            future[start : start + _BATCH] += self._residual(past[start : start + _BATCH])
        return future

    def _residual(self, past: FloatArray) -> FloatArray:
        arrays = self.arrays_
        output = run_lstm(arrays, _standardise(_features(past, self.area_m), arrays))
        residual = output.reshape(len(past), -1, 6) * arrays["target_scale"]
        return _turned(residual, past[:, -1:, HEADING])


class GmLstm(LstmAlone):
    """The Gauss-Markov prediction, plus a stacked LSTM that learns what it leaves."""

    method = "gm-lstm"

    def _fit_base(self, past: FloatArray, future: FloatArray) -> dict[str, FloatArray]:
        return fit_gauss_markov(past[:, -1], future)

    def _base(self, arrays: dict[str, FloatArray], past: FloatArray) -> FloatArray:
        return gauss_markov_future(arrays, past[:, -1])


def _turned(changes: FloatArray, angle_rad: FloatArray) -> FloatArray:
    changes[..., X], changes[..., Y] = turn(changes[..., X], changes[..., Y], angle_rad)
    return changes


def _standardise(inputs: FloatArray, arrays: dict[str, FloatArray]) -> FloatArray:
    inputs -= arrays["input_mean"]
    inputs /= arrays["input_scale"]
    return inputs


def _features(past: FloatArray, area_m: Area | None) -> FloatArray:
    """(n, history, features), seen along the present heading, so that no angle has a seam."""
    relative = _turned(difference(past, past[:, -1:]), -past[:, -1:, HEADING])
    steps = np.zeros_like(relative)
    steps[:, 1:] = difference(relative[:, 1:], relative[:, :-1])
    grip = wrap(past[..., AZIMUTH] - past[..., HEADING] - np.pi)
    parts = [relative, steps, past[..., [SPEED, TILT]], grip[..., None]]
    if area_m is not None:
        parts += _surroundings(past, area_m)
    return np.concatenate(parts, axis=-1, dtype=np.float32)


def _surroundings(past: FloatArray, area_m: Area) -> list[FloatArray]:
    """Where the user is and faces, how far the wall ahead is, and where the middle lies."""
    inward, facing = np.mean(area_m, axis=0) - past[..., POSITION], unit_vector(past[..., HEADING])
    ahead_m = np.minimum(room_ahead_m(area_m, past[..., POSITION], facing), _FAR_WALL_M)
    bearing = wrap(np.arctan2(inward[..., 1], inward[..., 0]) - past[..., HEADING])
    return [inward, facing, ahead_m[..., None], bearing[..., None]]
