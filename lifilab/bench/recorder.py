"""The recorder that a bench uses."""

from dataclasses import replace

from lifilab.core.frame import Frame
from lifilab.dsp.decimation import decimate
from lifilab.storage.recordings.recorder import Recorder


class BenchRecorder(Recorder):
    """A `Recorder` that decimates waveforms, where its recording keeps them that way."""

    def _as_stored(self, index: int, frame: Frame) -> Frame:
        if self.waveforms == "decimated":
            smaller = tuple(decimate(waveform, frame.tone_hz) for waveform in frame.waveforms)
            frame = replace(frame, waveforms=smaller)
        return super()._as_stored(index, frame)
