"""The data link of a LiFi room."""

from lifilab.rig.section import Positive, Section


class Link(Section):
    bandwidth_hz: Positive = 10e6
    noise_a2_per_hz: Positive = 1e-21
