"""Running a trained LSTM in numpy, so that live work need not load torch."""

from collections.abc import Mapping

import numpy as np

from lifilab.arrays import FloatArray


def last_hidden(
    weights: Mapping[str, FloatArray], sequences: FloatArray, prefix: str = "lstm"
) -> FloatArray:
    """The final output (n, hidden) for (n, steps, features), of the `torch.nn.LSTM` `prefix`."""
    outputs = np.asarray(sequences, np.float32).swapaxes(0, 1)
    layer = 0
    while f"{prefix}.weight_ih_l{layer}" in weights:
        kinds = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        w_in, w_hidden, b_in, b_hidden = (weights[f"{prefix}.{kind}_l{layer}"] for kind in kinds)
        outputs = _run_layer(outputs @ w_in.T + (b_in + b_hidden), w_hidden.T)
        layer += 1
    return outputs[-1]


def _run_layer(driven: FloatArray, w_hidden: FloatArray) -> FloatArray:
    steps, count, size = *driven.shape[:2], len(w_hidden)
    # sigmoid(x) = tanh(x / 2) / 2 + 1 / 2, so one tanh serves all four gates.
    slope = np.array([0.5, 0.5, 1, 0.5], np.float32).repeat(size)
    offset = 1 - slope
    outputs = np.empty((steps, count, size), np.float32)
    hidden = cell = np.zeros((count, size), np.float32)
    for step in range(steps):
        gates = np.tanh((driven[step] + hidden @ w_hidden) * slope) * slope + offset
        admit, keep, fresh, show = gates.reshape(count, 4, size).swapaxes(0, 1)
        cell = keep * cell + admit * fresh
        outputs[step] = hidden = show * np.tanh(cell)
    return outputs
