"""Run every suite, or those named: python -m benchmarks [NAME ...]"""

import importlib
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Result

COLUMNS = ("Feature", "Via", "Case", "Ours", "Peer", "Theirs", "Ratio", "Aim", "Peak MB")


def row(result: Result) -> tuple[str, ...]:
    def amount(value: float) -> str:
        if result.unit == "s" and value < 1:
            return f"{value * 1e3:.3g} ms"
        return f"{value:.3g} {result.unit}"

    ratio = f"{result.ratio:,.0f}" if result.ratio >= 100 else f"{result.ratio:.3g}"
    return (
        result.feature,
        result.interface,
        result.case,
        amount(result.ours),
        result.peer,
        amount(result.theirs),
        ratio if result.ratio >= result.target else f"**{ratio} (missed)**",
        f"{result.target:.3g}",
        "" if result.peak_mb is None else f"{result.peak_mb:,.1f}",
    )


def main(wanted: list[str]) -> None:
    files = sorted(Path(__file__).parent.glob("bench_*.py"))
    suites = [file.stem.removeprefix("bench_") for file in files]
    if unknown := set(wanted) - set(suites):
        sys.exit(f"no suite {', '.join(sorted(unknown))}; there are {', '.join(suites)}")
    for cells in (COLUMNS, ("---",) * len(COLUMNS)):
        print(f"| {' | '.join(cells)} |")
    for suite in wanted or suites:
        with tempfile.TemporaryDirectory() as scratch:
            for result in importlib.import_module(f"benchmarks.bench_{suite}").run(Path(scratch)):
                print(f"| {' | '.join(row(result))} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
