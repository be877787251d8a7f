"""Precoding ahead for a bench's receivers, frame by frame."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.network.channel_forecast import ChannelForecaster
from lifilab.network.channel_track import BRIDGED_FRAMES, channel_of, channel_track, period_of
from lifilab.network.measured import Precoders, Scoreboard, forecaster_for
from lifilab.network.rates import in_bits_per_s
from lifilab.rig.link import Link
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray

_TIMING_FRAMES = 10  # The frame rate is measured over these, as a scope may not keep the rig's.
_JITTER = 0.25  # A frame that is this share of a period short of a whole one late, counts as that.


class BenchSlot(NamedTuple):
    """One frame's sum rates by series, in nats/s/Hz and in bit/s.

    Both are empty where the frame is not scored. Then, or if no user can be served, `reason` says
    why. `precoders` are for the frame to come, once the frame rate is known.
    """

    time_s: float
    sum_rates: dict[str, float]
    bits_per_s: dict[str, float]
    reason: str | None
    precoders: Precoders


class BenchPrecoding:
    """Each of the rig's receivers is a user, and its first detector measures that user's channel.

    `noise` is the noise's standard deviation in RSS units. By default it is that of the rig's
    [link] table, or of the default one, in volts. `train` is a track to learn from first, and
    `rate_hz` its rows a second if it has no times. `board.scores()` has the means so far.
    """

    def __init__(
        self,
        rig: Rig,
        ahead_s: float = 0.5,
        noise: float | None = None,
        train: Readings | None = None,
        *,
        rate_hz: float | None = None,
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
        self._period_s, self._lateness = math.nan, 0.0
        self._latest: FloatArray = np.zeros((len(self.users), self._signals))
        self._train = None if train is None else channel_track(train, rate_hz, "the training track")
        self._forecaster: ChannelForecaster | None = None
        self._planned: deque[Precoders | None] = deque()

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
        self._times_s.append(time_s)
        before, self._latest = self._latest, rss
        if len(self._times_s) < _TIMING_FRAMES:
            return BenchSlot(time_s, {}, {}, "Measuring the frame rate.", {})
        forecaster = self._forecaster = self._forecaster or self._new_forecaster()
        missed = self._missed_frames()
        if not 0 <= missed < BRIDGED_FRAMES:
            forecaster.restart()
            self._planned.clear()
            missed = 0
        frames = np.array([*np.linspace(before, rss, missed + 2)[1:-1], rss])
        forecast = forecaster.update(frames).take(-1)
        precoders = self.board.precoders(forecast)
        self._planned += [None] * missed + [
            precoders if np.isfinite(forecast.stale).all() else None
        ]
        planned = self._planned[0] if len(self._planned) > forecaster.lead else None
        rates, reason = self._score(planned, rss)
        return BenchSlot(time_s, rates, in_bits_per_s(rates, self.bandwidth_hz), reason, precoders)

    def _score(
        self, planned: Precoders | None, rss: FloatArray
    ) -> tuple[dict[str, float], str | None]:
        if untrusted := np.compress(np.isnan(rss).any(axis=1), self.users).tolist():
            return {}, f"A reading of receiver {', '.join(untrusted)} is missing or flagged."
        if planned is None:
            return {}, f"There was no usable forecast {self.ahead_s:g} s before this frame."
        rates = self.board.add(planned, rss)
        if rates["perfect"]:
            return rates, None
        return rates, f"The light is too weak, so {self.board.why_nobody_is_served(rss)}."

    def _new_forecaster(self) -> ChannelForecaster:
        self._period_s = period_of(np.array(self._times_s), "the bench")
        forecaster = forecaster_for(self.ahead_s, self._period_s, self._seed)
        self._planned = deque(maxlen=forecaster.lead + 1)
        return forecaster.fit(self._train.every(self._period_s)) if self._train else forecaster

    def _missed_frames(self) -> int:
        """Since the last one; negative if time ran backwards. Slight lateness adds up."""
        periods = (self._times_s[-1] - self._times_s[-2]) / self._period_s
        if not 0 <= periods < math.inf:
            return -1
        self._lateness = max(self._lateness + periods - 1, -1)
        missed = max(math.floor(self._lateness + _JITTER), 0)
        self._lateness -= missed
        return missed
