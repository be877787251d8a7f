"""The real drivers against the simulated scopes."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.replies import agrees, parse_number
from lifilab.hardware.scope import acquire_channels, cut_record, open_scope
from lifilab.hardware.traffic import SCOPE, SENT, TrafficLog, read_traffic
from lifilab.sim.instruments import SCOPES
from lifilab.sim.scopes.base import Phase
from lifilab.sim.scopes.rigol import SimulatedRigol

every_model = pytest.mark.parametrize("model", SCOPES)


def assert_faithful(waveform, volts, divisions=0.15):
    """To within the scope's noise, given about 25 8-bit codes to a division."""
    step_v = waveform.volts_per_unit * 256 ** (waveform.samples.itemsize - 1)
    assert np.abs(waveform.volts() - volts).max() < divisions * 25 * step_v
    assert not waveform.clipped


def span_used(waveform):
    return np.ptp(waveform.samples.astype(int)) / 256**waveform.samples.itemsize


@every_model
def test_each_record_is_the_latest_and_no_command_is_refused(connect, sine, model):
    bench = connect(model, channel=2)
    for _ in range(30):
        before = sine.records
        waveform = bench.scope.acquire()
        assert sine.records > before
        assert_faithful(waveform, sine.last)
    assert waveform.sample_rate_hz == pytest.approx(bench.twin.timing()[1])
    assert waveform.sample_rate_hz >= 1e5
    assert 0.012 <= waveform.duration_s <= 0.025
    assert not waveform.saturated
    assert bench.scope.settings()["samples"] == len(waveform.samples)
    assert not bench.twin.errors


@every_model
def test_a_signal_that_never_triggers_is_still_captured(connect, sine, model):
    twin = SCOPES[model](sine)
    twin.triggers = False
    assert_faithful(connect(twin).scope.acquire(), sine.last)


@every_model
def test_the_range_follows_a_signal_that_jumps(connect, sine, model):
    scope = connect(model).scope
    for sine.level_v, sine.amplitude_v in [(0.02, 0.01), (1.7, 1.6), (0.3, 0.1), (0.005, 0.004)]:
        waveform = scope.acquire()
        assert_faithful(waveform, sine.last)
        assert span_used(waveform) > 0.1


@every_model
def test_a_level_beyond_the_offsets_reach_gets_a_coarser_scale(connect, sine, model):
    sine.level_v, sine.amplitude_v = 3.0, 0.005
    scope = connect(model).scope
    for _ in range(4):
        assert_faithful(scope.acquire(), sine.last)
    before = sine.records
    scope.acquire()
    assert sine.records == before + 1


@every_model
def test_a_probe_is_allowed_for(connect, sine, model):
    sine.level_v, sine.amplitude_v = 0.07, 0.02
    assert_faithful(connect(model, probe=10).scope.acquire(), 10 * sine.last)


@every_model
def test_what_no_range_holds_is_flagged_as_clipped(connect, sine, model):
    sine.level_v = -30
    assert connect(model).scope.acquire().clipped


@pytest.mark.parametrize("coupling", ["dc", "ac"])
@every_model
def test_a_saturated_detector_is_flagged_at_once(connect, sine, model, coupling):
    scope = connect(model, coupling=coupling).scope
    seen = []
    for sine.level_v in (0.7, 0.7, 3.42, 0.7, 0.7, 3.5, 0.7, 9.0, 9.0, 3.0):
        waveform = scope.acquire()
        seen.append(waveform.saturated)
    assert seen == [False, False, True, False, False, True, False, True, True, False]
    assert waveform.volts().mean() == pytest.approx(3.0 if coupling == "dc" else 0, abs=0.02)


def test_a_steady_ac_signal_seldom_costs_a_dc_record(connect, sine):
    scope = connect(coupling="ac").scope
    scope.acquire()
    before = sine.records
    for _ in range(52):
        scope.acquire()
    assert 52 < sine.records - before <= 56


