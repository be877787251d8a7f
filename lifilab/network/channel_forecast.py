"""Forecasts of measured channels, from their own past. docs/measured-channels.md has the method."""

from functools import cache
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lifilab.errors import InputError
from lifilab.nn.spread_network import SpreadNetwork
from lifilab.support.arrays import FloatArray, IntArray

# The network sees means between these ages, in frames: recent frames singly, and older in groups.
_AGES = (*range(13), 14, 16, 18, 21, 25, 32, 44, 64)
_LINE_SPANS = (2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 45, 64)  # In frames.
_PARABOLA_SPANS = (6, 10, 16, 24, 48)
_BACKGROUND = 0.1  # This share of a user's mean RSS is added, to keep an inverse root finite.
_WINDOW = _AGES[-1]
_PACE_MEANS = 10  # The means over which a signal's pace of change is taken.
_EARLIER = [1, 3, 6]  # The ages at which a user's motion is compared with that of now.
_FAINT = 1e-3  # A change below this share of a user's mean RSS counts as none.
_FORGETTING = 0.9  # The weight of a line's error falls by this with each later frame.
_SCALE_STEP = 0.03  # The most that one frame's errors change the log of a user's spread.
_MOST_LOG_SCALE = 2.0
_MEDIAN_DEVIATION = 0.6745  # The median of a standard Gaussian's absolute value.

_MOST_EXAMPLES = 200_000
_FIT_STEPS = 3000
_RETRAINING_STEPS = 100  # Of each online retraining.
_RECENT_FRAMES = 300  # Retraining favours these, since the light nearby is like that to come.
_RETRAINING_FRAMES = (10, 150)  # The least and the most frames between retrainings.
_RETRAINING_GROWTH = 0.15  # Within those, one comes when the past has grown by this share.


class ChannelForecast(NamedTuple):
    """What is expected of a later frame. Each is (..., users, signals), in the units of the RSS.

    `stale` is the latest frame, and `line` a straight line through the last frames. `predicted`
    is the learnt forecast, and `deviation` the standard deviation of a Gaussian with the same
    median error. A user who has no reading in the latest frame has NaN throughout.
    """

    stale: FloatArray
    line: FloatArray
    predicted: FloatArray
    deviation: FloatArray

    def take(self, index: int | IntArray) -> "ChannelForecast":
        """The forecasts made at these frames."""
        return ChannelForecast(*(part[index] for part in self))


