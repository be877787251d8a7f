"""Our predictor: find each slot's pose, then forecast the walk as the walker sees it."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lifilab.core.orientation import screen_normal, turn, wrap
from lifilab.core.sequences import FUTURE_SLOTS, PAST_SLOTS, Sequences
from lifilab.mobility.orwp import WALKING, Orwp
from lifilab.mobility.pose.forecast import Forecast, Spread
from lifilab.mobility.pose.predictor import Examples, PosePredictor, Standardise
from lifilab.mobility.states import room_ahead_m, unit_vector
from lifilab.nn.training import run_network
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress

_PARTS = 6  # Of the Gaussian mixture.
# For each future slot: the pose, r95, the mixture's weights, means and stds, and three more stds.
_HEADS = (6, 1, _PARTS, 3 * _PARTS, 3 * _PARTS, 3)
_MIXED, _PLAIN = [0, 1, 3], [2, 4, 5]  # Of a pose: the mixture has x, y and yaw.
# From the heading: the directions in which it is told how far away the wall is.
_RAYS = np.radians([0, 30, -30, 90, -90, 180], dtype=np.float32)
_HORIZONS = np.arange(1, FUTURE_SLOTS + 1, dtype=np.float32)
_FEATURES = 6 * PAST_SLOTS + 2 + 2 * len(_RAYS) + FUTURE_SLOTS
_DARK = 1e-4  # Of the greatest SNR. Where walls reflect nothing, an AP may hear exactly zero.
_SPREAD_WEIGHT = 0.02  # Small, so that learning the spread does not spoil the pose.


class BestPredictor(PosePredictor):
    """Two small networks, in place of one that must learn both optics and walking.

    The encoder turns one slot's log SNR into a position and a screen normal. The motion network
    sees that track from the walker's last place and heading, with the room left ahead, and gives
    the departure from walking straight on, and its spread.
    """

    method = "best"

    def _build(self, aps: int) -> nn.ModuleDict:
        motion = _perceptron(_FEATURES, 128, 128, 128, FUTURE_SLOTS * sum(_HEADS))
        motion.append(nn.Unflatten(1, (FUTURE_SLOTS, sum(_HEADS))))
        return nn.ModuleDict({"encoder": _perceptron(aps, 128, 128, 128, 128, 5), "motion": motion})

    def _fit(
        self, train: Sequences, validation: Sequences | None, epochs: int, progress: Progress
    ) -> dict[str, list[float]]:
        # A walk gives the encoder eight examples, so it needs fewer passes.
        passes = math.ceil(epochs / 4)
        self._train("encoder", self._slots(train), None, _encoder_loss, passes, 8e-3, progress)
        examples = self._walks(train), self._walks(validation) if validation else None
        return self._train("motion", *examples, _motion_loss, epochs, 6e-3, progress)

    def _predict(self, snr: FloatArray) -> Forecast:
        view = self._view(snr)
        output = torch.from_numpy(run_network(self.network["motion"], view.features))
        departure, r95_m, log_weights, means, stds, other_stds = (a.numpy() for a in _heads(output))
        poses = view.straight_on + _turned(departure, view.heading)
        poses[..., :2] = np.clip(poses[..., :2], *self.scenario.mobility.area_m)
        poses[..., 3] = wrap(poses[..., 3])
        heading = np.broadcast_to(view.heading, r95_m.shape)
        means = means - departure[..., None, _MIXED]
        return Forecast(poses, r95_m, Spread(heading, np.exp(log_weights), means, stds, other_stds))

    def _slots(self, sequences: Sequences) -> Examples:
        poses = sequences.poses[:, :PAST_SLOTS].reshape(-1, 6)
        place = poses[:, :3] - np.array(self.scenario.mobility.centre_m, np.float32)
        normal = screen_normal(*poses[:, 3:].T)
        return self._log_slots(sequences.snr), np.hstack([place, normal[:, :2]])

    def _walks(self, sequences: Sequences) -> Examples:
        view = self._view(sequences.snr)
        return view.features, _turned(sequences.future - view.straight_on, -view.heading)

    def _log_slots(self, snr: FloatArray) -> FloatArray:
        return np.log(np.maximum(snr, _DARK * self.snr_range[1])).reshape(-1, snr.shape[-1])

    def _view(self, snr: FloatArray) -> "_View":
        encoded = run_network(self.network["encoder"], self._log_slots(snr))
        return _walkers_view(encoded.reshape(-1, PAST_SLOTS, 5), self.scenario.mobility)


class _View(NamedTuple):
    features: FloatArray
    heading: FloatArray
    straight_on: FloatArray


def _walkers_view(track: FloatArray, walk: Orwp) -> _View:
    """`track` is (walks, 8, 5): x, y and z from the room's centre, and the normal's x and y."""
    steps = np.diff(track[..., :2], axis=1) / walk.step_m
    facing = -2 * track[..., 3:]  # The screen leans about 30 degrees towards its user.
    # The facing takes over from the last step where that is short, as in a pause.
    course = steps[:, -1:] + 0.3 * facing[:, -1:]
    heading = np.arctan2(course[..., 1], course[..., 0])
    here, height = track[:, -1:, :2], track[..., 2].mean(axis=1, keepdims=True)
    centre = np.array(walk.centre_m, np.float32)
    rays = unit_vector(heading + _RAYS)
    room_m = room_ahead_m(walk.area_m, here + centre[:2], rays)
    vectors = np.concatenate([steps, facing, here], axis=1)
    features = [
        *turn(vectors[..., 0], vectors[..., 1], -heading),
        np.hypot(steps[..., 0], steps[..., 1]),
        track[..., 2] - height,
        height,
        rays[:, 0],
        room_m,
        np.log(room_m + 0.1),
        np.minimum(room_m[:, :1] / walk.step_m, _HORIZONS),
    ]
    straight_on = np.empty((len(track), FUTURE_SLOTS, 6), np.float32)
    straight_on[..., :2] = centre[:2] + here + walk.step_m * _HORIZONS[:, None] * rays[:, :1]
    straight_on[..., 2] = centre[2] + height
    straight_on[..., 3:] = np.radians(WALKING.mean_deg)
    straight_on[..., 3] += heading
    return _View(np.hstack(features), heading, straight_on)


def _turned(changes: FloatArray, angle: FloatArray) -> FloatArray:
    """Changes of pose (..., 6), with their x and y turned."""
    turned = changes.copy()
    turned[..., 0], turned[..., 1] = turn(changes[..., 0], changes[..., 1], angle)
    turned[..., 3] = wrap(changes[..., 3])
    return turned


def _perceptron(*widths: int) -> nn.Sequential:
    layers = [(nn.Linear(*pair), nn.SiLU()) for pair in itertools.pairwise(widths)]
    return nn.Sequential(Standardise(widths[0]), *list(itertools.chain(*layers))[:-1])


def _heads(output: Tensor) -> tuple[Tensor, ...]:
    departure, r95, weights, means, stds, other_stds = output.split(_HEADS, dim=-1)
    return (
        departure,
        _positive(r95[..., 0]),
        weights.log_softmax(dim=-1),
        means.unflatten(-1, (_PARTS, 3)),
        _positive(stds).unflatten(-1, (_PARTS, 3)),
        _positive(other_stds),
    )


def _positive(values: Tensor) -> Tensor:
    return (values - 1).clamp(-7, 4).exp()


def _encoder_loss(output: Tensor, truth: Tensor) -> Tensor:
    error = output - truth
    return (error[:, :3].norm(dim=1) + 0.5 * error[:, 3:].norm(dim=1)).mean()


def _motion_loss(output: Tensor, truth: Tensor) -> Tensor:
    """Distance for the pose, the pinball loss for r95, and the likelihood for the spread."""
    departure, r95_m, log_weights, means, stds, other_stds = _heads(output)
    error = truth - departure
    pose = error[..., :3].norm(dim=-1) + 0.1 * _short_way(error[..., 3:]).abs().sum(dim=-1)
    beyond_m = error[..., :2].detach().norm(dim=-1) - r95_m
    pinball = torch.maximum(0.95 * beyond_m, -0.05 * beyond_m)
    apart = truth[..., None, _MIXED] - means
    apart = torch.cat([apart[..., :2], _short_way(apart[..., 2:])], dim=-1)
    mixed = (log_weights - _negative_log_likelihood(apart, stds)).logsumexp(dim=-1)
    spread = _negative_log_likelihood(error[..., _PLAIN].detach(), other_stds) - mixed
    # Errors grow with the horizon, and the far slots would drown the near ones.
    nearness = torch.as_tensor(2 / _HORIZONS, device=output.device)
    return (nearness * (pose + 0.3 * pinball) + _SPREAD_WEIGHT * spread).mean()


def _short_way(angle: Tensor) -> Tensor:
    return angle - math.tau * (angle.detach() / math.tau).round()


def _negative_log_likelihood(errors: Tensor, stds: Tensor) -> Tensor:
    """Of independent Gaussian errors, less a constant."""
    return (0.5 * (errors / stds).square() + stds.log()).sum(dim=-1)
