"""Handling the simulated receiver. On a real bench these commands do nothing."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lifilab.bench.desktop.state import Publish, ReceiverState
from lifilab.sim.scene import Scene


class SimulatedReceiver:
    """Moves, tilts and shades the receiver in a simulated bench's scene."""

    def __init__(self, publish: Publish) -> None:
        self._publish = publish
        self._scene: Scene | None = None
        self._state = ReceiverState()

    def attach(self, scene: Scene | None) -> None:
        """Change to the scene of a new connection, or to none."""
        self._scene, self._state = scene, ReceiverState()
        self._change()

    def move(self, x_m: float, y_m: float) -> None:
        """Stop walking, and stand there."""
        if self._scene:
            self.walk(0)
            self._scene.move_to((x_m, y_m))

    def walk(self, speed_m_per_s: float) -> None:
        """Wander over the work area, or stand still at a speed of 0."""
        if self._scene:
            if speed_m_per_s:
                self._scene.walk(speed_m_per_s)
            else:
                self._scene.stand()
            self._change(speed_m_per_s=speed_m_per_s)

    def tilt(self, tilt_deg: float, bearing_deg: float = 0) -> None:
        """Tilt it from straight up, towards a bearing. With 0, it faces as the rig mounts it."""
        if scene := self._scene:
            tilt, bearing = math.radians(tilt_deg), math.radians(bearing_deg)
            lean = math.sin(tilt)
            normal = (lean * math.cos(bearing), lean * math.sin(bearing), math.cos(tilt))
            scene.move_to(scene.pose()[0], normal if tilt_deg else scene.rig.receiver.axis)
            self._change(tilt_deg=tilt_deg)

    def block(self, names: Sequence[str]) -> None:
        """Shade the receiver from those LEDs, and from no others."""
        if self._scene:
            self._scene.block(names)
            self._change(blocked=tuple(names))

    def _change(self, **changes: Any) -> None:
        self._state = replace(self._state, **changes)
        self._publish(self._state)
