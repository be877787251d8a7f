"""What a session tells its window. The newest value of each type replaces the one before."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lifilab.core.frame import Frame
from lifilab.errors import LifilabError
from lifilab.rig.rig import Rig
from lifilab.rig.section import Vector
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Step

Publish = Callable[[object], None]
Curve = tuple[FloatArray, FloatArray]
LIFI_RIG = "lifi-room"
SCOPE = "Scope"
STAGE = "Stage"
_ANGLES = np.linspace(0, 2 * np.pi, 33)
CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def nowhere() -> FloatArray:
    return np.empty((0, 3))


def explain(error: Exception) -> str:
    """One line for the user. A fault of lifilab's own also leaves its traceback on the terminal."""
    if isinstance(error, LifilabError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    traceback.print_exception(error)
    return f"unexpected {type(error).__name__}: {error}"


@dataclass(frozen=True)
class News:
    text: str


@dataclass(frozen=True)
class Problem:
    text: str


@dataclass(frozen=True)
class Busy:
    """What keeps the session from answering; empty once it is free again."""

    text: str = ""


@dataclass(frozen=True)
class Used:
    """The files opened or written of late, oldest first, each with its kind."""

    files: tuple[tuple[str, Path], ...]


@dataclass(frozen=True)
class BenchState:
    """`source` is the rig's file or built-in name, and `text` its TOML, perhaps `edited`."""

    rig: Rig
    source: str
    text: str
    edited: bool = False
    connected: bool = False
    off: frozenset[str] = frozenset()
    recording: Path | None = None
    last_recording: Path | None = None

    @property
    def addresses(self) -> dict[str, str]:
        boards = {f"Modulator {board.name}": board.port for board in self.rig.modulators}
        stage = {STAGE: self.rig.stage.port} if self.rig.stage else {}
        return {SCOPE: self.rig.scope.address, **boards, **stage}


@dataclass(frozen=True)
class ReceiverState:
    """What the simulated receiver has been told to do."""

    speed_m_per_s: float = 0.0
    tilt_deg: float = 0.0
    blocked: tuple[str, ...] = ()


@dataclass(frozen=True)
class Addresses:
    scopes: list[str]
    ports: list[str]


@dataclass(frozen=True)
class Diagnosis:
    lines: list[str]


@dataclass(frozen=True)
class Tracking:
    smooth: bool = False
    ahead_s: float | None = None


@dataclass(frozen=True, eq=False)
class Track:
    """One model's answers. The trail ends at the latest, which is NaN if `status` says why."""

    label: str
    status: str
    trail_m: FloatArray = field(default_factory=nowhere)
    ellipse_m: FloatArray = field(default_factory=nowhere)
    ahead_m: FloatArray | None = None
    r95_m: float = np.nan
    error_m: float = np.nan
    mean_error_m: float = np.nan


@dataclass(frozen=True, eq=False)
class Picture:
    """One frame, ready to draw: volts against seconds, and dBV against hertz."""

    names: tuple[str, ...]
    frame: Frame
    waveform: Curve
    spectrum: Curve
    tracks: list[Track]
    truth_trail_m: FloatArray


@dataclass(frozen=True, eq=False)
class LiveState:
    """`asked_at` is when the scope was asked for the frame, on the monotonic clock."""

    picture: Picture
    frame_rate_hz: float
    asked_at: float
    recorded: int


@dataclass(frozen=True, eq=False)
class ReplayState:
    summary: str
    rig: Rig
    frames: int
    duration_s: float
    elapsed_s: float
    playing: bool
    picture: Picture


@dataclass(frozen=True)
class SurveyPoint:
    """`snr_db` is the weakest LED's, and `flags` are those of all the readings together."""

    number: int
    position_m: Vector
    snr_db: float
    flags: int


@dataclass(frozen=True, eq=False)
class SurveyState:
    """`pending_m` is what is left of the plan, the next point first."""

    path: Path | None = None
    points: tuple[SurveyPoint, ...] = ()
    plan: str = ""
    pending_m: FloatArray = field(default_factory=nowhere)
    can_undo: bool = False
    running: bool = False


@dataclass(frozen=True, eq=False)
class CalibrationCard:
    """A calibration's report. `errors_m` is how far the other points put each of `points_m`."""

    summary: str
    header: tuple[str, ...]
    rows: list[list[str]]
    warnings: list[str]
    leds_m: FloatArray
    points_m: FloatArray
    errors_m: FloatArray
    suggested_m: FloatArray


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Errors at points that the fit did not see, and their cumulative distribution."""

    mean_m: float
    median_m: float
    p95_m: float
    max_m: float
    not_located: float
    cdf: Curve


@dataclass(frozen=True, eq=False)
class ModelCard:
    """`style` numbers the model's colour and marker. `losses` has rows of (iteration, loss)."""

    label: str
    method: str
    path: Path
    about: str
    style: int = 0
    shown: bool = True
    losses: FloatArray = field(default_factory=nowhere)
    held_out: HeldOut | None = None
    calibration: CalibrationCard | None = None


@dataclass(frozen=True)
class ModelsState:
    cards: tuple[ModelCard, ...] = ()


@dataclass(frozen=True, eq=False)
class JobState:
    """The job in hand, with its losses so far; `title` is empty when there is none."""

    title: str = ""
    step: Step | None = None
    losses: FloatArray = field(default_factory=nowhere)
    waiting: int = 0


@dataclass(frozen=True, eq=False)
class LifiState:
    """`trails_m` is (slots, users, 2). A row of `poses` or `predicted` is x, y and heading.

    `rates` has each series' sum rate at `time_s`, and `mean_rates` its mean since the start.
    """

    rig: Rig
    playing: bool
    trails_m: FloatArray
    poses: FloatArray
    predicted: FloatArray
    r95_m: FloatArray
    mean_error_m: float
    time_s: FloatArray
    rates: dict[str, FloatArray]
    mean_rates: dict[str, float]
