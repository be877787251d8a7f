"""The one registry of methods: lifilab's own, those of plug-ins, and classes defined by a script.

A method is imported only when it is asked for, so listing the names loads no heavy library.
"""

from contextlib import suppress
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from lifilab.errors import InputError

NEEDS_TORCH = "needs PyTorch, which is not installed: pip install torch"
ESTIMATORS = "lifilab.estimators"
ESTIMATOR, POSE_PREDICTOR, STATE_PREDICTOR = "estimator", "pose predictor", "state predictor"
"""The kinds of model. Each kind has its own names, and the first of them is its default."""

_BUILT_IN = {
    ESTIMATOR: {
        "calibrated": "lifilab.positioning.calibrated:Calibrated",
        "trilateration": "lifilab.positioning.methods.trilateration:Trilateration",
        "mmbp": "lifilab.positioning.methods.mmbp:MMBP",
        "lstm": "lifilab.positioning.methods.lstm.estimator:LSTM",
        "knn": "lifilab.positioning.methods.baselines:KNN",
        "gp": "lifilab.positioning.methods.baselines:GP",
    },
    POSE_PREDICTOR: {
        "best": "lifilab.mobility.pose.best:BestPredictor",
        "lstm": "lifilab.mobility.pose.baselines:LstmPredictor",
        "cnn": "lifilab.mobility.pose.baselines:CnnPredictor",
    },
    STATE_PREDICTOR: {
        "rwp": "lifilab.mobility.state_predictors:RandomWaypoint",
        "gm": "lifilab.mobility.state_predictors:GaussMarkov",
        "gm-lstm": "lifilab.mobility.hybrid:GmLstm",
        "constant-velocity": "lifilab.mobility.state_predictors:ConstantVelocity",
        "lstm": "lifilab.mobility.hybrid:LstmAlone",
    },
}
_defined: dict[tuple[str, str], type] = {}


def method_names(kind: str = ESTIMATOR) -> list[str]:
    """The methods that every command knows: lifilab's own, then those of installed plug-ins."""
    return [*_BUILT_IN[kind], *sorted(_plug_ins(kind).keys() - _BUILT_IN[kind].keys())]


def register(kind: str, name: str, model_class: type) -> None:
    """Let this process make and load a class that no entry point lists."""
    _defined[kind, name.casefold()] = model_class


def method_class(kind: str, name: str) -> Any:
    """The class of a method. A name only ever selects code that is installed or imported."""
    key = name.casefold()
    if key in _BUILT_IN[kind]:
        return _load(kind, EntryPoint(key, _BUILT_IN[kind][key], kind))
    if key in (plug_ins := _plug_ins(kind)):
        return _load(kind, plug_ins[key])
    if (kind, key) not in _defined:
        # A plug-in's class may have a `method` that differs from the name of its entry point.
        for entry in plug_ins.values():
            with suppress(InputError):
                _load(kind, entry)
    if (kind, key) not in _defined:
        raise InputError(
            f"there is no method {name!r}; choose from {', '.join(method_names(kind))}, or install "
            "the package or import the class that defines it"
        )
    return _defined[kind, key]


def _plug_ins(kind: str) -> dict[str, EntryPoint]:
    entries = entry_points(group=ESTIMATORS) if kind == ESTIMATOR else ()
    return {entry.name.casefold(): entry for entry in entries}


def _load(kind: str, entry: EntryPoint) -> Any:
    try:
        found = entry.load()
    except Exception as error:  # Importing another package can raise anything.
        if isinstance(error, ModuleNotFoundError) and error.name == "torch":
            raise InputError(f"the {kind} {entry.name} {NEEDS_TORCH}") from error
        raise InputError(f"cannot load method {entry.name!r} ({entry.value}): {error}") from error
    if not isinstance(found, type) or getattr(found, "kind", None) != kind:
        raise InputError(f"method {entry.name!r} ({entry.value}) is not an Estimator subclass")
    return found
