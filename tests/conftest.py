import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
# Under nohup or in the background these are ignored, and so they would be in the commands we stop.
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's data, beside the checkout."""
    if not (SHARED / "measured").is_dir():
        pytest.skip("the measured data is not beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def cell():
    from lifilab.rig.files import load_rig

    return load_rig("mmbp-cell")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs a command in this process, and returns its exit status and output."""
    from lifilab.cli.main import main

    def run(*arguments):
        words = [str(argument) for argument in arguments]
        monkeypatch.setattr(sys, "argv", ["lifilab", *words])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        return subprocess.CompletedProcess(words, ended.value.code or 0, *capsys.readouterr())

    return run
