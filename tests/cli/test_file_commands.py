"""`demod`, `info` and `export`."""

import json

import h5py
import numpy as np
import pytest
from scipy.io import loadmat, savemat

from benchmarks.signals import light
from lifilab.core.flags import Flag
from lifilab.core.frame import Frame
from lifilab.rig import load_rig
from lifilab.storage import load_data, read_table
from lifilab.storage.recordings.recorder import Recorder
from lifilab.storage.recordings.recording import Recording

TONES = "4100,3000,5000,2200"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, cell):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    np.savetxt("wave.csv", light(rng, 1e5, 6000, cell.tones_hz, [4, 3, 2, 0], None, noise=0.01))
    (tmp_path / "leds.csv").write_text("name,x,y,z,tone_hz\nDoor,0,0,2,4100\nDesk,1,0,2,3000\n")
    (tmp_path / "empty.csv").touch()
    frames = []
    for row in range(12):
        flags = np.array([0, Flag.CLIPPED * (row == 3), 0, 0], np.uint8)
        tones, truth = np.array(cell.tones_hz), np.array([*rng.uniform(0, 1.8, 2), 0])
        rays = cell.layout().positions_m - truth
        values = (
            rays[:, 2] ** 2 / (rays**2).sum(axis=1) ** 2,
            tones,
            np.full(4, 40.0),
            flags,
            tones,
            np.full(4, 0.5),
        )
        frames.append(Frame(row, row / 50, *values, truth, point=row))
    with Recorder.create("run.h5", cell) as recorder:
        recorder.append(*frames)
        recorder.amend(7, discarded=True)


def test_demod_prints_a_row_for_each_led(cli):
    lines = cli("demod", "wave.csv", "--rate", 1e5, "--tones", TONES).stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["led", "L1", "L2", "L3", "L4"]
    assert float(lines[1].split()[2]) == pytest.approx(4, rel=1e-3)
    assert "tone-missing" in lines[4]


def test_demod_prints_each_window(cli):
    arguments = "demod", "wave.csv", "--rate", 1e5, "--leds", "leds.csv", "--window", 0.02
    lines = [json.loads(line) for line in cli(*arguments, "--json").stdout.splitlines()]
    assert [line["time_s"] for line in lines] == pytest.approx([0.01, 0.03, 0.05])
    assert lines[0]["rss"] == pytest.approx({"Door": 4, "Desk": 3}, rel=1e-3)
    assert lines[0]["flags"] == {"Door": [], "Desk": []}
    table = [line.split() for line in cli(*arguments, "--method", "fft").stdout.splitlines()]
    assert (table[0], len(table)) == (["time_s", "Door", "Desk", "flags"], 4)


def test_demod_writes_a_table_that_keeps_its_flags(cli):
    cli("demod", "wave.csv", "--rate", 1e5, "--rig", "mmbp-cell", "--window", 0.02, "-o", "rss.csv")
    readings = read_table("rss.csv")
    assert readings.names == ("L1", "L2", "L3", "L4")
    np.testing.assert_allclose(readings.trusted_rss(), [[4, 3, 2, np.nan]] * 3, rtol=1e-3)


@pytest.mark.parametrize("target", ["out.csv", "out.mat"])
def test_train_reads_what_export_writes(cli, target):
    assert cli("export", "run.h5", "-o", target).returncode == 0
    original, exported = load_data("run.h5").readings, load_data(target).readings
    assert len(exported) == 11
    for field in ("names", "rss", "flags", "positions_m", "time_s", "normals"):
        np.testing.assert_equal(getattr(exported, field), getattr(original, field))
    assert (
        cli(
            "train", target, "--rig", "mmbp-cell", "--method", "trilateration", "-o", "m.h5"
        ).returncode
        == 0
    )
    assert json.loads(cli("info", "m.h5", "--json").stdout)["method"] == "trilateration"


def test_an_unfinished_run_exports_to_plain_hdf5(cli, cell):
    with Recording("run.h5") as finished, Recorder.create("going.h5", cell) as recorder:
        recorder.append(*finished.frames())
        assert cli("export", "going.h5", "-o", "plain.h5").returncode == 0
        with h5py.File("plain.h5") as file:
            np.testing.assert_array_equal(file["frames/rss"], finished.column("rss"))
            assert file.attrs["outcome"] == "unfinished"


def test_the_mat_file_has_plain_matrices(cli):
    cli("export", "run.h5", "-o", "out.mat")
    found = loadmat("out.mat")
    assert (found["rss"].shape, found["time_s"].shape) == ((11, 4), (11, 1))
    savemat("new.mat", {"format_version": 99})
    assert "upgrade" in cli("info", "new.mat").stderr


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["run.h5"], {"kind": "recording", "frames": 12}),
        (["wave.csv"], {"kind": "waveform", "samples": 6000, "sample_rate_hz": None}),
        (["wave.csv", "--rate", 1e5], {"sample_rate_hz": 1e5, "duration_s": 0.06}),
        (["leds.csv"], {"kind": "leds", "leds": ["Door", "Desk"]}),
        (["out.csv"], {"kind": "table", "rows": 11, "missing_readings": 1}),
    ],
)
def test_info(cli, arguments, expected):
    cli("export", "run.h5", "-o", "out.csv")
    assert expected.items() <= json.loads(cli("info", *arguments, "--json").stdout).items()
    assert cli("info", *arguments).stdout.startswith("kind")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", "x,y,Remarks\n1,2,door\n0,1,desk\n", "points"),
        ("a.csv", "X,Y\n" + "".join(f"0.{n},1\n" for n in range(10)), "waveform"),
        ("a.tum", "1.5 0 0 0 0 0 0 1\n2.5 1 0 0 0 0 0 1\n", "truth"),
        ("a.txt", "3 1 4\n1 5 9\n2 6 5\n", "If it is a table of readings"),
    ],
)
def test_info_tells_kinds_of_text_apart(cli, tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    assert expected in cli("info", name).stdout


@pytest.mark.parametrize("source", ["run.h5", "mmbp-cell"])
def test_a_rig_is_exported_as_a_file_to_edit(cli, cell, source):
    cli("export", source, "-o", "rig.toml")
    assert load_rig("rig.toml") == cell
    assert json.loads(cli("info", "rig.toml", "--json").stdout)["leds"] == list(cell.names)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("demod wave.csv --tones 3000", "--rate"),
        ("demod wave.csv --rate 1e5", "--tones"),
        ("demod wave.csv --rate 1e5 --tones 3k", "hertz"),
        ("demod wave.csv --rate 1e3 --tones 3000", "between 0 and 500"),
        ("demod wave.csv --rate 1e5 --tones 3000 --leds leds.csv", "2 LEDs, but 1 tones"),
        ("demod wave.csv --rate 1e5 --tones 3000 -o leds.csv", "exists"),
        ("demod wave.csv --rate 1e5 --tones 3000 -o run.h5 --force", "never overwritten"),
        ("demod wave.csv --rate 1e5 --tones 3000 -o wave.csv --force", "input"),
        ("demod run.h5 --tones 3000", "not a waveform"),
        ("demod empty.csv --tones 3000", "empty"),
        ("info nothing.csv", "no such file"),
        ("info .", "folder"),
        ("export run.h5 -o run.h5 --force", "never overwritten"),
        ("export wave.csv -o out.csv", "not a lifilab recording"),
        ("export run.h5 -o out.xlsx", ".csv, .mat or .h5"),
        ("export run.h5 -o nowhere/out.csv", "no folder"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(cli, tmp_path, command, cause):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = cli(*command.split())
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
