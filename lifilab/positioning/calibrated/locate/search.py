"""Finding every pose that could explain a reading, under each hypothesis about what went wrong.

Each row is solved by itself, so a batch can be split anywhere.
"""

from typing import Any

import numpy as np

from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.constants import Hypothesis
from lifilab.positioning.calibrated.locate import newton
from lifilab.positioning.calibrated.locate.newton import DETECTOR, LED, ROOM, SOLUTION, Frames
from lifilab.positioning.calibrated.locate.sites import Sites
from lifilab.positioning.calibrated.model.receiver import Photodiodes, rotations, tilts_of
from lifilab.positioning.calibrated.model.table import LightTable
from lifilab.positioning.calibrated.model.wall_light import WallLight
from lifilab.support.arrays import BoolArray, FloatArray, IntArray

Solutions = Any
"""An array of `newton.SOLUTION`."""


class Search:
    """A table and a receiver, made ready for the compiled kernels."""

    def __init__(
        self, table: LightTable, photodiodes: Photodiodes, walls: WallLight | None, inflation: float
    ) -> None:
        self.table, self.photodiodes, self.sites = table, photodiodes, Sites.of(table)
        grid = table.grid
        self.unknowns = int(grid.spans.sum()) + 3 * (len(photodiodes) > 1)
        # Whether a tilt, as two more unknowns, still leaves a reading to check it by.
        self.sees_tilt = len(table.scales) * len(photodiodes) > grid.spans.sum() + 2
        variances = table.model_variance, table.gain_variance, table.position_variance_m2
        splines = [grid.spline(table.sqrt_rss), *map(grid.positive_spline, variances)]
        splines += [grid.spline(walls.terms_at(grid.nodes_m()))] if walls else []
        self.splines = np.concatenate(splines, axis=3).transpose(3, 2, 0, 1).copy()
        self.sources: FloatArray = np.empty((0,) * 4)
        if table.sources:
            brightest = table.leds_at(grid.nodes_m()).reshape(*grid.shape, -1)
            places = table.leds_m[brightest[:, :, grid.shape[2] // 2]]
            self.sources = places.transpose(2, 0, 1, 3).copy()
        self.leds = np.zeros(len(table.scales), LED)
        self.leds["position"] = table.leds_m[table.leds_at(table.area_m[:1])[0]]
        self.leds["floor"] = self.sites.floors
        self.leds["additive"], self.leds["shot"], self.leds["proportional"] = table.noise
        self.room = _records(
            1,
            ROOM,
            box=grid.box_m,
            area=table.area_m,
            shape=splines[0].shape[:3],
            steps=grid.steps_m,
            margin=table.margin_m,
            spacing=self.sites.spacing,
            tilt_variance=table.tilt_variance + (len(photodiodes) > 1) * const.FREE_TILT_SD**2,
            turn_blur=(len(photodiodes) > 1) / table.reach_m,
            exponent=table.exponent,
            cos_view=np.cos(np.radians(table.fov_deg)),
            inflation=inflation,
            **const.SOLVER._asdict(),
        )[0]
        self.detectors = _records(
            len(photodiodes), DETECTOR, offset=photodiodes.offsets_m, axis=photodiodes.axes
        )
        # The mixture of the detectors that reads most like one along the receiver's normal.
        self.upright = np.linalg.lstsq(photodiodes.axes.T, [0, 0, 1], const.UPRIGHT_RCOND)[0]

    def frames(self, rss: FloatArray, normals: FloatArray, snr_db: FloatArray | None) -> Frames:
        """From (rows, detectors * LEDs) of RSS and SNR, and unit normals (rows, 3)."""
        table, gains = self.table, self.photodiodes.gains
        power = rss.reshape(len(rss), len(gains), -1).mT / table.scales[:, None]
        censored = power <= table.floors[:, None] * (1 + const.FLOOR_TOLERANCE)
        observed = np.where(censored, 0, np.sqrt(power / gains))
        variance = np.zeros(observed.shape)
        if snr_db is not None:
            ratios = 10 ** (-np.maximum(snr_db, 0).reshape(power.mT.shape).mT / 10)
            variance = np.fmax(power / 4 * ratios, 0)
        leds = np.tile(np.arange(power.shape[1]), (len(rss), 1))
        if power.shape[1] > const.STRONGEST:
            weakness = -np.nan_to_num(power).sum(axis=2)
            leds = np.sort(np.argpartition(weakness, const.STRONGEST)[:, : const.STRONGEST])
            rows = np.arange(len(rss))[:, None]
            observed, variance = observed[rows, leds], variance[rows, leds]
        return Frames(leds, *map(np.ascontiguousarray, (observed, variance, tilts_of(normals))))

    def __call__(
        self, rss: FloatArray, normals: FloatArray, snr_db: FloatArray | None
    ) -> Solutions:
        """At least one solution for each row, in no order."""
        frames, rows = self.frames(rss, normals, snr_db), np.arange(len(rss))
        usual = self.refine(self.starts(frames, rows, const.USUAL, const.SITES_TRIED), frames)
        best = usual.take(best_of(usual))
        further, doubtful = [self._mirrored(best, frames)], ~self._is_sound(best)
        if (suspect := doubtful | (best["gain_sd"] > const.WEAK_GAIN_SD)).any():
            further.append(self.starts(frames, rows[suspect], const.RESCALED))
        if doubtful.any():
            some, count = rows[doubtful], frames.leds.shape[1]
            further.append(self.starts(frames, some, const.AGED))
            if len(self.photodiodes) > 1:
                further += [self.starts(frames, some, lean=lean) for lean in const.LEANS_TRIED]
            if count <= const.FEW_LEDS:
                each = np.tile(np.arange(count), len(some))
                further.append(self.starts(frames, np.repeat(some, count), omitted=each))
        found = [usual, *(self.refine(part, frames) for part in further)]
        if len(self.photodiodes) == 1:
            found.append(self._tilted(best, doubtful, frames))
        return _joined(found)

    def _tilted(self, best: Solutions, doubtful: BoolArray, frames: Frames) -> Solutions:
        """For the doubtful rows, and those with so few LEDs that a tilt may leave no misfit."""
        hidden = ~doubtful & self.sees_tilt & (best["lit"] <= const.FEW_LEDS)
        parts = [guesses(best["row"][hidden], const.TILTED, best["state"][hidden])]
        if doubtful.any():
            parts.append(self.starts(frames, best["row"][doubtful], const.TILTED))
        tilted = self.refine(_joined(parts), frames)
        tilted["cost"] += const.VAGUE_TILT_COST * self.is_vaguely_tilted(tilted)
        return tilted

    def fits_closely(self, solutions: Solutions) -> BoolArray:
        """Whether noise explains the misfit of the readings that were not set aside."""
        spare = np.maximum(solutions["lit"] - self.unknowns, 1)
        return solutions["chi2"] < spare + const.OUTLIER_SIGMAS * np.sqrt(2 * spare)

    def _is_sound(self, solutions: Solutions) -> BoolArray:
        """Whether a solution fits so well that no other hypothesis needs a search of its own."""
        clean = solutions["too_dark"] + solutions["too_bright"] == 0
        usual = solutions["prior_chi2"] < const.OUTLIER_SIGMAS**2
        return clean & usual & self.fits_closely(solutions)

    def is_vaguely_tilted(self, solutions: Solutions) -> BoolArray:
        spread2 = np.einsum("nii->n", solutions["covariance"][:, :2, :2])
        vague = (spread2 > (const.SHARP_TILTED_FIX * self.table.reach_m) ** 2) | (
            not self.sees_tilt
        )
        return vague & (solutions["tilt_variance"] > 0)

    def starts(
        self,
        frames: Frames,
        rows: IntArray,
        hypothesis: Hypothesis = const.USUAL,
        count: int = 1,
        omitted: Any = -1,
        lean: tuple[float, float] = (0.0, 0.0),
    ) -> Solutions:
        """Guesses at the best sites for these rows, without an LED and with a further tilt."""
        omitted, tilts = np.broadcast_to(omitted, len(rows)), frames.tilts[rows] + lean
        levels = self._levels(frames.observed[rows])
        levels[np.arange(levels.shape[1]) == omitted[:, None]] = np.nan
        normals, free_gain = rotations(tilts)[..., 2].copy(), hypothesis.gain_variance > 0
        settings = const.SITES
        if self.table.sources:  # Under every hypothesis, each look-alike needs a start of its own.
            count, settings = const.FLOOR_SITES_TRIED, const.FLOOR_SITES
        numbers, log_gains = self.sites.best(
            frames.leds[rows], levels, normals, free_gain, count, settings
        )
        asked, rank = np.nonzero(numbers >= 0)
        state = np.zeros((len(asked), newton.UNKNOWNS))
        state[:, :3] = self.sites.positions[numbers[asked, rank]]
        state[:, newton.GAIN] = log_gains[asked, rank]
        state[:, [newton.TILT_X, newton.TILT_Y]] = tilts[asked]
        solutions = guesses(rows[asked], hypothesis, state, omitted[asked])
        solutions["prior_cost"] += const.TIE_COST * (rank > 0)
        return self._each_heading(solutions)

    def _levels(self, observed: FloatArray) -> FloatArray:
        """(rows, K): what one detector along the receiver's normal would have read."""
        return np.sqrt(np.maximum(np.vecdot(observed**2, self.upright), 0))

    def refine(self, solutions: Solutions, frames: Frames) -> Solutions:
        if len(solutions):
            terms = np.zeros(frames.observed[0].size + newton.UNKNOWNS, newton.TERM)
            work = self.leds.copy(), self.detectors.copy(), terms, np.zeros(1, newton.WORKSPACE)[0]
            newton.refine(solutions, frames, self.splines, self.sources, self.room, *work)
        return solutions

    def _each_heading(self, solutions: Solutions) -> Solutions:
        if len(self.photodiodes) == 1:
            return solutions
        turned = solutions.repeat(const.HEADINGS_TRIED)
        turned["state"][:, newton.HEADING] = np.arange(len(turned)) % const.HEADINGS_TRIED
        turned["state"][:, newton.HEADING] *= 2 * np.pi / const.HEADINGS_TRIED
        return turned

    def _mirrored(self, best: Solutions, frames: Frames) -> Solutions:
        """Where the bright LEDs stand nearly in a row, a guess on the other side of it."""
        leds = np.take_along_axis(self.table.leds_at(best["state"][:, :3]), frames.leds, axis=1)
        places = self.table.leds_m[leds, :2] @ [1, 1j]  # Complex numbers reflect simply.
        weights = np.fmax(self._levels(frames.observed), 0) + const.TINY
        weights /= weights.sum(axis=1, keepdims=True)
        centres = np.vecdot(weights, places)
        offsets2 = (places - centres[:, None]) ** 2
        along, total = np.vecdot(weights, offsets2), np.vecdot(weights, np.abs(offsets2))
        in_a_row = (total - np.abs(along)) / 2 < (const.ROW_WIDTH * self.table.reach_m) ** 2
        state, centres = best["state"][in_a_row], centres[in_a_row]
        offsets = state[:, :2] @ [1, 1j] - centres
        images = centres + np.exp(1j * np.angle(along[in_a_row])) * offsets.conj()
        state[:, :2] = np.column_stack([images.real, images.imag])
        state[:, :3] = np.clip(state[:, :3], *self.table.grid.box_m)
        return guesses(best["row"][in_a_row], const.USUAL, state)


def guesses(
    rows: IntArray, hypothesis: Hypothesis, state: FloatArray, omitted: Any = -1
) -> Solutions:
    """Solutions that are yet to be refined."""
    return _records(
        len(rows), SOLUTION, row=rows, state=state, omitted=omitted, **hypothesis._asdict()
    )


def _records(count: int, dtype: np.dtype[Any], **fields: Any) -> Any:
    records = np.zeros(count, dtype)
    for name, value in fields.items():
        records[name] = value
    return records


def best_of(solutions: Solutions, keys: FloatArray | None = None) -> IntArray:
    """For each row in turn, which of its solutions has the least cost, or the least key."""
    rows = solutions["row"]
    order = np.lexsort((solutions["cost"] if keys is None else keys, rows))
    return order[np.searchsorted(rows[order], np.arange(rows.max() + 1))]


def is_usual(solutions: Solutions) -> BoolArray:
    """Whether a solution supposes that nothing has changed since training."""
    return solutions["gain_variance"] + solutions["tilt_variance"] + solutions["led_variance"] == 0


def _joined(parts: list[Solutions]) -> Solutions:
    """As bytes, since numpy joins records field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(SOLUTION)
