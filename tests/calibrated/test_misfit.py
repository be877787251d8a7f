import numpy as np
import pytest

from lifilab import Fixes, Readings
from lifilab.positioning.misfit import MisfitWatch, watched

FRAMES = 60


def run(room, rise_m=0.0, normal=(0, 0, 1.0), spoil=lambda rss: rss):
    model, places = room.fit(20), room.places(FRAMES)
    readings = Readings(
        model.names_, spoil(room.read(places + np.outer(rise_m, [0, 0, 1]), normal))
    )
    return model, readings, places


def test_a_sound_run_is_left_alone(room):
    model, readings, _ = run(room)
    fixes, watch = model.locate_readings(readings), MisfitWatch(model)
    np.testing.assert_array_equal(watch.update(readings, fixes).r95_m, fixes.r95_m)
    assert watch.cause is None and watch.finding is None


@pytest.mark.parametrize(
    ("change", "cause", "told"),
    [
        ({"rise_m": 0.1}, "height", "cm higher"),
        ({"rise_m": 0.4}, "height", "cm higher"),
        ({"spoil": lambda rss: rss * [0.9, 0.9, 1, 1]}, "lamps", "L1 is"),
        ({"spoil": lambda rss: rss * 0.8}, "brightness", "20% dimmer"),
        ({"spoil": lambda rss: rss * 1e-3}, "brightness", "dimmer"),
        ({"normal": (0.174, 0, 0.985)}, "tilt", "not stated"),
        ({"spoil": lambda rss: rss[:, ::-1]}, "columns", "reverse order"),
        ({"spoil": lambda rss: rss[:, [0, 2, 1, 3]]}, "columns", "L2 and L3 swapped"),
    ],
)
def test_a_lasting_misfit_is_named_and_widens_r95(room, change, cause, told):
    model, readings, places = run(room, **change)
    watch = MisfitWatch(model)
    fixes = watch.update(readings, model.locate_readings(readings))
    assert watch.cause == cause and told in watch.finding
    assert room.wrong(fixes, places) <= 0.02


def test_a_change_in_the_middle_of_a_run_is_found_and_its_end_too(room):
    model, places = room.fit(20), room.places(400)
    rss = room.read(places) * np.where(np.arange(400)[:, None] // 100 == 1, [0.8, 0.8, 1, 1], 1)
    watch, causes = MisfitWatch(model, longest_step=2), []
    for part in np.split(rss, 4):
        watch.update(Readings(model.names_, part), model.locate(part))
        causes.append(watch.cause)
    assert causes[:2] == [None, "lamps"] and causes[3] is None


def test_a_sudden_change_after_a_long_calm_is_found_as_quickly(room):
    model, calm, changed = room.fit(20), 500, 12
    rss = room.read(room.places(calm + changed))
    rss[calm:, :2] *= 0.8
    run = Readings(model.names_, rss)
    fixes, watch = model.locate_readings(run), MisfitWatch(model, longest_step=1)
    whole = watch.update(run, fixes)
    assert watch.cause == "lamps" and watch.recent_finding == watch.finding
    watch, parts = MisfitWatch(model, longest_step=1), np.array_split(np.arange(len(run)), 7)
    in_parts = Fixes.joined(watch.update(run.rows(part), fixes.rows(part)) for part in parts)
    np.testing.assert_allclose(in_parts.r95_m, whole.r95_m)


def test_a_shadow_in_one_corner_is_not_named_as_a_lasting_change(room):
    model, places = room.fit(20), room.places(FRAMES)
    places[10:14] = places[10] + room.random.normal(0, 0.01, (4, 3)) * [1, 1, 0]
    rss = room.read(places)
    rss[10:14] *= [0.8, 0.85, 1, 1]
    watch = MisfitWatch(model)
    watch.update(Readings(model.names_, rss), model.locate(rss))
    assert watch.recent_finding is None


def test_the_answer_is_causal_and_does_not_depend_on_the_split(room, caplog):
    model, readings, _ = run(room, rise_m=0.3)
    readings.rss[5:9] = np.nan
    fixes, watch = model.locate_readings(readings), MisfitWatch(model)
    one_by_one = [watch.update(readings.rows([k]), fixes.rows([k])) for k in range(FRAMES)]
    whole = watched(model, readings, fixes)
    np.testing.assert_allclose(Fixes.joined(one_by_one).r95_m, whole.r95_m)
    assert np.nanmin(whole.r95_m[10:] / fixes.r95_m[10:]) > 1 and "higher" in caplog.text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spread", [1, 20])
def test_nonsense_between_sound_rows_harms_neither_them_nor_the_watch(room, spread):
    model, readings, places = run(room)
    rss, snr_db = readings.rss, np.full(readings.rss.shape, np.inf)
    rss[::2] *= np.minimum(room.random.lognormal(0, spread, rss[::2].shape), 1e25)
    rss[2], snr_db[4], snr_db[6] = 1e28, -np.inf, np.nan
    readings = Readings(readings.names, rss, snr_db=snr_db)
    fixes = watched(model, readings, model.locate_readings(readings))
    assert fixes.position_m[1::2] == pytest.approx(places[1::2], abs=0.03)
    assert np.isfinite(fixes.r95_m[fixes.located]).all() and not fixes.located[2]
