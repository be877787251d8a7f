"""The proactive optimization paper's LSTM, and its CNN baseline."""

from abc import abstractmethod

import numpy as np
from torch import nn

from lifilab.core.orientation import wrap
from lifilab.core.sequences import FUTURE_SLOTS, PAST_SLOTS, Sequences
from lifilab.mobility.pose.forecast import Forecast
from lifilab.mobility.pose.predictor import Examples, PosePredictor, Standardise
from lifilab.nn.lstm import LastOutput
from lifilab.nn.training import run_network
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress

_UNITS = 100
_FILTERS = 64


class _Regression(PosePredictor):
    """Standardised linear SNR in; metres and radians out, by least mean squared error."""

    learning_rate: float

    @abstractmethod
    def _layers(self, aps: int) -> list[nn.Module]: ...

    def _build(self, aps: int) -> nn.ModuleDict:
        poses = nn.Unflatten(1, (FUTURE_SLOTS, 6))
        return nn.ModuleDict({"poses": nn.Sequential(Standardise(aps), *self._layers(aps), poses)})

    def _fit(
        self, train: Sequences, validation: Sequences | None, epochs: int, progress: Progress
    ) -> dict[str, list[float]]:
        examples = self._examples(train), self._examples(validation) if validation else None
        return self._train("poses", *examples, nn.MSELoss(), epochs, self.learning_rate, progress)

    def _predict(self, snr: FloatArray) -> Forecast:
        poses = run_network(self.network["poses"], snr) + self._centre()
        poses[..., 3] = wrap(poses[..., 3])
        return Forecast(poses)

    def _examples(self, sequences: Sequences) -> Examples:
        return sequences.snr, sequences.future - self._centre()

    def _centre(self) -> FloatArray:
        return np.array([*self.scenario.mobility.centre_m, 0, 0, 0], np.float32)


class LstmPredictor(_Regression):
    """Table I: one layer of 100 units, with tanh and sigmoid activations."""

    method = "lstm"
    learning_rate = 2e-2

    def _layers(self, aps: int) -> list[nn.Module]:
        return [LastOutput(aps, _UNITS), nn.Linear(_UNITS, FUTURE_SLOTS * 6)]


class CnnPredictor(_Regression):
    """Three convolutions of 64 filters: the first spans one slot's APs, the others three slots."""

    method = "cnn"
    learning_rate = 5e-3

    def _layers(self, aps: int) -> list[nn.Module]:
        return [
            nn.Flatten(),
            nn.Unflatten(1, (1, PAST_SLOTS * aps)),
            nn.Conv1d(1, _FILTERS, aps, stride=aps),
            nn.ReLU(),
            nn.Conv1d(_FILTERS, _FILTERS, 3),
            nn.ReLU(),
            nn.Conv1d(_FILTERS, _FILTERS, 3),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(_FILTERS * (PAST_SLOTS - 4), FUTURE_SLOTS * 6),
        ]
