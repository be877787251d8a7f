from dataclasses import replace

import numpy as np
import pytest
from matplotlib.path import Path

from lifilab.bench.desktop.state import Snapshot, Track, no_points
from lifilab.core.fixes import Fix, Status
from lifilab.core.frame import Frame
from lifilab_gui import theme
from lifilab_gui.chart import Chart, ellipse_95
from lifilab_gui.table import Table
from lifilab_gui.views.room_map import RoomMap
from lifilab_gui.views.signals import Signals
from lifilab_gui.views.tracks import _Drawing, _spread_cm
from lifilab_gui.widgets import short_names


def test_the_ellipse_holds_95_percent():
    covariance = np.array([[4.0, 1.5], [1.5, 1.0]])
    drawn = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 50_000)
    inside = Path(ellipse_95(covariance)).contains_points(drawn)
    assert inside.mean() == pytest.approx(0.95, abs=0.005)


def test_poor_methods_do_not_set_the_close_ups_scale():
    tracks = [Track("", mean_error_m=error_m) for error_m in (0.01, 0.015, 0.3, 0.4, 0.5, np.nan)]
    assert 1.5 <= _spread_cm(tracks) < 5


def test_the_facing_is_drawn_where_a_fix_has_one(qtbot):
    room, close_up = RoomMap(), Chart()
    drawing = _Drawing(room, close_up, 0)
    fix = Fix(np.array([1.0, 2, 0]), np.eye(3), 0.1, Status.OK)
    facing = replace(fix, heading_rad=np.pi / 2, normal=np.array([-0.6, 0, 0.8]))
    drawing.draw(Track("", fix=facing), fix.position_m, np.ones(2))
    assert np.sign(np.diff(drawing.heading.points, axis=0).round(6)).tolist() == [[0, 1]]
    assert np.sign(np.diff(drawing.tilt.points, axis=0)).tolist() == [[-1, 0]]
    drawing.draw(Track("", fix=fix), fix.position_m, np.ones(2))
    assert len(drawing.heading.points) == len(drawing.tilt.points) == 0


def test_each_detector_has_a_bar_beside_its_signals_name(qtbot):
    rss, zeros = np.arange(1.0, 7), np.zeros(6)
    frame = Frame(0, 0.0, rss, zeros, zeros, zeros.astype(int), np.tile([2e3, 3e3], 3), zeros)
    no_curve = (np.empty(0), np.empty(0))
    qtbot.addWidget(signals := Signals())
    signals.draw(Snapshot(("A", "B"), frame, no_curve, no_curve, [], no_points(), False), "")
    assert len(signals.tones) == 2
    assert signals.bars.opts["y"].round().tolist() == [0, 1] * 3
    assert len(set(signals.bars.opts["y"])) == 6


def test_long_names_keep_what_tells_them_apart():
    names = ["ceiling luminaire north", "ceiling luminaire north-east", "ceiling luminaire 12"]
    assert short_names(names) == ["north", "north-east", "12"]
    mixed = [*names[:2], "window side spotlight (Cree XP-G3)", "north-east"]
    assert len(set(short_names(mixed[:3]))) == 3
    assert short_names(mixed[:3])[2] == "window side…"
    assert len(set(short_names(mixed))) == 4
    assert short_names(["LED 1", "LED 2"]) == ["LED 1", "LED 2"]


def test_a_long_name_gives_way_to_the_figures_beside_it(qtbot):
    qtbot.addWidget(table := Table("Model", "Error", "x, y (m)"))
    table.resize(360, 100)
    table.show()
    table.fill([["short", "12.5", "1.234, 5.678"]] * 2)
    table.fill([["<b>" + "a long name " * 9, "", ""]])
    table.fill([["<b>" + "a long name " * 9, "12.5", "1.234, 5.678"]])
    assert table.horizontalHeader().length() <= table.viewport().width()
    assert table.columnWidth(2) > table.fontMetrics().horizontalAdvance("1.234, 5.678")
    assert "&lt;b&gt;" in table.cell(0, 0).toolTip()


def test_every_model_has_a_style_of_its_own():
    styles = theme.styles(["calibrated", "calibrated", "theirs", "knn", "gp", "mmbp"])
    assert styles[0] == 0
    assert len(set(styles)) == 6