@pytest.mark.parametrize("model", ["rigol", "rigol-dho", "keysight", "siglent", "siglent-hd"])
def test_a_deep_record_is_joined_from_its_pages(connect, sine, model):
    sine.level_v, sine.amplitude_v = 1.7, 1.6
    bench = connect(model, sample_rate_hz=5e7)
    waveform = bench.scope.acquire()
    assert len(waveform.samples) >= 1_000_000
    assert_faithful(waveform, sine.last)
    assert not bench.twin.errors


def test_a_deeper_transfer_is_tried_when_one_falls_short(connect, sine):
    class Stingy(SCOPES["keysight"]):
        def depth(self):
            return super().depth() * 3 // 4

    assert connect(Stingy(sine)).scope.acquire().sample_rate_hz == pytest.approx(187_500)


def test_a_depth_left_on_auto_is_worked_out(connect, sine):
    class Stubborn(SimulatedRigol):
        depths = (0, 0, 24_000)

    assert len(connect(Stubborn(sine)).scope.acquire().samples) == 24_000


class SlowToArm(SimulatedRigol):
    """Says STOP, and offers its last record, for `stale_polls` polls after every :SING."""

    stale_polls = 0
    left = 0

    def single(self):
        self.left = self.stale_polls
        if not self.left:
            super().single()

    def poll(self, words):
        if not self.left:
            return super().poll(words)
        self.left -= 1
        if not self.left:
            self.phase = Phase.WAITING
        return "STOP"


def test_a_long_stale_stop_is_waited_out(connect, sine):
    twin = SlowToArm(sine)
    scope = connect(twin).scope
    twin.stale_polls = 15
    for sine.amplitude_v in (0.2, 0.19, 0.02):
        assert_faithful(scope.acquire(), sine.last)
        assert np.ptp(sine.last) == pytest.approx(2 * sine.amplitude_v, rel=0.01)


def test_a_sweep_too_fast_to_be_seen_is_accepted_once_its_data_is_new(connect, sine):
    class Instant(SlowToArm):
        def poll(self, words):
            super().poll(words)
            self.force()
            return "STOP"

        def single(self):
            self.phase = Phase.WAITING if not self.stale_polls else Phase.STOPPED
            self.left = self.stale_polls

    twin = Instant(sine)
    scope = connect(twin, timeout_s=1).scope
    for twin.stale_polls in (0, 0, 30):
        before = sine.records
        assert_faithful(scope.acquire(), sine.last)
        assert sine.records > before


def test_a_frozen_scope_never_delivers_its_old_record(connect, sine):
    twin = SlowToArm(sine)
    scope = connect(twin, timeout_s=1).scope
    scope.acquire()
    twin.stale_polls = 10**6
    with pytest.raises(InstrumentError, match="last record again"):
        scope.acquire()
    twin.stale_polls = 0
    assert_faithful(scope.acquire(), sine.last)


def test_a_record_that_never_comes_times_out(connect, sine):
    class Stuck(SimulatedRigol):
        def poll(self, words):
            return "WAIT"

    with pytest.raises(InstrumentError, match="did not finish"):
        connect(Stuck(sine), timeout_s=1)


@pytest.mark.parametrize("knob", [b":CHAN1:PROB 10\n", b":TIM:SCAL 1e-4\n", b"*RST\n"])
def test_a_turned_knob_costs_one_record_and_is_turned_back(connect, sine, knob):
    bench = connect()
    for _ in range(3):
        bench.scope.acquire()
    bench.twin.receive(knob)
    with pytest.raises(InstrumentError):
        bench.scope.acquire()
    assert_faithful(bench.scope.acquire(), sine.last)


def test_a_refused_probe_setting_is_an_error_not_a_wrong_scale(connect):
    with pytest.raises(InstrumentError, match=r"reports 'dc' and 10x: check scope\.probe"):
        connect(probe=0.001)


def test_a_shallow_scope_is_used_only_while_the_tones_allow(connect, caplog):
    assert connect("tektronix-tds", sample_rate_hz=1e6).scope.acquire().sample_rate_hz == 1e5
    assert "TPS2012 gives 0.025 s at 100000 Sa/s" in caplog.text
    with pytest.raises(InstrumentError, match=r"gives 0\.5 s at 5000 Sa/s.*L1 .* aliases"):
        connect("tektronix-tds", record_s=0.5)


