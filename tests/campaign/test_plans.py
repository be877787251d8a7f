import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lifilab.bench import DEFAULT_PLAN, Plan, Points, Sweep, check_campaign
from lifilab.bench.campaigns.plan import load_plan
from lifilab.bench.campaigns.points import plan_points
from lifilab.errors import InputError
from lifilab.rig.files import load_rig, save_rig


def points(cell, plan=None, **source):
    return plan_points(Plan(points=Points(**source), **(plan or {})), cell).tolist()


def test_mmbp_grid_is_the_papers_survey():
    campaign = check_campaign("mmbp-grid")
    assert (campaign.rig.name, campaign.points, campaign.frames) == ("mmbp-cell", 100, 500)
    expected = {(x / 5, y / 5, 0) for x in range(10) for y in range(10)}
    assert set(map(tuple, campaign.positions_m)) == expected
    assert np.linalg.norm(np.diff(campaign.positions_m, axis=0), axis=1) == pytest.approx(0.2)


def test_each_source_of_points(cell):
    assert points(cell, grid=(2, 1)) == [[0, 0.9, 0], [1.8, 0.9, 0]]
    assert points(cell, spacing_m=0.2) == points(cell, grid=10)
    assert points(cell, spacing_m=0.4, area_m=((0, 1), (1, 1))) == [
        [x, 1, 0] for x in (0, 0.4, 0.8)
    ]
    assert points(cell, at=[(1, 1), (0, 1, 0.5)]) == [[1, 1, 0], [0, 1, 0.5]]
    walked = points(cell, path=[(0, 0), (1, 0), (1, 0), (1, 0.3)], step_m=0.6)
    assert walked == [[0, 0, 0], [0.5, 0, 0], [1, 0, 0], [1, 0.3, 0]]
    drawn = points(cell, random=50)
    assert drawn == points(cell, random=50) != points(cell, {"seed": 1}, random=50)
    assert 0 <= np.min(drawn) < np.max(drawn) <= 1.8


@pytest.mark.parametrize("size_m", [(6.5, 4.33, 3), (1.03, 0.77, 3), (40, 2.2, 3)])
def test_the_default_survey_keeps_off_the_walls_at_round_places(cell, size_m):
    leds = [led.model_dump() | {"position_m": (0.3, 0.3, 3)} for led in cell.leds]
    room = {"size_m": size_m, "origin_m": (0, 0, 0), "work_area_m": None}
    bare = cell.with_changes(room=room, leds=leds)
    places_m = check_campaign(DEFAULT_PLAN, bare).positions_m[:, :2]
    assert len(np.unique(places_m, axis=0)) == 20
    clearance_m = np.minimum(0.5, np.array(size_m[:2]) / 4) - 1e-9
    assert (np.minimum(places_m, size_m[:2] - places_m) >= clearance_m).all()
    np.testing.assert_array_equal(places_m, places_m.round(1 if size_m[1] > 4 else 2))
    assert [*points(bare, grid=4)[0], *points(bare, grid=4)[3]] == [0, 0, 0, size_m[0], 0, 0]


def test_the_default_survey_covers_the_work_area_of_a_small_room():
    campaign = check_campaign(DEFAULT_PLAN, "sound-card")
    places_m = campaign.positions_m[:, :2]
    np.testing.assert_allclose([places_m.min(0), places_m.max(0)], campaign.rig.room.area_m)


def test_the_default_survey_keeps_to_a_stages_reach(cell):
    rail = cell.with_changes(stage={"origin_m": (0.12, 0.733, 0), "travel_m": (1.31, 0, 0)})
    visited = check_campaign(DEFAULT_PLAN, rail).positions_m.tolist()
    assert visited == [[x, 0.733, 0] for x in (0.2, 0.6, 1.0, 1.4)]


def test_a_campaign_with_no_plan_is_the_default_survey(cli):
    assert (
        json.loads(cli("campaign", "--rig", "lab-room", "--dry-run", "--json").stdout)["stops"]
        == 20
    )


def test_repeats_are_whole_passes_over_every_height(cell):
    visited = points(cell, {"heights_m": (0, 0.5), "repeats": 2}, at=[(0, 0), (1, 1)])
    assert visited == [[0, 0, 0], [1, 1, 0], [0, 0, 0.5], [1, 1, 0.5]] * 2


def test_a_plans_files_are_found_beside_it(cell, tmp_path):
    save_rig(cell.with_changes(name="mine"), tmp_path / "lab.toml")
    (tmp_path / "marks.csv").write_text("Marks\n\nY (cm);X (cm)\n20,5;100\n")
    (tmp_path / "plan.toml").write_text('rig = "lab.toml"\npoints.file = "marks.csv"')
    campaign = check_campaign(tmp_path / "plan.toml")
    assert (campaign.rig.name, campaign.positions_m.tolist()) == ("mine", [[1, 0.205, 0]])


