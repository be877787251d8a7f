import numpy as np
import pytest

from lifilab import load_model, load_rig, save_model
from lifilab.errors import InputError
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.calibrated.model.receiver import rotations, tilts_of
from lifilab.sim import Scene
from lifilab.sim.flaws import FlawedDetectors


def poses(count, seed):
    random = np.random.default_rng(seed)
    normals = rotations(random.uniform(-0.37, 0.37, (count, 2)))[..., 2]
    return random.uniform(0, [1.8, 1.8, 0.5], (count, 3)), normals, random.uniform(-3, 3, count)


@pytest.fixture(scope="module")
def bench(pyramid):
    """The survey's receiver is level, and its heading is not stated."""
    flaws = {"detector_gain_spread": 0.1, "detector_tilt_spread_deg": 2}
    rig = load_rig("mmbp-cell").with_changes(detectors=pyramid, simulation=flaws)
    scene, (places, _, headings) = Scene(rig, 0), poses(12, 0)
    rss = scene.noisy_rss(places, None, headings)
    return scene, rss, places, Calibrated(rig.layout()).fit(rss, places)


def test_each_detectors_gain_and_axis_is_fitted(bench):
    model = bench[-1]
    report, true = model.report(), FlawedDetectors(model.rig)
    gains = report.detector_gain / true.gains
    assert gains / gains.mean() == pytest.approx(1, abs=0.015)
    # A turn of all the axes together is only a change of heading, so their angles are compared.
    fitted = report.detector_axis
    assert fitted @ fitted.T == pytest.approx(true.axes @ true.axes.T, abs=0.02)
    assert model.to_rig(model.rig).layout().detectors.axes == pytest.approx(fitted, abs=1e-4)


def test_three_detectors_give_position_and_facing_under_four_leds(bench, tmp_path):
    scene, model, (places, normals, headings) = bench[0], bench[-1], poses(60, 1)
    rss = scene.noisy_rss(places, normals, headings)
    fixes = model.locate(rss)
    errors = np.linalg.norm(fixes.position_m - places, axis=1)
    assert fixes.located.all() and errors.mean() < 0.05
    assert np.mean(np.hypot(*(fixes.position_m - places).T[:2]) < fixes.r95_m) > 0.85
    assert np.degrees(np.arccos(np.vecdot(fixes.normal, normals))).mean() < 2
    assert np.degrees(np.abs(np.angle(np.exp(1j * (fixes.heading_rad - headings))))).mean() < 3
    turns = rotations(tilts_of(normals), headings)
    assert np.median(np.abs(model.predict_light(places, turns).rss / rss - 1)) < 0.03
    save_model(model, tmp_path / "model.h5")
    np.testing.assert_array_equal(load_model(tmp_path / "model.h5").predict(rss), fixes.position_m)


def test_a_dead_detector_is_named(bench):
    _, rss, places, model = bench
    with pytest.raises(InputError, match="detector D2 reads next to nothing"):
        Calibrated(model.layout).fit(rss * np.repeat([1, 0, 1], 4), places)
