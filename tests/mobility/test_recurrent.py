import numpy as np
import pytest

from lifilab.nn.recurrent import run_lstm


@pytest.mark.parametrize(("layers", "count"), [(1, 1), (3, 7)])
def test_it_agrees_with_torch(layers, count):
    import torch

    from lifilab.nn.lstm import LstmRegressor
    from lifilab.nn.training import seeded, weights_of

    with seeded(0):
        network = LstmRegressor(5, 6, 2, layers)
    sequences = np.random.default_rng(0).normal(0, 3, (count, 9, 5)).astype(np.float32)
    expected = network(torch.tensor(sequences)).detach().numpy()
    np.testing.assert_allclose(run_lstm(weights_of(network), sequences), expected, atol=1e-5)
