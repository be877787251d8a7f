"""The bench that a model was trained under, as its file keeps it."""

from lifilab.rig.layout import Detectors, Layout
from lifilab.support.state import State

_LAYOUT_KEYS = (
    "names", "positions_m", "axes", "orders", "gains", "tones_hz", "calibrated", "area_m",
    "height_m", "fov_deg", "signals", "detectors",
)  # fmt: skip


def layout_state(layout: Layout | None) -> State:
    """The entries "layout" and "rig" of a model's state. The rig is TOML."""
    from lifilab.rig.files import dump_rig

    if layout is None:
        return {"layout": None, "rig": None}
    rig = layout.rig and dump_rig(layout.rig)
    return {"layout": {key: getattr(layout, key) for key in _LAYOUT_KEYS}, "rig": rig}


def layout_from_state(layout: State | None, rig_toml: str | None) -> Layout | None:
    """The inverse of `layout_state`."""
    from lifilab.rig.files import parse_rig

    if layout is None:
        return None
    detectors = layout.get("detectors") and Detectors(**layout["detectors"])
    rig = parse_rig(rig_toml) if rig_toml else None
    return Layout(**layout | {"detectors": detectors, "rig": rig})
