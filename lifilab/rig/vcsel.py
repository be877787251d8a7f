"""The lasers of a room whose access points are VCSEL arrays."""

from typing import Annotated

from pydantic import Field

from lifilab.rig.section import NonNegative, Positive, Section


class Vcsel(Section):
    """Each [[led]] is then an AP: a square fan of beams that share its power and its signal.

    `beam_pitch_deg` is the angle between neighbouring beams, near the AP's axis. `waist_m` is the
    1/e² radius after any optics. The load and the noise figure are the receiver's.
    """

    wavelength_m: Positive = 850e-9
    waist_m: Positive = 2e-6
    beams_per_side: Annotated[int, Field(ge=1, le=32)] = 4
    beam_pitch_deg: Annotated[float, Field(gt=0, lt=90)] = 8.9
    rin_db_per_hz: Annotated[float, Field(le=0)] = -155.0
    bandwidth_hz: Positive = 1e9
    load_ohm: Positive = 50.0
    noise_figure_db: Annotated[NonNegative, Field(le=100)] = 5.0
    temperature_k: Positive = 300.0
