"""The picture of a layout's coverage."""

from typing import TYPE_CHECKING

import numpy as np

from lifilab.positioning.coverage import Coverage
from lifilab.rig.rig import Rig
from lifilab.support.figures import COLOURS, literal, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_coverage(rig: Rig, coverage: Coverage) -> "Figure":
    """Bright is good in every panel. Grey marks where there is no signal, or no bound."""
    maps = [
        ("Illuminance (lx)", coverage.illuminance_lx, "viridis"),
        ("SNR of the third strongest LED (dB)", coverage.snr_db, "viridis"),
        ("Cramér-Rao bound (cm RMS)", 100 * coverage.bound_m, "viridis_r"),
    ]
    if coverage.facing_bound_deg is not None:
        maps.append(("Bound on the facing (deg RMS)", coverage.facing_bound_deg, "viridis_r"))
    size = (4.7 * len(maps), 4.4)
    figure, panels = new_figure(1, len(maps), figsize=size, sharex=True, sharey=True)
    x, y = coverage.positions_m[:, :2].T.reshape(2, *coverage.shape)
    leds = rig.layout().positions_m
    for panel, (title, values, colours) in zip(panels, maps, strict=True):
        known = np.ma.masked_invalid(values.reshape(coverage.shape))
        top = np.quantile(known.compressed(), 0.98) if known.count() else None
        mesh = panel.pcolormesh(x, y, known, cmap=colours, vmax=top, shading="nearest")
        figure.colorbar(mesh, ax=panel, extend="max")
        panel.plot(*leds[:, :2].T, "*", color=COLOURS[1], mec="k", markersize=12, clip_on=False)
        panel.set(title=title, xlabel="x (m)", aspect="equal", facecolor="0.85")
        panel.grid(False)
    panels[0].set_ylabel("y (m)")
    figure.suptitle(literal(f"{rig.name}, at a height of {coverage.positions_m[0, 2]:g} m"))
    return figure
