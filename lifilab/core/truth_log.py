"""Where an outside tracker saw the receiver."""

from dataclasses import dataclass

from lifilab.support.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class TruthLog:
    """A body's track, on the tracker's own clock and in its own frame.

    `time_s` (samples,) rises. `positions_m` is (samples, 3), with z NaN if it is not tracked.
    `rotations` (samples, 3, 3) turn the body's axes into the tracker's, and are None if unknown.
    """

    time_s: FloatArray
    positions_m: FloatArray
    rotations: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.time_s)
