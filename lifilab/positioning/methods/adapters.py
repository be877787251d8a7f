"""Bases that make a method of any scikit-learn regressor or torch module."""

from typing import Any, ClassVar

import numpy as np

from lifilab.nn import require_torch
from lifilab.positioning.learned import Learned
from lifilab.rig.layout import Layout
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress
from lifilab.support.state import State


class SklearnMethod(Learned):
    """Fill in `regressor`. One that has a single output is fitted once for each axis.

    A `random_state` that is left as None takes the method's seed.
    """

    def regressor(self) -> Any:
        """A new, unfitted scikit-learn regressor or pipeline."""
        raise NotImplementedError

    def _learn(self, features: FloatArray, targets: FloatArray, progress: Progress) -> None:
        from sklearn.multioutput import MultiOutputRegressor
        from sklearn.utils import get_tags

        regressor = self.regressor()
        for name, value in regressor.get_params().items():
            if name.endswith("random_state") and value is None:
                regressor.set_params(**{name: self.seed})
        if not get_tags(regressor).target_tags.multi_output:
            regressor = MultiOutputRegressor(regressor)
        self.regressor_ = regressor.fit(features, targets)

    def _regress(self, features: FloatArray) -> FloatArray:
        return self.regressor_.predict(features)

    def _trusted_types(self) -> tuple[str, ...]:
        """Also whatever `regressor` itself uses: this class chose those, and no file did."""
        from lifilab.storage.regressors import types_in

        return (*self.trusted_types, *types_in(self.regressor()))


class TorchMethod(Learned):
    """Fill in `network`. It trains with Adam on the mean squared error, for `epochs` passes.

    A model file holds only the weights, and `network` builds the module again.
    """

    learning_rate: ClassVar[float] = 0.01
    batch_size: ClassVar[int] = 64

    def __init__(
        self,
        layout: Layout | None = None,
        height_m: float | None = None,
        seed: int = 0,
        epochs: int = 500,
    ) -> None:
        super().__init__(layout, height_m, seed)
        self.epochs = epochs

    def network(self, inputs: int, outputs: int) -> Any:
        """A new `torch.nn.Module` from (rows, inputs) to (rows, outputs)."""
        raise NotImplementedError

    def _learn(self, features: FloatArray, targets: FloatArray, progress: Progress) -> None:
        require_torch(f"the method {self.method}")
        from torch.nn import MSELoss

        from lifilab.nn.training import seeded, train_network

        with seeded(self.seed):  # For the first weights, and for any dropout.
            self.network_ = self.network(features.shape[1], targets.shape[1])
            losses = train_network(
                self.network_,
                features,
                targets,
                MSELoss(),
                epochs=self.epochs,
                batch_size=self.batch_size,
                learning_rate=self.learning_rate,
                seed=self.seed,
                progress=progress,
                task=f"Training {self.method}",
            )
        self.loss_curve_ = np.array(losses)

    def _regress(self, features: FloatArray) -> FloatArray:
        from lifilab.nn.training import run_network

        return run_network(self.network_, features)

    def _get_state(self) -> State:
        from lifilab.nn.training import weights_of

        return {"weights_": weights_of(self.network_), "loss_curve_": self.loss_curve_}

    def _set_state(self, state: State) -> None:
        require_torch(f"the method {self.method}")
        from lifilab.nn.training import load_weights

        self.network_ = self.network(len(self.scaling_.feature_mean), self.scaling_.axes)
        load_weights(self.network_, state["weights_"])
        self.loss_curve_ = state["loss_curve_"]
