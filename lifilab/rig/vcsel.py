"""The lasers of a room whose access points are VCSEL arrays."""

from lifilab.rig.section import Positive, Section


class Vcsel(Section):
    wavelength_m: Positive = 850e-9
