"""Walks with their uplink SNR: what the pose predictors learn from."""

from typing import NamedTuple

from lifilab.support.arrays import FloatArray

PAST_SLOTS = 8
FUTURE_SLOTS = 4
SPLITS = ("train", "validation", "test")


class Sequences(NamedTuple):
    """Each row is a walk of its own.

    `snr` is (walks, 8, APs), for a user who has the whole band. `poses` is (walks, 12, 6): the
    same eight slots, then the four to predict. `leg_start_m` (walks, 2) is the waypoint that the
    user last left by the eighth slot, NaN while paused; only the floor may use it.
    """

    snr: FloatArray
    poses: FloatArray
    leg_start_m: FloatArray

    @property
    def present(self) -> FloatArray:
        """(walks, 6): the pose in the last slot that has an SNR."""
        return self.poses[:, PAST_SLOTS - 1]

    @property
    def future(self) -> FloatArray:
        """(walks, 4, 6): the poses to predict."""
        return self.poses[:, PAST_SLOTS:]

    def take(self, rows: slice) -> "Sequences":
        """These walks alone."""
        return Sequences(*(column[rows] for column in self))
