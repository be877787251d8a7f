"""The MMBP paper's network: one hidden layer, trained with momentum and an adaptive rate."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lifilab.errors import InputError
from lifilab.positioning.learned import Learned
from lifilab.rig.layout import Layout
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress, Step
from lifilab.support.state import State

if TYPE_CHECKING:
    from lifilab.positioning.methods.mmbp_descent import Descent

HIDDEN_SIZES = range(4, 15)  # As the paper tries.
MAX_HIDDEN = 1024
_CHECKPOINTS = (100, 200, 400, 800, 1600, 3200, 6400)  # The numbers of iterations that are tried.
_FOLDS = 5
_POINTS_FOR_CHOICE = 400  # Bounds the time that choosing takes.
_PAPER_ROWS = 100  # Five readings at each of 20 points.
_DISTANCE_POWER = -0.5  # Eq. 8, for LEDs of order 1.
_STRETCH = 1.5  # Makes up for how the hidden units flatten large inputs.
_REPORT_EVERY = 100


class Preset(NamedTuple):
    """A row of the paper's settings. The rate is multiplied by `increase` or `decrease`."""

    hidden: int
    learning_rate: float
    momentum: float
    iterations: int
    increase: float
    decrease: float


PRESETS = {
    "even": Preset(13, 0.0003, 0.9, 6594, 1.01, 0.75),  # Table 2.
    "arbitrary": Preset(10, 0.001, 0.9, 975, 1.065, 0.4),  # Table 4.
}
_DEFAULT = PRESETS["arbitrary"]


class MMBP(Learned):
    """`preset` takes every setting from the paper's table for its "even" or "arbitrary" set.

    `hidden` and `iterations` override it. With no preset, those left out are chosen by
    cross-validation on the training points.
    """

    method = "mmbp"

    def __init__(
        self,
        layout: Layout | None = None,
        height_m: float | None = None,
        seed: int = 0,
        preset: str | None = None,
        hidden: int | None = None,
        iterations: int | None = None,
    ) -> None:
        super().__init__(layout, height_m, seed)
        self.preset = preset
        self.hidden = hidden
        self.iterations = iterations

    def summary(self) -> dict[str, Any]:
        return {"hidden": len(self.hidden_layer_), "iterations": len(self.loss_curve_)}

    def _get_state(self) -> State:
        layers = {"hidden_layer_": self.hidden_layer_, "output_layer_": self.output_layer_}
        return layers | {"loss_curve_": self.loss_curve_}

    def _set_state(self, state: State) -> None:
        self.hidden_layer_, self.output_layer_ = state["hidden_layer_"], state["output_layer_"]
        self.loss_curve_ = state["loss_curve_"]

    def _power(self, rss: FloatArray, positions_m: FloatArray) -> float:
        """About that of squared distance, if position is much nearer linear in it than in logs."""

        def residual(levels: FloatArray) -> float:
            inputs = np.column_stack([levels, np.ones(len(levels))])
            fitted = inputs @ np.linalg.lstsq(inputs, positions_m)[0]
            return float(np.linalg.norm(fitted - positions_m))

        enough = len(rss) > rss.shape[1] + 3
        linear = enough and 2 * residual(rss**_DISTANCE_POWER) < residual(np.log(rss))
        return _STRETCH * _DISTANCE_POWER if linear else 0.0

    def _learn(self, features: FloatArray, targets: FloatArray, progress: Progress) -> None:
        sizes, checkpoints = self._candidates()
        hidden, iterations = sizes[0], checkpoints[0]
        if len(sizes) * len(checkpoints) > 1:
            hidden, iterations = self._choose(features, targets, sizes, checkpoints, progress)
        descent, curve = self._start(features, targets, hidden), []
        to_m2 = 2 * self.scaling_.scale_m**2 / len(targets)
        for done in range(0, iterations, _REPORT_EVERY):
            curve.append(descent.run(steps := min(_REPORT_EVERY, iterations - done)) * to_m2)
            progress(Step("Training mmbp", done + steps, iterations, float(curve[-1][-1])))
        self.hidden_layer_, self.output_layer_ = descent.layers()
        self.loss_curve_ = np.concatenate(curve).astype(np.float32)

    def _regress(self, features: FloatArray) -> FloatArray:
        return _outputs(features, self.hidden_layer_, self.output_layer_)

    def _candidates(self) -> tuple[list[int], list[int]]:
        if self.preset is not None and self.preset not in PRESETS:
            raise InputError(f"there is no preset {self.preset!r}; choose {' or '.join(PRESETS)}")
        if self.hidden is not None and not 1 <= self.hidden <= MAX_HIDDEN:
            raise InputError(f"hidden must be from 1 to {MAX_HIDDEN}, not {self.hidden}")
        if self.iterations is not None and self.iterations < 1:
            raise InputError(f"iterations must be at least 1, not {self.iterations}")
        table = PRESETS.get(self.preset or "")
        hidden = self.hidden or (table and table.hidden)
        iterations = self.iterations or (table and table.iterations)
        sizes = [hidden] if hidden else list(HIDDEN_SIZES)
        return sizes, [iterations] if iterations else list(_CHECKPOINTS)

    def _start(self, features: FloatArray, targets: FloatArray, hidden: int) -> "Descent":
        from lifilab.positioning.methods.mmbp_descent import Descent, Rule

        table = PRESETS.get(self.preset or "", _DEFAULT)
        # Eq. 12 sums over rows, so the paper's rate on its 100 rows is scaled to ours.
        rate = table.learning_rate * _PAPER_ROWS / len(targets)
        rule = Rule(table.momentum, table.increase, table.decrease)
        return Descent(features, targets, hidden, rate, rule, self.seed)

    def _choose(
        self,
        features: FloatArray,
        targets: FloatArray,
        sizes: list[int],
        checkpoints: list[int],
        progress: Progress,
    ) -> tuple[int, int]:
        """The hidden size and the iterations that do best on training points held out in turn."""
        order = np.random.default_rng(self.seed).permutation(len(targets))
        folds = np.array_split(order, min(_FOLDS, len(order)))
        folds = folds[: max(1, _POINTS_FOR_CHOICE // len(order))]
        errors = np.zeros((len(sizes), len(checkpoints)))
        for place, hidden in enumerate(sizes):
            progress(Step("Choosing the hidden size", place, len(sizes)))
            for held in folds:
                kept = order[~np.isin(order, held)][:_POINTS_FOR_CHOICE]
                descent = self._start(features[kept], targets[kept], hidden)
                for stage, steps in enumerate(np.diff([0, *checkpoints])):
                    descent.run(steps)
                    misses = _outputs(features[held], *descent.layers()) - targets[held]
                    errors[place, stage] += np.linalg.norm(misses, axis=1).sum()
        progress(Step("Choosing the hidden size", len(sizes), len(sizes)))
        place, stage = divmod(int(errors.argmin()), len(checkpoints))
        return sizes[place], checkpoints[stage]


def _outputs(
    features: FloatArray, hidden_layer: FloatArray, output_layer: FloatArray
) -> FloatArray:
    """Eqs. 9 and 10."""
    sums = features @ hidden_layer[:, :-1].T - hidden_layer[:, -1]
    return sums / np.sqrt(1 + sums**2) @ output_layer[:, :-1].T - output_layer[:, -1]
