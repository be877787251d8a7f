"""The live loop: capture a frame, store it, and locate it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from numpy.typing import ArrayLike

from lifilab.bench.bench import Bench
from lifilab.core.frame import Frame
from lifilab.core.readings import Readings, readings_of
from lifilab.errors import InputError
from lifilab.rig.files import load_rig
from lifilab.rig.rig import Rig
from lifilab.storage.recordings.recorder import Recorder

if TYPE_CHECKING:  # A run that only records starts sooner without them.
    from lifilab.bench.locator import LocatedRows, Locator
    from lifilab.positioning.estimator import Estimator


class LiveStep(NamedTuple):
    """A frame as it was stored, the same as one row of readings, and each model's answer."""

    frame: Frame
    readings: Readings
    located: dict[str, LocatedRows]


class LiveLoop:
    """A frame is located only once it is on the disk, so no result outlives its evidence.

    `locator` and `recorder` may be None, and may be replaced between steps.
    """

    def __init__(
        self, bench: Bench, locator: Locator | None = None, recorder: Recorder | None = None
    ) -> None:
        self.bench, self.locator, self.recorder = bench, locator, recorder
        self._names, self._duties = bench.rig.columns, bench.rig.column_duties

    @property
    def due(self) -> float:
        """The `time.monotonic()` of the next step, for a caller with other work between steps."""
        return self.bench.due

    def step(self) -> LiveStep:
        """Take one frame now."""
        return self._process(self.bench.capture())

    def run(
        self, count: int | None = None, paced: bool = True, truth_m: ArrayLike | None = None
    ) -> Iterator[LiveStep]:
        """A step for each of `Bench.frames`. `truth_m` is where the receiver rests, if known."""
        return map(self._process, self.bench.frames(count, paced, truth_m))

    def _process(self, frame: Frame) -> LiveStep:
        if self.recorder is not None:
            (frame,) = self.recorder.append(frame)
        readings = readings_of([frame], self._names, self._duties)
        located = self.locator.update_many(readings) if self.locator else {}
        return LiveStep(frame, readings, located)


def own_rig(model: Estimator) -> Rig:
    """The rig to run a model on where none is given: the one that it was trained under.

    A model that names none gets the default rig, but only if it has that rig's LEDs.
    """
    if model.rig:
        return model.rig
    if model.layout:
        with suppress(InputError):
            model.for_rig(rig := load_rig())
            return rig
    raise InputError("this model does not know its rig, so name one", setting="rig")
