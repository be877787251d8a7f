"""The interface that every positioning method shares."""

import inspect
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lifilab.core.fixes import Fixes
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.positioning.inputs import as_readings, screen, training_rss
from lifilab.rig.layout import Layout
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress, Step, silent
from lifilab.support.threads import in_threads

_CELLS_AT_ONCE = 1 << 16


class Estimator:
    """RSS to position, with scikit-learn's conventions.

    A method fills in `_fit` and `_locate`. Its constructor only stores its arguments. What it
    learns goes in attributes that end in an underscore, and those are what a model file keeps.
    """

    method: ClassVar[str]
    history: ClassVar[int] = 1
    """How many consecutive frames one fix draws on."""

    names_: tuple[str, ...]
    height_m_: float
    coordinates_: int

    def __init__(
        self, layout: Layout | None = None, height_m: float | None = None, seed: int = 0
    ) -> None:
        self.layout = layout
        self.height_m = height_m
        self.seed = seed

    def _fit(self, survey: Readings, progress: Progress) -> None:
        """Learn from RSS that is NaN or at least 0. A position is whole, or all NaN if unknown."""
        raise NotImplementedError

    def _locate(self, readings: Readings) -> Fixes:
        """One fix a row. RSS is NaN or at least 0, and a row may be all NaN."""
        raise NotImplementedError

    def fit(
        self,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        *,
        time_s: ArrayLike | None = None,
        normals: ArrayLike | None = None,
        progress: Progress = silent,
    ) -> Self:
        """X is RSS, (rows, LEDs), NaN where missing. y is metres, (rows, 2) or (rows, 3).

        A method that can work from a layout alone needs neither.
        """
        names = self.layout.names if self.layout else None
        self.fit_readings(as_readings(X, names, y, time_s, normals), progress)
        self.coordinates_ = 3 if y is None else np.shape(y)[1]
        return self

    def fit_readings(self, readings: Readings, progress: Progress = silent) -> Self:
        """Fit to a table or a recording. Flagged readings are left out."""
        self._forget()
        if self.layout:
            readings = readings.select(self.layout.names)
        if not len(readings):  # Methods need not tell no rows from no readings.
            readings = Readings(readings.names, np.full((1, len(readings.names)), np.nan))
        survey = replace(readings, rss=training_rss(readings), flags=None)
        self.names_, self.coordinates_ = readings.names, 3
        try:
            self.height_m_ = self._usual_height(readings.positions_m)
            self._fit(replace(survey, positions_m=self._whole_positions(readings)), progress)
        except BaseException:
            self._forget()
            raise
        return self

    def locate(
        self, X: ArrayLike, *, time_s: ArrayLike | None = None, normals: ArrayLike | None = None
    ) -> Fixes:
        """A position and a status for each row of RSS."""
        self.require_fitted()
        return self.locate_readings(as_readings(X, self.names_, None, time_s, normals))

    def locate_readings(self, readings: Readings, progress: Progress = silent) -> Fixes:
        """`locate` for a table or a recording, with LEDs matched by name."""
        self.require_fitted()
        parts = list(self._locate_in_parts(readings, progress))
        return parts[0] if len(parts) == 1 else Fixes.joined(parts)

    def predict(self, X: ArrayLike) -> FloatArray:
        """Positions in the shape of the y that was fitted; NaN where a row was not located."""
        self.require_fitted()
        parts = self._locate_in_parts(as_readings(X, self.names_), silent)
        return np.concatenate([part.position_m[:, : self.coordinates_] for part in parts])

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """R², pooled over coordinates. A row that is not located counts as the mean position."""
        truth = np.asarray(y, float)
        guess, mean = self.predict(X)[:, : truth.shape[1]], truth.mean(axis=0)
        missed = np.sum((np.where(np.isnan(guess), mean, guess) - truth) ** 2)
        return float(1 - missed / np.sum((truth - mean) ** 2))

    def summary(self) -> dict[str, Any]:
        """What training chose or found, for a person to read."""
        return {}

    def require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise InputError(f"this {self.method} estimator is not fitted yet; call fit first")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise InputError(f"method {self.method} has no setting {min(unknown)!r}")
        vars(self).update(params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "names_")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="regressor",
            target_tags=TargetTags(required=True, multi_output=True, single_output=False),
            regressor_tags=RegressorTags(),
            input_tags=InputTags(allow_nan=True),
        )

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def _usual_height(self, positions_m: FloatArray | None) -> float:
        if self.height_m is not None:
            if not np.isfinite(self.height_m):
                raise InputError(f"the receiver's height cannot be {self.height_m}")
            return float(self.height_m)
        if positions_m is not None and (known := np.isfinite(positions_m[:, 2])).any():
            return float(np.median(positions_m[known, 2]))
        return float(self.layout.height_m or 0.0) if self.layout else 0.0

    def _whole_positions(self, readings: Readings) -> FloatArray:
        if readings.positions_m is None:
            return np.full((len(readings), 3), np.nan)
        positions = readings.positions_m.astype(float)
        positions[np.isnan(positions[:, 2]), 2] = self.height_m_
        positions[~np.isfinite(positions).all(axis=1)] = np.nan
        return positions

    def _rows_at_once(self) -> int:
        """Few enough for the processor's cache, and enough to be worth a thread."""
        return max(_CELLS_AT_ONCE // len(self.names_), 4096)

    def _locate_in_parts(self, readings: Readings, progress: Progress) -> Iterator[Fixes]:
        """Each part is located with the history that it needs."""
        if readings.names != self.names_:
            readings = readings.select(self.names_)
        total, step = len(readings), self._rows_at_once()
        if total <= step:
            yield screen(readings, self._locate)
            return

        def part(start: int) -> Fixes:
            lead = min(start, self.history - 1)
            fixes = screen(readings.rows(slice(start - lead, start + step)), self._locate)
            return fixes.rows(slice(lead, None))

        starts = range(0, total, step)
        for start, fixes in zip(starts, in_threads(part, starts), strict=True):
            yield fixes
            progress(Step("Locating", min(start + step, total), total))
