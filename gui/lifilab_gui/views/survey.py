"""Recording training points."""

from collections.abc import Callable
from functools import partial

from PyQt5.QtWidgets import QWidget

from lifilab.bench.desktop.session import Session
from lifilab.bench.desktop.state import BenchState, SurveyPoint, SurveyState
from lifilab.bench.desktop.survey import Surveyor
from lifilab.core.flags import flag_names
from lifilab_gui import files, theme
from lifilab_gui.hub import Hub
from lifilab_gui.table import Table
from lifilab_gui.views.page import Page
from lifilab_gui.views.room_map import ReceiverMap
from lifilab_gui.widgets import Label, Number, button, choice, figure, group, panel, row

_GRIDS = ((3, 4), (4, 5), (6, 6), (10, 10))


class SurveyPage(Page):
    title = "Survey"

    def __init__(self, hub: Hub, dialogs: files.Files) -> None:
        super().__init__(hub, dialogs)
        self._survey = SurveyState()
        self._offered: object = None
        self.map = ReceiverMap(hub)
        self.pending = self.map.add_markers("o", 7, theme.MUTED, None)
        self.recorded = self.map.add_markers("o", 10, "w", theme.ACCENT)
        self.flagged = self.map.add_markers("x", 14, "w", theme.WARNING)
        self.selected = self.map.add_markers("s", 20, theme.ACCENT, None)
        self.target = self.map.add_markers("o", 26, theme.WARNING, None)
        self.map.on_pick(lambda x, y: self._aim((x, y)))
        key = Label("Ring: next.  Filled: recorded.  Hollow: planned.  ×: flagged.", "muted", True)
        self.lay_out(panel(self._next_group(), self._points_group()), panel(self.map, key))
        hub.watch(BenchState, lambda _: self._enable())
        hub.watch(SurveyState, self._show_survey)

    def open_survey(self) -> None:
        if path := self.files.to_open("Carry on with a survey", files.RECORDINGS):
            self.send(Session.open_survey, path)

    def new_survey(self) -> None:
        if path := self.files.to_save("Start a survey", files.RECORDINGS, "survey.h5"):
            self.send(Surveyor.start, path)

    def _next_group(self) -> QWidget:
        plans: list[tuple[str, Callable[[], object]]] = [
            *(
                (f"Grid of {x} × {y}", partial(self.send, Surveyor.follow_grid, x, y))
                for x, y in _GRIDS
            ),
            ("Suggested points", lambda: self.send(Session.follow_suggestions)),
            ("Plan file or table…", self._open_plan),
            ("No plan", lambda: self.send(Surveyor.follow_nothing)),
        ]
        self.plan = choice(plans, lambda: self.plan.currentData()())
        self.progress = Label(tone="muted", wrap=True)
        self.coordinates = [Number(-1000, 1000, 0, decimals=3) for _ in "xyz"]
        for box in self.coordinates:
            box.setSingleStep(0.05)
            box.setMinimumWidth(5 * self.fontMetrics().height())
            box.valueChanged.connect(lambda _: self._mark_target())
        x, y, z = self.coordinates
        self.record = button("Record point", self._record, "Take five readings here", main=True)
        self.skip = button(
            "Skip", lambda: self.send(Surveyor.skip), "Leave out the plan's next point"
        )
        self.record_all = button(
            "Record all", self._toggle_run, "The simulator or the stage visits every planned point"
        )
        self.bind("Space", self.record)
        self.bind("S", self.skip)
        self.bind("A", self.record_all)
        return group(
            "Next point",
            self.plan,
            self.progress,
            row("x", x, "y", y, "z", z, "m", None),
            row(self.record, self.skip, self.record_all),
        )

    def _points_group(self) -> QWidget:
        self.points = Table("Point", "x (m)", "y (m)", "z (m)", "SNR (dB)", "State")
        for axis in range(3):
            self.points.allow_edits(1 + axis, 3, partial(self._edit, axis))
        self.points.itemSelectionChanged.connect(self._enable)
        self.redo = button("Redo", partial(self._on_selected, Surveyor.redo), "Measure it again")
        self.edit = button("Edit", self._begin_edit, "Correct a coordinate, as a double click does")
        self.delete = button("Delete", partial(self._on_selected, Surveyor.delete))
        self.undo = button("Undo", lambda: self.send(Surveyor.undo), "Take back the last change")
        self.bind("R", self.redo)
        self.bind("Del", self.delete)
        self.bind("Ctrl+Z", self.undo)
        self.stored = Label(tone="muted", wrap=True)
        return group(
            "Points",
            self.points,
            row(self.redo, self.edit, self.delete, self.undo),
            self.stored,
            row(button("New survey…", self.new_survey), button("Open survey…", self.open_survey)),
        )

    def _show_survey(self, survey: SurveyState) -> None:
        grew, self._survey = len(survey.points) > len(self._survey.points), survey
        self.points.fill([_cells(place, point) for place, point in enumerate(survey.points)])
        if grew:
            self.points.scrollToBottom()
        self.pending.place(survey.pending_m)
        self.recorded.place([point.position_m for point in survey.points])
        self.flagged.place([point.position_m for point in survey.points if point.flags])
        offered = survey.pending_m[0].tolist() if len(survey.pending_m) else None
        if grew or offered != self._offered:
            self._offered = offered
            self._aim(offered or ())
        left = f"{len(survey.pending_m)} to go" if offered else "finished"
        self.progress.setText(
            f"{survey.plan}: {left}." if survey.plan else "Type a point, or click the map."
        )
        if (known := self.plan.findText(survey.plan or "No plan")) >= 0:
            self.plan.setCurrentIndex(known)
        self.stored.setText(_summary(survey))
        self.record_all.setText("Stop" if survey.running else "Record all")
        self._enable()

    def _enable(self) -> None:
        bench, survey, chosen = self.hub.latest(BenchState), self._survey, self._selected()
        free = bool(bench and bench.connected) and not survey.running
        self.record.setEnabled(free)
        self.skip.setEnabled(len(survey.pending_m) > 0)
        movable = bool(bench and bench.connected and (bench.rig.simulated or bench.rig.stage))
        self.record_all.setEnabled(movable and len(survey.pending_m) > 0)
        self.redo.setEnabled(free and chosen is not None)
        self.edit.setEnabled(chosen is not None)
        self.delete.setEnabled(chosen is not None)
        self.undo.setEnabled(survey.can_undo)
        self.selected.place([chosen.position_m] if chosen else None)

    def _selected(self) -> SurveyPoint | None:
        chosen, points = self.points.selected_row(), self._survey.points
        return points[chosen] if chosen is not None and chosen < len(points) else None

    def _on_selected(self, command: Callable[[Surveyor, int], None]) -> None:
        if point := self._selected():
            self.send(command, point.number)

    def _aim(self, position_m: tuple[float, ...] | list[float]) -> None:
        for box, value in zip(self.coordinates, position_m, strict=False):
            box.setValue(value)
        self._mark_target()

    def _mark_target(self) -> None:
        self.target.place([[box.value() for box in self.coordinates]])

    def _record(self) -> None:
        x, y, z = (box.value() for box in self.coordinates)
        self.send(Surveyor.record, (x, y, z))

    def _toggle_run(self) -> None:
        self.send(Surveyor.run, not self._survey.running)

    def _begin_edit(self) -> None:
        column = self.points.currentColumn()
        column = column if 1 <= column <= 3 else 1
        self.points.editItem(self.points.cell(self.points.currentRow(), column))

    def _edit(self, axis: int, table_row: int, value: float) -> None:
        point = self._survey.points[table_row]
        x, y, z = (value if place == axis else old for place, old in enumerate(point.position_m))
        self.send(Surveyor.edit, point.number, (x, y, z))

    def _open_plan(self) -> None:
        if path := self.files.to_open("Follow a plan", files.PLANS):
            self.send(Surveyor.follow_file, path)


def _summary(survey: SurveyState) -> str:
    if not survey.path:
        return "Each point is stored as it is taken."
    flagged = sum(bool(point.flags) for point in survey.points)
    advice = f"Flagged points: {flagged}. Select one, and press Redo.\n" if flagged else ""
    return f"{advice}Stored in {survey.path}"


def _cells(table_row: int, point: SurveyPoint) -> list[str]:
    coordinates = [f"{value:.3f}" for value in point.position_m]
    state = ", ".join(flag_names(point.flags)) or "ok"
    return [str(table_row + 1), *coordinates, figure(point.snr_db, ".0f"), state]