class ChannelForecaster:
    """Forecasts RSS `lead` frames ahead, from evenly spaced frames, and learns as they come.

    One network serves every signal and user, and sees no unit, place or name. So what it learns
    on one track holds on another, at the same frame rate.
    """

    def __init__(self, lead: int, seed: int = 0) -> None:
        self.lead = lead
        inputs = _features(np.ones((1, 1, _WINDOW)), lead)[0].shape[-1]
        self._network = SpreadNetwork(inputs, seed)
        self._examples: FloatArray = np.empty((0, inputs + 1), np.float32)  # The target is last.
        self._fresh: list[FloatArray] = []
        self._frames = self._next_retraining = 0
        self._line_errors: FloatArray = np.zeros((1, len(_LINE_SPANS)))
        self._log_scale: FloatArray = np.zeros(1)
        self._past: FloatArray | None = None
        self._waiting: list[_Pending] = []

    def fit(self, rss: FloatArray) -> Self:
        """Learn from a whole track (frames, signals), before the first `update`."""
        if len(rss) <= self.lead:
            raise InputError("the training track is shorter than the look-ahead", setting="train")
        stride = 2 * rss.size // _MOST_EXAMPLES + 1
        for track in (rss[::-1], rss):  # A walk backwards is as good a walk to learn from.
            windows = _windows(_held(track, _first_frames(track)))[: -self.lead : stride]
            change = (track[self.lead :] - track[: -self.lead])[::stride]
            inputs, unit = _features(windows, self.lead)
            self._fresh.append(_examples(inputs, change / unit))
        self._learn(_FIT_STEPS)
        self._frames = len(rss)
        self._schedule_retraining()
        return self

    def update(self, rss: FloatArray) -> ChannelForecast:
        """The forecast made at each of these next frames, (frames, users, signals).

        NaN is a missing reading. No forecast uses a later frame, and it does not matter how the
        frames are divided among calls.
        """
        parts = []
        while len(rss):
            if self._frames >= self._next_retraining:
                self._learn(_RETRAINING_STEPS, recent=_RECENT_FRAMES * rss[0].size)
                self._schedule_retraining()
            block, rss = np.split(rss, [self._next_retraining - self._frames])
            parts += self._forecast(block)
            self._frames += len(block)
        return ChannelForecast(*map(np.array, zip(*parts, strict=True)))

    def restart(self) -> None:
        """Forget the last frames, as after a gap in time, but not what has been learnt."""
        self._past, self._waiting = None, []

    def _forecast(self, rss: FloatArray) -> list[ChannelForecast]:
        held = _held(rss, _first_frames(rss) if self._past is None else self._past)
        self._past, windows = held[1 - _WINDOW :], _windows(held)
        unheard = np.isnan(rss).all(axis=-1)
        latest = np.where(np.expand_dims(unheard, -1), np.nan, windows[..., 0])
        inputs, unit = _features(windows, self.lead)
        change, spread = self._network.predict(inputs)
        predicted = np.maximum(latest + change * unit, 0)
        lines = np.maximum(windows @ _extrapolation(self.lead, _LINE_SPANS, 1), 0)
        lines[unheard] = np.nan
        issued = zip(latest, lines, predicted, spread * np.abs(unit), inputs, unit, strict=True)
        return [self._issue(_Pending(*one), frame) for one, frame in zip(issued, rss, strict=True)]

    def _issue(self, new: "_Pending", frame: FloatArray) -> ChannelForecast:
        """Check the forecast that was made for this frame, and finish the new one accordingly."""
        if len(self._waiting) == self.lead:
            self._check(self._waiting.pop(0), frame)
        self._waiting.append(new)
        best_span = self._line_errors.argmin(axis=-1)
        line = new.lines[np.arange(len(frame)), :, best_span]
        deviation = new.spread * np.exp(self._log_scale)[:, None] / _MEDIAN_DEVIATION
        return ChannelForecast(
            new.latest, line, new.predicted, np.where(np.isnan(line), np.nan, deviation)
        )

    def _check(self, old: "_Pending", frame: FloatArray) -> None:
        self._fresh.append(_examples(old.inputs, (frame - old.latest) / old.unit))
        errors = np.nansum(np.abs(old.lines - frame[..., None]), axis=-2)
        self._line_errors = _FORGETTING * self._line_errors + errors
        # Each user's spread is scaled until half of the errors fall within it.
        within = old.spread * np.exp(self._log_scale)[:, None]
        excess = np.nan_to_num(np.sign(np.abs(old.predicted - frame) - within)).mean(axis=-1)
        scaled = self._log_scale + _SCALE_STEP * excess
        self._log_scale = np.clip(scaled, -_MOST_LOG_SCALE, _MOST_LOG_SCALE)

    def _learn(self, steps: int, recent: int = 0) -> None:
        self._examples = np.concatenate([self._examples, *self._fresh])[-_MOST_EXAMPLES:]
        self._fresh = []
        if len(self._examples):
            self._network.learn(self._examples[:, :-1], self._examples[:, -1], steps, recent)

    def _schedule_retraining(self) -> None:
        wait = np.clip(_RETRAINING_GROWTH * self._frames, *_RETRAINING_FRAMES)
        self._next_retraining = self._frames + int(wait)


class _Pending(NamedTuple):
    """One frame's forecasts, kept until their frame comes. Each starts with (users, signals)."""

    latest: FloatArray
    lines: FloatArray
    predicted: FloatArray
    spread: FloatArray
    inputs: FloatArray
    unit: FloatArray


def _first_frames(rss: FloatArray) -> FloatArray:
    """A past for a track that has none: the receiver rested where it starts."""
    return np.repeat(np.nan_to_num(rss[:1]), _WINDOW - 1, axis=0)


