"""What all commands owe their users, whatever their job."""

import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import pytest

import lifilab
from lifilab.cli.main import COMMANDS
from lifilab.rig.files import rig_text

RECORDING = Path(__file__).parents[2] / "datasets" / "sample.h5"
HEAVY = {"torch", "PyQt5", "sklearn", "matplotlib", "pandas"}

# Each takes the bad file at {}.
READERS = {
    "recording": ["replay {}", "export {} -o out.csv", "info {}", "train {} -o out.h5"],
    "data": ["locate {} --model model.h5 -o out.csv", "evaluate {}", "demod {} --tones 3000"],
    "model": ["live --model {}", "replay run.h5 --model {}", "locate run.h5 --model {} -o out.csv"],
    "rig": [
        "record --rig {} -o out.h5",
        "live --rig {} --model model.h5",
        "doctor --rig {}",
        "plan --rig {} -o out",
        "sim serve --rig {} -o out.toml",
        "sequences --rig {} -o out.h5",
        "campaign mmbp-grid --rig {} -o out.h5",
        "campaign {} -o out.h5",
    ],
}
WRITERS = [
    "record --frames 1",
    "live --model model.h5 --frames 1",
    "replay run.h5 --model model.h5",
    "campaign mmbp-grid",
    "train run.h5",
    "locate run.h5 --model model.h5",
    "export run.h5",
    "sim serve",
    "sequences",
    "demo",
    "study mmbp --quick",
    "evaluate run.h5",
    "plan",
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(RECORDING, "run.h5")
    lifilab.save_model(
        lifilab.make_estimator("trilateration", lifilab.load_rig().layout()).fit(), "model.h5"
    )
    return tmp_path


def spoil(kind, fault):
    good = Path("model.h5" if kind == "model" else "run.h5").read_bytes()
    if kind == "rig":
        good = rig_text("mmbp-cell").encode()
    bad = Path("bad.toml" if kind == "rig" else "bad.h5")
    other = Path("run.h5" if kind == "model" else "model.h5").read_bytes()
    contents = {"empty": b"", "truncated": good[: len(good) // 4], "wrong-kind": other}
    if fault != "missing":
        bad.write_bytes(contents.get(fault, good.replace(b"version = 1", b"version = 9")))
    if fault == "newer" and kind != "rig":
        with h5py.File(bad, "r+") as file:
            file.attrs["format_version"] = 9
    return bad.name


def assert_refused(cli, command, folder, cause):
    def files():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = files()
    result = cli(*command.split())
    assert result.returncode != 0, command
    assert (result.stdout + result.stderr).count("\n") == 1, command
    assert cause in result.stdout + result.stderr, command
    assert files() == before, command


@pytest.mark.parametrize("fault", ["missing", "empty", "truncated", "wrong-kind", "newer"])
@pytest.mark.parametrize("kind", READERS)
def test_a_bad_file_gets_one_line_that_names_it(cli, folder, kind, fault):
    bad = spoil(kind, fault)
    for command in READERS[kind]:
        if (command, fault) != ("info {}", "wrong-kind"):
            assert_refused(cli, command.format(bad), folder, bad)


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize("output", ["taken.csv", "run.h5", "taken.csv/inside.csv"])
def test_an_output_that_cannot_be_used_loses_nothing(cli, folder, command, output):
    (folder / "taken.csv").write_text("precious")
    assert_refused(cli, f"{command} -o {output}", folder, output.split("/")[0])


@pytest.mark.parametrize("name", COMMANDS)
def test_help_says_what_a_command_does(cli, name):
    result = cli(name, "--help")
    assert (result.returncode, f"lifilab {name}" in result.stdout) == (0, True)


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", {"numpy", "pydantic", "h5py"}),
        ("info run.h5", {"numba", "scipy"}),
        ("locate run.h5 --model model.h5 -o out.tum", set()),
        ("train run.h5 -o out.h5", set()),
        ("live --model model.h5 --frames 1 --ahead 0.2 -o out.h5", set()),
    ],
)
def test_commands_load_only_what_they_use(folder, command, unwanted):
    python = [sys.executable, "-X", "importtime", "-m", "lifilab", *command.split()]
    imports = subprocess.run(python, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & (HEAVY | unwanted)


def test_a_terminal_that_lacks_a_character_still_gets_the_result(folder, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    command = [sys.executable, "-m", "lifilab", "train", "run.h5", "-o", "out.h5"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "\\xb1" in result.stdout


def test_every_public_name_loads():
    loaded = [getattr(lifilab, name).__name__ for name in lifilab.__all__]
    assert [name.removeprefix("lifilab.") for name in loaded] == lifilab.__all__
