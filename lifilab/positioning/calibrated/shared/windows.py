"""Fitting a floor piece by piece, so that the time grows only in step with its size.

The points are cut into tiles. Each tile is fitted exactly, together with the nearest points around
it, which make up its window. A window then answers for the nodes and lamps nearest to its tile.
"""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.fit.optimise import fit_lamps
from lifilab.positioning.calibrated.fit.points import SurveyPoints
from lifilab.positioning.calibrated.fit.tabulate import Extent, table_of
from lifilab.positioning.calibrated.model.grid import Grid
from lifilab.positioning.calibrated.model.hyperparameters import Hyperparameters
from lifilab.positioning.calibrated.model.lamps import GAIN, LEAN
from lifilab.positioning.calibrated.model.table import LightTable, Sources
from lifilab.positioning.calibrated.shared import constants as shared
from lifilab.positioning.calibrated.shared.lamps import SharedLamps
from lifilab.positioning.calibrated.shared.posterior import (
    USUAL_LOG_SDS,
    SharedFit,
    SharedHyperparameters,
)
from lifilab.positioning.calibrated.shared.start import walls_and_gains
from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.progress import silent


class Window(NamedTuple):
    """Numbers of `points`, of which the first `owned` are its tile."""

    points: IntArray
    owned: int


def windows_of(positions_m: FloatArray) -> list[Window]:
    """Windows whose tiles cover the points. The first is the nearest to their middle."""
    everything, places = np.arange(len(positions_m)), positions_m[:, :2]
    if len(places) <= shared.WINDOW_POINTS:
        return [Window(everything, len(places))]
    tiles, middle, windows = _tiles(places, everything), np.median(places, axis=0), []
    for tile in sorted(tiles, key=lambda tile: np.hypot(*places[tile].mean(axis=0) - middle)):
        inside = np.clip(places, places[tile].min(axis=0), places[tile].max(axis=0))
        distances_m = np.linalg.norm(places - inside, axis=1)
        distances_m[tile] = -1
        windows.append(Window(np.argsort(distances_m)[: shared.WINDOW_POINTS], len(tile)))
    return windows


def usual_priors(lamps: SharedLamps, height_m: float) -> SharedHyperparameters:
    usual = Hyperparameters.usual(lamps, height_m, np.zeros(len(lamps.axes), bool))
    log_noise = np.zeros(lamps.signal_of_led.max() + 1)
    usual = replace(usual, log_noise=log_noise)
    return SharedHyperparameters(**vars(usual), floor_log_sds=USUAL_LOG_SDS)


class FloorFit:
    """Windows' fits, which `add` takes one by one, so that only one posterior is held at a time.

    `parameters` and `parameter_variances` are (LEDs, PARAMETERS), and `residuals` (points, signals)
    is how far each reading is above what all the others predict, as a share.
    """

    def __init__(self, grid: Grid, lamps: SharedLamps, points_m: FloatArray) -> None:
        from scipy.spatial import KDTree

        self.grid, self.nodes_m, signals = grid, grid.nodes_m(), lamps.signal_of_led.max() + 1
        self.points_m, tree = points_m, KDTree(points_m[:, :2])
        self._point_by_node = tree.query(self.nodes_m[:, :2])[1]
        self._point_by_led = tree.query(lamps.sites_m[:, :2])[1]
        cells = np.unravel_index(np.arange(len(self.nodes_m)), grid.shape)
        side = shared.BLOCK_NODES // int(np.sqrt(grid.shape[2])) + 1
        self._block_by_node = cells[0] // side * grid.shape[1] + cells[1] // side
        self._moments = [
            np.zeros((len(self.nodes_m), *shape)) for shape in [[signals]] * 2 + [[]] * 2
        ]
        self._brightest = np.zeros((len(self.nodes_m), signals), int)
        self.parameters, self.parameter_variances = np.zeros((2, *lamps.parameters.shape))
        self.residuals = np.full((len(points_m), signals), np.nan)

    def add(self, fit: SharedFit, window: Window) -> None:
        tile, posterior, step = window.points[: window.owned], fit.posterior, fit.newton_step()
        leds = np.isin(self._point_by_led, tile)
        self.parameters[leds] = fit.lamps.parameters[leds]
        self.parameter_variances[leds] = posterior.parameter_variances()[leds]
        bright = posterior.design.sqrt_rss > shared.REPORTED_LIGHT
        self.residuals[tile] = np.where(bright, fit.residuals(), np.nan).T[: window.owned]
        nodes = np.flatnonzero(np.isin(self._point_by_node, tile))
        for block in np.unique(self._block_by_node[nodes]):
            some = nodes[self._block_by_node[nodes] == block]
            design = fit.design(self.nodes_m[some])
            mean, variance, *common = fit.moments(design, step)
            variance += posterior.frame_variance(design) / const.MODEL_VARIANCE_FACTOR
            for column, values in zip(self._moments, (mean, variance, *common), strict=True):
                column[some] = values.T
            self._brightest[some] = design.mixture.brightest.T

    def finish(
        self, first: SharedFit, extent: Extent, scale: float
    ) -> tuple[SharedFit, LightTable]:
        """The first window's fit with every lamp as its own window found it, and the table."""
        self.parameters[:, LEAN] = first.lamps.parameters[0, LEAN]  # There is one receiver.
        fit = replace(first, lamps=replace(first.lamps, parameters=self.parameters))
        scales = np.full(self.residuals.shape[1], scale)
        table = table_of(fit, self.grid, self._moments, extent, scales, fit.lamps.fov_deg)
        return fit, replace(table, sources=Sources(self.grid, self._brightest))


def fit_window(
    points: SurveyPoints,
    lamps: SharedLamps,
    hyper: SharedHyperparameters,
    rounds: int,
    seed: int,
) -> SharedFit:
    """From nominal `lamps`, and from the priors that another window found, or the usual ones."""
    walls, log_gains = walls_and_gains(points, lamps, hyper.drop_m, seed)
    freed = np.zeros_like(hyper.fixed_variance)
    freed[:, GAIN] = log_gains**2
    lamps, hyper = replace(lamps, walls=walls), replace(hyper, fixed_variance=freed)
    fit = fit_lamps(points, lamps, hyper, None, silent, kind=SharedFit, rounds=rounds)
    return cast(SharedFit, fit)


def _tiles(places: FloatArray, rows: IntArray) -> list[IntArray]:
    """Halve the points across their longer side, until few enough are left."""
    if len(rows) <= shared.TILE_POINTS:
        return [rows]
    along = places[rows, np.ptp(places[rows], axis=0).argmax()]
    halves = np.array_split(rows[np.argsort(along)], 2)
    return [tile for half in halves for tile in _tiles(places, half)]
