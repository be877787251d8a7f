"""Training models, and judging them."""

import numpy as np
from PyQt5.QtWidgets import QCheckBox, QComboBox, QWidget

from lifilab.bench.desktop.jobs import Jobs
from lifilab.bench.desktop.models import Models
from lifilab.bench.desktop.session import Session
from lifilab.bench.desktop.state import HeldOut, JobState, ModelCard, ModelsState, SurveyState
from lifilab.support.registry import method_names
from lifilab_gui import files, theme
from lifilab_gui.hub import Hub
from lifilab_gui.table import Table
from lifilab_gui.views.calibration import CalibrationView
from lifilab_gui.views.page import Page, load_model
from lifilab_gui.widgets import (
    ColumnsField,
    Label,
    Number,
    Plot,
    button,
    centimetres,
    choice,
    column,
    form,
    group,
    panel,
    row,
)

_SMALLEST_ERROR_M = 1e-4
_LOG_TICKS = [
    (np.log10(tick), f"{tick:g}") for tick in np.outer(10.0 ** np.arange(-12, 7), (1, 3)).flat
]
_NO_HEIGHT_M = -0.05  # The box's lowest value, which it shows as words.


class TrainPage(Page):
    title = "Train"
    shows_signals = False

    def __init__(self, hub: Hub, dialogs: files.Files) -> None:
        super().__init__(hub, dialogs)
        self._cards: tuple[ModelCard, ...] = ()
        self._job = JobState()
        self.loss = Plot("iteration", "training loss")
        self.loss_curve = self.loss.plot(pen=theme.pen(theme.ACCENT, width=1))
        self.cdf = Plot("held-out error (cm)", "share of readings")
        self.cdf.setLogMode(x=True)
        self.cdf.caption("Five-fold cross-validation")
        self.cdf.getAxis("bottom").setTicks([_LOG_TICKS])
        self.cdf.setRange(xRange=(0, 2), yRange=(0, 1), padding=0.08)  # From 1 to 100 cm.
        self.cdf.showGrid(True, True, 0.15)
        self.calibration = CalibrationView(hub, dialogs)
        self.calibration.followed.connect(lambda: self.sends_to.emit("Survey"))
        plots = QWidget()
        plots.setLayout(
            layout := column(row(self.cdf, self.loss, self.calibration.map), self.calibration)
        )
        layout.setStretch(0, 1)
        self.lay_out(panel(self._training_group(), self._models_group()), plots, 0.33)
        hub.watch(SurveyState, self._show_survey)
        hub.watch(JobState, self._show_job, self)
        hub.watch(ModelsState, self._show_models, self)
        self._show_chosen()

    def _training_group(self) -> QWidget:
        self.data = choice([("This survey", None)])
        self.columns = ColumnsField()
        self.leds = choice([("From the rig", None)])
        self.receiver_height = Number(_NO_HEIGHT_M, 100, _NO_HEIGHT_M, " m", decimals=3)
        self.receiver_height.setSpecialValueText("from the data")
        self.receiver_height.setSingleStep(-_NO_HEIGHT_M)
        self.solve_height = QCheckBox("Solve for it")
        self.solve_height.setToolTip("calibrated then locates in 3-D")
        methods = method_names()
        slowest_last = sorted(methods, key=lambda method: method == "lstm")
        self.method = choice((method, method) for method in methods)
        self.train = button("Train", lambda: self._train([self.method.currentData()]), main=True)
        self.train_all = button("Train all", lambda: self._train(slowest_last), "Every method")
        self.cancel = button("Cancel", lambda: self.send(Jobs.cancel))
        self.cancel.setEnabled(False)
        self.bind("Ctrl+T", self.train)
        self.bind("Ctrl+Shift+T", self.train_all)
        self.bind("Esc", self.cancel)
        data = button("File…", lambda: self._add_file(self.data, "Train from", files.DATA))
        leds = button("File…", lambda: self._add_file(self.leds, "LED table", files.TABLES))
        return group(
            "Training",
            form(
                ("Data", row(self.data, data)),
                ("Columns", row(self.columns)),
                ("LEDs", row(self.leds, leds)),
                ("Height", row(self.receiver_height, self.solve_height)),
                ("Method", row(self.method)),
            ),
            row(self.train, self.train_all, self.cancel),
        )

    def _models_group(self) -> QWidget:
        self.models = Table("Model", "Mean", "Median", "P95", "Max", "Lost")
        self.models.setToolTip("Errors at points that the fit did not see. Lost: not located.")
        self.models.itemSelectionChanged.connect(self._show_chosen)
        self.about = Label(tone="muted", wrap=True)
        self.save = button("Save as…", self._save_model, "Save a copy under a name of your own")
        self.remove = button("Remove", self._remove_model, "Take it off the list. Its file stays.")
        self.bind("Ctrl+S", self.save)
        load = button("Load…", lambda: load_model(self.hub, self.files))
        buttons = row(self.save, load, self.remove)
        return group("Models (held-out errors in cm)", self.models, self.about, buttons)

    def _add_file(self, box: QComboBox, title: str, kinds: str) -> None:
        if path := self.files.to_open(title, kinds):
            box.addItem(path.name, path)
            box.setCurrentIndex(box.count() - 1)

    def _train(self, methods: list[str]) -> None:
        data, leds = self.data.currentData(), self.leds.currentData()
        height_m = self.receiver_height.value()
        given_m = None if height_m == _NO_HEIGHT_M else height_m
        self.send(
            Session.train,
            methods,
            data,
            leds,
            given_m,
            self.solve_height.isChecked(),
            self.columns.value(),
        )

    def _show_survey(self, survey: SurveyState) -> None:
        self.data.setItemText(0, f"This survey (points: {len(survey.points)})")

    def _show_job(self, job: JobState) -> None:
        self._job = job
        self.cancel.setEnabled(bool(job.work))
        self._show_loss()

    def _show_models(self, models: ModelsState) -> None:
        self._cards = models.cards
        self.models.fill([_cells(card) for card in models.cards])
        styles = theme.styles([card.method for card in models.cards])
        self.models.mark([theme.icon(style) for style in styles])
        if self.models.selected_row() is None:
            self.models.selectRow(0)
        self.cdf.clear()
        for card, style in zip(models.cards, styles, strict=True):
            if isinstance(card.held_out, HeldOut):
                _draw_cdf(self.cdf, card.held_out, style)
                self.cdf.enableAutoRange(x=True)
        self._show_chosen()

    def _chosen(self) -> ModelCard | None:
        chosen = self.models.selected_row()
        return self._cards[chosen] if chosen is not None and chosen < len(self._cards) else None

    def _show_chosen(self) -> None:
        card = self._chosen()
        self.save.setEnabled(card is not None)
        self.remove.setEnabled(card is not None)
        self.about.setText(_about(card) if card else "")
        calibrated = [other for other in (card, *self._cards) if other and other.calibration]
        self.calibration.show_model(calibrated[0] if calibrated else None)
        self._show_loss()

    def _show_loss(self) -> None:
        """The model in training; failing that, the selected one, or any that has a curve."""
        cards = [card for card in (self._chosen(), *reversed(self._cards)) if card]
        curves = [
            (self._job.work.subject if self._job.work else "", self._job.losses),
            *((c.label, c.losses) for c in cards),
        ]
        name, losses = next(((n, c) for n, c in curves if len(c)), ("", np.empty((0, 2))))
        self.loss.caption(name)
        # Within a decade, a logarithmic axis might have no label.
        is_wide = bool(len(losses) and losses[:, 1].max() > 10 * losses[:, 1].min())
        self.loss.setLogMode(y=is_wide)
        self.loss.getAxis("left").setTicks([_LOG_TICKS] if is_wide else None)
        self.loss_curve.setData(losses[:, 0], losses[:, 1])
        self.loss.setVisible(len(losses) > 0)
        stands_alone = self.loss.isHidden() and self.calibration.map.isHidden()
        self.cdf.setVisible(stands_alone or bool(self.cdf.listDataItems()))

    def _save_model(self) -> None:
        card = self._chosen()
        if card and (path := self.files.to_save("Save a copy", files.MODELS, f"{card.method}.h5")):
            self.send(Models.save, card.label, path)

    def _remove_model(self) -> None:
        if card := self._chosen():
            self.send(Models.remove, card.label)


