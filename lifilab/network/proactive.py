"""The collect, predict, optimise loop: precode for a slot before it comes."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from lifilab.errors import InputError
from lifilab.mobility.pose.forecast import Forecast, slot_of
from lifilab.mobility.sequences import PAST_SLOTS, checked_snr
from lifilab.network.rates import user_rates
from lifilab.network.robust import DRAWS, robust_precoder
from lifilab.network.zero_forcing import zero_forcing
from lifilab.optics.phone import PhoneLink
from lifilab.support.arrays import FloatArray

if TYPE_CHECKING:
    from lifilab.mobility.pose.predictor import PosePredictor

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Outlook:
    """What is known, `horizon` slots early, of the slot to precode for."""

    link: PhoneLink
    forecast: Forecast
    horizon: int
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def channel(self) -> FloatArray:
        """(users, APs), at the predicted poses."""
        return self.link.downlink(self.forecast.at(self.horizon))

    def draws(self, count: int = DRAWS) -> FloatArray:
        """(count, users, APs): channels that may come true."""
        return self.link.downlink(self.forecast.draw(self.horizon, count, self.rng))


Problem = Callable[[Outlook], FloatArray]
"""Any optimisation: from an outlook to a precoder (APs, users)."""


def zero_forcing_problem(qos_nats: float = 1.0, solver: str = "direct") -> Problem:
    """The paper's: zero-force the predicted channel as if it were certain."""
    return lambda outlook: zero_forcing(outlook.channel(), qos_nats, solver)


def cautious_problem(qos_nats: float = 1.0, draws: int = DRAWS) -> Problem:
    """Zero-forcing that admits only users whose mean rate over what may happen meets the QoS."""

    def solve(outlook: Outlook) -> FloatArray:
        channel, possible = outlook.channel(), outlook.draws(draws)
        while True:
            precoder = zero_forcing(channel, qos_nats)
            expected = user_rates(possible, precoder).mean(axis=0)
            expected[~precoder.any(axis=0)] = np.inf
            if expected.min() >= qos_nats:
                return precoder
            channel[expected.argmin()] = 0

    return solve


def robust_problem(qos_nats: float = 1.0, draws: int = DRAWS) -> Problem:
    """The greatest mean sum rate over what the predictor thinks may happen."""
    return lambda outlook: robust_precoder(outlook.draws(draws), qos_nats)


class ProactiveLoop:
    """Takes slot t's uplink SNRs, and returns the precoder for slot t + `horizon`.

    By default `problem` is the robust one if the predictor gives its uncertainty, and otherwise
    zero-forcing. `outlook` is what the latest precoder was based on. `left_out` maps each user who
    has no usable forecast, and so gets zero weights, to the reason, which is also logged once.
    """

    def __init__(
        self,
        predictor: "PosePredictor",
        horizon: int = 2,
        problem: Problem | None = None,
        seed: int = 0,
    ) -> None:
        slot_of(horizon)
        self.predictor, self.horizon, self.problem = predictor, horizon, problem
        self.outlook: Outlook | None = None
        self.left_out: dict[int, str] = {}
        self._link = predictor.scenario.link
        self._slots: deque[FloatArray] = deque(maxlen=PAST_SLOTS)
        self._rng = np.random.default_rng(seed)

    def step(self, snr: ArrayLike) -> FloatArray | None:
        """`snr` is linear and (users, APs). None until eight slots have been collected."""
        slot = checked_snr(snr, len(self._link.rig.leds)).copy()
        if not len(slot):
            raise InputError("a slot needs at least one user")
        if self._slots and len(slot) != len(self._slots[0]):
            raise InputError(f"{len(self._slots[0])} users became {len(slot)}: call reset first")
        self._slots.append(slot)
        if len(self._slots) < PAST_SLOTS:
            return None
        history = np.stack(self._slots, axis=1)
        forecast = self.predictor.predict(history, users=len(slot))
        unknown = np.flatnonzero(np.isnan(forecast.at(self.horizon)).any(axis=1)).tolist()
        before = self.left_out
        self.left_out = {user: self._why_unknown(history[user] / len(slot)) for user in unknown}
        for user, reason in self.left_out.items():
            if reason != before.get(user):
                log.warning("User %d has no forecast, and is left out: %s", user, reason)
        self.outlook = Outlook(self._link, forecast, self.horizon, self._rng)
        default = robust_problem() if forecast.spread else zero_forcing_problem()
        return (self.problem or default)(self.outlook)

    def reset(self) -> None:
        """Forget the collected slots, as when users join or leave."""
        self._slots.clear()
        self.outlook, self.left_out = None, {}

    def _why_unknown(self, snr: FloatArray) -> str:
        """From one user's SNR (slots, APs), as if that user had the whole band."""
        if np.isnan(snr).any():
            return f"an SNR of the last {PAST_SLOTS} slots is missing"
        if not snr.max(axis=1).all():
            return f"no AP heard this user in one of the last {PAST_SLOTS} slots"
        low, high = self.predictor.snr_range
        return (
            f"the SNR is far outside the range that the predictor trained on, {low:.3g} to "
            f"{high:.3g}; give linear SNR, and train in this room"
        )
