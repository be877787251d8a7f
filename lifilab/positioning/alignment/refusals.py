"""When a join is not to be trusted."""

import numpy as np

from lifilab.errors import InputError
from lifilab.positioning.alignment.fit import LEVER, OFFSET, SHIFT, TURN, Fit, rough_fit
from lifilab.positioning.alignment.lamps import LampModel
from lifilab.positioning.alignment.starts import free_directions
from lifilab.positioning.alignment.streams import Streams
from lifilab.support.arrays import FloatArray

_MOST_UNEXPLAINED = 0.6  # Beyond this, the track is not the light's.
_RIVAL_FACTOR = 1.5  # Another join that leaves less than this times the variance is as good.
_RIVAL_EVIDENCE = 0.8  # So is one with this share of the evidence, if the LEDs are unknown.
_DISTINCT_S, _DISTINCT_M = 1.0, 0.5  # Joins that differ by less are the same one.
_OTHER_FRAME_FACTOR = 3  # Freeing the frame gains less than this on flawed lamps alone.
# Standard deviations past which the motion does not determine a quantity.
_MOST_SD = {"clock offset": 0.25, "rotation": np.radians(15), "shift": 0.5, "lever arm": 0.15}
_ADVICE = {
    "clock offset": "start, stop and turn a few times",
    "rotation": "cover an area, not a line",
    "shift": "pass under several LEDs",
    "lever arm": "turn and tilt the body as it moves",
}


def clear_best(fits: list[Fit], streams: Streams, lamps: LampModel | None, frame: bool) -> Fit:
    """The fit with the most evidence, if it explains the light and no other does as well."""
    best = max(fits, key=lambda fit: fit.evidence, default=None)
    if best is None or best.unexplained > _MOST_UNEXPLAINED:
        other_frame = lamps is not None and not frame
        advice = "; if its frame is not the LEDs', have the frame found too" if other_frame else ""
        raise InputError(
            "the log's motion does not match the light at any clock offset. Check that it is of "
            f"this run and this body, and in metres{advice}",
            setting="frame" if other_frame else None,
        )
    for fit in fits:
        as_close = fit.unexplained < _RIVAL_FACTOR * best.unexplained
        # A map alone can fit any short stretch, so a looser but longer match is a rival too.
        as_likely = lamps is None and fit.evidence > _RIVAL_EVIDENCE * best.evidence
        if not (as_close or as_likely) or fit.shared_s < best.shared_s / 2:
            continue
        if abs(fit.join.offset_s - best.join.offset_s) > max(_DISTINCT_S, 2 * streams.step_s):
            first, second = (f.join.offset_s + streams.origins_s for f in (best, fit))
            leds = "" if lamps else "give the LEDs, "
            raise InputError(
                f"the motion does not determine the clock offset: {first:.1f} s and {second:.1f} s "
                f"fit alike. Vary the path and the speed, {leds}or say how far apart the clocks "
                "can be",
                setting="within",
            )
        if _apart_m(fit, best, streams) > _DISTINCT_M:
            raise undetermined("rotation")
    return best


def require_same_frame(best: Fit, streams: Streams, lamps: LampModel) -> None:
    """Refuse a log that fits far better once it may be turned and shifted."""
    moved = rough_fit(streams, lamps, best.join, free_directions(streams, lamps, frame=True))
    apart_m = _apart_m(moved, best, streams)
    if apart_m > _DISTINCT_M and _OTHER_FRAME_FACTOR * moved.unexplained < best.unexplained:
        raise InputError(
            f"the light fits the log far better {apart_m:.1f} m from where it is, so its frame is "
            "not the LEDs'; have the frame found too",
            setting="frame",
        )


def require_determined(covariance: FloatArray, frame: bool) -> None:
    """Refuse a join in which any quantity is too uncertain."""
    deviations = np.sqrt(np.diag(covariance))
    parts: dict[str, slice | int] = {"lever arm": LEVER, "clock offset": OFFSET}
    for name, part in (({"rotation": TURN, "shift": SHIFT} if frame else {}) | parts).items():
        if not np.max(deviations[part]) <= _MOST_SD[name]:
            raise undetermined(name)


def undetermined(name: str) -> InputError:
    """The refusal for a quantity that the motion does not determine, with advice."""
    return InputError(f"the motion does not determine the {name}; {_ADVICE[name]}")


def _apart_m(one: Fit, other: Fit, streams: Streams) -> float:
    """The mean horizontal distance between the tracks that two fits give."""
    track = streams.track.at(streams.shared_times(other.join.offset_s))
    apart_m = one.join.poses(track)[0] - other.join.poses(track)[0]
    return float(np.linalg.norm(apart_m[:, :2], axis=1).mean())