def _about(card: ModelCard) -> str:
    trained = f"Trained on {card.readings:,} readings of {card.source}, and stored in"
    lines = [f"{trained if card.readings else 'Loaded from'} {card.path}."]
    if card.held_out and isinstance(card.held_out, str):
        lines.append(f"No held-out errors: {card.held_out}.")
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in card.warnings[:1])])


def _cells(card: ModelCard) -> list[str]:
    if isinstance(card.held_out, str):
        return [card.label, *"–" * 5]
    found = card.held_out.statistics
    errors = map(centimetres, (found.mean_m, found.median_m, found.p95_m, found.max_m))
    return [card.label, *errors, f"{found.not_located:.0%}"]


def _draw_cdf(plot: Plot, held_out: HeldOut, style: int) -> None:
    """A marker at the median tells the curves apart without their colours."""
    errors_cm, shares = 100 * np.maximum(held_out.cdf[0], _SMALLEST_ERROR_M), held_out.cdf[1]
    colour, middle = theme.colour(style), slice(len(shares) // 2, len(shares) // 2 + 1)
    plot.plot(errors_cm, shares, pen=theme.pen(colour, width=2), antialias=True)
    marker = {"symbol": theme.symbol(style), "symbolBrush": colour, "symbolPen": "w"}
    plot.plot(errors_cm[middle], shares[middle], pen=None, symbolSize=12, **marker)
