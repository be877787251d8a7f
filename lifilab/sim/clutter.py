"""What stands in a simulated room: furniture, inner walls, glossy panels and people."""

import numpy as np

from lifilab.optics.body import miss_distance_m
from lifilab.rig.rig import Rig
from lifilab.rig.simulation import GlossyPanel, Obstacle
from lifilab.sim.random_field import RandomField
from lifilab.support.arrays import FloatArray

_PENUMBRA_M = 0.1  # A lamp is not a point, so a shadow's edge is soft.
_THINNEST_M = 1e-3  # An obstacle given with no thickness still blocks.
_GLOSS_BLUR_M = 0.3  # A glossy panel is not a perfect mirror, so its glint fades at the edges.
_BODY_RADIUS_M = 0.2
_BODY_HEIGHT_M = 1.75
_ARMS_LENGTH_M = 0.55  # People step round the receiver.
_STROLL_M_PER_S = 0.5  # Their RMS speed along each of x and y.


def transmission(obstacle: Obstacle, points_m: FloatArray, sources_m: FloatArray) -> FloatArray:
    """(points, sources): the share of each line of sight that passes an opaque box."""
    low = np.array(obstacle.low_m)
    size = np.maximum(obstacle.high_m - low, _THINNEST_M)
    path = sources_m - points_m[:, None]
    path[path == 0] = 1e-12
    near, far = ((face - points_m[:, None]) / path for face in (low, low + size))
    enters = np.maximum(np.minimum(near, far).max(axis=2), 0)
    leaves = np.minimum(np.maximum(near, far).min(axis=2), 1)
    chord_m = (leaves - enters) * np.linalg.norm(path, axis=2)
    return np.clip(1 - chord_m / min(_PENUMBRA_M, size.min() / 2), 0, 1)


def mirrored(
    panel: GlossyPanel, points_m: FloatArray, normals: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The images of (poses, 3) positions and normals in a panel's plane."""
    across = np.equal(panel.low_m, panel.high_m)
    return (
        np.where(across, 2 * np.array(panel.low_m) - points_m, points_m),
        np.where(across, -normals, normals),
    )


def glint(panel: GlossyPanel, images_m: FloatArray, sources_m: FloatArray) -> FloatArray:
    """(poses, sources): the share of the light towards a pose's image that the panel returns."""
    across = np.equal(panel.low_m, panel.high_m)
    axis = across.argmax()
    path = sources_m - images_m[:, None]
    along = (panel.low_m[axis] - images_m[:, None, axis]) / (path[..., axis] + 1e-12)
    spot_m = images_m[:, None] + along[..., None] * path
    inside_m = np.minimum(spot_m - panel.low_m, panel.high_m - spot_m)[..., ~across]
    on_panel = np.clip(0.5 + inside_m / _GLOSS_BLUR_M, 0, 1).prod(axis=2)
    return panel.reflectance * on_panel * ((along >= 0) & (along <= 1))


class People:
    """`simulation.people` upright bodies, who stroll about the room."""

    def __init__(self, rig: Rig, random: np.random.Generator) -> None:
        self._count = rig.simulation.people
        self._low_m, self._size_m = np.array(rig.room.origin_m), np.array(rig.room.size_m)
        crossing_s = self._size_m[:2].max() / _STROLL_M_PER_S
        self._paths = RandomField(2 * self._count, 1, crossing_s, random)

    def places_m(self, time_s: FloatArray) -> FloatArray:
        """(times, people, 2): where each one stands."""
        strolled = self._paths(time_s[:, None, None]).reshape(len(time_s), self._count, 2)
        # Folding at the walls spreads them evenly over the floor.
        return self._low_m[:2] + self._size_m[:2] * np.abs((strolled + 0.5) % 2 - 1)

    def transmission(
        self, points_m: FloatArray, sources_m: FloatArray, time_s: FloatArray
    ) -> FloatArray:
        """(points, sources): the share of each line of sight that passes them, at each time."""
        passed = np.ones((len(points_m), len(sources_m)))
        for body_m in self.places_m(time_s).swapaxes(0, 1):
            away_m = body_m - points_m[:, :2]
            distance_m = np.linalg.norm(away_m, axis=1, keepdims=True) + 1e-12
            aside_m = points_m[:, :2] + away_m * np.maximum(_ARMS_LENGTH_M / distance_m, 1)
            top_m = self._low_m[2] + _BODY_HEIGHT_M
            miss_m = miss_distance_m(points_m[:, None], sources_m, aside_m[:, None], top_m)
            passed *= np.clip(0.5 + (miss_m - _BODY_RADIUS_M) / _PENUMBRA_M, 0, 1)
        return passed
