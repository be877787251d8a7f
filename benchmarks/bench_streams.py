"""A sound card's or a logger's stream: how fast it is worked through, and in real time.

`python -m benchmarks.bench_streams SECONDS` runs only the real-time part, for that long.
"""

import bisect
import itertools
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil

import lifilab
from benchmarks import pulse
from benchmarks.harness import Result, best_times
from lifilab.bench.live import LiveLoop
from lifilab.bench.surroundings import Surroundings
from lifilab.bench.survey import grid_points
from lifilab.core.readings import Readings
from lifilab.hardware.streams.cards import VIRTUAL_CARDS, find_card
from lifilab.hardware.streams.lines import LineParser
from lifilab.sim.scene import Scene

RATE_HZ, FRAME_S = 192_000, 0.02
CASE = "2 channels, 192 kSa/s, 16 tones"
CARD = "benchmark"
SOAK_S = 20
WARM_UP_FRAMES = 150
PORT_BYTES, FAST_BAUD = 1024, 2e6


def sixteen_lamps():
    """Tones of whole hertz with no drift, so that a second of their light can be looped."""
    rig = lifilab.load_rig("sound-card")
    places = itertools.product(np.linspace(0.15, 1.05, 4), repeat=2)
    tones_hz = 2190 + 187 * np.arange(16)
    leds = [
        {"name": f"L{k}", "position_m": (x, y, 0.8), "power_w": 0.015, "tone_hz": tones_hz[k]}
        for k, (x, y) in enumerate(places)
    ]
    detectors = [
        {"name": "left", "channel": 1, "offset_m": (0, 0.03, 0)},
        {"name": "right", "channel": 2, "offset_m": (0, -0.03, 0)},
    ]
    scope = {"sample_rate_hz": RATE_HZ, "address": CARD}
    flaws = {"fluctuation": 0.0}
    return rig.with_changes(
        leds=leds, detectors=detectors, modulators=(), scope=scope, simulation=flaws
    )


def light(rig, seconds: float, speed_m_per_s: float) -> np.ndarray:
    """(samples, 2), in units of the card's full scale."""
    scene = Scene(rig)
    scene.walk(speed_m_per_s)
    volts = scene.stream_volts(round(seconds * RATE_HZ), RATE_HZ).T
    return ((volts - volts.mean(axis=0)) / rig.scope.probe).astype(np.float32)


def locator_for(rig):
    places_m = grid_points(rig, 5)
    survey = Readings(rig.columns, Scene(rig).noisy_rss(places_m), positions_m=places_m)
    model = lifilab.make_estimator("calibrated", rig.layout()).fit_readings(survey)
    return lifilab.Locator({"calibrated": model}, rig)


class Tape:
    """A card and a clock in one, which hand over ready-made samples as fast as they are wanted."""

    name, latency_s, running = CARD, 0.0, True

    def __init__(self, samples: np.ndarray) -> None:
        self._samples, self._given = samples, 0

    @property
    def time_s(self) -> float:
        return self._given / RATE_HZ

    def record(self, channels, rate_hz, on_block):
        self._on_block = on_block
        self.wait(FRAME_S)
        return self

    def wait(self, seconds: float) -> None:
        first, self._given = self._given, self._given + round(FRAME_S * RATE_HZ)
        self._on_block(self._samples[first : self._given], False)

    def close(self) -> None:
        pass


def throughput(rig, seconds: int = 10) -> Result:
    """From the card's blocks to frames of RSS, with a receiver that moves."""
    samples, frames = light(rig, seconds + 0.2, 0.3), round(seconds / FRAME_S)

    def work() -> None:
        VIRTUAL_CARDS[CARD] = tape = Tape(samples)
        with lifilab.Bench(rig, surroundings=Surroundings(rig, tape)) as bench:
            assert not any(frame.flags.any() for frame in bench.frames(frames, paced=False))

    return Result("Stream", "Python", CASE, *best_times(work), "real time", seconds, 20)


def logger_lines(count: int) -> Iterator[Result]:
    """From a logger's text, as a port hands it over, to rows of a count and two channels."""
    codes = np.random.default_rng(0).integers(4096, size=(count, 2)).tolist()
    text = "".join(f"{k % 1000},{a},{b}\r\n" for k, (a, b) in enumerate(codes)).encode()
    pieces = [text[start : start + PORT_BYTES] for start in range(0, len(text), PORT_BYTES)]

    def ours() -> int:
        parser = LineParser(counter=1000)
        return sum(len(r) for piece in pieces for r in parser.parse(piece) if r is not None)

    def split_and_float() -> None:
        rest = b""
        for piece in pieces:
            *lines, rest = (rest + piece).split(b"\n")
            np.array([[float(field) for field in line.split(b",")] for line in lines])

    assert ours() > count - 10  # The first few show it the lines' width.
    our_s, their_s = best_times(ours, split_and_float)
    case = f"{count:,} lines"
    yield Result("Logger", "Python", case, our_s, "split and float, unchecked", their_s)
    wire_s = len(text) * 10 / FAST_BAUD
    yield Result("Logger", "Python", case, our_s, "their time at 2 Mbaud", wire_s, 5)


