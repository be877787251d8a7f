"""Precoding ahead over measured channels, scored against the channel that is then measured."""

import logging
import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.network.channel_forecast import ChannelForecast, ChannelForecaster
from lifilab.network.channel_track import ChannelTrack, channel_track
from lifilab.network.rates import checked_qos, user_rates
from lifilab.network.robust import DRAWS, robust_precoder
from lifilab.network.zero_forcing import zero_forcing
from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.limits import require_within
from lifilab.support.progress import Progress, Step, silent

log = logging.getLogger(__name__)

SERIES = ("perfect", "stale", "line", "predicted", "robust")
MAX_USERS = 32
MAX_LEAD_FRAMES = 1000
SLOTS = 400
_BLOCK_FRAMES = 2000  # Between reports of progress.
_LEAD_TOLERANCE = 0.1  # Of the time asked for; a lead that is further off is pointed out.

Precoders = dict[str, FloatArray]
"""Each series' weights, (signals, users)."""


class Score(NamedTuple):
    """One series, as means over the `slots` that were scored.

    `sum_rate` is in nats/s/Hz, and `loss` is the share of `perfect`'s that it lacks.
    `users_served` counts the users who were sent to, and `users_at_qos` those who got the QoS.
    """

    series: str
    sum_rate: float
    loss: float
    users_served: float
    users_at_qos: float
    slots: int


