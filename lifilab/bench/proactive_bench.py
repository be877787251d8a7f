"""Precoding ahead for a bench's receivers, frame by frame."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.network.channel_forecast import ChannelForecaster
from lifilab.network.measured import GAP_FRAMES, Scoreboard, channel_of, lead_frames
from lifilab.network.rates import in_bits_per_s
from lifilab.rig.link import Link
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray

_TIMING_FRAMES = 10  # The frame rate is measured over these, as a scope may not keep the rig's.


class BenchSlot(NamedTuple):
    """One frame's sum rates by series, in nats/s/Hz and in bit/s.

    Both are empty where the frame is not scored, and then `reason` says why. `precoders` has each
    series' weights (signals, users) for the frame to come, once there is a forecast.
    """

    time_s: float
    sum_rates: dict[str, float]
    bits_per_s: dict[str, float]
    reason: str | None
    precoders: dict[str, FloatArray]


class BenchPrecoding:
    """Each of the rig's receivers is a user, and its first detector measures that user's channel.

    `noise` is the noise's standard deviation in RSS units. By default it is that of the rig's
    [link] table, or of the default one, in volts. `board.scores()` has the means so far.
    """

    def __init__(
        self,
        rig: Rig,
        ahead_s: float = 0.5,
        noise: float | None = None,
        qos_nats: float = 1.0,
        seed: int = 0,
    ) -> None:
        if not 0 < ahead_s < math.inf:
            raise InputError(f"the look-ahead must be above 0, not {ahead_s:g}", setting="ahead_s")
        link = rig.link or Link()
        noise_a = math.sqrt(link.noise_a2_per_hz * link.bandwidth_hz)
        noise = noise_a * rig.receiver.transimpedance_v_per_a if noise is None else noise
        self.ahead_s, self.bandwidth_hz = ahead_s, link.bandwidth_hz
        self.board, self._seed = Scoreboard(noise, qos_nats, seed), seed
        self.users = tuple(rig.receivers) or ("main",)
        owners = [detector.receiver for detector in rig.detectors] or ["main"]
        self._detectors = [owners.index(user) for user in self.users]
        self._columns, self._signals = rig.columns, len(rig.signals)
        self._times_s: deque[float] = deque(maxlen=_TIMING_FRAMES)
        self._period_s = math.nan
        self._forecaster: ChannelForecaster | None = None
        self._planned: deque[dict[str, FloatArray]] = deque()

    @property
    def mean_bits_per_s(self) -> dict[str, float]:
        """Each series' mean sum rate so far."""
        means = {name: score.sum_rate for name, score in self.board.scores().items()}
        return in_bits_per_s(means, self.bandwidth_hz)

    def update(self, readings: Readings) -> BenchSlot:
        """Take the next frame, as one row of readings with its time."""
        if len(readings) != 1 or readings.time_s is None:
            raise InputError("give one row of readings at a time, with its time_s")
        time_s = float(readings.time_s[0])
        rss = channel_of(readings.select(self._columns)).reshape(-1, self._signals)[self._detectors]
        if not (forecaster := self._keep_time(time_s)):
            return BenchSlot(time_s, {}, {}, "Measuring the frame rate.", {})
        precoders = self.board.precoders(forecaster.update(rss[None]).take(0))
        self._planned.append(precoders)
        if len(self._planned) <= forecaster.lead:
            return BenchSlot(time_s, {}, {}, "Waiting for the first forecast's frame.", precoders)
        planned = self._planned.popleft()
        if untrusted := np.compress(np.isnan(rss).any(axis=1), self.users).tolist():
            reason = f"A reading of receiver {', '.join(untrusted)} is missing or flagged."
            return BenchSlot(time_s, {}, {}, reason, precoders)
        rates = self.board.add(planned, rss)
        return BenchSlot(time_s, rates, in_bits_per_s(rates, self.bandwidth_hz), None, precoders)

    def _keep_time(self, time_s: float) -> ChannelForecaster | None:
        """The forecaster, once the frame rate is known. A gap in time restarts it."""
        if self._forecaster and not 0 <= time_s - self._times_s[-1] <= GAP_FRAMES * self._period_s:
            self._forecaster.restart()
            self._planned.clear()
        self._times_s.append(time_s)
        if not self._forecaster and len(self._times_s) == _TIMING_FRAMES:
            self._period_s = float(np.median(np.diff(self._times_s)))
            lead = lead_frames(self.ahead_s, self._period_s)
            self._forecaster = ChannelForecaster(lead, self._seed)
        return self._forecaster