def test_the_rig_can_name_a_dialect_for_an_unknown_model(connect, sine):
    twin = SimulatedRigol(sine)
    twin.identity = "ACME,Clone 1,0,1.0"
    with pytest.raises(InstrumentError, match="no driver knows the scope 'ACME"):
        connect(twin)
    assert_faithful(connect(twin, driver="rigol").scope.acquire(), sine.last)


def test_a_scope_that_cannot_be_reached_gets_one_line(cell, serve, stack, sine):
    gone = serve(SimulatedRigol(sine))
    stack.close()
    nonsense = cell.with_changes(scope={"address": "my scope"})
    no_library = gone.with_changes(scope={"visa_library": "@absent"})
    for rig, cause in [
        (gone, gone.scope.address),
        (nonsense, "not a VISA"),
        (no_library, "@absent"),
    ]:
        with pytest.raises(InstrumentError, match=cause) as raised:
            open_scope(rig)
        assert "\n" not in str(raised.value)
    with pytest.raises(InputError, match="Bench"):
        open_scope(cell)


@given(st.floats(-1e12, 1e12), st.sampled_from(["{:+.16E}", "C1:OFST {:.16e}V", "{!r}"]))
def test_numbers_are_read_however_they_are_dressed(value, form):
    assert parse_number(form.format(value)) == value


@given(st.text(max_size=12))
def test_any_other_text_is_a_finite_number_or_an_instrument_error(text):
    try:
        assert np.isfinite(parse_number(text))
    except InstrumentError as error:
        assert "where a number was due" in str(error)


@pytest.mark.parametrize(
    ("sent", "same", "other"),
    [
        ("ON", "1", "0"),
        ("OFF", "0", "ON"),
        ("NORM", "NORMal", "AVER"),
        ("SEQUENCE", "SEQ", "S"),
        ("CHAN1", "CHAN1", "CHAN2"),
        ("14K", "MSIZ 1.4E+04", "140K"),
        ("VALUE,1", "1.00E+00", "10"),
        ("1", "+1", "10x"),
    ],
)
def test_a_setting_is_recognised_in_any_spelling(sent, same, other):
    assert agrees(sent, same, 0.01)
    assert not agrees(sent, other, 0.01)


def deaf_to(twin, start, times=10**6):
    """Has the twin lose the first `times` commands that begin so."""
    run, lost = twin.run_message, []

    def losing(line):
        if line.startswith(start) and "?" not in line and len(lost) < times:
            lost.append(line)
            return b""
        return run(line)

    twin.run_message = losing
    return twin


@every_model
def test_each_line_is_written_alone_and_each_setting_is_read_back(serve, sine, model, tmp_path):
    rig = serve(SCOPES[model](sine))
    with TrafficLog(tmp_path / "log", rig) as log, closing(open_scope(rig, log)) as scope:
        scope.acquire()
    events = read_traffic(tmp_path / "log").events[SCOPE]
    writes = [event.data.decode() for event in events if event.kind == SENT]
    assert {write.count("\n") for write in writes} == {1}
    settings = {write.split()[0] for write in writes if " " in write and "?" not in write}
    unread = {header.split(":")[-1] for header in settings if f"{header}?\n" not in writes}
    shown_by_the_record = {"OFFS", "OFST", "POSITION", "STAR", "START", "STOP", "POIN", "WFSU"}
    assert unread <= shown_by_the_record | {"DIG", "TRIGGER"}


@pytest.mark.parametrize(
    ("model", "setting"),
    [("rigol", ":TIM:SCAL"), ("keysight", ":CHAN1:SCAL"), ("tektronix", "ACQUIRE:STOPAFTER")],
)
def test_a_lost_setting_is_sent_again_and_an_ignored_one_is_named(connect, sine, model, setting):
    def twin(times):
        scope = SCOPES[model](sine)
        scope.timebase_s, scope.inputs[1].socket_scale_v = 0.1, 0.02
        return deaf_to(scope, setting, times)

    assert_faithful(connect(twin(1)).scope.acquire(), sine.last)
    with pytest.raises(InstrumentError, match=f"did not take {setting}"):
        connect(twin(3))


