"""The models that a session has trained or loaded."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from lifilab.bench.desktop import training
from lifilab.bench.desktop.jobs import LOSSES_KEPT, Job, Jobs
from lifilab.bench.desktop.loader import Loader
from lifilab.bench.desktop.state import (
    HeldOut,
    ModelCard,
    ModelsState,
    Task,
    Work,
)
from lifilab.bench.desktop.training import LoadedModel, Recipe
from lifilab.bench.desktop.workspace import Workspace
from lifilab.errors import InputError
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.estimator import Estimator
from lifilab.rig.files import save_rig
from lifilab.storage import write_table
from lifilab.storage.models import save_model
from lifilab.support.arrays import FloatArray


class Models:
    """The list of models. Each is labelled with its method or its file's name.

    A new model replaces one of the same label. `on_change` is called when `shown` changes.
    Training writes each model to the data folder, so no way of ending the session can lose one.
    """

    def __init__(
        self, workspace: Workspace, jobs: Jobs, loader: Loader, on_change: Callable[[], None]
    ) -> None:
        self._workspace = workspace
        self._jobs = jobs
        self._loader = loader
        self._on_change = on_change
        self._cards: dict[str, ModelCard] = {}
        self._models: dict[str, Estimator] = {}

    @property
    def shown(self) -> dict[str, Estimator]:
        """The ticked models, by label."""
        return {label: self._models[label] for label, card in self._cards.items() if card.shown}

    def train(self, recipe: Recipe, source: str) -> None:
        """Queue a fit. Cross-validation waits for all fits, so that models can be used sooner."""
        path = self._workspace.new_path(f"model-{recipe.method}")
        card = ModelCard(recipe.method, "", path, source, len(recipe.data.readings))

        def finish(_: None) -> None:
            self._workspace.note_saved(path, "model")
            self._load(card, recipe)

        run = partial(training.fit, recipe, path)
        self._jobs.submit(Job(Work(Task.TRAIN, card.label), run, finish))

    def load(self, path: Path) -> None:
        """Add the model in a file, once it has been read."""
        self._load(ModelCard(path.name, "", path), None)

    def save(self, label: str, path: Path) -> None:
        """Write a copy of a model."""
        save_model(self._models[label], path, overwrite=True)
        self._workspace.note_saved(path, "model")

    def remove(self, label: str) -> None:
        """Take a model off the list. Its file stays."""
        self._cards.pop(label, None)
        self._models.pop(label, None)
        self._changed()

    def show(self, label: str, shown: bool) -> None:
        """Tick or untick a model."""
        self._cards[label] = replace(self._cards[label], shown=shown)
        self._changed()

    def hide_all(self) -> None:
        """Untick every model."""
        self._cards = {label: replace(card, shown=False) for label, card in self._cards.items()}
        self._changed()

    def suggestions(self, label: str | None = None) -> FloatArray:
        """Where that calibration, or else the first, would learn most from another point."""
        for card in self._cards.values():
            if card.calibration and label in (None, card.label):
                return card.calibration.suggested_m
        raise InputError(
            "suggestions come from a calibrated model: record ten points, and train one"
        )

    def export_rig(self, label: str, path: Path) -> None:
        """Write a rig file with a calibration's fitted LEDs."""
        model = self._calibrated(label)
        save_rig(model.to_rig(model.rig), path, overwrite=True)
        self._workspace.note_saved(path, "rig")

    def export_report(self, label: str, path: Path) -> None:
        """Write a table of a calibration's fitted LEDs."""
        write_table(path, self._calibrated(label).report().columns(), overwrite=True)
        self._workspace.note_saved(path)

    def _calibrated(self, label: str) -> Calibrated:
        model = self._models[label]
        assert isinstance(model, Calibrated)
        return model

    def _load(self, card: ModelCard, recipe: Recipe | None) -> None:
        read, add = partial(training.load, card.path), partial(self._add, card, recipe)
        self._loader.submit(Work(Task.LOAD, card.label), read, add)

    def _add(self, card: ModelCard, recipe: Recipe | None, loaded: LoadedModel) -> None:
        model, calibration, warnings = loaded
        self._workspace.note_use("model", card.path)
        if recipe:
            run, finish = partial(training.cross_validate, recipe), partial(self._validated, card)
            self._jobs.submit(Job(Work(Task.VALIDATE, card.label), run, finish, urgent=False))
        curve = np.asarray(getattr(model, "loss_curve_", ()))
        stride = 1 + len(curve) // LOSSES_KEPT
        losses = np.column_stack([1 + np.arange(len(curve)), curve])[::stride]
        self._models[card.label] = model
        self._cards[card.label] = replace(
            card, method=model.method, losses=losses, calibration=calibration, warnings=warnings
        )
        self._changed()

    def _validated(self, card: ModelCard, held_out: HeldOut | str) -> None:
        if (current := self._cards.get(card.label)) and current.path == card.path:
            self._cards[card.label] = replace(current, held_out=held_out)
            self._workspace.publish(ModelsState(tuple(self._cards.values())))

    def _changed(self) -> None:
        self._workspace.publish(ModelsState(tuple(self._cards.values())))
        self._on_change()
