from dataclasses import replace

import numpy as np
import pytest

from lifilab import Readings, load_rig
from lifilab.errors import InputError
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.calibrated.fit.points import gather
from lifilab.positioning.calibrated.fit.sanity import require_sensible
from lifilab.positioning.inputs import SenselessSurvey
from lifilab.sim import Scene


@pytest.mark.parametrize("with_layout", [True, False])
@pytest.mark.parametrize("noise", [0, 0.002, 0.03])
def test_a_receiver_that_never_moved(room, with_layout, noise):
    rss, places = room.survey(repeats=1)
    still = rss[3] * room.random.lognormal(0, noise, rss.shape)
    with pytest.raises(SenselessSurvey, match="never to have moved"):
        Calibrated(room.layout if with_layout else None).fit(still, places)


@pytest.mark.parametrize(("unit", "metres"), [("feet", 0.3048), ("centimetres", 0.01)])
def test_a_survey_in_another_unit(room, unit, metres):
    rss, places = room.survey()
    with pytest.raises(SenselessSurvey, match=f"survey seems to be in {unit}"):
        Calibrated(room.layout).fit(rss, places / metres)


def test_x_and_y_exchanged_does_not_blame_the_wiring(lattice):
    room = lattice(3, 2)
    rss, places = room.survey()
    with pytest.raises(SenselessSurvey, match="x and y seem to be exchanged") as refusal:
        Calibrated(room.layout).fit(rss, places[:, [1, 0, 2]])
    assert "column" not in str(refusal.value)


def test_in_a_square_cell_that_cannot_be_told_from_two_swapped_columns(room):
    rss, places = room.survey()
    with pytest.raises(
        SenselessSurvey, match=r"exchanged.*columns of L\d, L\d has the same effect"
    ):
        Calibrated(room.layout).fit(rss, places[:, [1, 0, 2]])


def test_a_survey_of_a_small_patch_is_not_taken_for_a_still_receiver(room):
    places = room.random.uniform([0.5, 0.5, 0], [0.65, 0.65, 0], (10, 3))
    model = Calibrated(room.layout).fit(room.read(places), places)
    assert np.abs(model.predict(room.read(places)) - places).max() < 0.02


def test_a_lost_coordinate_is_named(room):
    rss, places = room.survey()
    places[:, 1] = 0
    with pytest.raises(SenselessSurvey, match="every point has y = 0 m"):
        Calibrated(room.layout).fit(rss, places)


def test_a_tilted_survey_is_not_taken_for_one_in_other_units():
    for seed in range(40, 70):
        rig, random = load_rig("lab-room"), np.random.default_rng(seed)
        places = random.uniform((0.7, 0.7, 0.8), (5.3, 4.3, 0.8), (20, 3))
        turn = random.uniform(0, 2 * np.pi)
        normals = np.tile([0.3 * np.cos(turn), 0.3 * np.sin(turn), 0.954], (20, 1))
        rss = Scene(rig, seed).noisy_rss(places, normals)
        points = gather(Readings(rig.columns, rss, positions_m=places, normals=normals))
        require_sensible(points, rig.layout())
        with pytest.raises(InputError, match="survey seems to be in centimetres"):
            require_sensible(replace(points, positions_m=100 * points.positions_m), rig.layout())
