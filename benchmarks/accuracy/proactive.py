"""Precoding ahead on the measured walk in hall/, and the GM-LSTM's look-ahead on the same walk.

The forecaster's settings were chosen on the walk's first half alone, so only the rows that test
on the second half are held out. It takes about two minutes.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.accuracy.look_ahead import SPANS_S, line_ahead
from benchmarks.harness import measured_folder
from lifilab.core.readings import Readings
from lifilab.mobility.look_ahead import LookAhead
from lifilab.network.measured import SERIES, precode_track
from lifilab.positioning.methods.registry import make_estimator
from lifilab.storage.tables.readings import read_table
from lifilab.support.arrays import FloatArray

RATE_HZ = 10
TRUTH_LAG_ROWS = 6  # The RSS is this much later than the truth.
SURVEY_POINTS = 100
# Users, seconds ahead and noise. The first is the main case, and each other changes one of them.
CASES = (
    (4, 0.5, 0.2),
    (2, 0.5, 0.2),
    (8, 0.5, 0.2),
    (4, 0.2, 0.2),
    (4, 1.0, 0.2),
    (4, 0.5, 0.05),
    (4, 0.5, 1.0),
)


def precoding_table(walk: Readings) -> Iterator[str]:
    halves = {
        "first": walk.rows(slice(len(walk) // 2)),
        "second": walk.rows(slice(len(walk) // 2, None)),
    }
    yield "Sum rate of `perfect` in nats/s/Hz, and the share of it that the others lose, in %.\n"
    yield (
        f"| Train | Test | Users | Ahead (s) | Noise | {' | '.join(f'`{s}`' for s in SERIES)} "
        "| Users at the QoS, `perfect` / `line` / `robust` |"
    )
    yield "|---" * 11 + "|"
    for train, test in (("first", "second"), ("second", "first")):
        for source, case in [*((train, case) for case in CASES), ("none", CASES[0])]:
            scores = precode_track(halves[test], *case, halves.get(source))
            cells = [source, test, *(f"{value:g}" for value in case)]
            cells.append(f"{scores['perfect'].sum_rate:.2f}")
            cells += [f"{100 * scores[name].loss:.1f}" for name in SERIES[1:]]
            served = (f"{scores[name].users_at_qos:.1f}" for name in ("perfect", "line", "robust"))
            yield f"| {' | '.join(cells)} | {' / '.join(served)} |"


def look_ahead_table(walk: Readings, truth_m: FloatArray) -> Iterator[str]:
    walk, truth_m = walk.rows(slice(TRUTH_LAG_ROWS, None)), truth_m[:-TRUTH_LAG_ROWS]
    survey = np.linspace(0, len(walk) - 1, SURVEY_POINTS).astype(int)
    model = make_estimator("gp").fit_readings(replace(walk, positions_m=truth_m).rows(survey))
    yield "Mean error in cm against the true track, 100 / 300 / 500 ms ahead.\n"
    yield "| Input | Hold | Line, 0.3 s | Best line | Look-ahead |\n|---|---|---|---|---|"
    inputs = {"True positions": truth_m, "Fixes of `gp`": model.locate_readings(walk).position_m}
    for name, fixes_m in inputs.items():
        errors = [mean_errors_m(fixes_m, truth_m, ahead_s) for ahead_s in (0.1, 0.3, 0.5)]
        cells = [" / ".join(f"{100 * e:.1f}" for e in column) for column in np.transpose(errors)]
        yield f"| {name} | {' | '.join(cells)} |"


def mean_errors_m(fixes_m: FloatArray, truth_m: FloatArray, ahead_s: float) -> list[float]:
    """Of holding, the line over 0.3 s, the best line with hindsight, and the look-ahead."""
    lead = round(ahead_s * RATE_HZ)
    ours = LookAhead(ahead_s).update_many(np.arange(len(fixes_m)) / RATE_HZ, fixes_m)
    lines = [line_ahead(fixes_m[:, :2], RATE_HZ, span_s, ahead_s) for span_s in SPANS_S]
    guesses = np.array([fixes_m[:, :2], ours[:, :2], *lines])
    settled = 2 * RATE_HZ
    errors = np.linalg.norm(guesses[:, settled:-lead] - truth_m[settled + lead :, :2], axis=-1)
    hold, look_ahead, *by_span = errors[:, np.isfinite(errors).all(axis=0)].mean(axis=1)
    return [hold, by_span[0], min(by_span), look_ahead]


def main() -> None:
    folder = measured_folder() / "hall"
    walk = read_table(folder / "rss.csv")
    truth_m = np.loadtxt(folder / "truth.csv", delimiter=",", skiprows=1)[:, 1:]
    for table in (look_ahead_table(walk, truth_m), precoding_table(walk)):
        for line in table:
            print(line, flush=True)
        print()


if __name__ == "__main__":
    main()
