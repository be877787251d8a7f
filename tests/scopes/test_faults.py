"""Whatever happens on the wire, a record is either right or an error."""

from collections import deque

import numpy as np
import pytest

from lifilab.bench.bench import Bench
from lifilab.core.flags import Flag
from lifilab.errors import InputError, InstrumentError
from lifilab.sim.faults import KINDS, Faults
from lifilab.sim.scopes.rigol import SimulatedRigol
from lifilab.storage.recordings.recording import Recording

TIMEOUT_S = 0.4


def is_copy(waveform, volts):
    """Sample by sample, to within the scope's own noise."""
    return np.abs(waveform.volts() - volts).max() < 4 * waveform.volts_per_unit


class OneFault(Faults):
    """Spoils the reply that comes `replies_left` from now."""

    replies_left = -1

    def apply(self, reply, can_reboot=False):
        self.rate = float(self.replies_left == 0)
        self.replies_left -= 1
        return super().apply(reply, can_reboot)


@pytest.mark.parametrize("model", ["rigol", "keysight", "tektronix", "siglent", "siglent-hd"])
def test_a_wrong_digit_or_byte_in_any_reply_never_gets_through(connect, sine, model):
    faults = OneFault(kinds=["digit", "insert", "overwrite"])
    bench = connect(model, faults, timeout_s=TIMEOUT_S)
    for place in range(24):
        faults.replies_left = place % 12
        for _ in range(8):
            try:
                waveform = bench.scope.acquire()
            except InstrumentError:
                continue
            assert is_copy(waveform, sine.last)
            assert waveform.sample_rate_hz == pytest.approx(bench.twin.timing()[1])
            if faults.replies_left < 0:
                break
        else:
            pytest.fail("the driver did not recover")
    assert faults.injected.total() == 24


@pytest.mark.parametrize("place", [0, 2, 3, 5])
def test_a_late_reply_is_not_taken_for_the_next(connect, sine, place):
    faults = OneFault(kinds=["late"])
    scope = connect("rigol", faults, timeout_s=1).scope
    scope.acquire()
    faults.replies_left = place
    with pytest.raises(InstrumentError, match="did not answer"):
        scope.acquire()
    assert is_copy(scope.acquire(), sine.last)


def test_an_interrupt_in_mid_record_leaves_the_scope_usable(connect, sine, monkeypatch):
    scope = connect().scope

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("lifilab.hardware.visa.VisaLink._read", interrupt)
        scope.acquire()
    assert is_copy(scope.acquire(), sine.last)


def test_a_scope_that_was_switched_off_and_on_is_set_up_again(connect, sine):
    faults = OneFault(kinds=["drop"])
    bench = connect(SimulatedRigol(sine), faults)
    faults.replies_left = 0
    with pytest.raises(InstrumentError):
        bench.scope.acquire()
    bench.twin.reset()
    assert is_copy(bench.scope.acquire(), sine.last)


def test_an_unknown_kind_of_fault_is_refused():
    with pytest.raises(InputError, match="drop, silence"):
        Faults(kinds=["gremlins"])


def watch_detector(scene):
    """A list that holds the detector's latest record."""
    latest, sample = deque(maxlen=1), scene.record_volts

    def watched(count, rate_hz):
        latest.append(sample(count, rate_hz))
        return latest[0]

    scene.record_volts = watched
    return latest


@pytest.mark.timeout(900)
def test_ten_thousand_frames_with_faults_store_no_wrong_reading_as_good(cell, tmp_path):
    rig = cell.with_changes(scope={"timeout_s": TIMEOUT_S}, modulators=[{"timeout_s": TIMEOUT_S}])
    faults = Faults(seed=1)
    dead, reboots = range(3000, 3500), range(500, 10_000, 1000)
    with Bench(rig, faults=faults) as bench:
        recorder = bench.record_to(tmp_path / "run.h5", waveforms="none")
        scene, latest = bench.scene, watch_detector(bench.scene)
        scene.walk()
        faults.rate = 0.002
        batch = []
        for number in range(10_000):
            scene.block(["L2"] if number in dead else [])
            if number in reboots:
                bench.twins.devices["modulator main"].reboot()
            batch.append(frame := bench.capture())
            assert frame.waveform is None or is_copy(frame.waveform, latest[0][0])
            if len(batch) == 50:
                recorder.append(*batch)
                batch.clear()
        faults.rate = 0

    with Recording(tmp_path / "run.h5") as run:
        assert (len(run), run.outcome) == (10_000, "completed")
        rss, flags, truth_m = (run.column(name) for name in ("rss", "flags", "truth_m"))
    gaps, good = (flags == Flag.GAP).all(axis=1), flags == 0
    errors = np.abs(rss / scene.mean_rss(truth_m) - 1)[good]
    print(f"{dict(faults.injected)}; {gaps.sum()} gaps; worst good reading {errors.max():.2%} off")
    assert set(faults.injected) | {"reboot"} == set(KINDS)
    assert errors.max() < 0.05
    assert np.isnan(rss[gaps]).all()
    assert gaps[reboots].all()
    assert gaps.sum() < 2 * faults.injected.total()
    assert not good[dead, 1].any()
    expected = ~gaps[:, None] & np.ones_like(good)
    expected[dead, 1] = False
    assert good[expected].mean() > 0.999
