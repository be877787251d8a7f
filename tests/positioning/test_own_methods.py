"""Methods that users add: by a class in a script, or by an entry point."""

import json
import os

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks.bench_estimators import room, survey
from lifilab import load_model, make_estimator, save_model, write_table
from lifilab.errors import InputError
from lifilab.positioning import Learned, SklearnMethod
from lifilab.storage import regressors
from lifilab.storage.model_file import read_model_file, write_model_file

RSS, PLACES = survey(room(4), 20)
PLUG_IN = """
import numpy as np
from lifilab.positioning import Learned

class Linear(Learned):
    method = "linear"

    def _learn(self, features, targets, progress):
        self.weights_ = np.linalg.lstsq(features, targets)[0]

    def _regress(self, features):
        return features @ self.weights_
"""


def softened(features):
    return np.tanh(features / 3)


class Forest(Learned):
    def _learn(self, features, targets, progress):
        self.forest_ = RandomForestRegressor(5, random_state=0).fit(features, targets)

    def _regress(self, features):
        return self.forest_.predict(features)


class Piped(SklearnMethod):
    def regressor(self):
        return make_pipeline(FunctionTransformer(softened), Ridge(1e-3))


@pytest.mark.parametrize("method", ["forest", "piped"])
def test_a_class_in_a_script_is_saved_and_loaded(method, tmp_path):
    model = make_estimator(method).fit(RSS, PLACES)
    save_model(model, tmp_path / "m.h5")
    np.testing.assert_array_equal(load_model(tmp_path / "m.h5").predict(RSS), model.predict(RSS))


def test_a_file_cannot_bring_a_function_that_the_method_does_not_use(tmp_path):
    save_model(
        Piped().fit(
            RSS,
            PLACES,
        ),
        tmp_path / "m.h5",
    )
    stored, other = read_model_file(tmp_path / "m.h5"), FunctionTransformer(os.getcwd)
    stored.state["regressor_"]["<skops>"] = regressors.pack(other, regressors.types_in(other))
    write_model_file(tmp_path / "other.h5", stored)
    with pytest.raises(InputError, match="getcwd, which is not part of scikit-learn"):
        load_model(tmp_path / "other.h5")


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    class Impostor(Forest):
        method = "knn"

    with pytest.raises(InputError, match="a name of its own"):
        save_model(Impostor().fit(RSS, PLACES), tmp_path / "m.h5")
    model = Forest().fit(RSS, PLACES)
    model.handle_ = object()
    with pytest.raises(InputError, match="cannot save handle_"):
        save_model(model, tmp_path / "m.h5")
    assert not list(tmp_path.iterdir())


def test_an_entry_point_adds_a_method_to_the_commands(cli, tmp_path, monkeypatch):
    (tmp_path / "lab_linear.py").write_text(PLUG_IN)
    (info := tmp_path / "lab_linear-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lab-linear\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[lifilab.estimators]\nline = lab_linear:Linear\nbroken = lab_linear:np\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    write_table(
        "s.csv", dict(zip(("x", "y", *room(4).names), np.hstack([PLACES, RSS]).T, strict=True))
    )
    assert cli("train", "s.csv", "--method", "line", "-o", "m.h5").returncode == 0
    assert cli("locate", "s.csv", "--model", "m.h5", "-o", "fixes.csv").returncode == 0
    scored = json.loads(cli("evaluate", "s.csv", "--method", "line", "--json").stdout)
    assert (scored["method"], load_model("m.h5").method) == ("line", "line")
    refusal = cli("train", "s.csv", "--method", "broken", "-o", "b.h5").stderr
    assert "is not an Estimator subclass" in refusal


def test_a_method_that_answers_nan_has_not_located_the_row():
    class Lost(Forest):
        def _regress(self, features):
            return np.full((len(features), 2), np.nan)

    assert set(Lost().fit(RSS, PLACES).locate(RSS).status) == {"no-fit"}
