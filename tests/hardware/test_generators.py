"""The generators' drivers against their twins, and the twins against others' drivers."""

from contextlib import ExitStack, closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lifilab.bench.bench import Bench
from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.board import open_modulator
from lifilab.hardware.lights import Lights
from lifilab.hardware.modulator import Output
from lifilab.hardware.traffic import TrafficLog
from lifilab.rig.instruments import GENERATORS
from lifilab.sim.generators.base import ARBITRARY, SQUARE
from lifilab.sim.instruments import GENERATOR_TWINS, SimulatedInstruments
from lifilab.sim.playback import Playback
from lifilab.sim.scene import Scene

every_driver = pytest.mark.parametrize("driver", GENERATORS)
RAMP = np.linspace(0, 1, 16_385)  # One past what a Rigol takes in a block.


def wired(cell, driver, **settings):
    """The cell, with its first two LEDs on a generator and the others on a board."""
    wires = [("generator", 1), ("generator", 2), ("board", 1), ("board", 2)]
    leds = [
        led.model_dump() | {"modulator": modulator, "channel": channel}
        for led, (modulator, channel) in zip(cell.leds, wires, strict=True)
    ]
    generator = {"name": "generator", "driver": driver, "low_v": 0.5, "high_v": 2.0, "timeout_s": 5}
    return cell.with_changes(leds=leds, modulators=[generator | settings, {"name": "board"}])


@pytest.fixture
def serve(cell):
    with ExitStack() as stack:

        def start(driver, **settings):
            rig = wired(cell, driver, **settings)
            served = stack.enter_context(SimulatedInstruments(rig, Scene(rig)))
            return served.rig, served.devices["modulator generator"]

        yield start


def outputs_on(twin):
    return [channel.on for channel in twin.channels.values()]


def ignore(twin, start):
    """Has the twin lose every command that begins so."""
    run = twin.run_message
    twin.run_message = lambda line: b"" if line.startswith(start) and "?" not in line else run(line)


@every_driver
def test_a_generator_lights_leds_as_a_board_does_and_replays(cell, driver, tmp_path):
    rig = wired(cell, driver)
    with TrafficLog(tmp_path / "log", rig) as log, Bench(rig, log) as bench:
        twin = bench.twins.devices["modulator generator"]
        frame = bench.capture()
        assert frame.rss == pytest.approx(bench.scene.mean_rss(frame.truth_m)[0], rel=0.03)
    assert outputs_on(twin) == [False, False]
    assert not twin.errors
    with Playback(tmp_path / "log") as playback:
        with Bench(playback.rig) as bench:
            np.testing.assert_array_equal(bench.capture().rss, frame.rss)
        playback.verify()


@every_driver
def test_the_rigs_volts_hold_at_every_step_from_a_hostile_start(serve, driver):
    rig, twin = serve(driver, low_v=0.5004, high_v=1.9996)
    for channel in twin.channels.values():
        channel.open_amplitude_v, channel.open_offset_v, channel.load_ohms = 8, -6, 50
    with Lights(rig) as lights:
        lights.switch_all(True)
        lights.set("L1", tone_hz=3700, duty=0.4)
        assert (twin.channels[1].tone_hz, twin.channels[1].percent) == (3700, 40)
        lights.play("L1", RAMP, 1e6)
        lights.stop_playing("L1")
        assert twin.channels[1].shape == SQUARE
        lights.verify()
    assert twin.extremes_v == pytest.approx((0.501, 1.999))


@every_driver
def test_an_upload_arrives_sample_by_sample_and_returns_after_a_restart(serve, driver):
    rig, twin = serve(driver)
    with Lights(rig) as lights:
        lights.play("L2", RAMP[:100], 1e3)
        assert lights.play("L2", RAMP, 1_234_567) == 1_234_567
        twin.reset()
        with pytest.raises(InstrumentError, match="set by something else"):
            lights.verify()
        channel = twin.channels[2]
        assert (channel.on, channel.shape, channel.rate_hz) == (True, ARBITRARY, 1_234_567)
        errors = (channel.samples + 1) / 2 - RAMP
        assert np.abs(errors).max() < 0.002
        assert errors.std() < 1e-4
        lights.set("L2", on=False)
        assert outputs_on(twin) == [False, False]
    assert not twin.errors


