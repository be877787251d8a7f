"""A toolkit for visible light positioning and LiFi testbeds."""

__version__ = "0.1.0"
