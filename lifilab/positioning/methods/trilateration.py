"""Trilateration: eqs. 1 to 8 of the MMBP paper."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lifilab.core.fixes import Fixes, Status
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.optics.lambertian import UP, link_geometry
from lifilab.positioning.check import fit_check
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.inputs import MIN_LEDS, all_ok, as_readings, make_fixes
from lifilab.positioning.points import reading_floors
from lifilab.rig.layout import Layout
from lifilab.support.arrays import BoolArray, FloatArray, IntArray
from lifilab.support.progress import Progress
from lifilab.support.state import State

if TYPE_CHECKING:
    from lifilab.positioning.calibrated import Calibrated

STRONGEST = 4  # The LEDs that a fix uses, as in the paper.
_DOWN = (0.0, 0.0, -1.0)
_ORDERS_TRIED = np.geomspace(0.25, 32, 57)
_ROWS_FOR_FIT = 2000  # More would hardly move a median gain.
_IN_LINE = 1e-3  # LEDs whose scatter has a smaller determinant over its trace squared are a row.
_DEAD_SHARE = 0.05  # Of the median gain.
# The most that log(RSS) may differ from what a fix implies. The survey sets it within these.
_MISFIT_LIMITS = (0.5, 1.5)
_STATE_KEYS = ("leds_m_", "gains_", "orders_", "live_", "floor_", "bounds_m_", "misfit_limit_")


class Trilateration(Estimator):
    """RSS to distances, then the least-squares crossing of the four strongest LEDs' circles.

    LEDs face down and the receiver faces up, at a known height. Gains come from the training
    points where there are any and `fit_gains` is set, and otherwise from the layout.
    """

    method = "trilateration"
    state_version = 2

    def __init__(
        self,
        layout: Layout | None = None,
        height_m: float | None = None,
        seed: int = 0,
        fit_gains: bool = True,
    ) -> None:
        super().__init__(layout, height_m, seed)
        self.fit_gains = fit_gains

    def summary(self) -> dict[str, Any]:
        return {"gains": self.gains_.tolist(), "orders": self.orders_.tolist()}

    def _get_state(self) -> State:
        return {key: getattr(self, key) for key in _STATE_KEYS}

    def _set_state(self, state: State) -> None:
        vars(self).update({key: state[key] for key in _STATE_KEYS})

    def _migrate(self, state: State, version: int) -> State:
        """Version 1 had one floor for all LEDs."""
        return state | {"floor_": np.full(len(self.names_), state["floor_"])}

    def _from_version_1(self, state: State) -> State:
        self._set_state(state)
        self.height_m_ = state["height_m_"]
        self.check_ = self._check_with_no_survey()
        return super()._from_version_1(state)

    def _check_with_no_survey(self) -> "Calibrated | None":
        """One that takes this method's gains and orders as measured."""
        assert self.layout is not None
        stated = replace(self.layout, gains=self.gains_, orders=self.orders_, calibrated=True)
        return fit_check(stated, self.height_m_, self.seed, as_readings(None, stated.columns))

    def _fit(self, survey: Readings, progress: Progress) -> None:
        layout = self._usable_layout()
        self.leds_m_, self.gains_ = layout.positions_m, layout.gains
        self.orders_ = np.where(np.isnan(layout.orders), 1.0, layout.orders)
        self.floor_ = reading_floors(survey.rss)
        self.misfit_limit_ = _MISFIT_LIMITS[0]
        survey = survey.rows(slice(None, None, len(survey) // _ROWS_FOR_FIT + 1))
        assert survey.positions_m is not None
        surveyed = self.fit_gains and not np.isnan(survey.positions_m).all()
        self.live_ = np.ones(len(layout), bool)
        if surveyed:
            self._fit_gains(survey.rss, survey.positions_m, layout)
            self._find_dead(layout)
        if np.isnan(self.gains_).any():
            raise InputError(
                "trilateration needs each LED's gain: give lit training points with x and y, "
                "a rig, or a gain column in the LED table"
            )
        self.bounds_m_ = self._bounds(layout, survey.positions_m)
        if surveyed:
            misfit = np.abs(np.nan_to_num(self._solve(self._of_live(survey.rss))[1])).max(axis=0)
            self.misfit_limit_ = float(np.clip(3 * np.quantile(misfit, 0.8), *_MISFIT_LIMITS))
            if not self._locate(survey).located.any():
                raise InputError(
                    "trilateration can locate none of the training points; check their readings, "
                    "and that they and the LEDs have the same origin and unit"
                )

    def _usable_layout(self) -> Layout:
        layout = self.layout
        if layout is None:
            raise InputError("trilateration needs the LEDs' positions: give a rig or an LED table")
        if len(layout.columns) != len(layout) or layout.shares_tones:
            raise InputError("trilateration needs one detector, and a tone for each LED")
        if (unplaced := np.isnan(layout.positions_m).any(axis=1)).any():
            name = layout.names[unplaced.argmax()]
            raise InputError(f"trilateration needs the LEDs' positions, and {name} lacks x, y or z")
        offsets = layout.positions_m[:, :2] - layout.positions_m[:, :2].mean(axis=0)
        if np.linalg.matrix_rank(offsets, tol=1e-3) < 2:
            raise InputError("trilateration needs at least 3 LEDs that are not in one line")
        if self.height_m_ >= layout.positions_m[:, 2].min():
            raise InputError(f"a receiver at {self.height_m_:g} m is not below every LED")
        return layout

    def _bounds(self, layout: Layout, positions_m: FloatArray) -> FloatArray:
        """Where a fix is believed. Readings that are all too dark cross far from the LEDs."""
        area = layout.positions_m[:, :2] if layout.area_m is None else layout.area_m
        known = np.vstack([layout.positions_m[:, :2], area, positions_m[:, :2]])
        margin = (layout.positions_m[:, 2].mean() - self.height_m_) / 2
        return np.array([np.nanmin(known, axis=0) - margin, np.nanmax(known, axis=0) + margin])

    def _fit_gains(self, rss: FloatArray, positions_m: FloatArray, layout: Layout) -> None:
        """Median gains. Where the layout has no orders, the shared one that fits best."""
        used = (rss > self.floor_) & (self.leds_m_[:, 2] > positions_m[:, 2:])
        strong = used & ((-np.nan_to_num(rss)).argsort(axis=1).argsort(axis=1) < STRONGEST)
        rows, leds = np.nonzero(strong)
        if not len(rows):
            return
        emission, incidence, distance2 = link_geometry(
            self.leds_m_[leds], _DOWN, positions_m[rows], UP
        )
        intensity, log_cosine = np.log(rss[rows, leds] * distance2 / incidence), np.log(emission)
        tried = _ORDERS_TRIED if np.isnan(layout.orders).any() else np.ones(1)
        orders = np.where(np.isnan(layout.orders), tried[:, None], layout.orders)
        samples = intensity - orders[:, leds] * log_cosine
        log_gains = np.repeat(np.median(samples, axis=1, keepdims=True), len(layout), axis=1)
        for led in np.unique(leds):
            log_gains[:, led] = np.median(samples[:, leds == led], axis=1)
        # The small penalty settles on order 1 when the points cannot tell orders apart.
        misfit = np.abs(samples - log_gains[:, leds]).mean(axis=1) + 1e-6 * np.log(tried) ** 2
        self.orders_, self.gains_ = orders[misfit.argmin()], np.exp(log_gains[misfit.argmin()])

    def _find_dead(self, layout: Layout) -> None:
        """A gain fitted to a dead LED's noise would turn that noise into distances."""
        strength = self.gains_ / (1 if np.isnan(layout.gains).any() else layout.gains)
        self.live_ = ~(strength < _DEAD_SHARE * np.median(strength))
        if dead := ", ".join(np.array(layout.names)[~self.live_]):
            logging.getLogger(__name__).warning("LED %s gives almost no light: left out", dead)

    def _of_live(self, rss: FloatArray) -> FloatArray:
        return np.where(self.live_, rss, np.nan)

    def _locate(self, readings: Readings) -> Fixes:
        rss = self._of_live(readings.rss)
        position, misfit, in_line = self._solve(rss)
        status = all_ok(len(position))
        for along, low, high in zip(position.T[:2], *self.bounds_m_, strict=True):
            status[(along < low) | (along > high)] = Status.NO_FIT.value
        status[~(misfit.min(axis=0) >= -self.misfit_limit_)] = Status.BLOCKED.value
        status[misfit.max(axis=0) > self.misfit_limit_] = Status.NO_FIT.value
        if in_line.any():
            lit = (rss > self.floor_).sum(axis=1)
            status[in_line] = Status.AMBIGUOUS.value
            status[lit < MIN_LEDS] = Status.TOO_FEW_LEDS.value
            status[(lit == 0) & (rss >= 0).any(axis=1)] = Status.BLOCKED.value
        return make_fixes(position, status)

    def _solve(self, rss: FloatArray) -> tuple[FloatArray, FloatArray, BoolArray]:
        """Positions; log(RSS / what the position implies), (4, rows); and which are unsolvable."""
        leds, power = _strongest(rss)
        lit = power > self.floor_[leds]
        drop = self.leds_m_[:, 2] - self.height_m_
        scale = self.gains_ * drop ** (self.orders_ + 1)  # C times P_t, eq. 6.
        exponent = 2 / (self.orders_[leds] + 3)
        distance2 = (scale[leds] / np.where(lit, power, 1)) ** exponent  # Eq. 5.
        x, y, drop2 = self.leds_m_[leds, 0], self.leds_m_[leds, 1], drop[leds] ** 2
        with np.errstate(all="ignore"):
            east, north, in_line = _cross_circles(x, y, distance2 - drop2, lit)
            implied2 = (east - x) ** 2 + (north - y) ** 2 + drop2
            misfit = lit * np.log(implied2 / distance2) / exponent
        position = np.empty((len(rss), 3))
        position[:, 0], position[:, 1], position[:, 2] = east, north, self.height_m_
        if rss.shape[1] > STRONGEST and len(again := np.flatnonzero(in_line & lit.all(axis=0))):
            # Four in a row cannot tell its two sides apart: the weakest gives way to the next.
            fewer = rss[again]
            fewer[np.arange(len(again)), leds[power[:, again].argmin(axis=0), again]] = np.nan
            position[again], misfit[:, again], in_line[again] = self._solve(fewer)
        return position, misfit, in_line


def _strongest(rss: FloatArray) -> tuple[IntArray, FloatArray]:
    """The LEDs to use and their RSS, LEDs first, because numpy is slow along a short last axis."""
    if rss.shape[1] <= STRONGEST:
        return np.arange(rss.shape[1])[:, None], np.ascontiguousarray(rss.T)
    leds = np.argpartition(-rss, STRONGEST - 1, axis=1)[:, :STRONGEST].T.copy()
    return leds, rss[np.arange(len(rss)), leds]


def _cross_circles(
    x: FloatArray, y: FloatArray, radius2: FloatArray, used: BoolArray
) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Eq. 8, made linear by taking the mean equation from each."""
    count = used.sum(axis=0)
    centre_x, centre_y = (x * used).sum(axis=0) / count, (y * used).sum(axis=0) / count
    dx, dy = (x - centre_x) * used, (y - centre_y) * used
    dx2, dy2 = dx * dx, dy * dy
    half = (dx2 + dy2 - radius2) / 2
    xx, yy, xy = dx2.sum(axis=0), dy2.sum(axis=0), (dx * dy).sum(axis=0)
    along_x, along_y = (dx * half).sum(axis=0), (dy * half).sum(axis=0)
    determinant = xx * yy - xy * xy
    return (
        centre_x + (yy * along_x - xy * along_y) / determinant,
        centre_y + (xx * along_y - xy * along_x) / determinant,
        ~(determinant > _IN_LINE * (xx + yy) ** 2),
    )
