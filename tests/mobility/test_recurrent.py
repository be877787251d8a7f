import numpy as np
import pytest

from lifilab.nn.recurrent import last_hidden


@pytest.mark.parametrize(("layers", "count"), [(1, 1), (3, 7)])
def test_it_agrees_with_torch(layers, count):
    import torch

    from lifilab.nn.training import seeded, weights_of

    with seeded(0):
        network = torch.nn.ModuleDict({"lstm": torch.nn.LSTM(5, 6, layers, batch_first=True)})
    sequences = np.random.default_rng(0).normal(0, 3, (count, 9, 5)).astype(np.float32)
    expected = network["lstm"](torch.tensor(sequences))[0][:, -1].detach().numpy()
    np.testing.assert_allclose(last_hidden(weights_of(network), sequences), expected, atol=1e-5)
