"""What a recording keeps of its plan, and where an interrupted campaign had got to."""

import hashlib
import os
import tomllib
from collections.abc import Iterator
from typing import Any

import numpy as np
import tomli_w

from lifilab.bench.campaigns.checks import Campaign
from lifilab.bench.measurement import faults_of
from lifilab.errors import InputError
from lifilab.rig.rig import Rig
from lifilab.storage.recordings.recording import Recording

_DIFFERENCES_SHOWN = 4
# Where things are found may change: a port is often renumbered after a crash.
_WHEREABOUTS = {
    "plan": {"rig", "file", "model"},
    "rig": {"port", "address", "visa_library", "timeout_s"},
}


def plan_text(campaign: Campaign) -> str:
    """The plan with every value spelled out, and a fingerprint of the positions that it gave."""
    micrometres = np.rint(campaign.positions_m * 1e6).astype("<i8").tobytes()
    values = campaign.plan.model_dump(exclude_none=True)
    for table, key in ((values, "rig"), (values["points"], "file"), (values["points"], "model")):
        if key in table:  # A folder's name need not be valid UTF-8.
            table[key] = os.fsencode(table[key]).decode(errors="backslashreplace")
    values |= {"mover": campaign.mover, "positions": hashlib.sha256(micrometres).hexdigest()[:16]}
    return tomli_w.dumps(values)


def require_unchanged(recording: Recording, campaign: Campaign) -> None:
    """Refuse to resume a recording under another plan or rig, and name what differs."""
    try:
        stored = tomllib.loads(recording.plan)
    except tomllib.TOMLDecodeError:
        stored = {}
    if "positions" not in stored:
        raise InputError(f"cannot resume {recording.path}: it was not made by a campaign")
    stored.setdefault("link", False)  # Release 0.1.0 had no such key.
    planned = tomllib.loads(plan_text(campaign))
    moved = stored.pop("positions") != planned.pop("positions")
    differences = [
        *_differences("plan", "", stored, planned),
        *_differences("rig", "", _rig_values(recording.rig), _rig_values(campaign.rig)),
    ]
    if moved and not differences:
        points = campaign.plan.points
        differences = [f"the positions from {points.file or points.model or 'the plan'} differ"]
    if differences:
        shown = "; ".join(differences[:_DIFFERENCES_SHOWN])
        raise InputError(f"cannot resume {recording.path}: {shown}")


def recorded_points(recording: Recording) -> dict[int, bool]:
    """Each point that has readings, and whether any of them has a fault."""
    columns = recording.columns(["point", "discarded", "flags", "duty"])
    kept = columns["discarded"] == 0
    flagged = faults_of(recording.rig, columns["flags"], columns["duty"]).any(axis=1)
    clean = dict.fromkeys(np.unique(columns["point"][kept]).tolist(), False)
    return clean | dict.fromkeys(np.unique(columns["point"][kept & flagged]).tolist(), True)


def _rig_values(rig: Rig) -> dict[str, Any]:
    return rig.model_dump(mode="json", by_alias=True) | {"simulated": rig.simulated}


def _differences(what: str, key: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            if name not in _WHEREABOUTS[what]:
                yield from _differences(what, f"{key}.{name}", old.get(name), new.get(name))
    elif old == new:
        return
    elif not (_is_nested(old) and _is_nested(new)):
        yield f"the {what}'s {key[1:]} was {_short(old)} and is now {_short(new)}"
    elif len(old) != len(new):
        yield f"the {what}'s {key[1:]} had {len(old)} entries and now has {len(new)}"
    else:
        for number, pair in enumerate(zip(old, new, strict=True), 1):
            yield from _differences(what, f"{key}[{number}]", *pair)


def _is_nested(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict | list) for item in value)


def _short(value: Any) -> str:
    return "not set" if value is None else f"{value!r:.60}"
