"""The interface that every positioning method shares."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lifilab.core.fixes import Fixes
from lifilab.core.model import Model
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.positioning.inputs import as_readings, screen, training_rss
from lifilab.positioning.trained_bench import layout_from_state, layout_state
from lifilab.rig.layout import Layout
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress, Step, silent
from lifilab.support.registry import ESTIMATOR
from lifilab.support.state import State, with_dataclasses
from lifilab.support.threads import in_threads

if TYPE_CHECKING:
    from lifilab.rig.rig import Rig

_CELLS_AT_ONCE = 1 << 16
_SKOPS = "<skops>"


class Estimator(Model):
    """RSS to position, with scikit-learn's conventions.

    A method fills in `_fit` and `_locate`. Its constructor only stores its arguments. What it
    learns goes in attributes that end in an underscore, and those are what a model file keeps.
    """

    kind = ESTIMATOR
    needs_check: ClassVar[bool] = True
    weighs_snr: ClassVar[bool] = False
    """Whether it wants readings flagged as too short or unsteady, to weigh by their `snr_db`."""
    trusted_types: ClassVar[tuple[str, ...]] = ()
    """The full names of classes from outside scikit-learn that a saved regressor may hold."""
    history: ClassVar[int] = 1
    """How many consecutive frames one fix draws on."""

    _SHARED: ClassVar[tuple[str, ...]] = ("names_", "height_m_", "coordinates_")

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
        names = self.layout.columns if self.layout else None
        self.fit_readings(as_readings(X, names, y, time_s, normals), progress)
        self.coordinates_ = 3 if y is None else np.shape(y)[1]
        return self

    def fit_readings(self, readings: Readings, progress: Progress = silent) -> Self:
        """Fit to a table or a recording. Flagged readings are left out."""
        self._forget()
        if self.layout:
            readings = readings.select(self.layout.columns)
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

    @property
    def rig(self) -> "Rig | None":
        """The rig that it was trained under; None if its layout came from none."""
        return self.layout.rig if self.layout else None

    def summary(self) -> dict[str, Any]:
        """What training chose or found, for a person to read."""
        return {}

    def require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise InputError(f"this {self.method} estimator is not fitted yet; call fit first")

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise InputError(f"method {self.method} has no setting {min(unknown)!r}")
        vars(self).update(params)
        return self

    def to_state(self) -> tuple[dict[str, Any], State]:
        settings, state = super().to_state()
        del settings["layout"]
        shared = {name: getattr(self, name) for name in self._SHARED}
        return settings, state | shared | layout_state(self.layout)

    @classmethod
    def from_state(cls, settings: dict[str, Any], state: State) -> Self:
        model = cls(
            layout=layout_from_state(state.pop("layout"), state.pop("rig", None)), **settings
        )
        vars(model).update({name: state.pop(name) for name in cls._SHARED})
        model._restore(state)
        return model

    def _get_state(self) -> State:
        """By default, the method's own attributes that end in an underscore."""
        names = [name for name in vars(self) if name.endswith("_") and name not in self._SHARED]
        state = {name: getattr(self, name) for name in names}
        for name, value in state.items():
            if hasattr(value, "get_params"):
                from lifilab.storage.regressors import pack

                state[name] = {_SKOPS: pack(value, self._trusted_types())}
        return state

    def _set_state(self, state: State) -> None:
        for name, value in with_dataclasses(state, type(self)).items():
            if isinstance(value, dict) and _SKOPS in value:
                from lifilab.storage.regressors import unpack

                value = unpack(value[_SKOPS], self._trusted_types())
            if name.endswith("_"):
                vars(self)[name] = value

    def _trusted_types(self) -> tuple[str, ...]:
        return self.trusted_types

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
            yield screen(readings, self._locate, self.weighs_snr)
            return

        def part(start: int) -> Fixes:
            lead = min(start, self.history - 1)
            fixes = screen(
                readings.rows(slice(start - lead, start + step)), self._locate, self.weighs_snr
            )
            return fixes.rows(slice(lead, None))

        starts = range(0, total, step)
        for start, fixes in zip(starts, in_threads(part, starts), strict=True):
            yield fixes
            progress(Step("Locating", min(start + step, total), total))
