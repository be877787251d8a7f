"""The inertial measurement unit that rides with the receiver."""

from typing import Annotated

from pydantic import Field

from lifilab.rig.instruments import SIMULATED
from lifilab.rig.section import Line, Positive, Section


class ImuSettings(Section):
    """An IMU that prints `time_s,gx,gy,gz,ax,ay,az` lines, in seconds, rad/s and m/s².

    `port` is a serial port, a pyserial URL or "sim". Only a simulated IMU needs `rate_hz`.
    """

    port: Line = SIMULATED
    baud: Annotated[int, Field(gt=0)] = 460_800
    rate_hz: Annotated[Positive, Field(le=2000)] = 200.0
    timeout_s: Positive = 2.0
