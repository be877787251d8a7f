"""Reading scope exports and tables, and writing tables, against numpy and pandas."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.harness import compare, compare_command
from benchmarks.signals import TONES_HZ, light
from lifilab.storage import read_table, read_waveform, write_table

SCRIPT = """
import numpy as np, pandas as pd
volts = pd.read_csv({path!r}, skiprows=1).to_numpy()[:, 1]
print(np.abs(np.fft.rfft(volts * np.hanning(len(volts)))).max())
"""
ROWS_A_SECOND = 100_000


def run(scratch):
    rng = np.random.default_rng(12)
    yield from _exports(rng, scratch / "scope.csv")
    yield from _tables(rng, scratch / "table.csv")


def _exports(rng, path):
    volts = light(rng, ROWS_A_SECOND, ROWS_A_SECOND, TONES_HZ, [1, 0.3, 0.1, 0.5], clock_error=0)
    second = "".join(f"SSS.{row:05}0000,{v:+.8E}\n" for row, v in enumerate(volts)).encode()
    for seconds in (1, 16, 167):
        with path.open("wb") as file:
            file.write(b"x-axis,1\nsecond,Volt\n")
            file.writelines(second.replace(b"SSS", b"%03d" % at) for at in range(seconds))
        case, ours = f"a {path.stat().st_size / 1e6:.0f} MB export", partial(read_waveform, path)
        if seconds < 100:
            loadtxt = partial(np.loadtxt, path, delimiter=",", skiprows=2)
            yield compare("read a waveform", case, ours, "numpy.loadtxt", loadtxt)
        peer = partial(pd.read_csv, path, skiprows=1)
        yield compare("read a waveform", case, ours, "pandas.read_csv", peer)
        arguments = ["demod", path, "--tones", ",".join(map(str, TONES_HZ))]
        script = SCRIPT.format(path=str(path))
        yield compare_command("demod", case, arguments, "pandas and a Hann FFT", script)
    script = f"import pandas as pd; print(pd.read_csv({str(path)!r}, skiprows=1).describe())"
    yield compare_command("info", case, ["info", path], "pandas' describe", script)
    path.unlink()


def _tables(rng, path):
    for rows, leds in ((100, 3), (100_000, 4), (1_000_000, 4), (10_000, 64)):
        names = [*"xyz", *(f"L{led + 1}" for led in range(leds))]
        columns = dict(zip(names, rng.random((len(names), rows)).round(6), strict=True))
        case, ours = f"{rows:,} rows, {leds} LEDs", partial(write_table, path, columns, True)
        ours()
        if rows < 1_000_000:
            peer = partial(pd.DataFrame(columns).to_csv, path, index=False)
            yield compare("write a table", case, ours, "pandas' to_csv", peer)
        ours, peer = partial(read_table, path), partial(pd.read_csv, path)
        yield compare("read a table", case, ours, "pandas.read_csv", peer)
