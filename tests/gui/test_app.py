"""How the application starts and ends, in a process of its own."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from lifilab.rig.files import save_rig
from lifilab.sim.instruments import SimulatedInstruments
from lifilab.sim.scene import Scene
from lifilab.storage.recordings.recording import Recording

# The command itself, with the user's presses of Connect and Record put in.
RECORDING_APP = """
import sys
from pathlib import Path
from lifilab.cli.main import main
from lifilab.bench.desktop.session import Session
from lifilab.bench.desktop.state import LiveState
from lifilab.bench.desktop.station import Station
from lifilab_gui.window import MainWindow

def show(window):
    window.send(Session.set_folder, Path.cwd())
    window.send(Station.connect)
    window.send(Station.start_recording)
    def seen(live):
        if live.recorded > 3:
            print("recording", "torch" in sys.modules, flush=True)
            if Path("close").exists():
                window.close()
    window.hub.watch(LiveState, seen)
    window.setVisible(True)

MainWindow.show = show
main()
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="about X11 and its settings folder")


@pytest.fixture
def environment(tmp_path):
    return os.environ | {"XDG_CONFIG_HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}


def swing_v(scene):
    return np.ptp(scene.record_volts(1000, 1e6)[0])


@linux_only
@pytest.mark.parametrize("ending", ["close", "ctrl-c", "terminate", "kill"])
def test_any_ending_darkens_the_leds_and_closes_the_recording(ending, cell, environment, tmp_path):
    scene = Scene(cell)
    with SimulatedInstruments(cell, scene) as served:
        save_rig(served.rig, tmp_path / "rig.toml")
        app = subprocess.Popen(
            [sys.executable, "-c", RECORDING_APP, "gui", "--rig", "rig.toml"],
            cwd=tmp_path,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        try:
            assert app.stdout.readline() == "recording False\n"
            assert swing_v(scene) > 0.2
            {
                "close": (tmp_path / "close").touch,
                "ctrl-c": lambda: os.killpg(app.pid, signal.SIGINT),
                "terminate": app.terminate,
                "kill": app.kill,
            }[ending]()
            _, said = app.communicate(timeout=120)  # The session holds these pipes until it ends.
        finally:
            app.kill()
        assert swing_v(scene) < 0.1
    assert "Traceback" not in said
    assert app.returncode == (-signal.SIGKILL if ending == "kill" else 0)
    with Recording(next(tmp_path.glob("run-*.h5"))) as recording:
        assert recording.outcome == "stopped"
        assert len(recording) > 3


@linux_only
@pytest.mark.parametrize(
    ("platform", "advice"), [("xcb", "there is no display"), ("absent", "apt install libgl1")]
)
def test_a_qt_that_cannot_start_gets_one_clear_line(platform, advice, environment):
    environment.pop("DISPLAY", None)
    environment["QT_QPA_PLATFORM"] = platform
    command = [sys.executable, "-m", "lifilab", "gui"]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert ended.returncode == 1
    assert advice in ended.stderr
    assert ended.stderr.count("\n") == 1


def test_a_wrong_argument_is_refused_before_any_window(cli, tmp_path):
    for arguments in (["--rig", "no-such-rig"], [tmp_path / "no-such.h5"]):
        ended = cli("gui", *arguments)
        assert ended.returncode == 1
        assert "no such file" in ended.stderr
