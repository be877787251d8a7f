"""The predictors, and the loop and the scene that run on them, which share one trained model."""

import numpy as np
import pytest

from lifilab.bench.proactive_scene import ProactiveScene, open_scene
from lifilab.core.orientation import wrap
from lifilab.errors import InputError
from lifilab.mobility.floor import floor_positions
from lifilab.mobility.pose_methods import make_predictor
from lifilab.mobility.sequences import Scenario, make_sequences
from lifilab.network.proactive import Outlook, ProactiveLoop, cautious_problem, zero_forcing_problem
from lifilab.network.rates import user_rates
from lifilab.rig.files import load_rig
from lifilab.storage.models import load_model, save_model
from lifilab.support.registry import POSE_PREDICTOR, method_names

SCENARIO = Scenario(rig=load_rig("lifi-room"))


@pytest.fixture(scope="module")
def train():
    return make_sequences(SCENARIO, 5000)


@pytest.fixture(scope="module")
def test():
    return make_sequences(SCENARIO, 1500, "test")


@pytest.fixture(scope="module")
def best(train):
    return make_predictor("best", SCENARIO).fit(train, epochs=12)


def mean_errors_m(guesses, sequences):
    return np.linalg.norm(guesses[..., :3] - sequences.future[..., :3], axis=-1).mean(axis=0)


def test_best_lies_between_the_floor_and_walking_straight_on(best, test):
    ours = mean_errors_m(best.predict(test.snr).poses, test)
    floor = mean_errors_m(floor_positions(SCENARIO.mobility, test), test)
    step = test.present - test.poses[:, 6]
    straight_on = test.present[:, None] + np.arange(1, 5)[:, None] * step[:, None]
    assert np.allclose(floor, [0.066, 0.226, 0.436, 0.662], rtol=0.12)
    assert np.all(floor < ours) and np.all(ours < mean_errors_m(straight_on, test))


def test_the_floor_of_someone_paused_for_long_is_zero():
    scenario = Scenario(rig=SCENARIO.rig, mean_pause_s=1e6)
    still = make_sequences(scenario, 20)
    assert mean_errors_m(floor_positions(scenario.mobility, still), still).max() < 1e-4


def test_the_uncertainty_is_calibrated(best, test):
    forecast = best.predict(test.snr)
    errors_m = np.linalg.norm((forecast.poses - test.future)[..., :2], axis=-1)
    assert np.allclose((errors_m < forecast.r95_m).mean(axis=0), 0.95, atol=0.03)
    drawn, true = (wrap(p - forecast.at(2)) for p in (forecast.draw(2, 200), test.future[:, 1]))
    low, high = np.percentile(drawn, [10, 90], axis=0)
    held = ((low < true) & (true < high)).mean(axis=0)
    assert np.allclose(held, 0.8, atol=0.07)


@pytest.mark.parametrize("method", method_names(POSE_PREDICTOR))
def test_a_predictor_learns_saves_and_ignores_batching(method, train, test, tmp_path):
    steps, few = [], train.take(slice(800))
    predictor = make_predictor(method, SCENARIO).fit(few, test, epochs=3, progress=steps.append)
    assert predictor.losses["validation"][-1] < predictor.losses["validation"][0]
    assert steps[-1].done == steps[-1].total
    poses = predictor.predict(test.snr[:9]).poses
    assert poses.shape == (9, 4, 6)
    assert np.allclose(predictor.predict(3 * test.snr[4:5], users=3).poses, poses[4], atol=1e-3)
    save_model(predictor, tmp_path / "model.h5")
    loaded = load_model(tmp_path / "model.h5")
    assert loaded.scenario == SCENARIO
    assert np.array_equal(loaded.predict(test.snr[:9]).poses, poses)
    assert np.array_equal(loaded.fit(few, epochs=3).predict(test.snr[:9]).poses, poses)


def test_snr_that_cannot_be_trusted_gives_no_pose(best, test):
    snr = test.snr[:5].copy()
    snr[0, 3, 5], snr[1, 7], snr[2, :, 0] = np.nan, 0, 0
    snr[3] *= 1e3
    forecast = best.predict(snr)
    assert np.isnan(forecast.poses[:4]).all() and np.isnan(forecast.r95_m[:4]).all()
    assert np.isfinite(forecast.poses[4]).all()


def test_misuse_is_refused(best, test, tmp_path):
    for call, cause in [
        (lambda: make_predictor("lstm", SCENARIO).predict(test.snr), "not trained"),
        (lambda: best.predict(test.snr[:, :5]), "shape"),
        (lambda: best.predict(10 * np.log10(test.snr)), "not in dB"),
        (lambda: ProactiveLoop(best, horizon=5), "1 to 4"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()


def test_the_loop_hands_its_problem_the_forecast_for_its_horizon(best, test):
    loop = ProactiveLoop(best, 3, problem=lambda outlook: outlook.channel().T)
    results = [loop.step(2 * test.snr[:2, slot]) for slot in range(8)]
    assert all(result is None for result in results[:7])
    expected = SCENARIO.link.downlink(best.predict(test.snr[:2]).poses[:, 2])
    assert np.allclose(results[7].T, expected)
    with pytest.raises(InputError, match="reset"):
        loop.step(test.snr[:3, 0])
    loop.reset()
    assert loop.step(test.snr[:3, 0]) is None


def test_the_loop_serves_the_others_while_one_user_is_unheard(best, test):
    loop, snr = ProactiveLoop(best), 2 * test.snr[:2]
    snr[1, 6] = np.nan
    precoder = [loop.step(snr[:, slot]) for slot in range(8)][-1]
    assert precoder[:, 0].any() and not precoder[:, 1].any()


def test_cautious_admission_brings_more_users_to_the_qos(best, test):
    forecast, reached = best.predict(test.snr), np.zeros(2)
    for start in range(0, 400, 8):
        rows = slice(start, start + 8)
        outlook = Outlook(SCENARIO.link, forecast.take(rows), 2)
        precoders = np.array(
            [make(1)(outlook) for make in (zero_forcing_problem, cautious_problem)]
        )
        reached += (user_rates(SCENARIO.link.downlink(test.future[rows, 1]), precoders) >= 1).sum(1)
    assert reached[1] > 1.05 * reached[0]


def test_in_the_scene_prediction_beats_the_stale_channel(best):
    scene = ProactiveScene(best, users=3, horizon=2)
    slots = [scene.step() for _ in range(40)]
    mean = {name: np.mean([s.sum_rates[name] for s in slots]) for name in slots[0].sum_rates}
    assert 2 * mean["stale"] < mean["predicted"] < mean["perfect"]
    assert np.array_equal(slots[0].ahead, slots[2].predicted)
    assert np.median([np.abs(s.predicted - s.poses)[:, :2] for s in slots]) < 0.2


def test_the_scene_takes_a_saved_predictor_with_no_uncertainty(train, tmp_path):
    save_model(
        make_predictor("cnn", SCENARIO).fit(train.take(slice(200)), epochs=1), tmp_path / "m.h5"
    )
    slot = open_scene(users=2, horizon=1, model=tmp_path / "m.h5").step()
    assert slot.predicted.shape == (2, 6) and np.isnan(slot.r95_m).all()
