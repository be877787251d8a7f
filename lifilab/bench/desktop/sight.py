"""Which signals a receiver can be expected to hear. On a large floor, most are too far away."""

import itertools

import numpy as np

from lifilab.bench.measurement import nominal_rss, shares_tones
from lifilab.rig.rig import Rig
from lifilab.support.arrays import BoolArray, FloatArray

_FAINTEST = 0.01  # Of the strongest signal: 40 dB below it, which is a usual frame's whole SNR.
_PLACES_AT_ONCE = 256  # Each takes an array of every LED.


def in_sight(rig: Rig, places_m: FloatArray) -> BoolArray:
    """(places, columns): whether a tone should be heard at (places, 3), by the rig's figures."""
    chunks = np.array_split(places_m, 1 + len(places_m) // _PLACES_AT_ONCE)
    rss = np.concatenate([nominal_rss(rig, chunk) for chunk in chunks])
    return np.tile(~(rss < _FAINTEST * rss.max(axis=1, keepdims=True)), len(rig.channels))


def always_in_sight(rig: Rig) -> BoolArray:
    """(columns,): whether that holds at every corner of the work area.

    Where LEDs share tones, any signal's nearest lamp is far away from some places in between.
    """
    if shares_tones(rig):
        return np.zeros(len(rig.columns), bool)
    corners_m = itertools.product(*np.transpose(rig.room.area_m), [rig.receiver.height_m])
    return np.logical_and.reduce(in_sight(rig, np.array(list(corners_m))))