def test_a_played_waveform_reaches_the_scope(cell):
    with Bench(wired(cell, "siglent-sdg")) as bench:
        bench.lights.switch_all(False)
        bench.lights.play("L1", 0.5 + 0.4 * np.sin(2 * np.pi * np.arange(100) / 100), 7e5)
        record = bench.scope.acquire()
    spectrum = np.abs(np.fft.rfft(record.volts()))[10:]
    assert (10 + spectrum.argmax()) / record.duration_s == pytest.approx(7000, abs=100)


@pytest.mark.parametrize(
    ("driver", "lost", "cause"),
    [
        ("keysight-33500", ":OUTP1:LOAD", "high-impedance"),
        ("rigol-dg1000z", ":SOUR1:VOLT ", "-1.25 to 3.75 V where the rig has 0.5 to 2 V"),
        ("siglent-sdg", "C1:BSWV OFST", "-0.75 to 0.75 V"),
        ("siglent-sdg", "C1:BSWV WVTP", "did not take the square"),
    ],
)
def test_an_output_stays_off_if_a_setting_is_lost(serve, driver, lost, cause):
    rig, twin = serve(driver)
    ignore(twin, lost)
    with closing(open_modulator(rig, rig.modulators[0])) as generator:
        with pytest.raises(InstrumentError, match=cause):
            generator.set(1, Output(1000, 0.5, on=True))
        assert twin.extremes_v[1] == -np.inf


@every_driver
def test_an_upload_that_is_refused_is_an_error(serve, driver):
    rig, twin = serve(driver)
    first_message = twin.first_message

    def cutting(unread):
        message = first_message(unread)
        return message and message._replace(payload=message.payload[:6])

    twin.first_message = cutting
    with Lights(rig) as lights, pytest.raises(InstrumentError, match="waveform"):
        lights.play("L1", RAMP, 1e6)
    assert twin.extremes_v[1] == -np.inf


@every_driver
def test_a_turned_knob_is_noticed_and_turned_back(serve, driver):
    rig, twin = serve(driver)
    with Lights(rig) as lights:
        lights.switch_all(True)
        twin.channels[1].open_amplitude_v = 1
        with pytest.raises(InstrumentError, match="channel 1 of modulator generator was set"):
            lights.verify()
        assert (twin.channels[1].open_amplitude_v, outputs_on(twin)) == (1.5, [True, True])


def test_interrupts_while_closing_wait_for_the_outputs(serve, monkeypatch):
    rig, twin = serve("rigol-dg1000z")
    lights = Lights(rig)
    lights.switch_all(True)
    generator, interrupts = lights.boards["generator"], [KeyboardInterrupt] * 2
    set_channel = generator.set

    def interrupted(*arguments):
        if interrupts:
            raise interrupts.pop()
        return set_channel(*arguments)

    monkeypatch.setattr(generator, "set", interrupted)
    with pytest.raises(KeyboardInterrupt):
        lights.close()
    assert outputs_on(twin) == [False, False]


def test_what_cannot_be_played_is_refused_before_anything_is_sent(serve):
    rig, twin = serve("keysight-33500")
    with Lights(rig) as lights:
        for name, drive, rate_hz, cause in [
            ("L1", RAMP + 0.01, 1e6, "between 0"),
            ("L1", RAMP * np.nan, 1e6, "between 0"),
            ("L1", RAMP[:7], 1e6, "8 to 1,000,000 samples"),
            ("L1", RAMP, 1e9, "at most 6.25e"),
            ("L3", RAMP, 1e6, "only square waves"),
            ("L9", RAMP, 1e6, "no LED is named"),
        ]:
            with pytest.raises(InputError, match=cause):
                lights.play(name, drive, rate_hz)
    assert outputs_on(twin) == [False, False]


