from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from lifilab.errors import InputError
from lifilab.storage.model_file import model_summary, read_model_file, write_model_file
from lifilab.storage.models import load_model
from lifilab.storage.tables.csv_tables import read_table

FIXTURES = Path(__file__).parents[1] / "fixtures"
WORDS = st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=8)
NUMBERS = npst.arrays(
    st.sampled_from(["f4", "f8", "i8", "u1", "?"]), npst.array_shapes(min_dims=0, min_side=0)
)


@given(NUMBERS, st.lists(WORDS, min_size=1), st.dictionaries(WORDS, WORDS | st.integers()))
def test_what_is_written_comes_back(tmp_path_factory, numbers, names, settings):
    path = tmp_path_factory.mktemp("model") / "m.h5"
    write_model_file(path, "knn", settings, {"deep/er.0": numbers, "names_": names})
    method, found, arrays = read_model_file(path)
    assert (method, found, model_summary(path)["leds"]) == ("knn", settings, names)
    np.testing.assert_array_equal(arrays["deep/er.0"], numbers, strict=True)


def test_a_changed_weight_is_noticed(tmp_path):
    write_model_file(tmp_path / "m.h5", "mmbp", {}, {"weights_": np.ones(9)})
    with h5py.File(tmp_path / "m.h5", "r+") as file:
        file["arrays/weights_"][3] = 1.001
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "m.h5")


@pytest.mark.parametrize(
    ("method", "cause"), [("pose-best", "pose predictor"), ("os.system", "os")]
)
def test_only_listed_methods_are_loaded(tmp_path, method, cause):
    write_model_file(tmp_path / "m.h5", method, {}, {})
    with pytest.raises(InputError, match=cause):
        load_model(tmp_path / "m.h5")


@pytest.mark.parametrize("method", ["calibrated", "trilateration", "mmbp", "lstm", "knn", "gp"])
def test_a_model_of_format_version_1_gives_the_fixes_that_it_gave(method):
    """These files are never made again: every later release must open them."""
    table = read_table(FIXTURES / "model-v1-fixes.csv")
    fixes = load_model(FIXTURES / f"model-v1-{method}.h5").locate_readings(table)
    expected = read_table(FIXTURES / "model-v1-fixes.csv", [f"{method}_x", f"{method}_y"]).rss
    np.testing.assert_allclose(fixes.position_m[:, :2], expected, atol=1e-3)
