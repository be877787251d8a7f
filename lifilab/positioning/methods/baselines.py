"""The fingerprinting baselines: nearest neighbours, and a Gaussian process."""

import warnings
from typing import Any

import numpy as np

from lifilab.errors import InputError
from lifilab.positioning.kernel_ridge import KernelRidge
from lifilab.positioning.learned import Learned
from lifilab.rig.layout import Layout
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress, Step, silent
from lifilab.support.state import State

_POINTS_FOR_KERNEL, _MOST_CENTRES = 300, 800  # Time grows with the cube of each.
_LEAST_DISTANCE = 1e-100  # A reading that was trained on takes all the weight.


class KNN(Learned):
    """The mean of the nearest training points in RSS, weighted by inverse distance."""

    method = "knn"

    def __init__(
        self,
        layout: Layout | None = None,
        height_m: float | None = None,
        seed: int = 0,
        neighbours: int = 3,
    ) -> None:
        super().__init__(layout, height_m, seed)
        self.neighbours = neighbours

    def _get_state(self) -> State:
        return {"features_": self.tree_.data, "targets_": self.targets_}

    def _set_state(self, state: State) -> None:
        self._learn(state["features_"], state["targets_"], silent)

    def _learn(self, features: FloatArray, targets: FloatArray, progress: Progress) -> None:
        from scipy.spatial import KDTree

        if not 1 <= self.neighbours <= len(targets):
            raise InputError(f"neighbours must be from 1 to the {len(targets)} training points")
        self.tree_, self.targets_ = KDTree(features), targets

    def _regress(self, features: FloatArray) -> FloatArray:
        distances, nearest = self.tree_.query(features, range(1, self.neighbours + 1))
        weights = 1 / np.maximum(distances, _LEAST_DISTANCE)
        return np.vecmat(weights / weights.sum(axis=1, keepdims=True), self.targets_[nearest])


class GP(Learned):
    """A Gaussian process with an RBF kernel and white noise.

    scikit-learn fits the kernel, on 300 points at most. Past 800 points, all of them are fitted
    through 800 centres (subset of regressors), so that time grows with the points, not their cube.
    """

    method = "gp"

    process_: KernelRidge

    def summary(self) -> dict[str, Any]:
        return {"length_scale": self.process_.length, "centres": len(self.process_.centres)}

    def _get_state(self) -> State:
        return {"process_": self.process_}

    def _set_state(self, state: State) -> None:
        self.process_ = KernelRidge(**state["process_"])

    def _learn(self, features: FloatArray, targets: FloatArray, progress: Progress) -> None:
        order = np.random.default_rng(self.seed).permutation(len(targets))
        features, targets = features[order], targets[order]
        progress(Step("Training gp", 0, 2))
        length, noise = _fit_kernel(features[:_POINTS_FOR_KERNEL], targets[:_POINTS_FOR_KERNEL])
        progress(Step("Training gp", 1, 2))
        self.process_ = KernelRidge.fit(features, targets, length, noise, _MOST_CENTRES)
        progress(Step("Training gp", 2, 2))

    def _regress(self, features: FloatArray) -> FloatArray:
        return self.process_(features)


def _fit_kernel(features: FloatArray, targets: FloatArray) -> tuple[float, float]:
    """The likeliest length scale, and the noise's variance as a share of the signal's."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    signal = ConstantKernel(1, (1e-2, 1e4)) * RBF(features.shape[1] ** 0.5, (1e-2, 1e3))
    process = GaussianProcessRegressor(signal + WhiteKernel(1e-2, (1e-6, 1)))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = process.fit(features, targets).kernel_
    return float(fitted.k1.k2.length_scale), fitted.k2.noise_level / fitted.k1.k1.constant_value
