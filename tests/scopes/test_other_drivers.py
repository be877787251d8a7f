"""Drivers that others wrote read our simulated scopes, at an offset and with a probe."""

import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.fixture
def address(over_vxi11, sine):
    """Several of these drivers read a block until its message ends, which needs VXI-11."""

    def start(model):
        sine.level_v, sine.amplitude_v = 0.07, 0.02  # Ten times this, behind the default probe.
        return over_vxi11(model).address

    return start


def assert_is_the_sine(volts, sine):
    stride = len(sine.last) // len(volts)
    assert np.abs(volts - 10 * sine.last[::stride]).max() < 0.012


def test_qcodes_rigol_ds1074z(address, sine, stack):
    from qcodes.instrument_drivers.rigol import RigolDS1074Z

    scope = RigolDS1074Z("rigol", address("rigol"), visalib="@py")
    stack.callback(scope.close)
    scope.channels.ch1.vertical_scale(0.1)
    scope.write(":CHANnel1:OFFSet -0.6")
    scope.write(":STOP")
    assert_is_the_sine(scope.channels.ch1.trace(), sine)


def test_qcodes_tektronix_tps2012(address, sine, stack):
    from qcodes.instrument_drivers.tektronix import TektronixTPS2012

    scope = TektronixTPS2012("tek", address("tektronix-tds"), visalib="@py")
    stack.callback(scope.close)
    scope.write("HEADer OFF")
    scope.ch1.scale(0.1)
    scope.ch1.position(-6)
    scope.stop()
    scope.ch1.curvedata.prepare_curvedata()
    assert_is_the_sine(scope.ch1.curvedata(), sine)


def test_pymeasure_keysight_dsox1102g(address, sine, stack):
    from pymeasure.instruments.keysight import KeysightDSOX1102G

    scope = KeysightDSOX1102G(address("keysight"), visa_library="@py")
    stack.callback(scope.adapter.close)
    scope.ch1.setup(scale=0.1, offset=0.6)
    volts, _ = scope.download_data("channel1", points=1000)
    assert_is_the_sine(volts, sine)
    # It reads text, so its preamble is put to the test on the bytes.
    scope.stop()
    scope.waveform_format = "byte"
    fields = scope.waveform_preamble
    codes = scope.adapter.connection.query_binary_values(":WAV:DATA?", "B", container=np.array)
    volts = (codes.astype(int) - fields["yreference"]) * fields["yincrement"] + fields["yorigin"]
    assert_is_the_sine(volts, sine)


def test_pymeasure_lecroy_t3dso1204_which_is_a_siglent(address, sine, stack):
    from pymeasure.instruments.lecroy import LeCroyT3DSO1204

    scope = LeCroyT3DSO1204(address("siglent"), visa_library="@py")
    stack.callback(scope.adapter.close)
    scope.ch_1.setup(scale=0.1, offset=-0.6)
    scope.memory_size = 7000
    scope.stop()
    volts, times_s, _ = scope.download_waveform("C1", requested_points=0, sparsing=1)
    assert_is_the_sine(volts, sine)
    assert np.diff(times_s).mean() == pytest.approx(2e-6)


def test_pymeasure_siglent_sds1000xhd(address, sine, stack):
    from pymeasure.instruments.siglenttechnologies import SDS1000XHD

    scope = SDS1000XHD(address("siglent-hd"), visa_library="@py")
    stack.callback(scope.adapter.close)
    scope.channel_1.scale = 0.1
    scope.channel_1.offset = -0.6
    scope.write(":ACQuire:MMANagement FMDepth;MDEPth 10k;:TRIGger:STOP")
    times_s, volts = scope.wf_C1.get_data()
    assert_is_the_sine(volts, sine)
    assert np.diff(times_s).mean() == pytest.approx(1e-6)
