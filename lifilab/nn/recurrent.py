"""Running a trained `LstmRegressor` in numpy, so that live work need not load torch."""

from collections.abc import Mapping

import numpy as np

from lifilab.support.arrays import FloatArray


def run_lstm(weights: Mapping[str, FloatArray], sequences: FloatArray) -> FloatArray:
    """The output (n, outputs) for sequences (n, steps, features), from the network's weights."""
    signals, layer = np.asarray(sequences, np.float32), 0
    while f"lstm.weight_ih_l{layer}" in weights:
        kinds = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        w_input, w_hidden, b_input, b_hidden = (weights[f"lstm.{kind}_l{layer}"] for kind in kinds)
        signals = _run_layer(signals @ w_input.T + b_input + b_hidden, w_hidden)
        layer += 1
    return signals[:, -1] @ weights["head.weight"].T + weights["head.bias"]


def _run_layer(driven: FloatArray, w_hidden: FloatArray) -> FloatArray:
    """From the gates' inputs (n, steps, 4 * hidden) to the outputs (n, steps, hidden)."""
    hidden = cell = np.zeros((len(driven), w_hidden.shape[1]), np.float32)
    outputs = []
    for drive in driven.swapaxes(0, 1):
        gates = (drive + hidden @ w_hidden.T).reshape(len(driven), 4, -1).swapaxes(0, 1)
        input_gate, forget_gate, _, output_gate = (1 + np.tanh(gates / 2)) / 2  # The sigmoid.
        cell = forget_gate * cell + input_gate * np.tanh(gates[2])
        hidden = output_gate * np.tanh(cell)
        outputs.append(hidden)
    return np.stack(outputs, axis=1)
