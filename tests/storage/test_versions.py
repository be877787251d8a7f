"""Files of each released format version. They are never made again, and must always open."""

import lzma
import shutil
import tomllib
from pathlib import Path

import h5py
import numpy as np
import pytest

from lifilab.bench.campaigns.plan import load_plan
from lifilab.bench.link import replay_link
from lifilab.errors import InputError
from lifilab.rig import load_rig
from lifilab.storage import Recording, load_model, read_sequences, read_table

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def unpacked(tmp_path):
    def unpack(name):
        (tmp_path / name).write_bytes(lzma.decompress((FIXTURES / f"{name}.xz").read_bytes()))
        return tmp_path / name

    return unpack


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, item in items for at, leaf in leaves(item, (*path, key)).items()}


@pytest.mark.parametrize(
    ("name", "load"), [("rig-v1", load_rig), ("rig-v2", load_rig), ("plan-v1", load_plan)]
)
def test_every_value_of_a_stored_rig_or_plan_is_kept(name, load):
    stored = tomllib.loads((FIXTURES / f"{name}.toml").read_text())
    assert stored.pop("version") == int(name[-1])
    loaded = load(FIXTURES / f"{name}.toml").model_dump(mode="json", by_alias=True)
    assert leaves(stored).items() <= leaves(loaded).items()


@pytest.mark.parametrize("method", ["trilateration", "mmbp", "lstm", "gp"])
def test_an_estimator_of_format_version_2_gives_the_fixes_that_it_gave(unpacked, method):
    table = FIXTURES / "model-v2-fixes.csv"
    fixes = load_model(unpacked(f"model-v2-{method}.h5")).locate_readings(read_table(table))
    expected = read_table(table, [f"{method}_x", f"{method}_y"]).rss
    np.testing.assert_allclose(fixes.position_m[:, :2], expected, atol=1e-3)
    assert (fixes.r95_m < 0.5).all()


def test_predictors_of_format_version_2_forecast_as_they_did(unpacked):
    with np.load(FIXTURES / "model-v1-forecasts.npz") as known:
        poses = load_model(unpacked("model-v2-pose-cnn.h5")).predict(known["snr"]).poses
        states = load_model(unpacked("model-v2-mobility-gm-lstm.h5")).predict(known["past"])
        np.testing.assert_allclose(poses, known["pose-cnn"], atol=1e-4)
        np.testing.assert_allclose(states, known["mobility-gm-lstm"], atol=1e-4)


def test_a_recorded_link_run_decodes_as_it_did(unpacked):
    [update] = replay_link(unpacked("link-run-v2.h5"))
    assert update.total.ber == pytest.approx(1.63e-3, rel=0.2)


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("recording-v2.h5", Recording),
        ("model-v2-knn.h5", load_model),
        ("sequences-v1.h5", read_sequences),
    ],
)
def test_a_newer_version_is_refused(tmp_path, name, load):
    path = shutil.copy(FIXTURES / name, tmp_path)
    with h5py.File(path, "r+") as file:
        file.attrs.modify("format_version", 99)
    with pytest.raises(InputError, match=r"format version 99.*upgrade lifilab"):
        load(path)


@pytest.mark.parametrize(
    ("name", "dataset", "rows", "load", "cause"),
    [
        ("recording-v2.h5", "frames/discarded", 10**10, Recording, "does not hold"),
        ("recording-v2.h5", "frames/point", 1, Recording, "point has 1 of 2 rows"),
        ("sequences-v1.h5", "train/snr", 10**10, read_sequences, "does not hold"),
    ],
)
def test_a_false_size_is_refused(tmp_path, name, dataset, rows, load, cause):
    path = shutil.copy(FIXTURES / name, tmp_path)
    with h5py.File(path, "r+") as file:
        attributes = dict(file.pop(dataset).attrs)
        file.create_dataset(dataset, (rows,), "f4", chunks=True).attrs.update(attributes)
    with pytest.raises(InputError, match=cause):
        load(path)
