"""A campaign's plan: where to measure, and how."""

import itertools
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from lifilab.errors import InputError
from lifilab.hardware.lights import require_workable, rig_outputs
from lifilab.hardware.modulator import Output
from lifilab.rig import toml
from lifilab.rig.files import DEFAULT_RIG, built_in_rigs
from lifilab.rig.rig import Rig
from lifilab.rig.section import Line, NonNegative, Positive, Section
from lifilab.support.limits import require_within
from lifilab.support.outputs import StrPath

PLAN_VERSION = 1
_PACKAGE = "lifilab_datasets"
_MOST_SETTINGS = 10_000
_SOURCES = ("tape_grid", "grid", "spacing_m", "at", "file", "random", "path", "suggest")

# The far bounds only keep arithmetic finite. The room and the point limit are checked later.
Count = Annotated[int, Field(ge=1, le=10**12)]
Metres = Annotated[float, Field(ge=-1e6, le=1e6)]
Spacing = Annotated[float, Field(ge=1e-6)]
Places = Annotated[
    tuple[Annotated[tuple[Metres, ...], Field(min_length=2, max_length=3)], ...],
    Field(min_length=1),
]


class Points(Section):
    """Where to measure, in metres. docs/campaigns.md explains every key.

    Give exactly one of `tape_grid`, `grid`, `spacing_m`, `at`, `file`, `random`, `path` and
    `suggest`. A `grid` reaches the area's edges. A `tape_grid` keeps clear of the walls, at places
    that a tape measure finds.
    """

    tape_grid: Count | tuple[Count, Count] | None = None
    grid: Count | tuple[Count, Count] | None = None
    spacing_m: Spacing | None = None
    at: Places | None = None
    file: Path | None = None
    random: Count | None = None
    path: Places | None = None
    suggest: Annotated[int, Field(ge=1, le=200)] | None = None

    area_m: tuple[tuple[Metres, Metres], tuple[Metres, Metres]] | None = None
    step_m: Spacing | None = None
    model: Path | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(getattr(self, source) is not None for source in _SOURCES) != 1:
            raise ValueError(f"give exactly one of {', '.join(_SOURCES)}")
        for key, partner in (("path", "step_m"), ("suggest", "model")):
            if (getattr(self, key) is None) != (getattr(self, partner) is None):
                raise ValueError(f"{key} and {partner} go together")
        if self.path and len({len(corner) for corner in self.path}) > 1:
            raise ValueError("give z for every corner of the path, or for none")
        if self.area_m and not (self.tape_grid or self.grid or self.spacing_m or self.random):
            raise ValueError("area_m goes only with tape_grid, grid, spacing_m or random")
        if self.area_m and any(low > high for low, high in zip(*self.area_m, strict=True)):
            raise ValueError("area_m must be [[low x, low y], [high x, high y]]")
        return self


class Sweep(Section):
    """Values to step through at every point, for one LED or, without `led`, all wired ones."""

    led: Line | None = None
    tone_hz: tuple[Positive, ...] = ()
    duty: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = ()
    on: tuple[bool, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.tone_hz or self.duty or self.on):
            raise ValueError("give a list of tone_hz, duty or on")
        return self


class Plan(Section):
    """A campaign: its `points`, and what to do at each. docs/campaigns.md explains every key."""

    version: int = PLAN_VERSION
    rig: str = DEFAULT_RIG
    mover: Literal["auto", "simulator", "person", "stage"] = "auto"
    points: Points
    heights_m: tuple[float, ...] = ()
    then_suggest: Annotated[int, Field(ge=0, le=1000)] = 0
    repeats: Count = 1
    readings: Annotated[int, Field(ge=1, le=10_000)] = 5
    retakes: Annotated[int, Field(ge=0, le=100)] = 2
    settle_s: Annotated[NonNegative, Field(le=86_400)] = 0.5
    sweep: tuple[Sweep, ...] = ()
    waveforms: Literal["decimated", "raw", "none"] = "decimated"
    link: bool = False
    seed: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.then_suggest and self.sweep:
            raise ValueError("then_suggest cannot go with a sweep: one calibration has one setting")
        return self


DEFAULT_GRID = (4, 5)
DEFAULT_PLAN = Plan(points=Points(tape_grid=DEFAULT_GRID))
"""The survey to make where no plan is given."""


def load_plan(source: StrPath | Plan) -> Plan:
    """The plan in a file, or the built-in one of that name. Paths in a file are relative to it."""
    if isinstance(source, Plan):
        return source
    plan = toml.parse(Plan, toml.read_text(source, _PACKAGE, "plan"), str(source), PLAN_VERSION)
    folder = Path(source).parent
    files = {"file": plan.points.file, "model": plan.points.model}
    points = plan.points.model_copy(update={key: folder / at for key, at in files.items() if at})
    rig = plan.rig if plan.rig in built_in_rigs() else str(folder / plan.rig)
    return plan.model_copy(update={"points": points, "rig": rig})


def plan_settings(plan: Plan, rig: Rig) -> list[dict[str, Output]]:
    """The LEDs' outputs for every combination of the swept values; the last changes fastest."""
    axes = [
        (_swept_leds(sweep, rig), key, values)
        for sweep in plan.sweep
        for key in ("tone_hz", "duty", "on")
        if (values := getattr(sweep, key))
    ]
    for (led, key), count in Counter((led, key) for leds, key, _ in axes for led in leds).items():
        if count > 1:
            raise InputError(f"sweep: the {key} of LED {led} is swept more than once")
    require_within(math.prod(len(values) for *_, values in axes), _MOST_SETTINGS, "LED settings")
    settings = []
    for combination in itertools.product(*(values for *_, values in axes)):
        outputs = rig_outputs(rig)
        for (leds, key, _), value in zip(axes, combination, strict=True):
            outputs |= {led: replace(outputs[led], **{key: value}) for led in leds}
        try:
            require_workable(rig, outputs)
        except InputError as error:
            raise InputError(f"sweep: {error}") from error
        settings.append(outputs)
    return settings


def _swept_leds(sweep: Sweep, rig: Rig) -> list[str]:
    wired = rig.wiring()
    leds = [led for led in wired if sweep.led is None or led.casefold() == sweep.led.casefold()]
    if not leds:
        wanted = f"LED {sweep.led} is not" if sweep.led else "no LED is"
        raise InputError(f"sweep: {wanted} on a modulator; those are {', '.join(wired) or 'none'}")
    return leds
