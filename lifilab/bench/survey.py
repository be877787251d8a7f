"""Taking readings at known points."""

import itertools
import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from lifilab.bench.bench import Bench
from lifilab.bench.campaigns.plan import Plan, Points
from lifilab.bench.campaigns.points import plan_points
from lifilab.bench.measurement import by_signal, faults_of, nominal_rss, shares_tones
from lifilab.core.flags import Flag
from lifilab.core.frame import Frame
from lifilab.errors import InstrumentError
from lifilab.rig.rig import Rig
from lifilab.support.arrays import BoolArray, FloatArray

READINGS_A_POINT = 5
STEADINESS = 0.05
_NOISE_ALLOWED = 5  # In standard errors of a reading.
_PATIENCE_S = 20.0
_CLEAR_CHANGE = 0.15  # Of the light. A move that should change it less is judged with later ones.
_STUCK = 0.15  # Of the change that was expected. A rig's nominal figures are not that far out.
_LEAST_CHANGE = 0.05  # More than this is not noise, whatever was expected.


def grid_points(rig: Rig, per_side: int) -> FloatArray:
    """(points, 3) over the work area, edges included, in the order that is shortest to walk."""
    return plan_points(Plan(points=Points(grid=per_side)), rig)


def take_point(
    bench: Bench,
    position_m: ArrayLike,
    point: int,
    readings: int = READINGS_A_POINT,
    retakes: int = 2,
    *,
    by_stage: bool = False,
    settle_s: float = 0.0,
    steadiness: float = STEADINESS,
) -> list[Frame]:
    """One step of a survey: have the receiver at (x, y, z), let it settle, and take readings.

    The rig's stage takes it there if `by_stage` is set, and must still be there afterwards. A bad
    reading is taken again up to `retakes` times, then kept flagged. A reading is unsteady if it is
    further than `steadiness` of the median from it, and further than its noise explains.
    """
    if by_stage:
        bench.stage.move_to(np.asarray(position_m, float))
    else:
        bench.truth.place(position_m)
    bench.wait(settle_s)
    frames = _steady_frames(bench, position_m, point, readings, retakes, steadiness)
    if by_stage:
        bench.stage.verify()
    return frames


class MovementWatch:
    """Notices a receiver that is said to move, while the light that it reads stays the same."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        # For each setting of the LEDs: the expected and the measured light after the last move.
        self._before: dict[bytes, tuple[FloatArray, FloatArray]] = {}

    def is_stuck(self, frames: Sequence[Frame]) -> bool:
        """Judge the next point's frames."""
        first = frames[0]
        lit = by_signal(self._rig, first.duty[None])[0] > 0
        rss = np.median(np.nan_to_num([frame.rss for frame in frames]), axis=0, keepdims=True)
        now = nominal_rss(self._rig, first.truth_m[None])[0, lit], by_signal(self._rig, rss)[0, lit]
        setting = first.tone_hz.tobytes() + first.duty.tobytes()
        expected, measured = map(_change, self._before.setdefault(setting, now), now)
        if expected > _CLEAR_CHANGE:
            if measured < min(_STUCK * expected, _LEAST_CHANGE):
                return True
            self._before[setting] = now
        return False


def _change(before: FloatArray, after: FloatArray) -> float:
    size = max(np.linalg.norm(before), np.linalg.norm(after))
    return float(np.linalg.norm(after - before) / size) if size else math.nan


def _steady_frames(
    bench: Bench, position_m: ArrayLike, point: int, readings: int, retakes: int, steadiness: float
) -> list[Frame]:
    good: list[Frame] = []
    for _ in range(1 + retakes):
        frames = good + [_capture(bench, position_m, point) for _ in range(readings - len(good))]
        unsteady = _unsteady(frames, steadiness, shares_tones(bench.rig))
        bad = unsteady | np.array([faults_of(bench.rig, f.flags, f.duty) != 0 for f in frames])
        if not bad.any():
            return frames
        good = list(itertools.compress(frames, ~bad.any(axis=1)))
    marks = (unsteady * Flag.UNSTEADY).astype(np.uint8)
    return [replace(f, flags=f.flags | mark) for f, mark in zip(frames, marks, strict=True)]


def _capture(bench: Bench, position_m: ArrayLike, point: int) -> Frame:
    """A survey waits for its instruments, rather than fill a point with gaps."""
    deadline = time.monotonic() + _PATIENCE_S
    while ((frame := bench.capture(position_m, point)).flags & Flag.GAP).all():
        if time.monotonic() > deadline:
            raise InstrumentError(f"no reading for {_PATIENCE_S:g} s: {bench.fault or 'only gaps'}")
    return frame


def _unsteady(frames: list[Frame], steadiness: float, beating: bool) -> BoolArray:
    rss = np.array([np.where(frame.flags == 0, frame.rss, np.nan) for frame in frames])
    noise = rss * 10 ** (-np.array([frame.snr_db for frame in frames]) / 20)
    usual = np.array([statistics.median(led[led >= 0].tolist() or [0.0]) for led in rss.T])
    # Lamps on one tone beat. The far ones that add to any signal are a share of the brightest.
    scale = usual + usual.max() if beating else usual
    return np.asarray(abs(rss - usual) > np.fmax(steadiness * scale, _NOISE_ALLOWED * noise))
