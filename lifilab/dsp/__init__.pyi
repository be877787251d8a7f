from .demodulation import Demodulation as Demodulation
from .demodulation import demodulate as demodulate
from .demodulation import demodulate_waveform as demodulate_waveform
from .windows import StreamDemodulator as StreamDemodulator
from .windows import demodulate_windows as demodulate_windows
