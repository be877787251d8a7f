import pytest

from lifilab.errors import InputError
from lifilab.positioning import plot_coverage, predict_coverage
from lifilab.positioning.coverage_map import draw_coverage


def test_coverage_is_a_table_and_a_figure_of_a_journals_width(cell):
    coverage = predict_coverage(cell, step_m=0.3, tilt_deg=5)
    assert len(repr(coverage)) < 80
    assert list(coverage.to_pandas()) == [
        *"xyz",
        *("illuminance_lx", "snr_db", "bound_m", "facing_bound_deg"),
    ]
    figure = draw_coverage(cell, coverage)
    assert figure.get_figwidth() == 7.16
    mesh = plot_coverage(figure.axes[0], coverage, "bound_m")
    assert mesh.get_array().min() == pytest.approx(100 * coverage.bound_m.min())
    with pytest.raises(InputError, match="no map 'link_bps'"):
        plot_coverage(figure.axes[0], coverage, "link_bps")
