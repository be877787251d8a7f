import numpy as np
import pytest
from torch import nn

from lifilab.errors import Cancelled, InputError
from lifilab.nn.training import load_weights, run_network, seeded, train_network, weights_of

X = np.random.default_rng(0).normal(size=(200, 2))
Y = X @ [[2.0], [-1.0]] + 0.5


def line(seed=0):
    with seeded(seed):
        return nn.Linear(2, 1)


def train(network, **options):
    settings = {"epochs": 20, "batch_size": 16, "learning_rate": 0.1}
    return train_network(network, X, Y, nn.MSELoss(), **settings, **options)


def test_it_learns_a_line_and_reports_to_the_end():
    network, steps = line(), []
    losses = train(network, progress=steps.append)
    assert np.allclose(run_network(network, X), Y, atol=0.01)
    assert len(losses) == 20 and losses[-1] < 1e-3 * losses[0]
    assert steps[-1].done == steps[-1].total and steps[-1].loss == losses[-1]


def test_a_network_may_have_frozen_unused_and_lazy_layers():
    with seeded(0):
        frozen, unused = nn.Linear(2, 8).requires_grad_(False), nn.Linear(3, 3)
        network = nn.Sequential(frozen, nn.LazyLinear(1))
        frozen.unused, before = unused, weights_of(nn.Sequential(frozen, unused))
        train(network)
    after = weights_of(nn.Sequential(frozen, unused))
    assert all(np.array_equal(after[name], before[name]) for name in before)
    assert np.allclose(run_network(network, X), Y, atol=0.01)


def test_seeds_fix_the_result():
    assert train(line(1), seed=1) == train(line(1), seed=1) != train(line(1), seed=2)


def test_progress_can_cancel():
    def cancel(step):
        raise Cancelled

    with pytest.raises(Cancelled):
        train(line(), progress=cancel)


def test_weights_move_only_between_like_networks():
    source, target = line(1), line(2)
    load_weights(target, weights_of(source))
    assert np.array_equal(run_network(source, X), run_network(target, X))
    with pytest.raises(InputError, match="damaged"):
        load_weights(nn.Linear(3, 1), weights_of(source))


def test_a_sequence_set_refuses_the_options_of_estimators(cli, tmp_path):
    assert cli("sequences", "--count", 100, "-o", tmp_path / "walks.h5").returncode == 0
    result = cli("train", tmp_path / "walks.h5", "--hidden", 8, "-o", tmp_path / "m.h5")
    assert "takes only --method" in result.stderr
