from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from lifilab.errors import InputError
from lifilab.optics.detector import mean_rss
from lifilab.storage import read_table
from lifilab.storage.model_file import ModelFile, model_summary, read_model_file, write_model_file
from lifilab.storage.models import load_model, save_model

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORECASTS = dict(np.load(FIXTURES / "model-v1-forecasts.npz"))
WORDS = st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=8)
NUMBERS = npst.arrays(
    st.sampled_from(["f4", "f8", "i8", "u1", "?"]), npst.array_shapes(min_dims=0, min_side=0)
)


@given(NUMBERS, st.lists(WORDS, min_size=1), st.dictionaries(WORDS, WORDS | st.integers()))
def test_what_is_written_comes_back(tmp_path_factory, numbers, names, settings):
    path = tmp_path_factory.mktemp("model") / "m.h5"
    write_model_file(
        path,
        ModelFile("estimator", "knn", settings, {"deep": {"er.0": numbers[None]}, "names_": names}),
    )
    _, method, found, state = read_model_file(path)
    assert (method, found, model_summary(path)["leds"]) == ("knn", settings, names)
    np.testing.assert_array_equal(state["deep"]["er.0"], numbers[None], strict=True)


def test_a_changed_weight_is_noticed(tmp_path):
    write_model_file(
        tmp_path / "m.h5", ModelFile("estimator", "mmbp", {}, {"weights_": np.ones(9)})
    )
    with h5py.File(tmp_path / "m.h5", "r+") as file:
        file["arrays/weights_"][3] = 1.001
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "m.h5")


@pytest.mark.parametrize("method", ["os.system", "os:system"])
def test_only_registered_methods_are_loaded(tmp_path, method):
    write_model_file(tmp_path / "m.h5", ModelFile("estimator", method, {}, {}))
    with pytest.raises(InputError, match="there is no method 'os"):
        load_model(tmp_path / "m.h5")


def test_a_model_of_another_kind_is_named():
    with pytest.raises(InputError, match="holds the state predictor gm, which is no estimator"):
        load_model(FIXTURES / "model-v1-mobility-gm.h5", "estimator")


def test_a_state_from_a_later_release_is_refused(tmp_path):
    stored = read_model_file(FIXTURES / "model-v1-mobility-gm.h5")
    stored.state["state_version"] = 9
    write_model_file(tmp_path / "m.h5", stored)
    with pytest.raises(InputError, match=r"version 9.*upgrade"):
        load_model(tmp_path / "m.h5")


@pytest.mark.parametrize("name", [name for name in FORECASTS if "-" in name])
def test_a_predictor_of_format_version_1_forecasts_as_it_did(name, tmp_path):
    migrated = load_model(FIXTURES / f"model-v1-{name}.h5")
    save_model(migrated, tmp_path / "m.h5")
    for model in (migrated, load_model(tmp_path / "m.h5")):
        if name.startswith("pose"):
            found = model.predict(FORECASTS["snr"]).poses
            assert len(model.losses["train"]) == 1
        else:
            found = model.predict(FORECASTS["past"])
        np.testing.assert_allclose(found, FORECASTS[name], atol=1e-4)


@pytest.mark.parametrize("method", ["calibrated", "trilateration", "mmbp", "lstm", "knn", "gp"])
def test_a_model_of_format_version_1_gives_the_fixes_that_it_gave(method):
    """These files are never made again: every later release must open them."""
    table = read_table(FIXTURES / "model-v1-fixes.csv")
    fixes = load_model(FIXTURES / f"model-v1-{method}.h5").locate_readings(table)
    expected = read_table(FIXTURES / "model-v1-fixes.csv", [f"{method}_x", f"{method}_y"]).rss
    np.testing.assert_allclose(fixes.position_m[:, :2], expected, atol=1e-3)


def test_a_model_of_format_version_2_opens_with_its_rig(cell):
    """It was trained on noiseless readings at a grid that has this point."""
    model = load_model(FIXTURES / "model-v2-knn.h5")
    assert model.rig.names == cell.names
    assert model_summary(FIXTURES / "model-v2-knn.h5")["rig"] == "mmbp-cell"
    rss = mean_rss(model.rig, [(0.45, 0.9, 0)], (0, 0, 1))
    np.testing.assert_allclose(model.predict(rss), [(0.45, 0.9, 0)], atol=1e-3)
