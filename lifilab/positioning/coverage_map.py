"""The picture of a layout's coverage."""

from typing import TYPE_CHECKING, Any

import numpy as np

from lifilab.errors import InputError
from lifilab.positioning.coverage import MAP_LABELS, Coverage
from lifilab.rig.rig import Rig
from lifilab.support.figures import COLOURS, literal, new_panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_TOP_QUANTILE = 0.98  # A bound soars in a few places, which must not take the whole colour scale.


def plot_coverage(axes: "Axes", coverage: Coverage, name: str = "bound_m", norm: Any = None) -> Any:
    """One of `coverage.maps()`, in the unit that its title gives. Bright is good, and grey is none.

    Give panels that are compared the same matplotlib `norm`. It returns what `colorbar` takes.
    """
    if name not in (maps := coverage.maps()):
        raise InputError(f"there is no map {name!r}; there are {', '.join(maps)}")
    label, scale = MAP_LABELS[name]
    values = np.ma.masked_invalid(scale * maps[name].reshape(coverage.shape))
    x, y = coverage.positions_m[:, :2].T.reshape(2, *coverage.shape)
    colours = "viridis_r" if "bound" in name else "viridis"
    mesh = axes.pcolormesh(x, y, values, cmap=colours, norm=norm, rasterized=True)
    if norm is None and values.count():
        mesh.set_clim(vmax=np.quantile(values.compressed(), _TOP_QUANTILE))
    axes.set(title=label, xlabel="x (m)", ylabel="y (m)", aspect="equal", facecolor="0.85")
    axes.grid(False)
    return mesh


def draw_coverage(rig: Rig, coverage: Coverage) -> "Figure":
    """A `plot_coverage` for each map, with the LEDs as stars."""
    names, (rows, columns) = list(coverage.maps()), coverage.shape
    figure, panels = new_panels(names, aspect=np.clip(0.75 * rows / columns, 0.3, 1.2) + 0.1)
    x, y, _ = rig.layout().positions_m.T
    for axes, name in zip(panels, names, strict=True):
        mesh = plot_coverage(axes, coverage, name)
        bar = figure.colorbar(mesh, axes.inset_axes((1.04, 0, 0.05, 1)), extend="max")
        bar.ax.tick_params(labelsize="x-small")
        axes.scatter(x, y, min(50, 1000 / len(x)), COLOURS[4], marker="*", lw=0, clip_on=False)
        axes.label_outer()
    figure.suptitle(literal(f"{rig.name}, at a height of {coverage.positions_m[0, 2]:g} m"))
    return figure
