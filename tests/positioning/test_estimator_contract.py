"""Every built-in method, and each way of adding one, against the importable contract."""

import pickle

import numpy as np
import pytest
from sklearn.svm import SVR

from lifilab.errors import Cancelled, InputError
from lifilab.positioning import SklearnMethod, TorchMethod, check_estimator, make_estimator
from lifilab.positioning.contract import CHECKS, ContractCase, splitting_a_batch_changes_nothing
from lifilab.support.registry import method_names

QUICK = {"lstm": {"epochs": 1}, "mmbp": {"preset": "even"}}
WORST_MEAN_M = {"knn": 0.2, "trilateration": 0.15}


class Vectors(SklearnMethod):
    def regressor(self):
        return SVR(C=10, epsilon=0.01)


class Perceptron(TorchMethod):
    def network(self, inputs, outputs):
        from torch import nn

        return nn.Sequential(nn.Linear(inputs, 16), nn.Tanh(), nn.Linear(16, outputs))


@pytest.fixture(scope="module", params=method_names())
def case(request):
    model = make_estimator(request.param, **QUICK.get(request.param, {}))
    return ContractCase(model, WORST_MEAN_M.get(request.param, 0.03))


@pytest.mark.parametrize("check", CHECKS)
def test_a_built_in_method_keeps_the_contract(case, check):
    check(case)


def test_a_model_crosses_to_another_process(case):
    copied = pickle.loads(pickle.dumps(case.model))
    np.testing.assert_array_equal(copied.predict(case.rss), case.model.predict(case.rss))


@pytest.mark.parametrize("model", [Vectors(), Perceptron(epochs=100)], ids=["svr", "torch"])
def test_a_regressor_or_a_network_becomes_a_method(model):
    check_estimator(model, tolerance_m=0.15)


def test_a_breach_is_named(monkeypatch):
    monkeypatch.setattr("lifilab.positioning.contract.CHECKS", [splitting_a_batch_changes_nothing])

    class Jittery(Vectors):
        def _regress(self, features):
            return super()._regress(features) + 1e-3 * len(features) ** -0.5

    with pytest.raises(AssertionError, match="splitting_a_batch_changes_nothing"):
        check_estimator(Jittery())


def test_cancelled_training_leaves_it_unfitted():
    def cancel(step):
        raise Cancelled

    case = ContractCase(make_estimator("knn"))
    with pytest.raises(Cancelled):
        case.model.fit(case.survey_rss, case.survey_m, progress=cancel)
    with pytest.raises(InputError, match="not fitted"):
        case.model.predict(case.rss)
