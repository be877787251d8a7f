"""The state predictors by name, and their model files."""

from lifilab.errors import InputError
from lifilab.mobility.hybrid import GmLstm, LstmAlone
from lifilab.mobility.state_predictors import (
    ConstantVelocity,
    GaussMarkov,
    RandomWaypoint,
    StatePredictor,
)
from lifilab.storage.model_file import read_model_file, write_model_file
from lifilab.support.outputs import StrPath

PREDICTORS: dict[str, type[StatePredictor]] = {
    kind.method: kind for kind in (RandomWaypoint, GaussMarkov, GmLstm, ConstantVelocity, LstmAlone)
}
_PREFIX = "mobility-"  # The positioning and the pose networks are named lstm too.


def save_predictor(predictor: StatePredictor, path: StrPath, overwrite: bool = False) -> None:
    predictor.require_fitted()
    settings = {name: value for name, value in vars(predictor).items() if name != "arrays_"}
    write_model_file(path, _PREFIX + predictor.method, settings, predictor.arrays_, overwrite)


def load_predictor(path: StrPath) -> StatePredictor:
    method, settings, arrays = read_model_file(path)
    kinds = {_PREFIX + name: kind for name, kind in PREDICTORS.items()}
    if method not in kinds:
        raise InputError(f"{path} holds a {method} model, not a mobility predictor")
    predictor = kinds[method](**settings)
    predictor.arrays_ = arrays
    return predictor
