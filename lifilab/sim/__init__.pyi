from .faults import Faults as Faults
from .playback import Playback as Playback
from .scene import Scene as Scene
from .serving import ServedBench as ServedBench
