"""The simulated scopes are strict, and have their models' quirks."""

import signal
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lifilab.bench.bench import Bench
from lifilab.errors import InstrumentError, StorageError
from lifilab.rig.files import load_rig, save_rig
from lifilab.sim.instruments import SCOPES
from lifilab.sim.scene import Scene
from lifilab.sim.serving import ServedBench


def level(volts):
    return lambda count, _: np.full(count, volts, np.float32)


def talk(scope, *lines):
    return scope.receive("".join(f"{line}\n" for line in lines).encode())


@pytest.mark.parametrize(
    ("model", "query", "full", "empty"),
    [
        ("rigol", ":SYST:ERR?", b'-113,"Undefined header"\n', b'0,"No error"\n'),
        ("keysight", ":SYST:ERR?", b'-113,"Undefined header"\n', b'+0,"No error"\n'),
        ("tektronix", "HEADER OFF;:EVMSG?", b'113,"Undefined header"\n', b'0,"No error"\n'),
        ("siglent", "CMR?", b"CMR 1\n", b"CMR 0\n"),
        ("siglent-hd", ":SYST:ERR?", b'-113,"Undefined header"\n', b'0,"No error"\n'),
    ],
)
def test_an_unknown_command_gets_no_reply_and_is_queued(model, query, full, empty):
    scope = SCOPES[model](level(0))
    assert talk(scope, ":TIMEB:SCAL?") == b""
    assert [talk(scope, query), talk(scope, query)] == [full, empty]


@pytest.mark.parametrize(
    ("model", "lines", "head", "code", "tail"),
    [
        ("rigol", [":CHAN1:OFFS -2", ":WAV:DATA?"], b"#9000001200", 127 + 75, b"\n"),
        ("keysight", [":CHAN1:OFFS 2", ":WAV:DATA?"], b"#800000992", 128 + 75, b"\n"),
        ("tektronix", ["CH1:POS -2", "CURVE?"], b":CURVE #510000", 75, b"\n"),
        ("siglent", ["C1:OFST -2", "C1:WF? DAT2"], b"C1:WF DAT2,#9000700000", 75, b"\n\n"),
        ("siglent-hd", [":CHAN1:OFFS -2", ":WAV:DATA?"], b"#9001000000", 90, b"\n\n"),
    ],
)
def test_three_divisions_above_mid_screen_are_these_bytes(model, lines, head, code, tail):
    reply = talk(SCOPES[model](level(0.5)), *lines)  # Shown as 5 V, at 1 V a division.
    assert reply.startswith(head)
    assert reply.endswith(tail)
    codes = np.frombuffer(reply[len(head) : -len(tail)], np.uint8)
    assert str(len(codes)).encode() in head
    assert codes.mean() == pytest.approx(code, abs=0.55)


def test_data_can_hold_line_feeds():
    assert talk(SCOPES["rigol"](level(-0.468)), ":WAV:DATA?").count(b"\n") > 500


def test_a_rigol_limits_its_pages_and_miscounts_its_points():
    scope = SCOPES["rigol"](level(0))
    talk(scope, ":WAV:MODE RAW", ":WAV:STOP 250000")
    assert talk(scope, ":WAV:DATA?") == b"#9000000000\n"
    assert len(talk(scope, ":STOP", ":WAV:DATA?")) == 250_012
    assert talk(scope, ":WAV:STOP 250001", ":WAV:DATA?") == b"#9000000000\n"
    assert talk(scope, ":WAV:PRE?").split(b",")[2] == b"1200"
    assert talk(scope, ":ACQ:MDEP 6000", ":ACQ:MDEP?") == b"AUTO\n"
    assert [error.code for error in scope.errors] == [-221] * 3


def test_stop_can_be_stale_and_the_old_record_is_offered_meanwhile(sine):
    scope = SCOPES["rigol"](sine)
    old = talk(scope, ":SING", ":TFOR", ":WAV:DATA?")
    assert talk(scope, ":SING", ":TRIG:STAT?", ":WAV:DATA?") == b"STOP\n" + old
    assert talk(scope, *[":TRIG:STAT?"] * 3) == b"RUN\nWAIT\nSTOP\n"
    assert talk(scope, ":WAV:DATA?") != old


def test_a_tektronix_keeps_its_data_stop_and_refuses_a_hidden_channel():
    scope = SCOPES["tektronix"](level(0))
    assert talk(scope, "HEAD OFF", "HOR:RECO 100000", "CURV?").startswith(b"#510000")
    assert talk(scope, "DAT:SOU CH3", "CURV?", "*ESR?", "ALLEV?").startswith(b"16\n2244,")