def _held(rss: FloatArray, past: FloatArray) -> FloatArray:
    """The past and then the frames, in which a missing reading repeats the one before it."""
    frames = np.concatenate([past, rss])
    numbers = np.arange(len(frames)).reshape(-1, *[1] * (frames.ndim - 1))
    sources = np.maximum.accumulate(np.where(np.isnan(frames), 0, numbers))
    return np.take_along_axis(frames, sources, axis=0)


def _windows(frames: FloatArray) -> FloatArray:
    """(frames, ..., signals, window), with the newest value first."""
    return sliding_window_view(frames, _WINDOW, axis=0)[..., ::-1]


@cache
def _extrapolation(lead: int, spans: tuple[int, ...], degree: int) -> FloatArray:
    """(window, spans): weights that carry each span's least-squares polynomial `lead` ahead."""
    weights = np.zeros((_WINDOW, len(spans)))
    for column, span in enumerate(spans):
        fitting = np.linalg.pinv(np.vander(-np.arange(span), degree + 1))
        weights[:span, column] = np.vander([lead], degree + 1) @ fitting
    return weights


def _lambertian_changes(windows: FloatArray, background: FloatArray, lead: int) -> FloatArray:
    """(..., signals, spans): the change to come, if the receiver keeps its course past one lamp.

    Under a Lambertian lamp of order 1, the inverse root of the RSS is then a parabola in time.
    """
    lit = np.maximum(windows, 0) + background
    roots = 1 / np.sqrt(lit)
    ahead = np.maximum(roots @ _extrapolation(lead, _PARABOLA_SPANS, 2), roots[..., :1] / 2)
    return 1 / np.square(ahead) - lit[..., :1]


def _features(windows: FloatArray, lead: int) -> tuple[FloatArray, FloatArray]:
    """The network's inputs (..., signals, inputs), and the unit of its answer (..., signals).

    The unit is the signal's own pace of change, with the sign of its trend, so that a weak and a
    strong signal, or a rising and a falling one, give like examples.
    """
    means = np.stack([windows[..., a:b].mean(axis=-1) for a, b in pairwise(_AGES)], axis=-1)
    level = np.abs(means[..., :1])
    brightness = level.mean(axis=-2, keepdims=True)
    faint = _FAINT * np.where(brightness > 0, brightness, 1)
    slopes = -np.diff(means, axis=-1) / np.diff(np.add(_AGES[:-1], _AGES[1:]) / 2)
    pace = _rms(slopes[..., :_PACE_MEANS], axis=-1) + faint
    roughness = _rms(np.diff(slopes[..., :_PACE_MEANS], axis=-1), axis=-1) + faint
    trends = means[..., :_PACE_MEANS] - means[..., 3 : _PACE_MEANS + 3]
    sign = np.where(trends[..., :1] < 0, -1, 1)
    # All of a user's signals together tell whether that user is speeding up or turning.
    speed = _rms(trends, axis=-2) + faint
    heading = trends / speed
    inputs = [
        slopes * sign / pace,
        _lambertian_changes(windows, faint * _BACKGROUND / _FAINT, lead) * sign / pace,
        sign,
        np.log(roughness / pace),
        np.log(pace / (level + faint)) / 2 + 1,
        np.log((level + faint) / faint * _FAINT) / 2,
        np.log(speed[..., :1] / faint) / 2 - 1,
        np.log(speed[..., :1] / speed[..., _EARLIER]) * 2,
        (heading[..., :1] * heading[..., _EARLIER]).mean(axis=-2, keepdims=True),
    ]
    each = [np.broadcast_to(part, (*level.shape[:-1], part.shape[-1])) for part in inputs]
    squashed = 2 * np.arcsinh(np.concatenate(each, axis=-1, dtype=np.float32) / 2)
    return squashed, 3 * (sign * pace)[..., 0]


def _rms(values: FloatArray, axis: int) -> FloatArray:
    return np.sqrt(np.square(values).mean(axis=axis, keepdims=True))


def _examples(inputs: FloatArray, targets: FloatArray) -> FloatArray:
    """(examples, inputs + 1): those whose target is known."""
    known = np.isfinite(targets)
    return np.column_stack([inputs[known], targets[known].astype(np.float32)])
