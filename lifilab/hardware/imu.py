"""An IMU that prints a line for each sample: `time_s,gx,gy,gz,ax,ay,az`."""

import logging
import math
import threading
from collections import deque

import numpy as np

from lifilab.core.imu import ImuSamples
from lifilab.errors import InstrumentError
from lifilab.hardware.serial_line import SerialLine
from lifilab.hardware.source import Clock
from lifilab.hardware.streams.lines import LineParser
from lifilab.hardware.traffic import IMU
from lifilab.rig.imu import ImuSettings

log = logging.getLogger(__name__)

_FIELDS = 7
_POLL_S = 0.05  # A serial port's own buffer fills in about a third of a second.
_RECONNECT_S = 1.0
_MOST_UNREAD = 120_000  # A minute at the highest rate.
_MOST_CLOCK_ERROR_S = 0.25  # The tracker finds an offset up to about this by itself.
_RUN_TO_TRUST = 5  # Samples in a row whose times agree. Fewer may be cut or garbled lines.
_LONGEST_STEP_S = 0.2
_GRAVITY_M_PER_S2 = (5.0, 20.0)  # What an accelerometer may read while it is held or carried.


class SerialImu:
    """Collects samples from a thread, so that none is lost while a slow scope is read.

    Times keep the IMU's own spacing, but are shifted to agree with `clock`: as it connects, and
    again whenever it restarts or drifts too far. Lines that are not samples are skipped. A lost
    IMU is reopened, and never holds up the frames.

    Beside a stream, keep `drift_s` at that of its latest `Capture`. The samples' times then follow
    the stream's own count, as the frames' do.
    """

    def __init__(self, settings: ImuSettings, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._unread: deque[list[float]] = deque(maxlen=_MOST_UNREAD)
        self._strays: deque[list[float]] = deque(maxlen=_RUN_TO_TRUST)
        self._offset_s, self._latest_s, self._heard_s = math.nan, -math.inf, clock.time_s
        self._parser, self._silent = LineParser(_FIELDS), False
        self.drift_s = 0.0
        self._line: SerialLine | None = self._open()
        self._thread = threading.Thread(target=self._listen, name=IMU, daemon=True)
        self._thread.start()
        try:
            self._await_samples()
        except BaseException:
            self.close()
            raise

    def read(self) -> ImuSamples | None:
        """The samples that have arrived since the last call, if any."""
        with self._lock:
            self._collect()
            rows, silent_s = np.array(self._unread), self._clock.time_s - self._heard_s
            self._unread.clear()
        if len(rows):
            self._silent = False
            return ImuSamples(rows[:, 0], rows[:, 1:4], rows[:, 4:])
        if silent_s > self._settings.timeout_s and not self._silent:
            self._silent = True
            log.warning("The IMU has fallen silent; going on with the light alone")
        return None

    def close(self) -> None:
        """Stop listening, and let go of the port."""
        self._closing.set()
        self._thread.join()
        if self._line:
            self._line.close()

    def _open(self) -> SerialLine:
        return SerialLine(IMU, self._settings.port, self._settings.baud, self._settings.timeout_s)

    def _await_samples(self) -> None:
        deadline_s = self._clock.time_s + self._settings.timeout_s
        while not self._unread:
            if self._clock.time_s > deadline_s:
                raise InstrumentError(
                    f"{IMU}: it printed {self._parser.heard}; check imu.baud, and that each "
                    "line is time_s,gx,gy,gz,ax,ay,az with the time in seconds"
                )
            self._clock.wait(_POLL_S)
            with self._lock:
                self._collect()
        with self._lock:
            force = np.median(np.linalg.norm(np.array(self._unread)[:, 4:], axis=1))
        if not _GRAVITY_M_PER_S2[0] < force < _GRAVITY_M_PER_S2[1]:
            raise InstrumentError(
                f"{IMU}: its last three columns measure {force:.3g}, where gravity gives 9.81; it "
                "must print rad/s and then m/s², with gravity left in"
            )

    def _listen(self) -> None:
        while not self._closing.wait(_POLL_S if self._line else _RECONNECT_S):
            try:
                self._line = self._line or self._open()
            except InstrumentError:
                continue
            with self._lock:
                self._collect()

    def _collect(self) -> None:
        if self._line is None:
            return
        try:
            text = b"".join(iter(self._line.waiting_bytes, b""))
        except InstrumentError:
            self._line.close()
            self._line = None
            self._parser.restart()
            return
        runs = [run for run in self._parser.parse(text) if run is not None]
        if rows := [row for run in runs for row in run.tolist()]:
            now_s = self._clock.time_s
            for row in rows:
                self._take(row, now_s, rows[-1][0])
            self._heard_s = now_s

    def _take(self, row: list[float], now_s: float, newest_s: float) -> None:
        """`newest_s` is the IMU's time of the line that arrived last, which is about `now_s`."""
        time_s = row[0] + self._offset_s
        if self._heard_s - _MOST_CLOCK_ERROR_S < time_s < now_s + _MOST_CLOCK_ERROR_S:
            self._strays.clear()
            self._keep(row)
            return
        self._strays.append(row)
        steps_s = np.diff([stray[0] for stray in self._strays])
        if np.count_nonzero((steps_s > 0) & (steps_s < _LONGEST_STEP_S)) == _RUN_TO_TRUST - 1:
            self._offset_s = now_s - newest_s
            while self._strays:
                self._keep(self._strays.popleft())

    def _keep(self, row: list[float]) -> None:
        if (time_s := row[0] + self._offset_s - self.drift_s) > self._latest_s:
            self._latest_s = time_s
            self._unread.append([time_s, *row[1:]])