class Scoreboard:
    """Precodes by each of `SERIES`, and keeps the totals. `noise` is a deviation in RSS units."""

    def __init__(self, noise: float, qos_nats: float = 1.0, seed: int = 0) -> None:
        if not 0 < noise < math.inf:
            raise InputError(f"the noise must be above 0, not {noise:g}", setting="noise")
        self.noise, self.qos_nats, self.slots = noise, checked_qos(qos_nats), 0
        self._rng = np.random.default_rng(seed)
        self._totals = np.zeros((len(SERIES), 3))

    def precoders(self, forecast: ChannelForecast) -> Precoders:
        """Each series' precoder (signals, users), but for `perfect`, which must wait.

        A user whose forecast is NaN is left out.
        """
        stale, line, predicted, deviation = (np.nan_to_num(part) / self.noise for part in forecast)
        # Errors come in opposite pairs, so that their mean is exactly zero.
        errors = deviation * self._rng.standard_normal((DRAWS // 2, *predicted.shape))
        return {
            "stale": zero_forcing(stale, self.qos_nats),
            "line": zero_forcing(line, self.qos_nats),
            "predicted": zero_forcing(predicted, self.qos_nats),
            "robust": robust_precoder(predicted + np.vstack([errors, -errors]), self.qos_nats),
        }

    def add(self, precoders: Precoders, rss: FloatArray) -> dict[str, float]:
        """Score one slot against its measured RSS (users, signals): sum rates in nats/s/Hz."""
        channel = rss / self.noise
        precoders = precoders | {"perfect": zero_forcing(channel, self.qos_nats)}
        used = np.array([precoders[name] for name in SERIES])
        rates, served = user_rates(channel, used), used.any(axis=1)
        at_qos = served & (rates >= self.qos_nats * (1 - 1e-6))  # The solver's own tolerance.
        self._totals += np.sum([rates, served, at_qos], axis=-1).T
        self.slots += 1
        return dict(zip(SERIES, rates.sum(axis=-1).tolist(), strict=True))

    def why_nobody_is_served(self, rss: FloatArray) -> str:
        """A sentence for when even `perfect` has no rate on this RSS."""
        return (
            f"no user reaches {self.qos_nats:g} nats/s/Hz even with the true channel: the noise "
            f"is {self.noise:.3g}, and the greatest RSS {np.nanmax(rss):.3g}"
        )

    def scores(self) -> dict[str, Score]:
        """By series. Empty until a slot has been scored."""
        if not self.slots:
            return {}
        means = (self._totals / self.slots).tolist()
        perfect = means[0][0] or math.nan
        return {
            name: Score(name, rate, 1 - rate / perfect, served, at_qos, self.slots)
            for name, (rate, served, at_qos) in zip(SERIES, means, strict=True)
        }


def precode_track(
    track: Readings,
    users: int,
    ahead_s: float,
    noise: float,
    train: Readings | None = None,
    *,
    rate_hz: float | None = None,
    qos_nats: float = 1.0,
    slots: int = SLOTS,
    seed: int = 0,
    progress: Progress = silent,
) -> dict[str, Score]:
    """Score each of `SERIES` on one track, whose equal stretches stand in for `users` users.

    The RSS is forecast `ahead_s` ahead, from `train` and from earlier rows of `track` alone.
    `noise` is the noise's standard deviation in the units of the RSS. `rate_hz` is the rows a
    second of a track that has no times. At most `slots` evenly spread slots are scored.
    """
    if users < 1 or slots < 1:
        raise InputError("there must be at least one user and one slot")
    require_within(users, MAX_USERS, "users")
    board = Scoreboard(noise, qos_nats, seed)
    frames = channel_track(track, rate_hz)
    forecaster = forecaster_for(ahead_s, frames.period_s, seed)
    scorable = _scorable_slots(frames, users, forecaster.lead)
    chosen = scorable[np.linspace(0, len(scorable) - 1, min(slots, len(scorable))).astype(int)]
    if train is not None:
        forecaster.fit(channel_track(train, rate_hz, "the training track").every(frames.period_s))
    forecast = _forecast_track(forecaster, frames, progress)
    for done, now in enumerate(chosen, 1):
        board.add(board.precoders(forecast.take(now)), frames.rss[now + forecaster.lead])
        progress(Step("precoding", done, len(chosen)))
    if not (scores := board.scores())["perfect"].sum_rate:
        raise InputError(board.why_nobody_is_served(frames.rss), setting="noise")
    return scores


def forecaster_for(ahead_s: float, period_s: float, seed: int = 0) -> ChannelForecaster:
    """One that looks ahead by the whole number of frames that is nearest to `ahead_s`."""
    if not period_s / 2 < ahead_s <= MAX_LEAD_FRAMES * period_s:
        raise InputError(
            f"frames are {period_s:.3g} s apart, so look {period_s:.3g} to "
            f"{MAX_LEAD_FRAMES * period_s:g} s ahead, not {ahead_s:g} s",
            setting="ahead_s",
        )
    lead = round(ahead_s / period_s)
    if abs(lead * period_s - ahead_s) > _LEAD_TOLERANCE * ahead_s:
        log.warning("Looking %.3g s ahead, which is a whole number of frames", lead * period_s)
    return ChannelForecaster(lead, seed)


def _forecast_track(
    forecaster: ChannelForecaster, track: ChannelTrack, progress: Progress
) -> ChannelForecast:
    """(frames, signals): one pass in the order of the frames, so that none sees a later one."""
    parts, total = [], len(track.rss)
    for first, end in pairwise(sorted({*range(0, total, _BLOCK_FRAMES), *track.breaks, total})):
        if first in track.breaks:
            forecaster.restart()
        parts.append(forecaster.update(track.rss[first:end, None]))
        progress(Step("forecasting", end, total))
    return ChannelForecast(*(np.concatenate(each)[:, 0] for each in zip(*parts, strict=True)))


def _scorable_slots(track: ChannelTrack, users: int, lead: int) -> IntArray:
    """(slots, users): the frames whose forecasts can be checked, in each user's own stretch."""
    length = len(track.rss) // users
    if length <= lead:
        raise InputError(
            f"{len(track.rss):,} rows are too few for {users} users: each needs more than the "
            f"{lead} rows that are looked ahead"
        )
    now = np.arange(length - lead)[:, None] + length * np.arange(users)
    later = now + lead
    heard = track.measured & np.isfinite(track.rss).any(axis=1)
    whole = track.measured & np.isfinite(track.rss).all(axis=1)
    unbroken = np.equal(*np.searchsorted(sorted(track.breaks), [now, later], "right"))
    slots = now[(heard[now] & whole[later] & unbroken).all(axis=1)]
    if not len(slots):
        raise InputError(
            "no slot can be scored: in each, a user has a missing or flagged reading, or a gap"
        )
    return slots