def soak(rig, scratch: Path, seconds: float) -> Iterator[Result]:
    """Another program plays through PortAudio, while this one records, locates and tracks.

    Each window must equal the next samples that were played, bit for bit.
    """
    played, locator = light(rig, 1, 0), locator_for(rig)
    twice, length = np.tile(played.T, 2), round(FRAME_S * RATE_HZ)
    deliveries: deque[float] = deque(maxlen=1000)

    def timed_record(channels, rate_hz, on_block):
        def timed(block, after_loss):
            deliveries.append(time.time())
            on_block(block, after_loss)

        return find_card(pulse.DEVICE).record(channels, rate_hz, timed)

    VIRTUAL_CARDS[CARD] = SimpleNamespace(record=timed_record)
    frames, process = round(seconds / FRAME_S), psutil.Process()
    delays_s, memory_mb, whole, located = np.zeros((frames, 2)), [], 0, 0
    with pulse.PulseServer(RATE_HZ) as server:
        server.repeat(played)
        with lifilab.Bench(rig) as bench:
            loop = LiveLoop(bench, locator, bench.record_to(scratch / "soak.h5"))
            for _ in range(2):  # Kernels load, and then the backlog of that time is dropped.
                deque(loop.run(WARM_UP_FRAMES), maxlen=0)
                bench.wait(0)
            raw = _keep_windows(bench)
            place = None
            for k, step in enumerate(loop.run(frames)):
                now_s, end_s = time.time(), step.frame.unix_time_s + FRAME_S / 2
                seen = list(deliveries.copy())
                delivered_s = seen[min(bisect.bisect(seen, end_s - 1e-3), len(seen) - 1)]
                delays_s[k] = now_s - delivered_s, now_s - end_s
                window = np.array([waveform.samples for waveform in raw[0].waveforms])
                if window.size and place is None:
                    place = _place_of(window, twice)
                follows = place is not None and np.array_equal(window, twice[:, place:][:, :length])
                whole, place = whole + follows, (place + length) % RATE_HZ if follows else None
                located += np.isfinite(step.located["calibrated"].fixes.position_m).all()
                if k in (frames // 10, frames - 1):
                    memory_mb.append(process.memory_info().rss / 1e6)
    assert located > 0.99 * whole, f"only {located} of {frames} frames were located"

    case = f"{CASE}, {seconds:g} s through PortAudio"
    lost = f"{case}: {frames - whole} of {frames:,} spoiled"
    yield Result("Stream, frames", "Python", lost, frames, "bit for bit", whole, 1, unit="frames")
    first_mb, last_mb = memory_mb
    yield Result("Stream, memory", "Python", case, last_mb, "at a tenth", first_mb, 0.98, unit="MB")
    for name, share in (("median", 50), ("99th percentile", 99), ("worst", 100)):
        delay_s = np.percentile(delays_s[:, 0], share)
        yield Result("Stream, delay", "Python", f"{name}, block to fix", delay_s, "the aim", 0.03)
    delay_s = np.percentile(delays_s[:, 1], 99)
    case = "99th percentile, with the wait for the block"
    yield Result("Stream, delay", "Python", case, delay_s, "the aim and a block", 0.03 + FRAME_S)


def _keep_windows(bench) -> deque:
    """Holds the source's last capture, since the recorder decimates a frame's waveforms."""
    kept, read = deque(maxlen=1), bench.source.read
    bench.source.read = lambda clock: kept.append(read(clock)) or kept[0]
    return kept


def _place_of(window: np.ndarray, twice: np.ndarray) -> int | None:
    places = np.flatnonzero((twice[:, :RATE_HZ] == window[:, :1]).all(axis=0))
    return int(places[0]) if len(places) else None


def run(scratch: Path) -> Iterator[Result]:
    rig = sixteen_lamps()
    yield throughput(rig)
    for count in (40_000, 400_000):
        yield from logger_lines(count)
    if pulse.installed():
        yield from soak(rig, scratch, SOAK_S)
    else:
        print("The real-time part needs PulseAudio; see docs/streams.md", file=sys.stderr)


if __name__ == "__main__":
    from benchmarks.__main__ import row

    with tempfile.TemporaryDirectory() as folder:
        for result in soak(sixteen_lamps(), Path(folder), float(sys.argv[1])):
            print(f"| {' | '.join(row(result))} |")
