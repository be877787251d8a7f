"""The models that a session has trained or loaded."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from lifilab.bench.desktop import training
from lifilab.bench.desktop.desk import Desk
from lifilab.bench.desktop.jobs import LOSSES_KEPT, Job, Jobs
from lifilab.bench.desktop.state import (
    CalibrationCard,
    HeldOut,
    ModelCard,
    ModelsState,
    Task,
    Used,
    Work,
)
from lifilab.bench.desktop.training import Recipe
from lifilab.errors import InputError
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.estimator import Estimator
from lifilab.rig.files import save_rig
from lifilab.storage import write_table
from lifilab.storage.models import save_model
from lifilab.support.arrays import FloatArray


class Shelf:
    """A model is labelled with its method or its file's name, and replaces one of that label.

    Training writes each model to the data folder, so no way of ending the session can lose one.
    """

    def __init__(self, desk: Desk, jobs: Jobs, on_change: Callable[[], None]) -> None:
        self._desk = desk
        self._jobs = jobs
        self._on_change = on_change
        self._cards: dict[str, ModelCard] = {}
        self._models: dict[str, Estimator] = {}

    @property
    def shown(self) -> dict[str, Estimator]:
        return {label: self._models[label] for label, card in self._cards.items() if card.shown}

    def train(self, recipe: Recipe, source: str) -> None:
        """Any fit comes before any judging, so that the models can be used sooner."""
        path = self._desk.new_path(f"model-{recipe.method}")
        card = ModelCard(recipe.method, "", path, source, len(recipe.data.readings))
        run, finish = partial(training.fit, recipe, path), partial(self._read, card, recipe)
        self._jobs.submit(Job(Work(Task.TRAIN, card.label), run, finish))

    def load(self, path: Path) -> None:
        finish = partial(self._read, ModelCard(path.name, "", path), None)
        work = partial(training.inspect, path)
        self._jobs.submit(Job(Work(Task.READ, path.name), work, finish))

    def save(self, label: str, path: Path) -> None:
        save_model(self._models[label], path, overwrite=True)
        self._desk.note_saved(path, "model")

    def remove(self, label: str) -> None:
        self._cards.pop(label, None)
        self._models.pop(label, None)
        self._changed()

    def show(self, label: str, shown: bool) -> None:
        self._cards[label] = replace(self._cards[label], shown=shown)
        self._changed()

    def hide_all(self) -> None:
        for label in self.shown:
            self.show(label, False)

    def suggestions(self, label: str | None = None) -> FloatArray:
        """Where that calibration, or else the first, would learn most from another point."""
        for card in self._cards.values():
            if card.calibration and label in (None, card.label):
                return card.calibration.suggested_m
        raise InputError(
            "suggestions come from a calibrated model: record ten points, and train one"
        )

    def export_rig(self, label: str, path: Path) -> None:
        model = self._calibrated(label)
        save_rig(model.to_rig(model.rig), path, overwrite=True)
        self._desk.note_saved(path, "rig")

    def export_report(self, label: str, path: Path) -> None:
        write_table(path, self._calibrated(label).report().columns(), overwrite=True)
        self._desk.note_saved(path)

    def _calibrated(self, label: str) -> Calibrated:
        model = self._models[label]
        assert isinstance(model, Calibrated)
        return model

    def _read(
        self, card: ModelCard, recipe: Recipe | None, calibration: CalibrationCard | None
    ) -> None:
        self._desk.publish(Used("model", card.path.resolve(), written=recipe is not None))
        add = partial(self._add, replace(card, calibration=calibration), recipe)
        self._jobs.load(partial(training.ready_model, card.path), add)

    def _add(self, card: ModelCard, recipe: Recipe | None, model: Estimator) -> None:
        self._models[card.label] = model
        if recipe:
            work = partial(training.judge, recipe)
            finish = partial(self._judged, card)
            self._jobs.submit(Job(Work(Task.JUDGE, card.label), work, finish, urgent=False))
        curve = np.asarray(getattr(model, "loss_curve_", ()))
        stride = 1 + len(curve) // LOSSES_KEPT
        losses = np.column_stack([1 + np.arange(len(curve)), curve])[::stride]
        self._cards[card.label] = replace(card, method=model.method, losses=losses)
        self._changed()

    def _judged(self, card: ModelCard, held_out: HeldOut | str) -> None:
        if (current := self._cards.get(card.label)) and current.path == card.path:
            self._cards[card.label] = replace(current, held_out=held_out)
            self._desk.publish(ModelsState(tuple(self._cards.values())))

    def _changed(self) -> None:
        self._desk.publish(ModelsState(tuple(self._cards.values())))
        self._on_change()
