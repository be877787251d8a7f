"""Sending known bits over the session's bench, a record at a time."""

import time
from collections.abc import Generator
from dataclasses import replace

import numpy as np

from lifilab.bench.desktop.state import LinkState, Task
from lifilab.bench.desktop.station import Station
from lifilab.bench.desktop.workspace import Workspace
from lifilab.bench.link import LinkUpdate, link_rig, run_link
from lifilab.link.prediction import data_leds


class LinkRun:
    """Borrows the station's bench. Its frames still reach the models, through the station."""

    def __init__(self, workspace: Workspace, station: Station) -> None:
        self._workspace = workspace
        self._station = station
        self._updates: Generator[LinkUpdate, None, None] | None = None
        self._state = LinkState()
        self.due = np.inf

    def start(self, modem: str = "dco", tones: bool = False) -> None:
        """Measure the link afresh, and count errors from zero. `tones` keeps positioning on."""
        station = self._station
        data_leds(station.rig)  # Its refusal should not cost a reconnection.
        self.stop()
        bench = station.lend(link_rig(station.rig), self._end)
        self._updates = run_link(bench, modem=modem, tones=tones)
        with self._workspace.busy(Task.PROBE):
            self.tick()

    def stop(self) -> None:
        """End the run. The LEDs get their tones back, and the last results stand."""
        self._station.take_back()

    def tick(self) -> None:
        """Send and judge one record. An error stops the run."""
        if self._updates is None:
            return
        asked_at, rig = time.monotonic(), self._station.rig
        try:
            update = next(self._updates)
        except Exception:
            self.stop()
            raise
        self.due = asked_at + rig.scope.frame_s
        self._state = LinkState(update, running=True)
        self._workspace.publish(self._state)
        if update.frame:
            self._station.show(update.frame, asked_at)

    def _end(self) -> None:
        updates, self._updates, self.due = self._updates, None, np.inf
        self._workspace.publish(replace(self._state, running=False))
        if updates:
            updates.close()
