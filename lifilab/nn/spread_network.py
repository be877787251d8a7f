"""A small network that gives a value and how far off it may be. It trains in numpy, in moments."""

from itertools import pairwise

import numpy as np

from lifilab.support.arrays import FloatArray

_HIDDEN = (48, 48)
_MEMBERS = 3
_BATCH = 128
_LEARNING_RATE = 1e-2
_DEGREES_OF_FREEDOM = 4  # Of the Student-t loss: a sudden shadow must not steer the fit.
_LOG_SPREAD_LIMIT = 8.0  # Noiseless data would otherwise drive the spread to zero.
_MOMENTUM, _SQUARES_MOMENTUM = 0.9, 0.99  # Adam's beta 1 and beta 2.


class SpreadNetwork:
    """ReLU perceptrons whose outputs are the centre and the scale of a Student-t distribution.

    A few train side by side, and their answers are averaged. Until it has learned, it answers a
    centre of 0 and a scale of 1.
    """

    def __init__(self, inputs: int, seed: int = 0) -> None:
        self._rng = np.random.default_rng(seed)
        # Each layer is (members, inputs + 1, outputs), and its last row is its bias.
        self._layers = [
            self._rng.standard_normal((_MEMBERS, rows + 1, columns), np.float32) / rows**0.5
            for rows, columns in pairwise((inputs, *_HIDDEN, 2))
        ]
        self._layers[-1][:] = 0
        self._means = [np.zeros_like(layer) for layer in self._layers]
        self._squares = [np.zeros_like(layer) for layer in self._layers]

    def predict(self, inputs: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The centre and the scale, each (...), for inputs (..., inputs)."""
        output = self._activations(inputs.reshape(-1, inputs.shape[-1]))[-1].mean(axis=0)
        output = output.reshape(*inputs.shape[:-1], 2)
        return output[..., 0], _scale_of(output)

    def learn(self, inputs: FloatArray, targets: FloatArray, steps: int, recent: int = 0) -> None:
        """Go on training on (examples, inputs) and (examples,), by Adam at a falling rate.

        A quarter of each batch comes from the last `recent` examples, if that is given.
        """
        firsts = np.zeros(_BATCH, int)
        firsts[: _BATCH // 4] = max(len(targets) - recent, 0) if recent else 0
        for step, batch in enumerate(
            self._rng.integers(firsts, len(targets), (steps, _MEMBERS, _BATCH))
        ):
            gradients = self._gradients(inputs[batch], targets[batch])
            rate = _LEARNING_RATE * (1 - step / steps)
            for layer, gradient, mean, square in zip(
                self._layers, gradients, self._means, self._squares, strict=True
            ):
                mean += (1 - _MOMENTUM) * (gradient - mean)
                square += (1 - _SQUARES_MOMENTUM) * (gradient**2 - square)
                layer -= rate * mean / (np.sqrt(square) + 1e-8)

    def _activations(self, inputs: FloatArray) -> list[FloatArray]:
        values = [inputs]
        for layer in self._layers:
            values.append(values[-1] @ layer[:, :-1] + layer[:, -1:])
            if layer is not self._layers[-1]:
                values[-1] *= values[-1] > 0
        return values

    def _gradients(self, inputs: FloatArray, targets: FloatArray) -> list[FloatArray]:
        """The gradient of the mean negative log-likelihood, for each layer."""
        *values, output = self._activations(inputs)
        scale = _scale_of(output)
        error = (output[..., 0] - targets) / scale
        by_centre = (_DEGREES_OF_FREEDOM + 1) * error / (_DEGREES_OF_FREEDOM + error**2)
        by_log_scale = 1 - by_centre * error
        by_log_scale[(output[..., 1] < -_LOG_SPREAD_LIMIT) & (by_log_scale > 0)] = 0
        back = np.stack([by_centre / scale, by_log_scale], axis=-1) / _BATCH
        gradients = []
        for layer, value in zip(self._layers[::-1], values[::-1], strict=True):
            gradients.append(np.hstack([value.mT @ back, back.sum(axis=1, keepdims=True)]))
            if layer is not self._layers[0]:
                back = back @ layer[:, :-1].mT * (value > 0)
        return gradients[::-1]


def _scale_of(output: FloatArray) -> FloatArray:
    return np.exp(np.clip(output[..., 1], -_LOG_SPREAD_LIMIT, _LOG_SPREAD_LIMIT))