def test_a_rig_must_state_volts_that_its_generator_can_give(cell, serve):
    for settings, cause in [({"high_v": None}, "needs high_v"), ({"high_v": 0.5}, "above low_v")]:
        with pytest.raises(InputError, match=cause):
            wired(cell, "siglent-sdg", **settings)
    with pytest.raises(InstrumentError, match=r"where the rig has 0\.5 to 12 V"):
        Lights(serve("siglent-sdg", high_v=12)[0])


def test_another_instrument_on_the_port_is_left_alone(serve):
    rig, twin = serve("rigol-dg1000z")
    twin.identity, twin.channels[1].on = "RIGOL TECHNOLOGIES,DP832,DP8,00.01.14", True
    with pytest.raises(InstrumentError, match=r"DP832.*check its port"):
        Lights(rig)
    assert twin.channels[1].on


PIECES = [":SOUR1:FUNC", ":SOUR7:VOLT", ":SOUR1:DATA:DAC16 VOLATILE,END,", ":SOUR1:DATA:ARB:DAC a,"]
PIECES += ["C1:BSWV", "C3:SRATE", "C1:WVDT WAVEDATA,", " MODE,TARB", " 0", "#12", "?", ",", "\n"]


@every_driver
@given(st.lists(st.sampled_from(PIECES).map(str.encode) | st.binary(max_size=4), max_size=12))
def test_no_input_upsets_a_twin(cell, driver, pieces):
    rig = wired(cell, driver)
    twin = GENERATOR_TWINS[driver](Scene(rig), rig.modulators[0])
    for piece in pieces:
        twin.receive(piece)
    twin.connect()
    assert twin.receive(b"*IDN?\n") == f"{twin.identity}\n".encode()


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_pymeasure_agilent_33500_reads_what_we_set_and_uploads(serve):
    from pymeasure.instruments.agilent import Agilent33500

    rig, twin = serve("keysight-33500")
    with closing(open_modulator(rig, rig.modulators[0])) as ours:
        ours.set(1, Output(4100, 0.3, on=False))
    ends = {"read_termination": "\n", "write_termination": "\n"}
    theirs = Agilent33500(rig.modulators[0].port, visa_library="@py", **ends)
    with closing(theirs.adapter):
        first = theirs.ch_1
        assert (first.shape, first.frequency, first.square_dutycycle) == ("SQU", 4100, 30)
        assert (first.voltage_low, first.voltage_high, first.output_load) == (0.5, 2, 9.9e37)
        first.data_volatile_clear()
        first.data_arb("steps", [-32767, 0, 32767, 0] * 2)
        first.arb_file, first.shape, first.arb_srate, first.output = "steps", "ARB", 1e5, True
        assert first.output
    assert twin.channels[1].samples.tolist() == [-1, 0, 1, 0] * 2
    assert not twin.errors


def test_qcodes_rigol_dg1062_reads_what_we_set_and_sets(serve):
    from qcodes.instrument_drivers.rigol import RigolDG1062

    rig, twin = serve("rigol-dg1000z")
    with closing(open_modulator(rig, rig.modulators[0])) as ours:
        ours.set(1, Output(4100, 0.3, on=False))
    with closing(RigolDG1062("generator", rig.modulators[0].port, visalib="@py")) as theirs:
        wave = {"waveform": "SQU", "freq": 4100, "ampl": 1.5, "offset": 1.25, "phase": 0}
        assert theirs.ch1.current_waveform() == wave
        assert (float(theirs.ch1.duty_cycle()), theirs.ch1.impedance()) == (30, "HighZ")
        theirs.ch2.apply(**wave | {"ampl": 1, "offset": 1})
        theirs.ch2.state("ON")
        assert theirs.ch2.state() == "ON"
    assert twin.extremes_v == (0.5, 1.5)
    assert not twin.errors
