"""What a session tells its window: facts, which the window puts into words and pictures."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lifilab.bench.desktop.addresses import addresses_of
from lifilab.bench.desktop.sight import always_in_sight
from lifilab.bench.link import LinkUpdate
from lifilab.core.fixes import Fix
from lifilab.core.frame import Frame
from lifilab.errors import LifilabError
from lifilab.positioning.calibrated.report import CalibrationReport
from lifilab.positioning.errors import ErrorStatistics
from lifilab.rig.rig import Rig
from lifilab.rig.section import Vector
from lifilab.support.arrays import BoolArray, FloatArray
from lifilab.support.progress import Step

Publish = Callable[[object], None]
Curve = tuple[FloatArray, FloatArray]


def no_points() -> FloatArray:
    """No points: shape (0, 3)."""
    return np.empty((0, 3))


def reads_volts(rig: Rig) -> bool:
    """A stream's units are its own, until the rig says how many volts one of them is."""
    return not rig.scope.streams or rig.scope.probe != 1


def explain(error: Exception) -> str:
    """One line for the user. A fault of lifilab's own also leaves its traceback on the terminal."""
    if isinstance(error, LifilabError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    traceback.print_exception(error)
    return f"unexpected {type(error).__name__}: {error}"


class Task(Enum):
    """The kinds of work that take long enough to be mentioned."""

    START = auto()
    FIND = auto()
    CONNECT = auto()
    EXAMINE = auto()
    MOVE = auto()
    MEASURE = auto()
    PROBE = auto()
    READ = auto()
    LOAD = auto()
    CLOSE = auto()
    TRAIN = auto()
    VALIDATE = auto()
    EXPORT = auto()
    TRAIN_PREDICTOR = auto()
    LOAD_PREDICTOR = auto()
    LOAD_PRECODERS = auto()


class Work(NamedTuple):
    """A task, and the name of the model or the file that it concerns."""

    task: Task
    subject: str = ""


@dataclass(frozen=True)
class LoggedWarning:
    """A warning that the library has logged."""

    text: str


@dataclass(frozen=True)
class Problem:
    """An error's message, and the job that it ended. It is empty once the error is mended."""

    text: str
    work: Work | None = None


@dataclass(frozen=True)
class Busy:
    """What keeps the session from answering; None once it is free again."""

    work: Work | None = None


@dataclass(frozen=True)
class Loading:
    """What the session is loading while it carries on; None once there is nothing."""

    work: Work | None = None


@dataclass(frozen=True)
class Compiling:
    """Whether the session is compiling a kernel, as it must once after lifilab is installed."""

    active: bool = False


@dataclass(frozen=True)
class Used:
    """A file that was opened or `written`. `kind` is empty if the session cannot open it again."""

    kind: str
    path: Path
    written: bool = False


@dataclass(frozen=True)
class BenchState:
    """The rig in use. `source` is its file or built-in name, and `text` its TOML.

    The text is `edited` if it differs from the source. The bench is `lent` to the link while it
    sends data. `off` names the LEDs that have been switched off.
    """

    rig: Rig
    source: str
    text: str
    edited: bool = False
    connected: bool = False
    lent: bool = False
    off: frozenset[str] = frozenset()
    recording: Path | None = None
    last_recording: Path | None = None

    @property
    def addresses(self) -> dict[str, str]:
        """Each instrument's address, under the name that the user sees."""
        return addresses_of(self.rig)

    @cached_property
    def in_sight(self) -> BoolArray:
        """(columns,): the signals that should be heard wherever the receiver is."""
        return always_in_sight(self.rig)


@dataclass(frozen=True)
class ReceiverState:
    """What the simulated receiver has been told to do."""

    speed_m_per_s: float = 0.0
    tilt_deg: float = 0.0
    blocked: tuple[str, ...] = ()


@dataclass(frozen=True)
class Addresses:
    """What a search has found for each of `BenchState.addresses`."""

    offers: dict[str, list[str]]


@dataclass(frozen=True)
class Tracking:
    """Whether fixes go through the tracker, and how far to look ahead."""

    smooth: bool = False
    ahead_s: float | None = None


@dataclass(frozen=True, eq=False)
class Track:
    """One model's answers since the last snapshot: `path_m` (frames, 3), which ends at `fix`.

    The errors are horizontal. `misfit` is the likely cause if the light has long disagreed with
    the model. A model that cannot work on this rig has only its `refusal`. `others_m` is
    where the rig's further receivers are.
    """

    label: str
    path_m: FloatArray = field(default_factory=no_points)
    fix: Fix | None = None
    ahead_m: FloatArray | None = None
    error_m: float = np.nan
    mean_error_m: float = np.nan
    misfit: str = ""
    refusal: str = ""
    others_m: FloatArray = field(default_factory=no_points)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The latest frame, and what the models have made of the frames since the last snapshot.

    The frame has a column for each of the `signals` at each of the `detectors`, or at the only
    one. The curves are the first detector's: volts against seconds, and dBV against hertz. Unless
    `in_volts`, the unit is not known. `true_path_m` (frames, 3) has the truth of each new frame.
    Those frames carry on from the last snapshot's, unless the run has `restarted`.
    """

    signals: tuple[str, ...]
    frame: Frame
    waveform: Curve
    spectrum: Curve
    tracks: list[Track]
    true_path_m: FloatArray
    restarted: bool
    in_volts: bool = True
    detectors: tuple[str, ...] = ()

    def is_of(self, rig: Rig) -> bool:
        """Whether the frame has that rig's columns. Just after a change of rig, it has not."""
        return (self.signals, len(self.frame.rss)) == (tuple(rig.signals), len(rig.columns))


@dataclass(frozen=True, eq=False)
class LiveState:
    """The bench's latest frame. `recorded` counts the frames in the recording, if there is one.

    `asked_at` is when the scope was asked for the frame, on the monotonic clock.
    """

    snapshot: Snapshot
    frame_rate_hz: float
    asked_at: float
    recorded: int


@dataclass(frozen=True, eq=False)
class ReplayFile:
    """The file in the player. `outcome` and `reason` say how a recording ended.

    A table has no `rig`: only `leds_m`, as far as a model knows them, and `span_m`, the lowest and
    highest of its known positions. `duration_s` is NaN if it has no times.
    """

    path: Path
    frames: int
    duration_s: float
    rig: Rig | None = None
    outcome: str = ""
    reason: str = ""
    leds_m: FloatArray = field(default_factory=no_points)
    span_m: FloatArray = field(default_factory=no_points)


@dataclass(frozen=True, eq=False)
class ReplayState:
    """Where the player is in its file.

    Just after a jump it is not `settled`: the models have seen that frame alone.
    """

    elapsed_s: float
    playing: bool
    snapshot: Snapshot
    settled: bool


@dataclass(frozen=True)
class SurveyPoint:
    """A point of the survey, with the lowest SNR and all the flags of the signals in sight."""

    number: int
    position_m: Vector
    snr_db: float
    flags: int


@dataclass(frozen=True, eq=False)
class SurveyState:
    """The survey so far. `pending_m` (points, 3) is the rest of the plan, the next point first."""

    path: Path | None = None
    points: tuple[SurveyPoint, ...] = ()
    plan: str = ""
    pending_m: FloatArray = field(default_factory=no_points)
    can_undo: bool = False
    running: bool = False


class CalibrationCard(NamedTuple):
    """A calibration's report, and the places (points, 3) where it would learn most."""

    report: CalibrationReport
    suggested_m: FloatArray


class HeldOut(NamedTuple):
    """Errors at points that the fit did not see, and their cumulative distribution."""

    statistics: ErrorStatistics
    cdf: Curve


@dataclass(frozen=True, eq=False)
class ModelCard:
    """A model, stored at `path`. `losses` has rows of (iteration, loss).

    One that was trained here names its `source`, and counts its `readings`. If it can have no
    held-out errors, `held_out` says why. A calibration has its `warnings` in its report.
    """

    label: str
    method: str
    path: Path
    source: str = ""
    readings: int = 0
    shown: bool = True
    losses: FloatArray = field(default_factory=no_points)
    held_out: HeldOut | str = ""
    calibration: CalibrationCard | None = None
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class ModelsState:
    """Every model of the session, oldest first."""

    cards: tuple[ModelCard, ...] = ()


@dataclass(frozen=True, eq=False)
class JobState:
    """The job in hand, with its losses so far; `work` is None when there is none.

    `waiting` counts the jobs behind it. `compiling` is true while their process compiles a kernel.
    """

    work: Work | None = None
    step: Step | None = None
    losses: FloatArray = field(default_factory=no_points)
    waiting: int = 0
    compiling: bool = False


@dataclass(frozen=True, eq=False)
class LinkState:
    """The latest of a run of the data link, which stands after the run has ended."""

    update: LinkUpdate | None = None
    running: bool = False


class SimulatedUsers(NamedTuple):
    """Simulated users in `rig`. A row of `poses` or `predicted` is a user's x, y and heading."""

    rig: Rig
    poses: FloatArray
    predicted: FloatArray
    r95_m: FloatArray
    mean_error_m: float


@dataclass(frozen=True, eq=False)
class LifiState:
    """The latest slot of proactive precoding: the `number`th, or none yet if that is 0.

    The sum rates are by precoder, and the means are over all slots so far. `reason` says why the
    slot was not scored, or a user not served. On the bench a slot is a frame, with no `users`.
    """

    playing: bool = False
    number: int = 0
    time_s: float = 0.0
    bits_per_s: dict[str, float] = field(default_factory=dict)
    mean_bits_per_s: dict[str, float] = field(default_factory=dict)
    reason: str = ""
    users: SimulatedUsers | None = None
