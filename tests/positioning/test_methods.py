"""What is particular to trilateration, MMBP, the LSTM and the baselines."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.accuracy.estimators import split_errors
from benchmarks.bench_estimators import fit_alone, room, survey
from lifilab import load_model, load_rig, save_model
from lifilab.errors import InputError
from lifilab.positioning.errors import error_statistics
from lifilab.positioning.kernel_ridge import KernelRidge
from lifilab.positioning.methods.lstm.windows import histories
from lifilab.positioning.methods.mmbp import MMBP
from lifilab.positioning.methods.mmbp_descent import Descent, Rule
from lifilab.positioning.methods.registry import make_estimator
from lifilab.positioning.methods.trilateration import Trilateration
from lifilab.sim.scene import Scene

GRID = np.pad(0.2 * np.indices((10, 10)).reshape(2, -1).T, ((0, 0), (0, 1)))


def mean_error(model, rss, truth, **options):
    fixes = model.locate(rss, **options)
    return np.linalg.norm(fixes.position_m[:, : truth.shape[1]] - truth, axis=1).mean()


def noisy(rss, share, seed=0):
    return rss * np.random.default_rng(seed).lognormal(0, share, rss.shape)


def lambertian(layout, places, height, gains, orders):
    drop = layout.positions_m[:, 2] - height
    distance = np.hypot(np.linalg.norm(places[:, None] - layout.positions_m[:, :2], axis=2), drop)
    return gains * (drop / distance) ** (orders + 1) / distance**2


@pytest.mark.parametrize("leds", [3, 4, 16])
def test_trilateration_inverts_the_lambertian_law(leds):
    layout = room(leds)
    layout.positions_m[:, 2] += np.linspace(0, 0.4, leds)
    layout = replace(layout, gains=np.linspace(1, 1.5, leds), orders=np.linspace(1, 2, leds))
    places = survey(layout, 50)[1]
    rss = lambertian(layout, places, 0.5, layout.gains, layout.orders)
    assert mean_error(Trilateration(layout, height_m=0.5).fit(), rss, places) < 1e-9


def test_trilateration_learns_gains_and_an_unknown_order():
    layout, gains = replace(room(4), orders=np.full(4, np.nan)), np.array([3.0, 4, 5, 6])
    places = survey(layout, 12)[1]
    rss = lambertian(layout, places, 0, gains, 2)
    model = Trilateration(layout).fit(rss, places)
    np.testing.assert_allclose([*model.gains_, model.orders_[0]], [*gains, 2])
    assert (Trilateration(layout, fit_gains=False).fit(rss, places).gains_ == 1).all()


def test_trilateration_leaves_out_an_led_that_was_dead_in_training():
    rss, places = survey(room(4), 30)
    rss[:, 1] = np.random.default_rng(0).uniform(0, 1e-4, 30)
    assert mean_error(Trilateration(room(4)).fit(rss, places), rss, places) < 0.03


@pytest.mark.parametrize(
    ("method", "value", "cause"),
    [("trilateration", 0, "none of"), ("knn", 0, "4 points"), ("knn", 1, "never to have moved")],
)
def test_a_survey_that_says_nothing_is_refused(method, value, cause):
    with pytest.raises(InputError, match=cause):
        make_estimator(method, room(4)).fit(np.full((9, 4), value), survey(room(4), 9)[1])


def test_trilateration_looks_past_four_leds_in_a_row():
    places = [(0, 0), (0.5, 0), (1, 0), (1.5, 0), (0.7, 3)]
    layout = replace(room(5), positions_m=np.column_stack([places, np.full(5, 2.0)]))
    truth = np.array([[0.7, 0.4], [0.7, -0.4]])
    rss, model = lambertian(layout, truth, 0, 1, 1), Trilateration(layout).fit()
    assert mean_error(model, rss, truth) < 1e-9
    assert set(model.locate(rss * [1, 1, 1, 1, np.nan]).status) == {"ambiguous"}


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Trilateration(), "LEDs' positions"),
        (Trilateration(room(2)), "not in one line"),
        (Trilateration(room(4), height_m=3), "not below"),
        (Trilateration(replace(room(4), gains=np.full(4, np.nan)), fit_gains=False), "gain"),
        (MMBP(preset="odd"), "even or arbitrary"),
        (MMBP(hidden=0), "hidden must be"),
        (make_estimator("knn", neighbours=11), "10 training points"),
    ],
)
def test_what_cannot_work_is_refused(model, cause):
    with pytest.raises(InputError, match=cause):
        model.fit(*survey(model.layout or room(4), 10))


def test_mmbp_steps_as_the_equations_do_in_autograd():
    import torch

    random = np.random.default_rng(0)
    inputs, targets = random.normal(size=(300, 3)), random.normal(size=(300, 2))
    descent = Descent(inputs, targets, 5, 0.004, Rule(0.9, 1.3, 0.5), seed=0)
    layers = [torch.tensor(layer) for layer in descent.layers()]
    gain = 0.6 / 3**0.5
    layers[0][:, :-1] /= gain
    x, y = torch.tensor(gain * inputs), torch.tensor(targets)
    changes, rate, errors = [0, 0], 0.004, []
    for _ in range(30):
        first, second = (layer.clone().requires_grad_() for layer in layers)
        sums = x @ first[:, :-1].T - first[:, -1]
        outputs = sums / (1 + sums**2).sqrt() @ second[:, :-1].T - second[:, -1]
        error = ((y - outputs) ** 2).sum() / 2
        rose = bool(errors) and error.item() > errors[-1]
        rate *= 0.5 if rose else 1.3 if errors else 1
        errors.append(error.item())
        for k, gradient in enumerate(torch.autograd.grad(error, [first, second])):
            changes[k] = -rate * 0.1 * gradient + (0 if rose else 0.9 * changes[k])
            layers[k] += changes[k]
    assert (np.diff(errors) > 0).any()
    np.testing.assert_allclose([*descent.run(10), *descent.run(20)], errors, rtol=1e-4)


@pytest.mark.parametrize(
    ("preset", "hidden", "iterations"), [("even", 13, 6594), ("arbitrary", 10, 975)]
)
def test_mmbp_presets_are_the_papers_tables(preset, hidden, iterations):
    model = MMBP(preset=preset).fit(*survey(room(4), 20))
    assert model.summary() == {"hidden": hidden, "iterations": iterations}


@pytest.fixture(scope="module")
def twenty_points(cell):
    rss, order = noisy(Scene(cell).mean_rss(GRID), 0.002), np.random.default_rng(0).permutation(100)
    return [(rss[rows], GRID[rows]) for rows in (order[:20], order[20:])]


@pytest.fixture(scope="module")
def mmbp(twenty_points):
    return MMBP().fit(*twenty_points[0])


@pytest.fixture(scope="module")
def lstm(cell, twenty_points):
    return make_estimator("lstm", cell.layout(), epochs=3).fit(*twenty_points[0])


def test_mmbp_beats_the_paper_on_the_other_eighty(mmbp, twenty_points):
    assert 4 <= mmbp.summary()["hidden"] <= 14
    assert mean_error(mmbp, *twenty_points[1]) < 0.0188


def test_lstm_beats_mmbp_on_a_noisy_walk(cell, twenty_points):
    """The survey is as noisy as the walk, five frames a point, or the check would refuse it."""
    rss, places = (np.repeat(part, 5, axis=0) for part in twenty_points[0])
    lstm, mmbp = (
        make_estimator(method, cell.layout(), **settings).fit(noisy(rss, 0.05, seed=1), places)
        for method, settings in (("lstm", {"epochs": 3}), ("mmbp", {}))
    )
    scene, truth = Scene(cell), []
    scene.walk()
    for _ in range(400):
        scene.advance(0.02)
        truth.append(scene.pose()[0])
    rss, truth = noisy(scene.mean_rss(truth), 0.05), np.array(truth)
    ours, theirs = (
        error_statistics(np.linalg.norm(model.predict(rss) - truth, axis=1))
        for model in (lstm, mmbp)
    )
    assert ours.mean_m < 0.7 * theirs.mean_m
    assert ours.not_located < 0.02


def test_lstm_does_not_blend_unrelated_rows(lstm, twenty_points):
    rss = noisy(twenty_points[1][0], 0.01)
    alone = np.vstack([lstm.predict(row) for row in rss])
    assert np.linalg.norm(lstm.predict(rss) - alone, axis=1).max() < 0.01


def test_a_history_ends_at_a_bad_frame_a_pause_or_a_new_run():
    good = np.arange(14) != 2
    time_s = np.r_[0:7, 100:104, 0:3] * 0.02
    lengths = histories(good, time_s)[1].sum(axis=1)
    assert lengths.tolist() == [1, 2, 0, 1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 3]


def test_lstm_learns_a_recorded_track_in_three_dimensions():
    phase = np.linspace(0, 60, 900)
    truth = np.column_stack([1.9 + 1.5 * np.sin(phase), 1.9 + 1.5 * np.cos(0.73 * phase)])
    height = 0.4 + 0.3 * np.sin(0.31 * phase)
    rss = noisy(lambertian(room(9), truth, height[:, None], 1, 1), 0.02)
    truth = np.column_stack([truth, height])
    model = make_estimator("lstm", room(9), epochs=1).fit(rss[:700], truth[:700])
    assert model.summary()["recorded_windows"] > 700
    assert mean_error(model, rss[700:], truth[700:]) < 0.06


def test_knn_is_scikit_learns():
    from sklearn.neighbors import KNeighborsRegressor

    rss, places = survey(room(4), 60)
    model = fit_alone(make_estimator("knn"), rss[:40], places[:40])
    features = model.scaling_.features(rss)
    peer = KNeighborsRegressor(3, weights="distance").fit(features[:40], places[:40])
    np.testing.assert_allclose(model.predict(rss)[:, :2], peer.predict(features), atol=1e-9)


def test_kernel_ridge_is_scikit_learns_gaussian_process_mean():
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    inputs = np.random.default_rng(0).normal(size=(300, 2))
    process = GaussianProcessRegressor(kernels.RBF(2.0), alpha=1e-3, optimizer=None)
    expected = process.fit(inputs, np.sin(inputs)).predict(inputs / 2)
    for centres in (300, 80):
        ridge = KernelRidge.fit(inputs, np.sin(inputs), 2.0, 1e-3, centres)
        np.testing.assert_allclose(ridge(inputs / 2), expected, atol=1e-3)


def test_a_large_room_where_far_leds_are_not_heard(caplog):
    rss, places = survey(room(36), 1500)
    rss[rss < 0.01], rss[:, 7] = np.nan, np.nan
    model = make_estimator("gp").fit(rss[:1200] * 1e-9, places[:1200])
    assert "L8 has no good reading" in caplog.text
    errors = np.linalg.norm(model.predict(rss[1200:] * 1e-9) - places[1200:], axis=1)
    assert np.isnan(errors).mean() < 0.02
    assert np.nanmean(errors) < 0.1


@pytest.mark.parametrize("method", ["trilateration", "mmbp", "knn", "gp"])
def test_a_real_survey_with_a_floor_is_located(shared, method):
    statistics = error_statistics(split_errors(shared / "measured" / "massey", method, 50, 1))
    assert statistics.not_located < 0.02
    assert statistics.mean_m < 0.25


def test_a_shadow_down_to_the_floor_is_not_taken_for_a_new_place():
    rss, places = survey(room(9), 500)
    rss = np.maximum(rss, 0.005)
    model = make_estimator("gp").fit(rss[:200], places[:200])
    assert model.locate(rss[200:]).located.all()
    rss[np.arange(500), rss.argmax(axis=1)] = 0.005
    errors_m = np.linalg.norm(model.predict(rss[200:]) - places[200:], axis=1)
    assert np.mean(errors_m < 0.15) > 0.9
    assert np.mean(errors_m > 0.25) < 0.01


@pytest.mark.parametrize("leds", [4, 9])
def test_a_shadow_is_told_from_a_sparse_survey(leds):
    rss, places = survey(room(leds), 415)
    model = make_estimator("gp").fit(rss[:15], places[:15])
    clear_m = model.predict(rss[15:])
    assert np.isfinite(clear_m).mean() > 0.95
    rss[np.arange(415), rss.argsort(axis=1)[:, -2]] *= 0.1
    assert np.mean(np.linalg.norm(model.predict(rss[15:]) - clear_m, axis=1) > 0.15) < 0.02


@pytest.mark.parametrize("method", ["knn", "gp"])
def test_a_learned_method_reads_each_detectors_columns(method, tmp_path):
    detectors = [
        {"name": name, "channel": channel, "axis": (lean, 0, 1)}
        for name, channel, lean in (("front", 1, 0.3), ("back", 2, -0.3))
    ]
    rig = load_rig().with_changes(detectors=detectors)
    rss, order = Scene(rig).noisy_rss(GRID), np.random.default_rng(0).permutation(100)
    save_model(
        make_estimator(method, rig.layout()).fit(rss[order[:60]], GRID[order[:60]]),
        tmp_path / "m.h5",
    )
    model = load_model(tmp_path / "m.h5").for_rig(rig)
    assert model.names_ == rig.columns
    assert mean_error(model, rss[order[60:]], GRID[order[60:]]) < 0.15
    with pytest.raises(InputError, match="detectors have other places or axes"):
        model.for_rig(rig.with_changes(detectors=[d | {"axis": (0, 0.3, 1)} for d in detectors]))
    with pytest.raises(InputError, match="needs one detector"):
        Trilateration(rig.layout()).fit()
