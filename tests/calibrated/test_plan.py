import json
import math

import numpy as np
import pytest

from lifilab.positioning.coverage import accuracy_bound_m, illuminance_lx, predict_coverage


@pytest.fixture
def black(cell):
    """The cell with no reflections, and noise that is all but purely proportional."""
    dark = {"walls": 0, "floor": 0, "ceiling": 0}
    return cell.with_changes(room=dark, simulation={"fluctuation": 0.2})


def test_the_bound_at_the_centre_follows_the_closed_form(black):
    # d(log RSS)/dx = (order + 3) * 0.9 / d² for each of four LEDs, and x and y are alike.
    slope = (2 + 3) * 0.9 / (2 * 0.9**2 + 2.1**2)
    expected = math.sqrt(2) * 0.2 / (2 * slope)
    assert accuracy_bound_m(black, (0.9, 0.9, 0)).item() == pytest.approx(expected, rel=1e-3)
    assert accuracy_bound_m(black, (0.9, 0.9, 0), solve_height=True).item() > expected


def test_illuminance_follows_the_closed_form(black):
    distance2 = 2 * 0.9**2 + 2.1**2
    candela = 300 * 0.5 * 3 / (2 * math.pi)
    expected = 4 * candela * (2.1 / math.sqrt(distance2)) ** 3 / distance2
    assert illuminance_lx(black, (0.9, 0.9, 0)).item() == pytest.approx(expected)


def test_where_too_few_leds_are_in_view_there_is_no_bound(black):
    coverage = predict_coverage(black.with_changes(receiver={"fov_deg": 33}), step_m=0.2)
    bounds = coverage.bound_m.reshape(coverage.shape)
    assert np.isinf(bounds[0, 0]) and np.isfinite(bounds[4, 4])


def test_an_unknown_tilt_costs_accuracy_and_several_detectors_win_it_back(black, pyramid):
    place, several = (0.6, 1.1, 0), black.with_changes(detectors=pyramid)
    known, unknown = (accuracy_bound_m(black, place, tilt_deg=t).item() for t in (None, 10))
    assert unknown > 1.5 * known
    assert np.isinf(accuracy_bound_m(black, place, solve_height=True, tilt_deg=10))
    assert np.isfinite(accuracy_bound_m(several, place, tilt_deg=10))
    assert predict_coverage(black, step_m=0.6).facing_bound_deg is None
    assert np.isfinite(predict_coverage(several, step_m=0.6).facing_bound_deg).all()


def test_the_command_writes_its_maps(cli, tmp_path):
    result = cli("plan", "--step", 0.3, "-o", tmp_path, "--json")
    assert json.loads(result.stdout)["covered"] == 1
    assert (tmp_path / "plan.png").read_bytes().startswith(b"\x89PNG")
    assert len((tmp_path / "plan.csv").read_text().splitlines()) == 1 + 36
    assert "exists already" in cli("plan", "-o", tmp_path).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--height", 2.3), "below its LEDs"),
        (("--height", "nan"), "below its LEDs"),
        (("--tilt", 95), "under 90"),
        (("--step", 0), "positive length"),
        (("--step", 1e-5), "past the limit"),
        (("--rig", "vcsel-room"), "lasers"),
    ],
)
def test_the_command_refuses_what_cannot_be_planned(cli, arguments, cause):
    result = cli("plan", *arguments)
    assert result.returncode == 1 and cause in result.stderr
