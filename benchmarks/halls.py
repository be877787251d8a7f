"""Simulated halls, whose lamps share a few tones."""

import numpy as np

from lifilab import load_rig
from lifilab.positioning.tone_plan import assign_tones

SPACING_M, CEILING_M, HEIGHT_M = 2.5, 2.9, 0.8


def hall(columns, rows, tones=16, planned=True, **simulation):
    """A lattice of lamps with `lab-room`'s flaws, but none of its furniture or people.

    Unless `planned`, the tones repeat in squares, so that every place has its doubles.
    """
    side = round(tones**0.5)
    leds = [
        {
            "name": f"L{number + 1}",
            "position_m": (SPACING_M * (i + 0.5), SPACING_M * (j + 0.5), CEILING_M),
            "signal": f"T{i % side * side + j % side + 1}",
        }
        for number, (i, j) in enumerate(np.ndindex(columns, rows))
    ]
    size = SPACING_M * np.array([columns, rows])
    room = {"size_m": (*size, CEILING_M + 0.1), "work_area_m": ((1, 1), tuple(size - 1))}
    rig = load_rig("lab-room").with_changes(
        name="hall",
        leds=leds,
        modulators=[],
        room=room | {"walls": [0] * 4, "floor": 0, "ceiling": 0},
        scope={"record_s": 0.05},
        clock_tolerance=0.001,
        simulation={"people": 0, "obstacles": [], "glossy_panels": [], "clock_error": 0.0005}
        | simulation,
    )
    return assign_tones(rig, tones) if planned else rig


def random_places(rig, count, seed):
    """(count, 3), over the work area."""
    places = np.random.default_rng(seed).uniform(*rig.room.area_m, (count, 2))
    return np.column_stack([places, np.full(count, rig.receiver.height_m)])
