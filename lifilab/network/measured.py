"""Precoding ahead over measured channels, scored against the channel that is then measured."""

import logging
import math
from typing import NamedTuple

import numpy as np

from lifilab.core.flags import Flag
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.network.channel_forecast import ChannelForecast, ChannelForecaster
from lifilab.network.rates import checked_qos, user_rates
from lifilab.network.robust import robust_precoder
from lifilab.network.zero_forcing import zero_forcing
from lifilab.support.arrays import FloatArray
from lifilab.support.limits import require_within
from lifilab.support.progress import Progress, Step, silent

log = logging.getLogger(__name__)

SERIES = ("perfect", "stale", "line", "predicted", "robust")
MAX_USERS = 32
MAX_LEAD_FRAMES = 10_000
GAP_FRAMES = 2.5  # A longer wait than this between two frames breaks the track.
SLOTS = 400
_DRAWS = 128
_LEAD_TOLERANCE = 0.1  # Of the time asked for; a lead that is further off is pointed out.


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

    def precoders(self, forecast: ChannelForecast) -> dict[str, FloatArray]:
        """Each series' precoder (signals, users), but for `perfect`, which must wait.

        A user whose forecast is NaN is left out.
        """
        stale, line, predicted, deviation = (np.nan_to_num(part) / self.noise for part in forecast)
        # Errors come in opposite pairs, so that their mean is exactly zero.
        errors = deviation * self._rng.standard_normal((_DRAWS // 2, *predicted.shape))
        return {
            "stale": zero_forcing(stale, self.qos_nats),
            "line": zero_forcing(line, self.qos_nats),
            "predicted": zero_forcing(predicted, self.qos_nats),
            "robust": robust_precoder(predicted + np.vstack([errors, -errors]), self.qos_nats),
        }

    def add(self, precoders: dict[str, FloatArray], rss: FloatArray) -> dict[str, float]:
        """Score one slot against its measured RSS (users, signals): sum rates in nats/s/Hz."""
        channel = rss / self.noise
        precoders = precoders | {"perfect": zero_forcing(channel, self.qos_nats)}
        used = np.array([precoders[name] for name in SERIES])
        rates, served = user_rates(channel, used), used.any(axis=1)
        at_qos = served & (rates >= self.qos_nats * (1 - 1e-6))  # The solver's own tolerance.
        self._totals += np.sum([rates, served, at_qos], axis=-1).T
        self.slots += 1
        return dict(zip(SERIES, rates.sum(axis=-1).tolist(), strict=True))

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
    rss, period_s, starts = _frames(track, rate_hz, "the data")
    lead, length = lead_frames(ahead_s, period_s), len(rss) // users
    if length <= lead:
        raise InputError(
            f"{len(rss):,} rows are too few for {users} users: each needs over {lead} rows, to "
            f"look {ahead_s:g} s ahead"
        )
    forecaster = ChannelForecaster(lead, seed)
    if train is not None:
        forecaster.fit(_training_frames(train, rate_hz, period_s, lead))
    forecast = _forecast_track(forecaster, rss, starts)
    # (slots, users): the row at which each user's forecast is made.
    rows = np.arange(length - lead)[:, None] + length * np.arange(users)
    part = np.searchsorted(starts, np.arange(len(rss)), "right")
    usable = np.isfinite(forecast.stale[rows] + rss[rows + lead]).all(axis=-1)
    rows = rows[(usable & (part[rows] == part[rows + lead])).all(axis=-1)]
    if not len(rows):
        raise InputError(
            "no slot can be scored: in each, a user has a missing or flagged reading, or a gap"
        )
    rows = rows[np.linspace(0, len(rows) - 1, min(slots, len(rows))).astype(int)]
    for done, slot in enumerate(rows, 1):
        board.add(board.precoders(forecast.take(slot)), rss[slot + lead])
        progress(Step("precoding", done, len(rows)))
    if not (scores := board.scores())["perfect"].sum_rate:
        raise InputError(
            f"no user reaches {qos_nats:g} nats/s/Hz even with the true channel: the noise is "
            f"{noise:g}, and the greatest RSS {np.nanmax(rss):.3g}",
            setting="noise",
        )
    return scores


def channel_of(readings: Readings) -> FloatArray:
    """RSS (rows, columns), with NaN where it cannot be trusted.

    A tone that is lost in the noise is no fault here: it is a channel of about zero.
    """
    rss = np.where(np.isfinite(readings.rss), readings.rss, np.nan)
    if readings.flags is None:
        return rss
    rss = np.where(readings.flags == Flag.TONE_MISSING, np.nan_to_num(rss), rss)
    return np.where(readings.flags & ~np.uint8(Flag.TONE_MISSING), np.nan, rss)


def lead_frames(ahead_s: float, period_s: float) -> int:
    """The whole number of frames that is nearest to `ahead_s`."""
    if not period_s / 2 < ahead_s <= MAX_LEAD_FRAMES * period_s:
        raise InputError(
            f"frames are {period_s:.3g} s apart, so look {period_s:.3g} to "
            f"{MAX_LEAD_FRAMES * period_s:.3g} s ahead, not {ahead_s:g} s",
            setting="ahead_s",
        )
    lead = round(ahead_s / period_s)
    if abs(lead * period_s - ahead_s) > _LEAD_TOLERANCE * ahead_s:
        log.warning("Looking %.3g s ahead, which is a whole number of frames", lead * period_s)
    return lead


def _frames(
    track: Readings, rate_hz: float | None, what: str
) -> tuple[FloatArray, float, list[int]]:
    """The channel (rows, signals), the time between rows, and the rows that follow a gap."""
    rss = channel_of(track)
    heard = np.isfinite(rss).any(axis=0)
    if len(rss) < 2 or not heard.any():
        raise InputError(f"{what} needs at least two rows of trusted readings")
    if not heard.all():
        unheard = ", ".join(np.compress(~heard, track.names))
        log.warning("Leaving out %s, of which %s has no trusted reading", unheard, what)
    time_s = track.unix_time_s if track.time_s is None else track.time_s
    if time_s is None:
        if not 0 < (rate_hz or 0) < math.inf:
            raise InputError(f"{what} has no time_s; give its rows a second", setting="rate_hz")
        time_s = np.arange(len(rss)) / rate_hz
    waits_s = np.diff(time_s)
    if not (waits_s > 0).mean() > 0.5:
        raise InputError(f"the times of {what} do not rise from row to row, so it is no track")
    period_s = float(np.median(waits_s[waits_s > 0]))
    unbroken = (waits_s >= 0) & (waits_s <= GAP_FRAMES * period_s)
    return rss[:, heard], period_s, (np.flatnonzero(~unbroken) + 1).tolist()


def _training_frames(
    train: Readings, rate_hz: float | None, period_s: float, lead: int
) -> FloatArray:
    """The training track (rows, signals), at the data's frame rate."""
    rss, own_period_s, starts = _frames(train, rate_hz, "the training track")
    rss[starts] = np.nan
    if abs(own_period_s - period_s) > _LEAD_TOLERANCE * period_s:
        rows = np.arange(0, len(rss) - 1, period_s / own_period_s)
        rss = np.column_stack([np.interp(rows, np.arange(len(rss)), one) for one in rss.T])
    if len(rss) <= lead:
        raise InputError("the training track is shorter than the look-ahead", setting="train")
    return rss


def _forecast_track(
    forecaster: ChannelForecaster, rss: FloatArray, starts: list[int]
) -> ChannelForecast:
    """(rows, signals): one pass in the order of the rows, so that none sees a later one."""
    parts = []
    for part in np.split(rss, starts):
        forecaster.restart()
        parts.append(forecaster.update(part[:, None]))
    return ChannelForecast(*(np.concatenate(each)[:, 0] for each in zip(*parts, strict=True)))
