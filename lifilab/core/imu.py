"""What an inertial measurement unit gives."""

from dataclasses import dataclass
from typing import Any, Self

from lifilab.support.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class ImuSamples:
    """Raw samples along the receiver's forward, left and up axes, on the IMU's own clock.

    `time_s` is (samples,). `gyro_rad_per_s` and `accel_m_per_s2` are (samples, 3). An
    accelerometer that lies level and still reads about (0, 0, 9.81).
    """

    time_s: FloatArray
    gyro_rad_per_s: FloatArray
    accel_m_per_s2: FloatArray

    def __len__(self) -> int:
        return len(self.time_s)

    def rows(self, index: Any) -> Self:
        """The samples that a slice or a mask picks."""
        return type(self)(*(column[index] for column in vars(self).values()))