@pytest.mark.parametrize(
    ("model", "setting"), [("rigol", ":ACQ:MDEP"), ("siglent", "MSIZ"), ("siglent-hd", ":ACQ:MMAN")]
)
def test_a_record_far_longer_than_was_asked_for_is_a_fault(connect, sine, model, setting):
    with pytest.raises(InstrumentError, match=r"00,000 samples, far more than it was asked for"):
        connect(deaf_to(SCOPES[model](sine), setting))


def test_a_rigols_trigger_is_moved_to_the_channel_so_that_it_takes_no_memory(connect, sine):
    assert len(connect("rigol", channel=2).scope.acquire().samples) == 12_000
    twin = SimulatedRigol(sine)
    twin.receive(b":CHAN1:DISP OFF\n")
    assert twin.receive(b":ACQ:MDEP 12000\n:ACQ:MDEP?\n") == b"AUTO\n"


def test_a_rigol_is_not_read_until_its_preamble_counts_the_whole_record(connect, sine):
    class Filling(SimulatedRigol):
        counts = ()

        def _counted_points(self):
            count, *self.counts = self.counts or [12_000]
            return count

    twin = Filling(sine)
    scope = connect(twin).scope
    twin.counts = [0, 3000, 9000]
    assert_faithful(scope.acquire(), sine.last)
    assert not twin.counts


@pytest.mark.parametrize(
    ("sensed_gain", "external"), [(1, b"1.0000E+01\n"), (0.1, b"1.0000E+00\n")]
)
def test_a_tektronix_mso_is_given_the_attenuation_that_it_does_not_sense(
    connect, sine, sensed_gain, external
):
    sine.level_v, sine.amplitude_v = 0.07, 0.02
    twin = SCOPES["tektronix-mso"](sine)
    twin.sensed_gain = sensed_gain
    assert_faithful(connect(twin, probe=10).scope.acquire(), 10 * sine.last)
    assert twin.receive(b"CH1:PROBEFUNC:EXTATTEN?\n") == external


def with_detectors(rig, channels):
    return rig.with_changes(detectors=[{"name": f"d{n}", "channel": n} for n in channels])


@pytest.mark.parametrize(
    ("model", "channels"),
    [
        *((model, (2, 1)) for model in SCOPES),
        *((model, (4, 2, 3)) for model in ("rigol", "siglent-hd")),
        ("siglent-hd", (1, 3)),
    ],
)
def test_detectors_come_from_one_acquisition_each_on_its_own_range(serve, sine, model, channels):
    gains = np.array([1, 0.05, 3][: len(channels)], np.float32)
    twin = SCOPES[model](lambda *timing: np.outer(gains, sine(*timing)), channels)
    rig = with_detectors(serve(twin), channels)
    with closing(open_scope(rig)) as scope:
        for _ in range(3):
            before = sine.records
            waveforms = acquire_channels(scope, rig)
            for gain, waveform in zip(gains, waveforms, strict=True):
                assert_faithful(waveform, gain * sine.last)
    assert sine.records == before + 1
    assert all(span_used(waveform) > 0.2 for waveform in waveforms)
    assert len(sine.last) <= 20_000
    assert not twin.errors


def test_only_the_saturated_detector_is_flagged_behind_ac_coupling(serve, sine):
    twin = SimulatedRigol(
        lambda *timing: np.minimum(np.add.outer([0, 2.8], sine(*timing)), 3.6), (1, 2)
    )
    rig = with_detectors(serve(twin, coupling="ac"), (1, 2))
    with closing(open_scope(rig)) as scope:
        assert [waveform.saturated for waveform in scope.acquire_all()] == [False, True]


def test_a_long_record_is_cut_into_frames_that_follow_each_other(serve, sine):
    rig = serve(SimulatedRigol(sine), frames_per_record=10)
    with closing(open_scope(rig)) as scope:
        record = scope.acquire()
    pieces = cut_record(record, rig.scope)
    assert [piece.start_s for piece in pieces] == pytest.approx(0.012 * np.arange(10))
    assert_faithful(pieces[3], sine.last[3600:4800])