def test_a_keysight_rounds_its_points_down_and_has_words():
    scope = SCOPES["keysight"](level(0.1))
    assert talk(scope, ":WAV:POIN 99", ":SYST:ERR?").startswith(b"-222")
    assert talk(scope, ":WAV:POIN 50000;POIN?") == b"+31250\n"
    reply = talk(scope, ":WAV:FORM WORD;UNS 0;BYT LSBF;DATA?")
    assert np.median(np.frombuffer(reply[10:-1], "<i2")) == 25 * 256


WORDS = [":CHAN1:SCAL", ":CHAN9:OFFS", ":TIM:SCAL", ":WAV:STAR", ":WAV:POIN", ":WAV:PRE?", "WFSU"]
WORDS += ["C1:VDIV", "C7:WF?", "CH1:SCALE", "TDIV", " ", " 0", " -1", " 1e999", ",", ";", "\n"]


@pytest.mark.parametrize("model", SCOPES)
@given(st.lists(st.sampled_from(WORDS).map(str.encode) | st.binary(max_size=4), max_size=12))
def test_no_input_upsets_a_scope(model, pieces):
    scope = SCOPES[model](lambda count, _: np.zeros(min(count, 100), np.float32))
    for piece in pieces:
        scope.receive(piece)
    assert scope.receive(b"\n*IDN?\n").endswith(f"{scope.identity}\n".encode())


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_sim_serve_is_a_real_bench_to_another_process(cell, tmp_path, stack):
    real = {"address": "USB0::1::2::3::INSTR", "driver": "rigol"}
    save_rig(cell.with_changes(scope=real, modulators=[{"port": "COM3"}]), tmp_path / "lab.toml")
    command = "lifilab sim serve --rig lab.toml --scope siglent -o served.toml --at 0.2,0.3"
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "bufsize": 1}
    server = subprocess.Popen([sys.executable, "-m", *command.split()], cwd=tmp_path, **pipes)
    stack.enter_context(server)
    stack.callback(server.kill)

    def type_in(line, answer):
        server.stdin.write(f"{line}\n")
        assert any(answer in said for said in server.stderr)

    def assert_receiver_is_at(x, y):
        with Bench(load_rig(tmp_path / "served.toml")) as bench:
            assert bench.scene is None
            assert "SDS1202X-E" in bench.scope.identity
            rss = bench.capture().rss
        assert rss == pytest.approx(Scene(cell).mean_rss([x, y, 0])[0], rel=0.05)

    type_in("99,0", "outside")
    assert_receiver_is_at(0.2, 0.3)
    type_in("1.5 1.2", "is at 1.5, 1.2, 0")
    server.stdin.close()
    assert_receiver_is_at(1.5, 1.2)
    server.send_signal(signal.SIGTERM)
    assert server.wait() == 0


def test_a_restarted_bench_keeps_its_ports_and_its_clients_carry_on(cell, tmp_path):
    rig = cell.with_changes(
        stage={"travel_m": (1, 1, 0)}, imu={"port": "sim"}, scope={"timeout_s": 1}
    )
    path = tmp_path / "served.toml"
    first = ServedBench(rig, path)
    with pytest.raises(InstrumentError, match="cannot serve on port"):
        ServedBench(rig, path)
    with Bench(first.rig.with_changes(imu=None)) as bench:
        first.close()
        assert bench.capture().waveform is None
        with ServedBench(rig, path) as second:
            assert second.rig == first.rig
            assert not [bench.capture() for _ in range(3)][-1].flags.any()
            bench.close()
    with pytest.raises(StorageError, match="exists already"):
        ServedBench(rig.with_changes(name="another"), path)
    with ServedBench(rig.with_changes(name="another"), path, overwrite=True) as third:
        assert third.rig.scope.address == first.rig.scope.address


def test_sim_serve_refuses_bad_input_in_one_line(cli, cell, tmp_path):
    lab, new = tmp_path / "lab.toml", tmp_path / "new.toml"
    save_rig(cell.with_changes(scope={"channel": 3}), lab)
    before = lab.read_text()
    for arguments, cause in [
        (["-o", lab], "exists already"),
        (["--rig", lab, "-o", lab, "--force"], "is the rig itself"),
        (["-o", tmp_path / "absent" / "new.toml"], "no folder"),
        (["-o", new, "--scope", "lecroy"], "no simulated scope is named 'lecroy'"),
        (["-o", new, "--rig", lab, "--scope", "siglent"], "scope.channel"),
    ]:
        result = cli("sim", "serve", *arguments)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert cause in result.stderr
    assert lab.read_text() == before
    assert not new.exists()
