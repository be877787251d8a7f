"""A plan checked against its rig, and what it will cost, before anything is lit or moved."""

import math
from dataclasses import dataclass

import numpy as np

from lifilab.bench.campaigns.plan import Plan, load_plan, plan_settings
from lifilab.bench.campaigns.points import plan_points, require_few_enough
from lifilab.bench.surroundings import require_runnable
from lifilab.core.waveform import Waveform
from lifilab.dsp.decimation import decimate
from lifilab.errors import InputError
from lifilab.hardware.modulator import Output
from lifilab.hardware.scope import record_period_s
from lifilab.hardware.stage import require_reachable
from lifilab.rig.files import load_rig
from lifilab.rig.rig import Rig
from lifilab.storage.recordings.columns import row_type, standard_columns
from lifilab.support.arrays import FloatArray
from lifilab.support.outputs import StrPath

_BY_HAND_S = 20.0  # To carry the receiver to a mark, and stand clear.
_RECORDS_A_LINK = 4  # A probe and a frame of data, each with its upload and its ranging.
_POINTS_TO_CALIBRATE = 3


@dataclass(frozen=True, eq=False)
class Campaign:
    """The receiver makes `stops` stops. A point is one stop with one of the LED `settings`."""

    plan: Plan
    rig: Rig
    mover: str
    positions_m: FloatArray
    settings: list[dict[str, Output]]

    @property
    def stops(self) -> int:
        """How many places the receiver is taken to."""
        return len(self.positions_m) + self.plan.then_suggest

    @property
    def points(self) -> int:
        """How many points there are: one for each setting at each stop."""
        return self.stops * len(self.settings)

    @property
    def frames(self) -> int:
        """How many frames are stored, if no stop is skipped or redone."""
        return self.points * self.plan.readings

    def points_at(self, stop: int) -> range:
        """The numbers of a stop's points. Both count from 0."""
        return range(stop * len(self.settings), (stop + 1) * len(self.settings))

    def stop_of(self, point: int) -> int:
        """The stop at which a point is measured."""
        return point // len(self.settings)

    def duration_s(self) -> float:
        """On a real bench, with no retakes. A simulated scope counts as a real one."""
        rig = self.rig
        if rig.simulated:
            rig = rig.with_changes(simulation={"real_pace": True})
        records = math.ceil(self.plan.readings / rig.scope.frames_per_record)
        records += _RECORDS_A_LINK * self.plan.link
        seconds = self.points * (self.plan.settle_s + records * record_period_s(rig))
        if self.mover == "person":
            seconds += self.stops * _BY_HAND_S
        elif self.mover == "stage" and (stage := self.rig.stage):
            legs_m = np.diff(np.vstack([stage.origin_m, self.positions_m]), axis=0)
            seconds += float(np.linalg.norm(legs_m, axis=1).sum()) / stage.speed_m_per_s
        return seconds

    def disk_bytes(self) -> int:
        """From a scope that gives 8-bit records of just the length asked for."""
        scope = self.rig.scope
        codes = np.zeros(round(scope.sample_rate_hz * scope.record_s), np.uint8)
        waveform = Waveform(codes, scope.sample_rate_hz)
        if self.plan.waveforms == "decimated":
            waveform = decimate(waveform, self.rig.tones_hz)
        kept = 0 if self.plan.waveforms == "none" else waveform.samples.nbytes
        row_bytes = row_type(standard_columns(self.rig)).itemsize
        return self.frames * (row_bytes + kept * len(self.rig.channels))


def check_campaign(plan: StrPath | Plan, rig: StrPath | Rig | None = None) -> Campaign:
    """Check every point and LED setting of a plan. `rig` replaces the one that it names."""
    plan = load_plan(plan)
    rig = load_rig(rig or plan.rig)
    mover = _choose_mover(plan, rig)
    campaign = Campaign(plan, rig, mover, plan_points(plan, rig), plan_settings(plan, rig))
    require_few_enough(campaign.points)
    if plan.then_suggest and len(np.unique(campaign.positions_m, axis=0)) < _POINTS_TO_CALIBRATE:
        raise InputError(f"then_suggest needs {_POINTS_TO_CALIBRATE} different points before it")
    if plan.link:
        from lifilab.link.prediction import data_leds

        data_leds(rig)  # It refuses a rig that cannot send.
    if mover == "stage" and rig.stage:
        require_reachable(rig.stage, campaign.positions_m)
    return campaign


def _choose_mover(plan: Plan, rig: Rig) -> str:
    mover: str = plan.mover
    if mover == "auto":
        mover = "stage" if rig.stage else "simulator" if rig.simulated else "person"
    if mover == "simulator" and not rig.simulated:
        raise InputError(f"the simulator cannot move the receiver of {rig.name}, a real bench")
    if mover == "stage" and not rig.stage:
        raise InputError(f"the plan needs a stage, and {rig.name} has no [stage]")
    if mover == "stage":
        require_runnable(rig)
    return mover
