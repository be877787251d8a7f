"""The pose predictors by name, and from their files."""

from lifilab.errors import InputError
from lifilab.mobility.pose.baselines import CnnPredictor, LstmPredictor
from lifilab.mobility.pose.best import BestPredictor
from lifilab.mobility.pose.predictor import FILE_PREFIX, PosePredictor
from lifilab.mobility.sequences import Scenario, parse_scenario
from lifilab.nn.training import load_weights
from lifilab.storage.model_file import read_model_file
from lifilab.support.outputs import StrPath

PREDICTORS: dict[str, type[PosePredictor]] = {
    "lstm": LstmPredictor,
    "cnn": CnnPredictor,
    "best": BestPredictor,
}


def make_predictor(method: str, scenario: Scenario, seed: int = 0) -> PosePredictor:
    if method not in PREDICTORS:
        raise InputError(f"no pose predictor is named {method!r}; try {', '.join(PREDICTORS)}")
    return PREDICTORS[method](scenario, seed)


def load_predictor(path: StrPath) -> PosePredictor:
    method, settings, arrays = read_model_file(path)
    if not method.startswith(FILE_PREFIX):
        raise InputError(f"{path} is a {method} model, not a pose predictor")
    scenario = parse_scenario(str(arrays["rig"]), settings["scenario"], str(path))
    predictor = make_predictor(method.removeprefix(FILE_PREFIX), scenario, settings["seed"])
    load_weights(predictor.network, arrays)
    predictor.losses, predictor.snr_range = settings["losses"], tuple(settings["snr_range"])
    return predictor
