"""The interface that every positioning method shares."""

import copy
import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from lifilab.core.fixes import Fixes
from lifilab.core.model import Model
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.positioning.check import checked, fit_check, unchecked
from lifilab.positioning.inputs import (
    as_readings,
    extent_of,
    screen,
    training_rss,
    whole_positions,
    with_faint_tones,
)
from lifilab.positioning.trained_bench import layout_from_state, layout_state, rss_correction
from lifilab.rig.layout import Layout
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress, Step, silent
from lifilab.support.registry import ESTIMATOR, method_class
from lifilab.support.state import State, with_dataclasses
from lifilab.support.threads import in_threads

if TYPE_CHECKING:
    from lifilab.positioning.calibrated import Calibrated
    from lifilab.rig.rig import Rig

_ROWS_AT_ONCE = 4096  # Bounds the memory that locating takes, and is enough to be worth a thread.
_SKOPS = "<skops>"  # Marks the bytes of a scikit-learn object in a state.


class Estimator(Model):
    """Turns rows of RSS into positions, with scikit-learn's conventions.

    A method fills in `_fit` and `_locate`. Its constructor only stores its arguments. What it
    learns goes in attributes that end in an underscore, and by default a model file keeps those.

    `layout` says what is known of the LEDs. `height_m` is the receiver's z where the data has
    none. After fitting, `names_` are the columns of RSS, `height_m_` is the usual z, `extent_m_`
    (2, 3) is the box around the training points, and `check_` is the `Calibrated` model that
    judges each reading and gives each fix its error bar. `coordinates_` is how many columns
    `predict` gives, and `rss_correction_` (columns,) holds any factors that `for_rig` found.
    """

    kind = ESTIMATOR
    history: ClassVar[int] = 1
    """How many consecutive frames one fix draws on."""
    needs_check: ClassVar[bool] = True
    """False for a method that judges its own readings and knows its own error."""
    fills_gaps: ClassVar[bool] = False
    """Whether it wants an empty cell filled with the RSS that the check expects there."""
    weighs_snr: ClassVar[bool] = False
    """Whether it wants readings flagged as too short or unsteady, to weigh by their `snr_db`."""
    trusted_types: ClassVar[tuple[str, ...]] = ()
    """The full names of classes from outside scikit-learn that a saved regressor may hold."""
    _SHARED: ClassVar[tuple[str, ...]] = ("names_", "height_m_", "extent_m_", "coordinates_")

    names_: tuple[str, ...]
    height_m_: float
    extent_m_: FloatArray
    coordinates_: int
    check_: "Calibrated | None" = None
    rss_correction_: FloatArray | None = None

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
        """X is RSS, (rows, columns), NaN where missing. y is metres, (rows, 2) or (rows, 3).

        A method that can work from a layout alone needs neither.
        """
        names = self.layout.columns if self.layout else None
        self.fit_readings(as_readings(X, names, y, time_s, normals), progress)
        self.coordinates_ = 3 if y is None else np.shape(y)[1]
        return self

    def fit_readings(
        self, readings: Readings, progress: Progress = silent, *, check: "Calibrated | bool" = True
    ) -> Self:
        """Fit to a table or a recording. Flagged readings are left out.

        `check` may be a `Calibrated` already fitted to these readings, which saves fitting one.
        With False there is none, and every `r95` is as wide as the survey.
        """
        self._forget()
        if self.layout:
            readings = with_faint_tones(readings.select(self.layout.columns), self.layout)
        if not len(readings):  # Methods need not tell no rows from no readings.
            readings = Readings(readings.names, np.full((1, len(readings.names)), np.nan))
        survey = replace(readings, rss=training_rss(readings), flags=None)
        self.names_, self.coordinates_ = readings.names, 3
        checking = self.needs_check and check is not False
        try:
            self.height_m_ = self._usual_height(readings.positions_m)
            survey = replace(survey, positions_m=whole_positions(readings, self.height_m_))
            self.extent_m_ = extent_of(survey.positions_m, self.layout, self.height_m_)
            if checking and isinstance(check, bool):
                self.check_ = fit_check(self.layout, self.height_m, self.seed, survey, progress)
            elif checking:
                self.check_ = cast("Calibrated", check)
            self._fit(survey, progress)
        except BaseException:
            self._forget()
            raise
        if checking and not self.check_:
            self.check_ = self._check_with_no_survey()
        if checking and not self.check_:
            logging.getLogger(__name__).warning(
                "calibrated cannot be fitted to this data, so nothing checks the readings of %s, "
                "and its r95 spans the whole area",
                self.method,
            )
        return self

    def locate(
        self, X: ArrayLike, *, time_s: ArrayLike | None = None, normals: ArrayLike | None = None
    ) -> Fixes:
        """A position, an error bar and a status for each row of RSS, (rows, columns)."""
        self.require_fitted()
        return self.locate_readings(as_readings(X, self.names_, None, time_s, normals))

    def locate_readings(self, readings: Readings, progress: Progress = silent) -> Fixes:
        """`locate` for a table or a recording, with columns matched by name."""
        readings, step = self.as_trained(readings), self._rows_at_once()

        def part(start: int) -> Fixes:
            lead = min(start, self.history - 1)
            rows = readings.rows(slice(start - lead, start + step))
            return screen(rows, self._locate_checked, self.weighs_snr).rows(slice(lead, None))

        if len(readings) <= step:
            return part(0)
        parts: list[Fixes] = []
        for fixes in in_threads(part, range(0, len(readings), step)):
            parts.append(fixes)
            progress(Step("Locating", min(len(parts) * step, len(readings)), len(readings)))
        return Fixes.joined(parts)

    def predict(self, X: ArrayLike) -> FloatArray:
        """Positions in the shape of the y that was fitted; NaN where a row was not located."""
        return self.locate(X).position_m[:, : self.coordinates_]

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """R², pooled over coordinates, for X and y as in `fit`.

        A row that is not located counts as the mean position.
        """
        truth = np.asarray(y, float)
        guess, mean = self.predict(X)[:, : truth.shape[1]], truth.mean(axis=0)
        missed = np.sum((np.where(np.isnan(guess), mean, guess) - truth) ** 2)
        return float(1 - missed / np.sum((truth - mean) ** 2))

    @property
    def rig(self) -> "Rig | None":
        """The rig that it was trained under; None if its layout came from none."""
        return self.layout.rig if self.layout else None

    @property
    def light_model(self) -> "Calibrated | None":
        """The physical model of the light: this estimator if it is one, or else its check."""
        return cast("Calibrated", self) if hasattr(self, "to_rig") else self.check_

    def for_rig(self, rig: "Rig") -> Self:
        """A copy for readings taken under `rig`, which need not be the rig that it trained under.

        It corrects for a changed duty, power or receiver gain, and logs a warning that says so.
        It raises `InputError` for what it cannot correct, such as a moved LED or another tone.
        """
        self.require_fitted()
        model = copy.copy(self)
        model.rss_correction_ = rss_correction(self, rig)
        if self.check_:
            model.check_ = copy.copy(self.check_)
            model.check_.rss_correction_ = model.rss_correction_
        return model

    def as_trained(self, readings: Readings) -> Readings:
        """Readings in the model's own columns, with any correction from `for_rig` applied."""
        self.require_fitted()
        if readings.names != self.names_:
            readings = readings.select(self.names_)
        readings = with_faint_tones(readings, self.layout)
        if self.rss_correction_ is None:
            return readings
        return replace(readings, rss=readings.rss * self.rss_correction_)

    def summary(self) -> dict[str, Any]:
        """What training chose or found, for a person to read."""
        return {}

    def require_fitted(self) -> None:
        """Raise `InputError` unless it has been fitted or loaded."""
        if not self.__sklearn_is_fitted__():
            raise InputError(f"this {self.method} estimator is not fitted yet; call fit first")

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments."""
        if unknown := params.keys() - self.get_params().keys():
            raise InputError(f"method {self.method} has no setting {min(unknown)!r}")
        vars(self).update(params)
        return self

    def to_state(self) -> tuple[dict[str, Any], State]:
        settings, state = super().to_state()
        del settings["layout"]
        state |= {name: getattr(self, name) for name in self._SHARED} | layout_state(self.layout)
        state["check_"] = self.check_ and self.check_.to_state()[1]
        return settings, state

    @classmethod
    def from_state(cls, settings: dict[str, Any], state: State) -> Self:
        layout = layout_from_state(state.pop("layout"), state.pop("rig", None))
        model = cls(layout=layout, **settings)
        if "check_" not in state:
            state = model._from_version_1(state)
        elif check := state.pop("check_"):
            model.check_ = method_class(ESTIMATOR, "calibrated").from_state({}, check)
        shared = {name: state.pop(name) for name in cls._SHARED}
        vars(model).update(with_dataclasses(shared, cls))
        model._restore(state)
        return model

    def _from_version_1(self, state: State) -> State:
        """Add what a file of format version 1 lacks: the extent and, where it can be, a check."""
        return state | {"extent_m_": extent_of(None, self.layout, state["height_m_"])}

    def _get_state(self) -> State:
        """By default, the method's own attributes that end in an underscore."""
        inherited = {*self._SHARED, "check_", "rss_correction_"}
        state = {k: v for k, v in vars(self).items() if k.endswith("_") and k not in inherited}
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

    def __repr__(self) -> str:
        fitted = f"{len(self.names_)} columns" if self.__sklearn_is_fitted__() else "not fitted"
        return f"{type(self).__name__}({self.method!r}, {fitted})"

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

    def _check_with_no_survey(self) -> "Calibrated | None":
        """A check from what the fitted method knows of the LEDs, where the data gave none."""
        return None

    def _locate_checked(self, readings: Readings) -> Fixes:
        if not self.needs_check:
            return self._locate(readings)
        if not self.check_:
            return unchecked(self._locate(readings), self.extent_m_)
        return checked(self._locate, self.check_, readings, self.fills_gaps)

    def _rows_at_once(self) -> int:
        return _ROWS_AT_ONCE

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
