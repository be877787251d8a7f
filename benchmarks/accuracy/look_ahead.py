"""The live look-ahead against holding the last fix, and against constant velocity.

Constant velocity is a least-squares line through the recent fixes: those of the last 0.3 s, and
those of whichever span suits the case best, chosen with hindsight.
"""

from collections.abc import Iterator

import numpy as np

from benchmarks.harness import measured_folder
from lifilab.mobility.gauss_markov import GaussMarkovWalk
from lifilab.mobility.look_ahead import LookAhead
from lifilab.sim.walk import Walk
from lifilab.support.arrays import FloatArray

SECONDS = 120
SPANS_S = (0.3, 0.05, 0.1, 0.2, 0.5, 0.8, 1.3)
SETTLING_S = 1.5
Track = tuple[FloatArray, FloatArray]


def bench_walk(seed: int) -> Track:
    """The simulated bench's receiver."""
    walk = Walk(np.array([[0, 0], [1.8, 1.8]]), 0.5, np.random.default_rng(seed))
    places = [np.array([0.9, 0.9, 0.0])]
    for _ in range(SECONDS * 50):
        places.append(walk.advance(places[-1], 0.02))
    return np.arange(len(places)) / 50, np.array(places)[:, :2]


def cases(seed: int) -> Iterator[tuple[str, Track, float, float]]:
    """A name, a true track, the frame rate and the fixes' deviation along each axis."""
    bench = bench_walk(seed)
    for rate_hz, noise_m in [(50, 0.002), (50, 0.02), (50, 0.1), (200, 0.02), (5, 0.02), (1, 0.02)]:
        yield "Bench walk, 0.5 m/s", bench, rate_hz, noise_m
    time_s = np.arange(SECONDS * 10) / 10
    person = GaussMarkovWalk(((0, 0), (5, 5))).walks(1, len(time_s), 1.0, seed)[0, :, :2]
    yield "Person, 1 m/s", (time_s, person), 20, 0.05
    yield "At rest", (time_s, np.zeros_like(person)), 50, 0.02
    if (path := measured_folder() / "waveform/truth.csv").is_file():
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        yield "Measured track, simulated noise", (table[:, 0], table[:, 1:3]), 10, 0.02


def line_ahead(fixes_m: FloatArray, rate_hz: float, span_s: float, ahead_s: float) -> FloatArray:
    count = max(round(span_s * rate_hz) + 1, 2)
    weights = [ahead_s, 1] @ np.linalg.pinv(np.vander(-np.arange(count) / rate_hz, 2))
    return np.column_stack([np.convolve(axis, weights)[: len(axis)] for axis in fixes_m.T])


def mean_errors_m(
    track: Track, rate_hz: float, noise_m: float, ahead_s: float, seed: int
) -> list[float]:
    """Of holding, of the line over 0.3 s, of the best line, and of the look-ahead."""
    time_s = np.arange(track[0][0], track[0][-1] - ahead_s, 1 / rate_hz)
    now_m, later_m = (
        np.column_stack([np.interp(time_s + shift_s, track[0], axis) for axis in track[1].T])
        for shift_s in (0, ahead_s)
    )
    fixes_m = np.random.default_rng(seed).normal(now_m, noise_m)

    def error_m(predicted_m: FloatArray) -> float:
        return float(np.hypot(*(predicted_m - later_m)[time_s > time_s[0] + SETTLING_S].T).mean())

    lines = [error_m(line_ahead(fixes_m, rate_hz, span_s, ahead_s)) for span_s in SPANS_S]
    ours = LookAhead(ahead_s).update_many(time_s, np.pad(fixes_m, [(0, 0), (0, 1)]))
    return [error_m(fixes_m), lines[0], min(lines), error_m(ours[:, :2])]


def main(seed: int = 2024) -> None:
    print("Mean error in cm, 100 / 300 / 500 ms ahead.\n")
    print("| Track | Frames/s | Noise (cm) | Hold | Line, 0.3 s | Best line | Look-ahead |")
    print("|---" * 7 + "|")
    for name, track, rate_hz, noise_m in cases(seed):
        errors = [mean_errors_m(track, rate_hz, noise_m, s, seed) for s in (0.1, 0.3, 0.5)]
        cells = [" / ".join(f"{100 * e:.1f}" for e in column) for column in np.transpose(errors)]
        print(f"| {name} | {rate_hz:g} | {100 * noise_m:g} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
