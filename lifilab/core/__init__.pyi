from .fixes import Fix as Fix
from .fixes import Fixes as Fixes
from .fixes import Status as Status
from .flags import Flag as Flag
from .frame import Frame as Frame
from .imu import ImuSamples as ImuSamples
from .readings import Readings as Readings
from .waveform import Waveform as Waveform
