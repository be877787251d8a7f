import numpy as np
import pytest
from matplotlib.path import Path

from lifilab.bench.desktop.state import Track
from lifilab_gui import theme
from lifilab_gui.chart import ellipse_95
from lifilab_gui.views.tracks import _spread_cm
from lifilab_gui.widgets import short_names


def test_the_ellipse_holds_95_percent():
    covariance = np.array([[4.0, 1.5], [1.5, 1.0]])
    drawn = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 50_000)
    inside = Path(ellipse_95(covariance)).contains_points(drawn)
    assert inside.mean() == pytest.approx(0.95, abs=0.005)


def test_poor_methods_do_not_set_the_close_ups_scale():
    tracks = [Track("", mean_error_m=error_m) for error_m in (0.01, 0.015, 0.3, 0.4, 0.5, np.nan)]
    assert 1.5 <= _spread_cm(tracks) < 5


def test_long_names_keep_what_tells_them_apart():
    names = ["ceiling luminaire north", "ceiling luminaire north-east", "ceiling luminaire 12"]
    assert short_names(names) == ["north", "north-east", "12"]
    assert short_names(["LED 1", "LED 2"]) == ["LED 1", "LED 2"]


def test_every_model_has_a_style_of_its_own():
    styles = theme.styles(["calibrated", "calibrated", "theirs", "knn", "gp", "mmbp"])
    assert styles[0] == 0
    assert len(set(styles)) == 6