def test_sweeps_multiply():
    sweep = [Sweep(duty=(0.3, 0.5)), Sweep(led="l2", on=(True, False))]
    settings = check_campaign(Plan(points=Points(grid=1), sweep=sweep)).settings
    assert [(leds["L4"].duty, leds["L2"].on, leds["L1"].on) for leds in settings] == [
        (duty, on, True) for duty in (0.3, 0.5) for on in (True, False)
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("[points]\ngrid = [3,", "not valid TOML"),
        ("version = 2\npoints.grid = 2", "upgrade lifilab"),
        ("readings = 3", "points is missing"),
        ("reading = 3\npoints.grid = 2", "unknown key reading (did you mean readings?)"),
        ("points = {grid = 2, random = 3}", "exactly one of"),
        ("points.grid = 0", "points.grid"),
        ("points.path = [[0, 0], [1, 1]]", "path and step_m go together"),
        ("points.at = [[0, nan]]", "finite"),
        ("points.at = [[0, 0], [180, 20]]", "point 2, (180, 20, 0), is outside the room"),
        ("heights_m = [1]\npoints.at = [[0, 0, 0]]", "a z of their own"),
        ("settle_s = -1\npoints.grid = 2", "settle_s"),
        ("points.grid = 100000", "past the limit of 1,000,000"),
        ("points.spacing_m = 1e-6", "past the limit"),
        ("repeats = 10000000000\npoints.grid = 2", "past the limit"),
        ("points.grid = 1000\n[[sweep]]\non = [true, false]", "past the limit"),
        ("then_suggest = 2\npoints.grid = 1", "needs 3 different points"),
        ('points.file = "absent.csv"', "absent.csv"),
        ('mover = "stage"\npoints.grid = 2', "has no [stage]"),
        ('points.grid = 2\n[[sweep]]\nled = "L1"\ntone_hz = [3010]', "too close to L2"),
        ('points.grid = 2\n[[sweep]]\nled = "L9"\non = [true]', "L9 is not on a modulator"),
    ],
)
def test_a_wrong_plan_gets_one_line_and_no_file(cli, tmp_path, text, cause):
    (tmp_path / "plan.toml").write_text(text)
    ended = cli("campaign", tmp_path / "plan.toml", "-o", tmp_path / "run.h5")
    assert (ended.returncode, ended.stderr.count("\n")) == (1, 1)
    assert cause in ended.stderr
    assert not (tmp_path / "run.h5").exists()


def test_a_real_bench_is_never_moved_by_the_simulator(cell):
    real = cell.with_changes(scope={"address": "USB0::1::2::NONE::INSTR"})
    assert check_campaign("mmbp-grid", real).mover == "person"
    with pytest.raises(InputError, match="simulator cannot move"):
        check_campaign(Plan(points=Points(grid=2), mover="simulator"), real)
    with pytest.raises(InputError, match="a port"):
        check_campaign("mmbp-grid", real.with_changes(stage={"travel_m": (2, 2, 0)}))


def test_dry_run_checks_the_stages_travel_and_counts_its_time(cli, tmp_path):
    for length_m in (1.8, 1.7):
        rig = load_rig().with_changes(stage={"travel_m": (1.8, length_m, 0)})
        save_rig(rig, tmp_path / f"{length_m}.toml")
    ended = cli("campaign", "mmbp-grid", "--rig", tmp_path / "1.8.toml", "--dry-run", "--json")
    capturing_s = json.loads(ended.stdout)["duration_s"] - 99 * 2 - 100 * 0.5
    assert 1 <= 500 / capturing_s <= 5  # Records a second, as real scopes give.
    ended = cli("campaign", "mmbp-grid", "--rig", tmp_path / "1.7.toml", "--dry-run")
    assert "cannot reach (1.8, 1.8, 0)" in ended.stderr


KEYS = ["readings", "repeats", "heights_m", "seed", "rig", "mover", "sweep", "points.area_m"]
SOURCES = ["tape_grid", "grid", "spacing_m", "at", "random", "file"]
VALUES = st.recursive(
    st.integers(-2, 30) | st.sampled_from([0.25, 1e308, 10**400, True, "x", ""]),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=5,
)


@given(st.sampled_from(SOURCES), VALUES, st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=1))
def test_any_plan_gives_points_in_the_room_or_a_message(
    tmp_path_factory, cell, source, value, rest
):
    path = tmp_path_factory.getbasetemp() / "any-plan.toml"
    values = {f"points.{source}": value, **rest}
    path.write_text("\n".join(f"{key} = {json.dumps(item)}" for key, item in values.items()))
    try:
        visited = plan_points(load_plan(path), cell)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert cell.room.contains(visited.min(axis=0)) and cell.room.contains(visited.max(axis=0))
