"""The `calibrated` method."""

import numpy as np

from lifilab.positioning.calibrated.build import room_grid, tabulate
from lifilab.positioning.calibrated.fit import fit_lamps
from lifilab.positioning.calibrated.points import gather, spread_evenly, unit_normals
from lifilab.positioning.calibrated.spreads import Spreads
from lifilab.positioning.calibrated.start import first_fit
from lifilab.positioning.calibrated.table import LightTable
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.fixes import Fixes
from lifilab.positioning.uncertainty import r95
from lifilab.rig.layout import Layout

class Calibrated(Estimator):
    method = "calibrated"
    table_: LightTable

    def __init__(self, layout=None, height_m=None, seed=0, solve_height=False):
        super().__init__(layout, height_m, seed)
        self.solve_height = solve_height

    def _fit(self, survey, progress):
        n = len(self.names_); nan=np.full(n,np.nan)
        layout = self.layout or Layout(self.names_, np.full((n,3),np.nan), np.full((n,3),np.nan), nan, nan, nan)
        h = self.height_m_
        every = gather(survey)
        points = every.take(spread_evenly(every.positions_m, 100))
        start = first_fit(points, layout, h)
        prior, units = start.lamps(h)
        self.live_ = ~start.dead
        points = points.of_leds(self.live_, units)
        spreads = Spreads.usual(start.free[self.live_], prior.drop_m(h), prior.reach_m(h))
        fit = fit_lamps(points, prior, spreads, start.fov_deg, progress)
        self.fit, self.start = fit, start
        low, high = every.positions_m.min(0), every.positions_m.max(0)
        pad = (high-low)/len(every)
        area = np.array([low-pad, high+pad]); area[:,2]=h
        grid = room_grid(fit.lamps, area, np.array([h,h]))
        self.table_ = tabulate(fit, grid, units, start.fov_deg, area, 0.1*(high-low).max())

    def _locate(self, readings):
        from lifilab.positioning.calibrated.search import VERDICTS, locate_rows
        n = len(readings)
        p, c, v = np.full((n,3),np.nan), np.full((n,3,3),np.nan), np.empty(n, np.int8)
        locate_rows(np.ascontiguousarray(readings.rss[:, self.live_]), np.array(unit_normals(readings)), *self.table_.packed, p, c, v)
        return Fixes(p, c, r95(c), VERDICTS[v])
