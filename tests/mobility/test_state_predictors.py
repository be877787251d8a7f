import numpy as np
import pytest

from lifilab.errors import InputError
from lifilab.mobility.gauss_markov import GaussMarkovWalk
from lifilab.mobility.hybrid import GmLstm
from lifilab.mobility.state_predictors import ConstantVelocity, GaussMarkov, RandomWaypoint
from lifilab.mobility.states import ANGLES, POSITION, SPEED, TILT, difference, windows
from lifilab.storage.models import load_model, save_model
from lifilab.studies.gm_lstm import new_predictors
from lifilab.support.registry import STATE_PREDICTOR, method_names

AREA = ((0.1, 0.1), (4.9, 4.9))
MODEL = GaussMarkovWalk(AREA)


@pytest.fixture(scope="module")
def unseen():
    return windows(MODEL.walks(100, 40, seed=2), stride=3)


@pytest.fixture(scope="module")
def fitted():
    training = windows(MODEL.walks(300, 80, seed=1), stride=2)
    return {p.method: p.fit(*training) for p in new_predictors(AREA, epochs=2, seed=0)}


@pytest.mark.parametrize("method", method_names(STATE_PREDICTOR))
def test_every_predictor_gives_whole_states_in_the_room_and_survives_saving(
    method, fitted, unseen, tmp_path
):
    past, truth = unseen
    before = past.copy()
    future = fitted[method].predict(past)
    assert future.shape == truth.shape
    assert 0.1 <= future[..., POSITION].min() < future[..., POSITION].max() <= 4.9
    assert np.abs(future[..., ANGLES]).max() <= np.pi
    np.testing.assert_array_equal(past, before)
    assert fitted[method].predict(past[:0]).shape == (0, 5, 6)
    save_model(fitted[method], tmp_path / "model.h5")
    np.testing.assert_array_equal(load_model(tmp_path / "model.h5").predict(past), future)


@pytest.mark.parametrize(
    "method", [name for name in method_names(STATE_PREDICTOR) if name != "rwp"]
)
def test_whole_turns_and_the_rest_of_the_batch_change_nothing(method, fitted, unseen):
    past = unseen[0]
    turned = past[600:620].copy()
    turned[..., ANGLES] += 2 * np.pi * np.random.default_rng(0).integers(-2, 3, (20, 8, 2))
    change = difference(fitted[method].predict(turned), fitted[method].predict(past)[600:620])
    np.testing.assert_allclose(change, 0, atol=1e-4)


def test_the_hybrid_beats_the_models_without_a_network(fitted, unseen):
    past, truth = unseen
    squared = {
        name: np.square(difference(predictor.predict(past), truth)).mean(axis=0)
        for name, predictor in fitted.items()
    }
    for other in ("rwp", "gm", "constant-velocity"):
        assert np.all(squared["gm-lstm"][:, [0, 1, 3, 5]] < squared[other][:, [0, 1, 3, 5]])


def test_constant_velocity_goes_straight_on(fitted):
    past = np.tile([2, 3, 1.5, np.pi / 2, 0.4, 1], (1, 8, 1))
    expected = [[2, 3 + 0.15 * step, 1.5, np.pi / 2, 0.4, 1] for step in range(1, 6)]
    np.testing.assert_allclose(fitted["constant-velocity"].predict(past)[0], expected)


def test_random_waypoint_forgets_the_heading(fitted):
    past = np.tile([2.5, 2.5, 1, 0, 0.4, 1], (4000, 8, 1))
    moved_m = fitted["rwp"].predict(past)[:, 0, POSITION] - 2.5
    np.testing.assert_allclose(moved_m.mean(axis=0), 0, atol=0.005)
    assert np.hypot(*moved_m.T).mean() == pytest.approx(0.09, abs=0.003)


def test_gauss_markov_recovers_the_memory_and_the_mean_of_its_process():
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((2000, 13))
    for step in range(1, 13):
        noise[:, step] = 0.8 * noise[:, step - 1] + 0.6 * noise[:, step]
    walks = np.zeros((2000, 13, 6))
    walks[..., SPEED], walks[..., TILT] = 1 + 0.1 * noise, 0.5 - 0.05 * noise
    past = np.tile([0, 0, 1.3, 0, 0.8, 0], (1, 8, 1))
    future = GaussMarkov().fit(*windows(walks)).predict(past)[0]
    relaxed = 0.3 * 0.8 ** np.arange(1, 6)
    np.testing.assert_allclose(future[:, [SPEED, TILT]].T, [1 + relaxed, 0.5 + relaxed], atol=0.015)


def test_a_seed_repeats_the_training(unseen):
    first, second = (GmLstm(AREA, seed=3, hidden=8, epochs=1).fit(*unseen) for _ in range(2))
    np.testing.assert_array_equal(first.predict(unseen[0]), second.predict(unseen[0]))


def test_misuse_is_named(fitted, unseen, tmp_path):
    past, truth = unseen
    for misuse, cause in [
        (lambda: ConstantVelocity().predict(past), "not been fitted"),
        (lambda: save_model(GmLstm(), tmp_path / "new.h5"), "not been fitted"),
        (lambda: ConstantVelocity().fit(past, truth[1:]), "pasts for"),
        (lambda: RandomWaypoint().fit(past, truth).predict(past), "area_m"),
        (lambda: fitted["gm-lstm"].predict(past[:, :3]), "needs 8 past states"),
        (lambda: fitted["gm-lstm"].predict(past[0]), "shape"),
        (lambda: fitted["gm-lstm"].predict(past * np.nan), "NaN"),
    ]:
        with pytest.raises(InputError, match=cause):
            misuse()
