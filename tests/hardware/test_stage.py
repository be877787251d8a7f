from contextlib import ExitStack, closing

import numpy as np
import pytest

from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.serial_line import SerialLine
from lifilab.hardware.stage import GrblStage
from lifilab.rig.instruments import StageSettings
from lifilab.sim.scene import Scene
from lifilab.sim.server import LoopbackServer
from lifilab.sim.stage import SimulatedStage

SETTINGS = StageSettings(origin_m=(1.8, 0, 0), travel_m=(-1.8, 1.8, 0))
TARGET = np.array([0.3, 0.4, 0])


@pytest.fixture
def connect():
    with ExitStack() as opened:

        def to(device):
            port = opened.enter_context(LoopbackServer(device)).serial_url
            stage = GrblStage(SETTINGS.model_copy(update={"port": port}))
            return opened.enter_context(closing(stage))

        yield to


@pytest.fixture
def scene(cell):
    return Scene(cell)


@pytest.fixture
def twin(scene):
    return SimulatedStage(scene, SETTINGS)


class Conversation:
    """Expects these bytes in this order, and answers in the forms that GRBL's manual shows."""

    def __init__(self, *exchanges):
        self.left = list(exchanges)

    def connect(self):
        return b"\xf8\x00"

    def receive(self, data):
        expected, reply = self.left.pop(0)
        return reply.replace(b"\n", b"\r\n") if data == expected else b"error:1\r\n"


def test_a_conversation_in_grbls_own_words(connect):
    grbl = Conversation(
        (b"\x18", b"\nGrbl 1.1f ['$' for help]\n[MSG:'$H'|'$X' to unlock]\n"),
        (
            b"$$\n",
            b"$13=0\n$22=1\n$23=2\n$25=500.000\n$27=1.000\n$130=1900.000\n$131=1900.000\nok\n",
        ),
        (b"$H\n", b">G54G20:ok\nok\n"),
        (b"?", b"<Idle|WPos:1.000,-1889.000,0.000|FS:0,0|WCO:-2.000,-10.000,-1.000>\n"),
        (b"G21 G90 G94 G53 G1 X-1501.000 Y-1499.000 F6000.0\n", b"ok\n"),
        (b"?", b"<Run|WPos:-20.000,-1880.000,0.000|Bf:14,128|FS:6000,0|Ov:100,100,100>\n"),
        (b"?", b"<Idle|WPos:-1499.000,-1489.004,0.000|F:0>\n"),
        (b"?", b"<Idle|WPos:-1499.000,-1489.004,0.000|F:0|Pn:P>\n"),
    )
    stage = connect(grbl)
    stage.home()
    stage.move_to(TARGET)
    assert (stage.identity, grbl.left) == ("Grbl 1.1f", [])


@pytest.mark.parametrize("homes_z", [True, False], ids=["stock", "rebuilt"])
@pytest.mark.parametrize("grbl", [{}, {10: 0}, {13: 1}, {23: 3}], ids=str)
def test_the_receiver_is_there_when_a_move_returns(connect, twin, scene, grbl, homes_z):
    twin.grbl |= grbl
    twin.homes_z = homes_z
    stage = connect(twin)
    stage.home()
    for target in (TARGET, np.array([0, 1.8, 0]), np.array([1.8, 0, 0])):
        stage.move_to(target)
        assert scene.pose()[0] == pytest.approx(target, abs=1.1e-4 if homes_z else 1e-5)
        stage.verify()


def test_nothing_moves_before_homing_or_past_the_travel(connect, twin, scene):
    stage = connect(twin)
    with pytest.raises(InstrumentError, match="must be homed"):
        stage.move_to(TARGET)
    stage.home()
    for target in ([1.81, 0, 0], [0, 0, 0.1], [np.nan, 0, 0]):
        with pytest.raises(InputError, match="cannot reach"):
            stage.move_to(np.array(target))
    assert scene.pose()[0] == pytest.approx(SETTINGS.origin_m, abs=1.1e-4)


def test_a_controller_that_does_not_suit_the_rig_is_refused(connect, twin):
    twin.grbl |= {22: 0, 131: 200}
    with pytest.raises(InstrumentError, match=r"\$22=1; travel_m in y is past the 0.199 m"):
        connect(twin)


def test_an_alarm_is_an_error(connect, twin):
    stage = connect(twin)
    stage.home()
    twin.alarm(1)
    with pytest.raises(InstrumentError, match="ALARM:1: a limit switch was hit"):
        stage.verify()


def test_closing_in_mid_move_stops_the_motors(connect, twin, monkeypatch):
    stage = connect(twin)
    stage.home()
    sent = []
    write = SerialLine.write

    def interrupt_the_wait(line, data):
        sent.append(data)
        if data == b"?":
            raise KeyboardInterrupt
        write(line, data)

    monkeypatch.setattr(SerialLine, "write", interrupt_the_wait)
    with pytest.raises(KeyboardInterrupt), closing(stage):
        stage.move_to(TARGET)
    assert sent[-1] == b"\x18"


def test_stock_grbl_gives_up_on_a_stage_with_no_z_axis(twin):
    assert twin.receive(b"$H\n").startswith(b"ALARM:9\r\n")
    assert twin.receive(b"G21 G90 G53 G1 X-5 F100\n") == b"error:9\r\n"


@pytest.mark.parametrize("limit", [20, 21])
def test_limits_that_stand_in_the_way_of_two_axis_homing_are_named(connect, twin, limit):
    twin.grbl[limit] = 1
    stage = connect(twin)
    assert "$20=0 and $21=0" in stage.advice
    with pytest.raises(InstrumentError, match=r"ALARM:9.*homes Z first.*config\.h"):
        stage.home()
    twin.homes_z = False
    stage.home()
    stage.move_to(TARGET)


def test_a_switch_that_is_always_pressed_is_not_taken_for_home(connect, twin):
    twin._from_switch_mm[1] = -100
    with pytest.raises(InstrumentError, match="Y switch stays pressed"):
        connect(twin).home()


def test_a_failure_to_home_x_or_y_is_not_searched_for_again(connect, twin, monkeypatch):
    monkeypatch.setattr(twin, "_home", lambda: twin.alarm(9))
    with pytest.raises(InstrumentError, match=r"found no switch while homing$"):
        connect(twin).home()


def test_a_stage_with_three_axes_is_homed_by_grbl(scene):
    settings = StageSettings(travel_m=(1, 1, 0.5))
    twin = SimulatedStage(scene, settings)
    twin.grbl[20] = 1
    with LoopbackServer(twin) as server:
        served = settings.model_copy(update={"port": server.serial_url})
        with closing(GrblStage(served)) as stage:
            stage.home()
            stage.move_to(np.array([0.3, 0.4, 0.2]))
    assert stage.advice is None
    assert scene.pose()[0] == pytest.approx([0.3, 0.4, 0.2], abs=1e-5)
