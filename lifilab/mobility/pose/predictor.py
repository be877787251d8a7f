"""What every predictor of poses from uplink SNR shares."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from lifilab.core.model import Model
from lifilab.core.sequences import PAST_SLOTS, Sequences
from lifilab.errors import InputError
from lifilab.mobility.pose.forecast import Forecast
from lifilab.mobility.sequences import Scenario, checked_snr
from lifilab.nn.training import Loss, load_weights, run_network, seeded, train_network, weights_of
from lifilab.rig.files import dump_rig, parse_rig
from lifilab.rig.toml import validate
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress, silent
from lifilab.support.registry import POSE_PREDICTOR
from lifilab.support.state import State

EPOCHS = 8
_FEWEST_STEPS = 3000  # Of the optimiser. A small set gets smaller batches, to come near this.
_RANGE_MARGIN = 4  # An SNR that is further outside the training range, by this factor, is refused.

Examples = tuple[FloatArray, FloatArray]


class PosePredictor(Model, ABC):
    """From eight slots of a user's uplink SNR to the poses of the next four.

    `losses` holds each epoch's mean loss on the "train" walks, and on any "validation" walks.
    `snr_range` is the least and the greatest SNR in training.
    """

    kind = POSE_PREDICTOR

    def __init__(self, scenario: Scenario, seed: int = 0) -> None:
        self.scenario, self.seed = scenario, seed
        self.losses: dict[str, list[float]] = {}
        self.snr_range = (0.0, 0.0)
        self.network = self._new_network()

    def fit(
        self,
        train: Sequences,
        validation: Sequences | None = None,
        *,
        epochs: int | None = None,
        progress: Progress = silent,
    ) -> Self:
        """Train afresh, for 8 epochs by default. `validation` is only scored, for `losses`."""
        epochs = EPOCHS if epochs is None else epochs
        if epochs < 1 or len(train.snr) < 2:
            raise InputError("training needs at least one epoch and two sequences")
        snr = checked_snr(train.snr, PAST_SLOTS, len(self.scenario.rig.leds))
        if not (snr.max() > 0 and np.isfinite(train.poses).all()):
            raise InputError("the training sequences hold NaN, or no light")
        self.snr_range = (float(snr.min()), float(snr.max()))
        self.losses, self.network = {}, self._new_network()
        self.losses = self._fit(train, validation, epochs, progress)
        return self

    def predict(self, snr: ArrayLike, users: int = 1) -> Forecast:
        """`snr` is linear and (rows, 8, APs), oldest slot first, with `users` sharing the band.

        A row that has a missing (NaN) SNR, a dark slot, or an SNR far outside the training range
        gets a forecast of NaN.
        """
        self.require_fitted()
        if users < 1:
            raise InputError("at least one user must share the band")
        alone = checked_snr(snr, PAST_SLOTS, len(self.scenario.rig.leds)) / users
        low, high = self.snr_range
        familiar = (alone >= low / _RANGE_MARGIN) & (alone <= high * _RANGE_MARGIN)
        trusted = familiar.all(axis=(1, 2)) & (alone.max(axis=2) > 0).all(axis=1)
        alone[~trusted] = np.nan
        return self._predict(alone)

    def require_fitted(self) -> None:
        if not self.losses:
            raise InputError(f"the {self.method} predictor is not trained yet: call fit first")

    def to_state(self) -> tuple[dict[str, Any], State]:
        settings, state = super().to_state()
        rig = dump_rig(self.scenario.rig)
        return settings | {"scenario": self.scenario.settings}, state | {"rig": rig}

    @classmethod
    def from_state(cls, settings: dict[str, Any], state: State) -> Self:
        scenario = settings["scenario"] | {"rig": parse_rig(state.pop("rig"))}
        scenario = validate(Scenario, scenario, "its scenario")
        return super().from_state(settings | {"scenario": scenario}, state)

    def _get_state(self) -> State:
        weights = weights_of(self.network)
        return {"weights": weights, "losses": self.losses, "snr_range": self.snr_range}

    def _set_state(self, state: State) -> None:
        load_weights(self.network, state["weights"])
        self.losses = {split: list(curve) for split, curve in state["losses"].items()}
        lowest, highest = state["snr_range"]
        self.snr_range = (float(lowest), float(highest))

    @abstractmethod
    def _build(self, aps: int) -> nn.ModuleDict: ...

    @abstractmethod
    def _fit(
        self, train: Sequences, validation: Sequences | None, epochs: int, progress: Progress
    ) -> dict[str, list[float]]: ...

    @abstractmethod
    def _predict(self, snr: FloatArray) -> Forecast: ...

    def _new_network(self) -> nn.ModuleDict:
        with seeded(self.seed):
            return self._build(len(self.scenario.rig.leds))

    def _train(
        self,
        part: str,
        train: Examples,
        validation: Examples | None,
        loss: Loss,
        epochs: int,
        learning_rate: float,
        progress: Progress,
    ) -> dict[str, list[float]]:
        """Train one part of the network, whose first layer is a `Standardise`."""
        network = self.network[part]
        network.get_submodule("0").adapt(train[0])  # type: ignore[operator]
        held_out: list[float] = []

        def score_validation() -> None:
            if validation:
                output = torch.from_numpy(run_network(network, validation[0]))
                held_out.append(loss(output, torch.from_numpy(validation[1])).item())

        losses = train_network(
            network,
            *train,
            loss,
            epochs=epochs,
            batch_size=int(np.clip(len(train[0]) * epochs // _FEWEST_STEPS, 128, 512)),
            learning_rate=learning_rate,
            seed=self.seed,
            progress=progress,
            task=f"training {self.method}: {part}",
            after_epoch=score_validation,
        )
        return {"train": losses, "validation": held_out}


class Standardise(nn.Module):
    """Gives each input the mean 0 and the deviation 1 that it had in training."""

    mean: Tensor
    std: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("std", torch.ones(width))

    def adapt(self, inputs: FloatArray) -> None:
        """Take the mean and the deviation from training inputs, (..., width)."""
        sample = inputs.reshape(-1, len(self.mean))[:200_000].astype(float)
        self.mean.copy_(torch.from_numpy(sample.mean(axis=0)))
        self.std.copy_(torch.from_numpy(np.where(sample.std(axis=0) > 1e-6, sample.std(axis=0), 1)))

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean) / self.std
