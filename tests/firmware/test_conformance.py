"""The protocol, held against the firmware in two emulators and against the simulated board."""

from contextlib import closing

import pytest

from lifilab.errors import InputError
from lifilab.hardware.modulator import Output, SerialModulator
from lifilab.rig.instruments import ModulatorSettings
from lifilab.sim.modulator import SimulatedModulator
from lifilab.sim.scene import Scene
from lifilab.sim.server import LoopbackServer
from tests.firmware.chips import Chip

COMMAND = "SET 1 4000 25 ON"
WRONG = [
    *("SET 0 4000 50 ON", "SET 5 4000 50 ON", "SET 4294967297 4000 50 ON", "ON 5", "GET 0"),
    *("SET 1 0.999 50 ON", "SET 1 1000000.001 50 ON", "SET 1 4294971296 50 ON"),
    *("SET 1 4000 100.01 ON", "SET 1 -4000 50 ON", "SET 1 4e3 50 ON", "SET 1 4000. 50 ON"),
    *("SET 1 4000,5 50 ON", "SET 1 4000.0001 50 ON", "SET 1 4000 50 ON 7", "SET 1 4000 50 YES"),
    *(COMMAND + " " * 60, "X" * 64 + COMMAND, "X" * 300, "SET 1 40\x0000 50 ON", "\xe9ON ALL"),
    *("LEASE", "LEASE STAR", "LEASE 4", "SAFE 5 4000 50 ON", "SAFE 1 4000 50", "SAFE 1 0 50 ON"),
    *(COMMAND[:end] for end in range(1, len(COMMAND))),
    *(COMMAND[start:] for start in range(1, len(COMMAND))),
]


@pytest.fixture(params=["qemu", "unicorn", "simulated"])
def settings(request, cell):
    if request.param == "qemu":
        yield ModulatorSettings(port=request.getfixturevalue("qemu").url, timeout_s=10)
        return
    if request.param == "unicorn":
        device = Chip(request.getfixturevalue("image"))
    else:
        device = SimulatedModulator(Scene(cell), "main")
    with LoopbackServer(device) as server:
        yield ModulatorSettings(port=server.serial_url, timeout_s=10)


@pytest.fixture
def board(settings):
    # A short first wait, because QEMU drops what arrives before the firmware has started.
    with closing(SerialModulator(settings.model_copy(update={"timeout_s": 3}))) as opened:
        yield opened


def state(board):
    return [board.ask(query) for query in ("GET 1", "GET 2", "GET 3", "GET 4", "COUNT?")]


def test_a_session_as_a_person_would_type_it(board):
    assert board.identity.startswith("lifilab-modulator protocol=1 firmware=")
    assert state(board) == [*(f"CH {n} 1000.000 50.00 OFF" for n in range(1, 5)), "COUNT 0"]
    for typed, reply in [
        ("set 2 4000 25 on", "CH 2 4000.000 25.00 ON"),
        ("  SET  3   12.5  50.00 OFF \r", "CH 3 12.500 50.00 OFF"),
        ("ON 4\b3", "CH 3 12.500 50.00 ON"),
        ("GE\x06T 1", "CH 1 1000.000 50.00 OFF"),
        ("OFF 2", "CH 2 4000.000 25.00 OFF"),
        ("ON ALL", "ALL ON"),
        ("GET 2", "CH 2 4000.000 25.00 ON"),
        ("OFF ALL", "ALL OFF"),
        ("SET 4 1000000 100 ON", "CH 4 1000000.000 100.00 ON"),
        ("SET 4 1 0 ON", "CH 4 1.000 0.00 ON"),
        ("COUNT?", "COUNT 8"),
        ("PING 4000000000", "PONG 4000000000"),
        ("SET 9 1 1 ON", "ERR range channel is 1 to 4"),
        ("BLINK", "ERR syntax try HELP"),
    ]:
        assert board.ask(typed) == reply
    assert "SET n hertz percent" in board.ask("help")


def test_overlong_partial_or_garbled_lines_change_nothing(board):
    board.set(1, Output(2200, 0.5, on=False))
    before = state(board)
    for line in WRONG:
        assert board.ask(line).startswith("ERR "), line
    assert state(board) == before


def test_the_driver_reads_back_what_was_achieved(board):
    made = board.set(1, Output(4100, 0.3, on=True))
    assert made.tone_hz != 4100
    assert made == Output(pytest.approx(4100, abs=1.1), pytest.approx(0.3, abs=3e-4), True)
    board.verify()
    with pytest.raises(InputError, match="frequency is 1 to"):
        board.set(1, Output(2e6, 0.5, on=True))
    board.verify()


def test_a_line_left_unfinished_is_not_run_by_the_next_connection(board, settings):
    board._line.write(b"ON ALL")
    board.close()
    with closing(SerialModulator(settings)) as again:
        assert again.ask("COUNT?") == "COUNT 0"
