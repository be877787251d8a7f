from dataclasses import replace

import numpy as np
import pytest

from lifilab import Readings
from lifilab.errors import InputError
from lifilab.optics.detector import mean_rss
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.calibrated.residual_map import draw_residual_map
from lifilab.rig.files import dump_rig, parse_rig
from lifilab.storage.models import load_model, save_model


def test_the_report_finds_the_true_leds_within_its_uncertainties(room):
    gains, order = np.array([2.0, 3.0, 2.5, 2.2]), 1.6
    leds = room.layout.positions_m + np.outer([1, 0, 0, 0], [0.05, 0, 0])
    axes = np.array([[0, np.sin(0.1), -np.cos(0.1)], *[[0, 0, -1]] * 3])
    places = room.places(40, heights=(0, 1))
    rays = places[:, None] - leds
    distance = np.linalg.norm(rays, axis=2)
    rss = gains * (np.sum(rays * axes, axis=2) / distance) ** order * -rays[..., 2] / distance**3
    report = (
        Calibrated(room.layout)
        .fit(rss * room.random.lognormal(0, 0.002, rss.shape), places)
        .report()
    )
    assert (np.abs(report.gain - gains) < 3 * report.gain_sd).all()
    assert (np.abs(report.order - order) < 3 * report.order_sd).all()
    assert (np.abs(report.position_m - leds) < 3 * report.position_sd_m).all()
    assert report.tilt_deg == pytest.approx([5.73, 0, 0, 0], abs=1)
    assert report.gain_sd.max() < 0.1 and report.position_sd_m.max() < 0.03
    assert [len(row) for row in report.rows()] == [len(report.header)] * 4


@pytest.mark.parametrize("given", [True, False])
def test_the_written_rig_gives_the_rooms_light(room, given):
    model = Calibrated(room.layout if given else None).fit(*room.survey(20))
    rig = parse_rig(dump_rig(model.to_rig(room.rig if given else None)))
    places = room.places(100)
    assert rig.layout().calibrated and len(rig.tones_hz) == 4
    assert np.median(np.abs(mean_rss(rig, places) / room.read(places) - 1)) < 0.02


def test_a_rig_that_is_made_up_keeps_the_tables_tones(room):
    tones = np.array([735.0, 215, 640, 305])
    table = replace(room.layout, rig=None, calibrated=True, tones_hz=tones)
    assert Calibrated(table).fit(None).to_rig().tones_hz == tuple(tones)
    with pytest.raises(InputError, match=r"harmonic 3 of L2 .* L1"):
        Calibrated(replace(table, tones_hz=np.array([645.0, 215, 500, 305]))).fit(None).to_rig()


def test_the_left_out_error_is_that_of_true_refits(lattice):
    room = lattice(2, 2, fluctuation=0.02)
    rss, places = room.survey(7, repeats=1)
    report, errors = Calibrated().fit(rss, places).report(), []
    for others in ~np.eye(7, dtype=bool)[:2]:
        found = Calibrated().fit(rss[others], places[others]).predict(rss[~others])
        errors.append((found - places[~others])[0, :2])
    assert report.errors_m[:2] == pytest.approx(np.array(errors), abs=0.005)
    assert f"mean of {100 * report.left_out_error_m:.2f} cm" in report.summary


def test_predicted_light_has_the_rooms_noise(lattice):
    room = lattice(2, 2, fluctuation=0.04)
    places = room.places(500)
    light = room.fit(20).predict_light(places)
    sds = np.sqrt(light.noise_sd**2 + light.model_sd**2 + (light.gain_sd[:, None] * light.rss) ** 2)
    assert np.std((room.read(places) - light.rss) / sds) == pytest.approx(1, abs=0.2)


def test_expected_rss_is_what_the_room_gives(room):
    places = room.places(100)
    assert room.fit(20).expected_rss(places[:, :2]) == pytest.approx(room.read(places), rel=0.02)


def test_suggestions_go_where_the_survey_has_not_been(room):
    corner = room.places(6) * 0.3
    rss = room.read(corner)
    model = Calibrated(room.layout).fit(rss, corner)
    suggested = model.suggest(4)
    assert len(np.unique(suggested, axis=0)) == 4
    assert (suggested[:, :2].max(axis=1) > 0.9).all() and suggested.max() <= 1.8
    both = Calibrated(room.layout).fit(
        np.vstack([rss, room.read(suggested)]), np.vstack([corner, suggested])
    )
    assert room.error_cm(both) < 0.94
    with pytest.raises(InputError, match="3 points out of 2"):
        model.suggest(3, among=suggested[:2])


def test_a_loaded_model_does_all_that_the_fitted_one_did(room, tmp_path):
    rss, places = room.survey()
    model = Calibrated(room.layout).fit(rss * [1, 1, 0, 1], places)
    save_model(model, tmp_path / "model.h5")
    loaded = load_model(tmp_path / "model.h5")
    np.testing.assert_array_equal(loaded.predict(rss), model.predict(rss))
    np.testing.assert_array_equal(loaded.suggest(2), model.suggest(2))
    assert loaded.report().rows() == model.report().rows()
    assert loaded.report().warnings == model.report().warnings
    assert loaded.to_rig(room.rig) == model.to_rig(room.rig)
    titles = [axes.get_title()[:2] for axes in draw_residual_map(loaded).axes]
    assert titles[:4] == ["Le", "L1", "L2", "L4"]


def test_a_report_is_a_table_with_a_short_repr(room):
    report = room.fit().report()
    assert repr(report) == "CalibrationReport(4 LEDs, 0 warnings)"
    assert report.to_pandas().loc["L2", "order"] == report.order[1]


def test_arrays_of_the_wrong_shape_are_refused(room):
    model, places = room.fit(), room.places(5)
    with pytest.raises(InputError, match="rotations must have the shape"):
        model.predict_light(places, [0, 0, 1])
    with pytest.raises(InputError, match="normals must have the shape"):
        model.expected_rss(places, [0, 1])
    with pytest.raises(InputError, match="for one reading"):
        model.candidate_places(Readings(model.names_, room.read(places)))
