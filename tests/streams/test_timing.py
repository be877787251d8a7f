"""Windows and their times, from a scripted device whose samples are their own numbers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lifilab.errors import InstrumentError
from lifilab.hardware.streams.feed import Backlog
from lifilab.hardware.streams.sources import RssStream, SampleStream
from lifilab.rig.instruments import ScopeSettings

RATE_HZ = 1000


class Device:
    """A feed and a clock. Its sample n is taken at n / rate, and comes with the rest of a block."""

    identity, latency_s = "scripted", 0.05

    def __init__(self, block=7, rate_hz=RATE_HZ):
        self.time_s, self.block, self.rate_hz = 1.0, block, rate_hz
        self.sent, self.held_until_s, self.lost = 0, 0.0, False

    def wait(self, seconds):
        self.time_s += seconds

    def lose(self, count, announced):
        self.time_s += count / self.rate_hz
        self.sent += count
        self.lost |= announced

    def take(self):
        due = int(self.time_s * self.rate_hz) // self.block * self.block
        if self.time_s < self.held_until_s or due <= self.sent:
            return []
        pieces = [None] * self.lost + [np.arange(self.sent, due, dtype=float)[:, None]]
        self.sent, self.lost = due, False
        return pieces

    def clipped(self, samples):
        return False

    damaged = clipped

    def why_silent(self):
        return "it is silent"

    def close(self):
        pass


def stream_of(device, **changes):
    settings = ScopeSettings(driver="serial", sample_rate_hz=RATE_HZ, **changes)
    return (RssStream if settings.lines == "rss" else SampleStream)(settings, lambda: device)


def read(stream, device, count):
    return [stream.read(device) for _ in range(count)]


def numbers(captures):
    return np.concatenate([capture.waveforms[0].samples for capture in captures])


@given(st.integers(1, 60), st.lists(st.floats(0, 0.5), max_size=10), st.floats(0.99, 1.01))
def test_times_follow_the_count_however_samples_arrive(block, pauses_s, speed):
    stream = stream_of(device := Device(block, RATE_HZ * speed))
    captures = read(stream, device, 3)
    for pause_s in pauses_s:
        device.wait(pause_s)
        captures += read(stream, device, 30)
    assert (np.diff(numbers(captures)) == 1).all()
    assert np.diff([capture.time_s for capture in captures]) == pytest.approx(0.02)
    assert captures[0].time_s == pytest.approx(
        numbers(captures[:1]).mean() / device.rate_hz, abs=0.07
    )


@given(st.lists(st.tuples(st.integers(1, 3000), st.booleans()), min_size=1, max_size=5))
def test_a_loss_is_a_gap_and_never_a_splice(losses):
    stream = stream_of(device := Device())
    captures = read(stream, device, 5)
    for count, announced in losses:
        device.lose(count if announced else count + 250, announced)
        captures += read(stream, device, 5)
    whole = [capture for capture in captures if capture.waveforms]
    assert len(captures) - len(whole) == len(losses)
    assert (np.diff([capture.time_s for capture in captures]) > 0).all()
    for capture in whole:
        assert (np.diff(numbers([capture])) == 1).all()
        assert capture.time_s == pytest.approx(numbers([capture]).mean() / RATE_HZ, abs=0.015)
    # Windows adjoin on the sample clock only if their samples do.
    adjoining = np.diff([round(capture.waveforms[0].start_s * RATE_HZ) for capture in whole]) <= 20
    assert (adjoining == (np.diff(numbers(whole)[::20]) == 20)).all()


def test_samples_that_are_only_held_up_make_no_gap():
    stream = stream_of(device := Device())
    captures = read(stream, device, 5)
    device.held_until_s = device.time_s + 2
    assert (np.diff(numbers(captures + read(stream, device, 150))) == 1).all()


def test_after_a_discard_only_later_light_comes_and_an_old_loss_is_no_gap():
    stream = stream_of(device := Device())
    read(stream, device, 2)
    device.wait(1)
    read(stream, device, 2)
    device.lose(30, announced=True)
    stream.discard()
    moved_s = device.time_s
    assert moved_s < numbers(read(stream, device, 1))[0] / RATE_HZ < moved_s + 0.1


def test_a_backlog_that_is_slow_to_parse_passes_no_old_light_for_new():
    class SlowToParse(Device):
        def take(self):
            pieces = super().take()
            self.wait(0.1 * sum(map(len, pieces)) / self.rate_hz)
            return pieces

    stream = stream_of(device := SlowToParse(), timeout_s=60)
    device.wait(4)
    moved_s = device.time_s
    captures = read(stream, device, 30)
    assert numbers(captures)[0] / RATE_HZ > moved_s
    assert (np.diff(numbers(captures)) == 1).all()


def test_short_windows_skip_the_samples_between_them():
    stream = stream_of(device := Device(), record_s=0.012)
    windows = numbers(read(stream, device, 20)).reshape(20, 12)
    assert (np.diff(windows) == 1).all()
    assert (np.diff(windows[:, 0]) == 20).all()


def test_a_silent_device_is_an_error_and_is_then_reopened():
    stream = stream_of(device := Device(), timeout_s=0.5)
    (before,) = read(stream, device, 1)
    device.held_until_s = device.time_s + 0.7
    with pytest.raises(InstrumentError, match="it is silent"):
        read(stream, device, 2)
    device.wait(1)
    (after,) = read(stream, device, 1)
    assert after.time_s == pytest.approx(numbers([after]).mean() / RATE_HZ, abs=0.015)
    assert after.time_s > before.time_s + 1.5


@pytest.mark.parametrize("true_hz", [50, 12, 80])
def test_lines_of_rss_are_timed_rightly_even_at_another_rate(true_hz):
    stream = stream_of(device := Device(1, true_hz), lines="rss")
    captures = read(stream, device, 100)
    times_s, lines = np.array([(capture.time_s, *capture.rss) for capture in captures]).T
    assert (np.diff(lines) == 1).all()
    assert times_s == pytest.approx((lines + 1) / true_hz - 0.01, abs=0.005)


def test_a_backlog_is_bounded_and_marks_what_it_drops():
    backlog = Backlog(10)
    for piece in (b"123456", b"789012", b"abc"):
        backlog.put(piece, len(piece))
    backlog.put(b"def", 3, after_loss=True)
    assert backlog.take() == [None, b"abc", None, b"def"]
    assert backlog.take() == []
