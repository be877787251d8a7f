"""Making a rig on a map, with no TOML."""

from collections.abc import Callable
from functools import partial

from PyQt5.QtWidgets import QLineEdit, QWidget

from lifilab.bench.desktop.rig_draft import RigDraft
from lifilab.errors import LifilabError
from lifilab.rig.room import Led
from lifilab_gui import theme
from lifilab_gui.table import Table
from lifilab_gui.views.rig_editor import RigDialog
from lifilab_gui.views.room_map import RoomMap
from lifilab_gui.widgets import (
    Label,
    Number,
    button,
    check_box,
    form,
    group,
    panel,
    row,
    split,
)

_REACH_PX = 14  # A press this near to an LED takes hold of it.
_HINT = "Click the map to add an LED, and drag one to move it. Double-click a cell to change it."


class RigBuilder(RigDialog):
    """Edits `draft` in place."""

    def __init__(self, parent: QWidget | None, draft: RigDraft, use: Callable[[], bool]) -> None:
        super().__init__(parent, "The room and its LEDs", use)
        self._draft = draft
        self.map = RoomMap()
        self._chosen = self.map.add_markers("o", 32, theme.ACCENT, None)
        self.map.pressed.connect(self._take_hold)
        self.map.dragged.connect(self._drag)
        controls = panel(self._room_group(), self._leds_group())
        view = panel(self.map, Label(_HINT, "muted", wrap=True))
        self.lay_out(split("builder", controls, view, 0.56))
        self.resize(1200, 620)
        self._show()

    def _room_group(self) -> QWidget:
        draft = self._draft
        self.name = QLineEdit(draft.name)
        self.sides = [Number(0.1, 1000, side, " m", decimals=3) for side in draft.room.size_m]
        self.receiver_height = Number(-1000, 1000, draft.height_m, " m", decimals=3)
        self.name.textChanged.connect(lambda _: self._change(self._read_room))
        for box in (*self.sides, self.receiver_height):
            box.setSingleStep(0.1)
            box.valueChanged.connect(lambda _: self._change(self._read_room))
        x, y, z = self.sides
        return group(
            "Room",
            form(
                ("Name", row(self.name)),
                ("Size", row("x", x, "y", y, "z", z, None)),
                ("Receiver's height", row(self.receiver_height, None)),
            ),
        )

    def _leds_group(self) -> QWidget:
        draft, change = self._draft, self._change
        self.leds = Table(
            "LED", "x (m)", "y (m)", "z (m)", "Half angle (°)", "Tone (Hz)", "Wired to"
        )
        self.leds.setToolTip("The half-power angle is half of the data sheet's viewing angle.")
        self.leds.allow_text(0, partial(change, draft.rename_led))
        for axis in range(3):
            self.leds.allow_edits(1 + axis, 3, partial(self._set_coordinate, axis))
        self.leds.allow_edits(4, 1, partial(change, draft.set_half_power_angle))
        self.leds.allow_edits(5, 1, partial(change, draft.set_tone))
        self.leds.itemSelectionChanged.connect(self._mark_chosen)
        self.remove = button("Remove", lambda: change(draft.leds.pop, self.leds.selected_row()))
        self.assign = button(
            "Assign tones", lambda: change(draft.assign_tones), "Tones that do not spoil each other"
        )
        self.switched = check_box(
            "Modulator boards drive the LEDs",
            lambda on: change(draft.set_switched, on),
            "Untick this for lamps that make their own tones",
        )
        self.switched.setChecked(draft.switched)
        return group("LEDs", self.leds, row(self.remove, self.assign, self.switched))

    def _read_room(self) -> None:
        x, y, z = (box.value() for box in self.sides)
        self._draft.resize((x, y, z))
        self._draft.name = self.name.text().strip()
        self._draft.height_m = self.receiver_height.value()

    def _set_coordinate(self, axis: int, place: int, value_m: float) -> None:
        self._change(self._draft.set_coordinate, place, axis, value_m)

    def _take_hold(self, x_m: float, y_m: float) -> None:
        reach_m = _REACH_PX * self.map.getViewBox().viewPixelSize()[0]
        if (place := self._draft.led_near(x_m, y_m, reach_m)) is None:
            place = len(self._draft.leds)
            self._change(self._draft.add_led, x_m, y_m)
        self.leds.selectRow(place)

    def _drag(self, x_m: float, y_m: float) -> None:
        self._change(self._draft.move_led, self.leds.selected_row(), x_m, y_m)

    def _change(self, act: Callable[..., object], *arguments: object) -> None:
        try:
            act(*arguments)
        except LifilabError as error:
            self._show()
            self.verdict.say(str(error), "warning")
        else:
            self._show()

    def _show(self) -> None:
        draft = self._draft
        self.leds.fill([_cells(led) for led in draft.leds])
        self.map.show_room(draft.room, draft.leds, whole=True)
        self._mark_chosen()
        self.assign.setEnabled(bool(draft.leds))
        self.check(draft.tuned_rig)

    def _mark_chosen(self) -> None:
        place = self.leds.selected_row()
        self.remove.setEnabled(place is not None)
        self._chosen.place(None if place is None else self._draft.leds[place].position_m)


def _cells(led: Led) -> list[str]:
    numbers = (*led.position_m, led.half_power_angle_deg, led.tone_hz or 0)
    wiring = f"{led.modulator}, channel {led.channel}" if led.channel else "–"
    return [led.name, *(f"{number:.10g}" for number in numbers), wiring]
