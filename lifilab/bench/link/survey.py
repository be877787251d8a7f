"""The link at every point of a campaign, and its map."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lifilab.bench.bench import Bench
from lifilab.bench.link.link_bench import NoLink
from lifilab.bench.link.runs import run_link
from lifilab.errors import InputError
from lifilab.link.prediction import predict_link_bps
from lifilab.link.report import FEC_LIMIT
from lifilab.link.response import TooLittleSignal
from lifilab.storage.recordings.columns import Column
from lifilab.storage.recordings.recording import Recording
from lifilab.support.arrays import FloatArray
from lifilab.support.figures import new_figure
from lifilab.support.outputs import StrPath

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

POINT_COLUMNS = {
    "link_gross_bps": Column(
        "b/s", "DCO-OFDM's rate, loaded for this point; 0 if there is no link"
    ),
    "link_net_bps": Column("b/s", "that rate after training, headers and error correction"),
    "link_ber": Column("", "the bit error ratio at that rate, before error correction"),
}
"""The columns that a campaign's recording gains when it measures the link at each point."""

_RECORDS_A_POINT = 2
_LOWEST_BER_DRAWN = 1e-4


def measure_point(bench: Bench) -> dict[str, float]:
    """The values of `POINT_COLUMNS` where the receiver is. The LEDs are left as they were."""
    values = (0.0, 0.0, math.nan)
    with suppress(NoLink, TooLittleSignal):
        *_, last = run_link(bench, records=_RECORDS_A_POINT)
        if report := last.total:
            values = (report.gross_bps, report.net_bps, report.ber)
    return dict(zip(POINT_COLUMNS, values, strict=True))


@dataclass(frozen=True, eq=False, repr=False)
class LinkMap:
    """The link at each of a campaign's `positions_m`, which are (points, 3).

    The rest are (points,). `predicted_bps` is the gross rate that the rig should give, and
    `gross_bps`, `net_bps` and `ber` were measured, as in `LinkReport`.
    """

    positions_m: FloatArray
    predicted_bps: FloatArray
    gross_bps: FloatArray
    net_bps: FloatArray
    ber: FloatArray

    def __repr__(self) -> str:
        return f"LinkMap({len(self.ber):,} points)"

    def columns(self) -> dict[str, FloatArray]:
        """x, y, z and the other fields by name, each (points,)."""
        values = {name: value for name, value in vars(self).items() if name != "positions_m"}
        return dict(zip("xyz", self.positions_m.T, strict=True)) | values

    def to_pandas(self) -> "DataFrame":
        """A row for each point."""
        from pandas import DataFrame

        return DataFrame(self.columns())


def read_link_map(path: StrPath) -> LinkMap:
    """From the recording of a campaign whose plan has `link = true`."""
    with Recording(path) as recording:
        if not POINT_COLUMNS.keys() <= recording.declared.keys():
            raise InputError(f"{path} has no link measurements: its plan needs link = true")
        columns = recording.columns(["point", "discarded", "truth_m", *POINT_COLUMNS])
        rig = recording.rig
    kept = np.flatnonzero((columns["discarded"] == 0) & np.isfinite(columns["link_gross_bps"]))
    rows = kept[np.unique(columns["point"][kept], return_index=True)[1]]
    if not len(rows):
        raise InputError(f"{path} has no points yet")
    positions_m = columns["truth_m"][rows]
    measured = (columns[name][rows] for name in POINT_COLUMNS)
    return LinkMap(positions_m, predict_link_bps(rig, positions_m), *measured)


def plot_link_map(panels: "tuple[Axes, Axes, Axes]", link_map: LinkMap) -> None:
    """The predicted rate, the measured rate and the BER. Grey is a point with no link."""
    from matplotlib import colormaps, colors

    predicted, measured = link_map.predicted_bps / 1e6, link_map.gross_bps / 1e6
    rates = colors.Normalize(0, max(predicted.max(), measured.max()))
    errors = colors.LogNorm(_LOWEST_BER_DRAWN, FEC_LIMIT**2 / _LOWEST_BER_DRAWN)  # Centred on it.
    maps = (
        ("Predicted rate (Mb/s)", predicted, "viridis", rates),
        ("Measured rate (Mb/s)", measured, "viridis", rates),
        ("BER (red: over 3.8e-3)", link_map.ber.clip(_LOWEST_BER_DRAWN), "coolwarm", errors),
    )
    for axes, (title, values, name, norm) in zip(panels, maps, strict=True):
        palette = colormaps[name].with_extremes(bad="0.4")
        x, y = link_map.positions_m[:, :2].T
        size = min(4000 / len(x), 200)
        dots = axes.scatter(
            x, y, size, values, marker="s", cmap=palette, norm=norm, plotnonfinite=True
        )
        axes.figure.colorbar(dots, ax=axes, shrink=0.7)
        axes.set(title=title, xlabel="x (m)", aspect="equal")
        axes.margins(0.1)
    panels[0].set_ylabel("y (m)")


def draw_link_map(link_map: LinkMap) -> "Figure":
    """`plot_link_map` in a new figure."""
    figure, panels = new_figure(1, 3, sharex=True, sharey=True)
    plot_link_map(panels, link_map)
    return figure
