import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from lifilab.errors import Cancelled, InputError
from lifilab.mobility.sequences import (
    SPLITS,
    Scenario,
    make_sequences,
    read_scenario,
    write_sequences,
)
from lifilab.rig.files import load_rig
from lifilab.storage.sequence_file import read_header, read_sequences

SCENARIO = Scenario(rig=load_rig("lifi-room"))


@pytest.fixture
def data(tmp_path):
    write_sequences(tmp_path / "walks.h5", SCENARIO, 300, seed=5)
    return tmp_path / "walks.h5"


def test_the_command_writes_the_scenario_that_it_was_given(cli, tmp_path):
    options = "--count 200 --speed 0.4 --pause 2 --gain-noise 0.05 --blockage --seed 3"
    assert cli("sequences", "-o", tmp_path / "s.h5", *options.split()).returncode == 0
    scenario, (*_, seed, counts) = read_scenario(tmp_path / "s.h5"), read_header(tmp_path / "s.h5")
    changes = {"speed_m_per_s": 0.4, "mean_pause_s": 2, "gain_noise": 0.05, "blockage": True}
    assert scenario == Scenario(rig=SCENARIO.rig, **changes)
    assert (seed, counts) == (3, {"train": 176, "validation": 4, "test": 20})
    stored, made = (
        read_sequences(tmp_path / "s.h5", "test"),
        make_sequences(scenario, 20, "test", 3),
    )
    assert all(np.array_equal(*pair, equal_nan=True) for pair in zip(stored, made, strict=True))


def test_the_snr_is_that_of_the_past_poses(data):
    train = read_sequences(data)
    assert np.allclose(train.snr, SCENARIO.link.uplink_snr(train.poses[:, :8]), rtol=1e-3)


def test_no_walk_is_in_two_splits_or_seeds(data):
    sets = [read_sequences(data, split) for split in SPLITS] + [make_sequences(SCENARIO, 264)]
    places = np.concatenate([each.poses[..., :2].reshape(-1, 2) for each in sets])
    assert len(np.unique(places, axis=0)) == len(places)


def test_an_interrupted_run_leaves_nothing(tmp_path):
    def cancel(step):
        if step.done:
            raise Cancelled

    with pytest.raises(Cancelled):
        write_sequences(tmp_path / "s.h5", SCENARIO, 100, progress=cancel)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--count 5", "at least 100"),
        ("--count 1000000000", "limit"),
        ("--speed nan", "speed"),
        ("--slot -1", "slot"),
        ("--gain-noise 5", "gain_noise"),
        ("--rig mmbp-cell", "[link]"),
    ],
)
def test_bad_options_get_one_line(cli, tmp_path, options, cause):
    result = cli("sequences", "-o", tmp_path / "s.h5", *options.split())
    assert result.returncode == 1 and cause in result.stderr and result.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_an_output_that_exists_is_kept(cli, data):
    before = data.read_bytes()
    assert "exists" in cli("sequences", "-o", data).stderr
    assert data.read_bytes() == before


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.attrs.modify("format_version", 2), "upgrade"),
        (lambda file: file.pop("train/poses"), "damaged"),
        (lambda file: file["train/snr"].__setitem__(0, np.nan), "NaN"),
        (lambda file: file["train/snr"].__setitem__(0, -3), "negative"),
    ],
)
def test_a_damaged_file_is_refused(data, damage, cause):
    with h5py.File(data, "r+") as file:
        damage(file)
    with pytest.raises(InputError, match=cause):
        read_sequences(data)


def test_a_truncated_file_is_refused(data):
    data.write_bytes(data.read_bytes()[:50_000])
    with pytest.raises(InputError, match="truncated"):
        read_sequences(data)


def test_train_takes_a_sequence_set(cli, data):
    from lifilab.storage.models import load_model

    model = data.with_name("model.h5")
    assert "best, lstm, cnn" in cli("train", data, "--method", "knn", "-o", model).stderr
    result = cli("train", data, "--method", "cnn", "--epochs", 2, "-o", model, "--json")
    test = read_sequences(data, "test")
    errors_m = load_model(model).predict(test.snr).position_errors_m(test.future)
    assert np.allclose(json.loads(result.stdout)["position_m"], errors_m.mean(axis=0))


def test_a_sequence_set_of_format_version_1_opens():
    path = Path(__file__).parents[1] / "fixtures" / "sequences-v1.h5"
    again = make_sequences(read_scenario(path), 10, "test")
    np.testing.assert_allclose(read_sequences(path, "test").poses, again.poses, atol=1e-5)
