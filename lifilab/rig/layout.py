"""What an estimator may know of the LEDs."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.columns import column_names

if TYPE_CHECKING:
    from lifilab.rig.rig import Rig


@dataclass(frozen=True, eq=False)
class Detectors:
    """One receiver's photodiodes. `offsets_m` and `axes` are (detectors, 3): forward, left, up."""

    names: tuple[str, ...]
    offsets_m: FloatArray
    axes: FloatArray

    def __len__(self) -> int:
        return len(self.names)


@dataclass(frozen=True, eq=False)
class Layout:
    """Nominal LEDs, from a rig or an LED table. NaN marks a value that is not known.

    `RSS = gain * cos(emission)**order * cos(incidence) / distance**2`. `positions_m` and `axes` are
    (LEDs, 3), and `orders`, `gains` and `tones_hz` are (LEDs,).

    `calibrated` says that the gains were measured, not taken from data sheets.
    `area_m` is the low and high (x, y) of where the receiver can be, and `height_m` its usual z.
    `signals` names the signal that each LED adds to, and is None where each has its own.
    `detectors` is None for one photodiode at the receiver's own position. `rig` is the rig
    that the layout came from, if any.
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
    signals: tuple[str, ...] | None = None
    detectors: Detectors | None = None
    rig: "Rig | None" = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def signal_names(self) -> tuple[str, ...]:
        """Each signal once, in the order of its first LED."""
        return tuple(dict.fromkeys(self.signals or self.names))

    @cached_property
    def signal_of_led(self) -> IntArray:
        """(LEDs,): where each LED's signal is in `signal_names`."""
        places = {name: place for place, name in enumerate(self.signal_names)}
        return np.array([places[name] for name in self.signals or self.names], int)

    @property
    def shares_tones(self) -> bool:
        """Whether any signal is the sum of several LEDs."""
        return len(self.signal_names) < len(self)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns of RSS that this receiver reads: each detector's signals in turn."""
        return column_names(self.signal_names, self.detectors.names if self.detectors else ())
