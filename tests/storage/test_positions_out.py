import json
import socket

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from lifilab import Fixes
from lifilab.errors import InputError, StorageError
from lifilab.storage.positions import write_positions
from lifilab.support.json_lines import UdpSender

TURNS = Rotation.from_euler("ZYX", np.random.default_rng(0).uniform(-1, 1, (6, 3)) * (3, 1, 1))
LOCATED = np.arange(6) != 2


@pytest.fixture
def fixes():
    forward, _, up = TURNS.as_matrix().transpose(2, 0, 1)
    return Fixes(
        np.where(LOCATED[:, None], np.arange(18.0).reshape(6, 3), np.nan),
        np.tile(np.diag([1e-4, 4e-4, 0]), (6, 1, 1)),
        np.full(6, 0.04),
        np.where(LOCATED, "ok", "blocked"),
        time_s=np.arange(6) / 50,
        unix_time_s=1.7e9 + np.arange(6) / 49,
        normal=up,
        heading_rad=np.arctan2(forward[:, 1], forward[:, 0]),
    )


@pytest.fixture
def evo(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # It keeps its settings there.
    return pytest.importorskip("evo.tools.file_interface")


@pytest.mark.parametrize("name", ["run.tum", "run.ros2"])
def test_evo_reads_the_same_poses(evo, fixes, tmp_path, name):
    write_positions(path := tmp_path / name, fixes)
    if name.endswith("tum"):
        trajectory = evo.read_tum_trajectory_file(path)
    else:
        with pytest.importorskip("rosbags.rosbag2").Reader(path) as bag:
            trajectory = evo.read_bag_trajectory(bag, "/lifilab/pose")
    poses = np.array(trajectory.poses_se3)
    np.testing.assert_allclose(trajectory.timestamps - 1.7e9, fixes.time_s[LOCATED], atol=2e-6)
    np.testing.assert_allclose(poses[:, :3, 3], fixes.position_m[LOCATED])
    np.testing.assert_allclose(poses[:, :3, :3], TURNS.as_matrix()[LOCATED], atol=1e-5)
    with pytest.raises(StorageError):
        write_positions(path, fixes)


def test_mcaps_own_decoder_reads_the_bag(fixes, tmp_path):
    pytest.importorskip("rosbags")
    decoder = pytest.importorskip("mcap_ros2.decoder").DecoderFactory()
    write_positions(tmp_path / "run.mcap", fixes)
    assert [path.name for path in tmp_path.iterdir()] == ["run.mcap"]
    with (tmp_path / "run.mcap").open("rb") as file:
        reader = pytest.importorskip("mcap.reader").make_reader(file, decoder_factories=[decoder])
        messages = [message for *_, message in reader.iter_decoded_messages()]
    assert [message.pose.pose.position.y for message in messages] == [1, 4, 10, 13, 16]
    last = messages[-1]
    assert (last.header.stamp.sec, last.header.stamp.nanosec) == (1_700_000_000, 100_000_000)
    assert list(last.pose.covariance)[:8:7] == [1e-4, 4e-4]


def test_a_trajectory_with_no_times_is_refused_and_leaves_nothing(fixes, tmp_path):
    untimed = Fixes(fixes.position_m, fixes.covariance_m2, fixes.r95_m, fixes.status)
    for name in ("run.tum", "run.h5"):
        with pytest.raises(InputError):
            write_positions(tmp_path / name, untimed)
    assert not list(tmp_path.iterdir())


def test_a_live_run_is_sent_as_it_is_printed_and_scored_by_evo(cli, cell, evo, tmp_path):
    import lifilab

    model, run = tmp_path / "model.h5", tmp_path / "run.h5"
    lifilab.save_model(lifilab.make_estimator("trilateration", cell.layout()).fit(), model)
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(30)
        options = "--udp", f"127.0.0.1:{listener.getsockname()[1]}", "-o", tmp_path / "live.tum"
        ended = cli("live", "--model", model, "--frames", 5, "--json", "-o", run, *options)
        sent = [json.loads(listener.recv(65536)) for _ in range(5)]
    printed = [json.loads(line) for line in ended.stdout.splitlines()]
    assert all(one.items() <= other.items() for one, other in zip(sent, printed, strict=True))
    cli("export", run, "-o", tmp_path / "truth.tum")
    truth, live = (evo.read_tum_trajectory_file(tmp_path / f"{n}.tum") for n in ("truth", "live"))
    assert truth.timestamps.tolist() == live.timestamps.tolist()
    assert truth.positions_xyz == pytest.approx(
        np.array([row["truth_m"] for row in printed]), abs=1e-6
    )
    assert live.positions_xyz[:, 0] == pytest.approx([row["tracked_x"] for row in sent], abs=1e-6)


@pytest.mark.parametrize(
    "address", ["9870", "127.0.0.1", ":9870", "127.0.0.1:x", "127.0.0.1:70000"]
)
def test_an_address_needs_a_host_and_a_port(address):
    with pytest.raises(InputError, match="cannot send"):
        UdpSender(address)
