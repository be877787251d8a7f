"""Simulated users who walk a LiFi room, served with and without prediction."""

from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lifilab.errors import InputError
from lifilab.mobility.orwp import Walkers
from lifilab.mobility.pose.forecast import slot_of
from lifilab.mobility.pose_methods import make_predictor
from lifilab.mobility.sequences import PAST_SLOTS, Scenario, make_sequences
from lifilab.network.measured import MAX_USERS
from lifilab.network.proactive import ProactiveLoop
from lifilab.network.rates import in_bits_per_s, user_rates
from lifilab.network.zero_forcing import zero_forcing
from lifilab.rig.files import load_rig
from lifilab.rig.link import Link
from lifilab.rig.rig import Rig
from lifilab.storage.models import load_model
from lifilab.support.arrays import FloatArray
from lifilab.support.limits import require_within
from lifilab.support.outputs import StrPath
from lifilab.support.progress import Progress, silent
from lifilab.support.registry import POSE_PREDICTOR

if TYPE_CHECKING:
    from lifilab.mobility.pose.predictor import PosePredictor

_QUICK_WALKS = 15_000
_USUAL_LED_HEIGHT_M = 2.5


@dataclass(frozen=True, eq=False)
class Slot:
    """Poses are (users, 6): x, y, z, yaw, pitch, roll. A user faces along yaw + 90 degrees.

    `predicted` was forecast for this slot, `horizon` slots ago, with the radius `r95_m` (NaN if
    the predictor has none). `ahead` is forecast now. `sum_rates` has "predicted", "stale" and
    "perfect", in nats/s/Hz, with interference counted, and `bits_per_s` has the same over the
    link's band. `left_out` says why a user had no usable forecast for this slot.
    """

    time_s: float
    poses: FloatArray
    predicted: FloatArray
    r95_m: FloatArray
    ahead: FloatArray
    sum_rates: dict[str, float]
    bits_per_s: dict[str, float]
    left_out: dict[int, str]


class _Plan(NamedTuple):
    poses: FloatArray
    r95_m: FloatArray
    predicted: FloatArray
    stale: FloatArray
    left_out: dict[int, str]


class ProactiveScene:
    """Runs in the predictor's own scenario. The loop sees only the users' uplink SNR."""

    def __init__(
        self, predictor: "PosePredictor", users: int = 4, horizon: int = 2, seed: int = 0
    ) -> None:
        if users < 1:
            raise InputError("the scene needs at least one user")
        require_within(users, MAX_USERS, "users")
        self.predictor, self.users, self.horizon = predictor, users, horizon
        self.rig, self.slot_s = predictor.scenario.rig, predictor.scenario.slot_s
        self._bandwidth_hz = predictor.scenario.link.link.bandwidth_hz
        self._loop = ProactiveLoop(predictor, horizon, seed=seed)
        self._rng = np.random.default_rng(seed)
        self._walkers = Walkers(predictor.scenario.mobility, users, self._rng)
        self._plans: deque[_Plan] = deque()
        self._slots_done = 0
        for _ in range(PAST_SLOTS + horizon - 1):
            self._advance()

    def step(self) -> Slot:
        poses, channel = self._advance()
        plan, latest = self._plans.popleft(), self._plans[-1]
        precoders = {"predicted": plan.predicted, "stale": plan.stale, "perfect": latest.stale}
        rates = {name: float(user_rates(channel, used).sum()) for name, used in precoders.items()}
        self._slots_done += 1
        time_s = self._slots_done * self.slot_s
        bits = in_bits_per_s(rates, self._bandwidth_hz)
        return Slot(time_s, poses, plan.poses, plan.r95_m, latest.poses, rates, bits, plan.left_out)

    def _advance(self) -> tuple[FloatArray, FloatArray]:
        scenario = self.predictor.scenario
        poses = self._walkers.step()
        channel = scenario.link.downlink(poses)
        snr = scenario.link.uplink_snr(poses, self.users, scenario.gain_noise, self._rng)
        precoder = self._loop.step(snr)
        if precoder is not None and self._loop.outlook:
            forecast = self._loop.outlook.forecast
            radii = np.full(forecast.poses.shape[:2], np.nan)
            r95_m = (radii if forecast.r95_m is None else forecast.r95_m)[:, slot_of(self.horizon)]
            ahead, stale = forecast.at(self.horizon), zero_forcing(channel)
            self._plans.append(_Plan(ahead, r95_m, precoder, stale, self._loop.left_out))
        return poses, channel


def with_link(rig: Rig) -> Rig:
    """The rig itself if it has a [link] table, and otherwise a copy with the default one.

    In a room too low for that table's phones, they are held lower, at the same share of the LEDs'
    height as in a usual room.
    """
    if rig.link:
        return rig
    lowest_led_m = min(led.position_m[2] for led in rig.leds) - rig.room.origin_m[2]
    if lowest_led_m <= 0:
        raise InputError(f"{rig.name} has an LED on the floor: give it a [link] table")
    shrink = min(lowest_led_m / _USUAL_LED_HEIGHT_M, 1)
    heights_m = [shrink * height_m for height_m in Link().phone_height_m]
    return rig.with_changes(link={"phone_height_m": heights_m})


def open_scene(
    rig: StrPath | Rig = "lifi-room",
    users: int = 4,
    horizon: int = 2,
    seed: int = 0,
    model: StrPath | None = None,
    progress: Progress = silent,
) -> ProactiveScene:
    """With the predictor in the file `model`, in its own rig, or else one trained in seconds.

    Any rig will do: see `with_link`.
    """
    if model is not None:
        return ProactiveScene(load_model(model, POSE_PREDICTOR), users, horizon, seed)
    scenario = Scenario(rig=with_link(load_rig(rig)))
    walks = make_sequences(scenario, _QUICK_WALKS, seed=seed, progress=progress)
    predictor = make_predictor("best", scenario, seed).fit(walks, epochs=8, progress=progress)
    return ProactiveScene(predictor, users, horizon, seed)
