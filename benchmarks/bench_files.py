"""Reading scope exports and tables, and writing tables, against numpy and pandas."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.harness import compare, compare_command
from benchmarks.signals import TONES_HZ, light
from lifilab.storage import read_table, read_waveform, write_table

DEMOD = """
import numpy as np, pandas as pd
volts = pd.read_csv({path!r}, skiprows=1).to_numpy()[:, 1]
print(np.abs(np.fft.rfft(volts * np.hanning(len(volts)))).max())
"""
DESCRIBE = "import pandas as pd; print(pd.read_csv({path!r}, skiprows={skipped}).describe())"
ROWS_A_SECOND = 100_000


def run(scratch):
    rng = np.random.default_rng(12)
    yield from _exports(rng, scratch / "scope.csv")
    yield from _tables(rng, scratch / "table.csv")
    yield from _arrays(rng, scratch / "table.npz")


def _exports(rng, path):
    volts = light(rng, ROWS_A_SECOND, ROWS_A_SECOND, TONES_HZ, [1, 0.3, 0.1, 0.5], clock_error=0)
    lines = [f"SSS.{row:05}0000,{v:+.8E}\n".encode() for row, v in enumerate(volts)]
    for rows in (2_500, 160_000, 1_600_000, 16_700_000):
        with path.open("wb") as file:
            file.write(b"x-axis,1\nsecond,Volt\n")
            for second, first in enumerate(range(0, rows, ROWS_A_SECOND)):
                file.write(b"".join(lines[: rows - first]).replace(b"SSS", b"%03d" % second))
        case, ours = f"a {path.stat().st_size / 1e6:.3g} MB export", partial(read_waveform, path)
        peer = partial(pd.read_csv, path, skiprows=1)
        yield compare("read a waveform", case, ours, "pandas.read_csv", peer)
        arguments = ["demod", path, "--tones", ",".join(map(str, TONES_HZ))]
        script = DEMOD.format(path=str(path))
        yield compare_command("demod", case, arguments, "pandas and a Hann FFT", script)
        yield _info(path, case, skipped=1)
    path.unlink()


def _tables(rng, path):
    for rows, leds in ((100, 3), (1_000, 4), (100_000, 4), (1_000_000, 4), (10_000, 64)):
        names = [*"xyz", *(f"L{led + 1}" for led in range(leds))]
        columns = dict(zip(names, rng.random((len(names), rows)).round(6), strict=True))
        case, ours = f"{rows:,} rows, {leds} LEDs", partial(write_table, path, columns, True)
        ours()
        if rows < 1_000_000:
            peer = partial(pd.DataFrame(columns).to_csv, path, index=False)
            yield compare("write a table", case, ours, "pandas' to_csv", peer)
        ours, peer = partial(read_table, path), partial(pd.read_csv, path)
        yield compare("read a table", case, ours, "pandas.read_csv", peer)
        yield _info(path, case, skipped=0)


def _arrays(rng, path):
    for rows in (100_000, 1_000_000):
        np.savez(path, xyz=rng.random((rows, 3)), rss=rng.random((rows, 4)))
        case, ours = f"{rows:,} rows in a .npz file", partial(read_table, path)
        yield compare("read a table", case, ours, "numpy.load", lambda: dict(np.load(path)))


def _info(path, case, skipped):
    script = DESCRIBE.format(path=str(path), skipped=skipped)
    return compare_command("info", case, ["info", path], "pandas' describe", script)
