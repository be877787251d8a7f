"""A private PulseAudio server, whose one device loops its output back to its input in real time."""

import os
import shutil
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from unittest import mock

import numpy as np

DEVICE = "pulse"
_START_S = 30


def installed() -> bool:
    return all(map(shutil.which, ("pulseaudio", "pactl", "pacat")))


class PulseServer:
    """Within its `with` block, PortAudio's device "pulse" reaches it through a Unix socket."""

    def __init__(self, rate_hz: int = 48_000) -> None:
        self._rate_hz = rate_hz
        self._running = ExitStack()

    def __enter__(self):
        with ExitStack() as stack:
            self._folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="pulse"))
            reaching = {
                "PULSE_SERVER": f"unix:{self._folder}/native",
                "PULSE_COOKIE": f"{self._folder}/cookie",
                "PULSE_SINK": "light",
                "PULSE_SOURCE": "light.monitor",
            }
            stack.enter_context(mock.patch.dict(os.environ, reaching))
            stack.callback(self.stop)
            self.start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start(self) -> None:
        """Plug the device in."""
        sink = f"sink_name=light rate={self._rate_hz} channels=2 format=float32le norewinds=1"
        self._spawn(
            *("pulseaudio", "-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no"),
            *("--disable-shm=yes", "-L", f"module-null-sink {sink}", "-L"),
            f"module-native-protocol-unix socket={self._folder}/native auth-anonymous=1",
        )
        deadline = time.monotonic() + _START_S
        while subprocess.run(["pactl", "info"], capture_output=True, check=False).returncode:
            if time.monotonic() > deadline:
                raise RuntimeError("PulseAudio did not start")
            time.sleep(0.02)

    def stop(self) -> None:
        """Unplug the device."""
        self._running.close()

    def repeat(self, samples: np.ndarray) -> None:
        """Have another program play (samples, 2) over and over, until `stop`."""
        player = self._spawn(
            *("pacat", "--raw", "--format=float32le", "--channels=2", f"--rate={self._rate_hz}"),
            "--latency-msec=1000",
        )

        def feed(data: bytes = samples.astype("<f4").tobytes()) -> None:
            with suppress(OSError, ValueError):
                while True:
                    player.stdin.write(data)

        threading.Thread(target=feed, daemon=True).start()

    def _spawn(self, *command: str) -> subprocess.Popen:
        private = dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"), self._folder)
        process = subprocess.Popen(
            command, 0, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, env=os.environ | private
        )
        self._running.enter_context(process)
        self._running.callback(process.kill)
        return process
