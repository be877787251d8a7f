"""What an estimator may know of the LEDs."""

from dataclasses import dataclass

from lifilab.support.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class Layout:
    """Nominal LEDs, from a rig or an LED table. NaN marks a value that is not known.

    RSS = gain * cos(emission)**order * cos(incidence) / distance**2. `positions_m` and `axes` are
    (LEDs, 3). `calibrated` says that the gains were measured, not taken from data sheets.
    `area_m` is the low and high (x, y) of where the receiver can be, and `height_m` its usual z.
    """

    names: tuple[str, ...]
    positions_m: FloatArray
    axes: FloatArray
    orders: FloatArray
    gains: FloatArray
    tones_hz: FloatArray
    calibrated: bool = False
    area_m: FloatArray | None = None
    height_m: float | None = None
    fov_deg: float = 90.0

    def __len__(self) -> int:
        return len(self.names)
