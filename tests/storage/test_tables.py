import csv
import logging
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from lifilab.errors import InputError, StorageError
from lifilab.storage import (
    load_data,
    read_leds,
    read_points,
    read_table,
    table_writer,
    write_table,
)
from lifilab.storage.sheet import Sheet

CLEAN = "x,y,L1,L2,L3\n0.5,1.25,10.5,20,30\n1.5,0.25,11.5,,31\n"
RSS = [[10.5, 20, 30], [11.5, np.nan, 31]]
NAMES = ("L1", "L2", "L3")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def save(text, name="table.csv"):
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return folder / name

    return save


def as_large(path, read, *arguments):
    """Large files go to another parser. Empty lines make any file large."""
    text = path.read_bytes()
    blank = "\n".encode("utf-16-le" if text.startswith(b"\xff\xfe") else "ascii")
    path.write_bytes(text + (blank if b"\n" in text else b"\r") * 2**18)
    return read(path, *arguments)


SPELLINGS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": 'x,y,L1,L2,L3\n"0,5","1,25","10,5",20,30\n"1,5","0,25","11,5",,31\n',
    "aligned with spaces": "# x   y   L1 L2 L3\n 0.5  1.25 10.5 20 30\n 1.5  0.25 11.5 nan 31\n",
    "byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old line ends": ("Room 2\n\n" + CLEAN.replace("3\n", "3\n\n", 1)).replace("\n", "\r"),
    "title": "Survey of room 2, by hand\nHeight,0.5\n\n" + CLEAN,
    "title in another encoding": "Küche\n".encode("cp1252") + CLEAN.encode(),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CLEAN.replace("L2", "L2 (µV)").replace(",20", ",2e7").encode("cp1252"),
    "empty rows": CLEAN.replace("30\n", "30\n,,,,\n\n   \n") + ",,,,\n",
    "comment": CLEAN.replace("30\n", "30\n# moved the chair\n"),
    "case and order": "l3, Y ,l1,L2,X\n30,1.25,10.5,20,0.5\n31,0.25,11.5,n/a,1.5",
    "extra columns": 'x,y,L1,L2,L3,lux,note\n0.5,1.25,10.5,20,30,7,"a,\nb"\n1.5,0.25,11.5,,31,8\n',
    "time of day": "Time,x,y,L1,L2,L3\n10:30,0.5,1.25,10.5,20,30\n10:31,1.5,0.25,11.5,,31\n",
    "temperature": "T (°C),x,y,L1,L2,L3\n21,0.5,1.25,10.5,20,30\n22,1.5,0.25,11.5,,31\n",
    "units": "x (cm),Y [mm],L1 (mV),L2 (V),L3\n50,1250,10500,20,30\n150,250,11500,,31\n",
    "units as suffixes": "x_cm,y / mm,L1,L2,L3\n50,1250,10.5,20,30\n150,250,11.5,,31\n",
    "full-width brackets": CLEAN.replace("L2", "L2\uff08mV\uff09").replace(",20", ",2e4"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "tones in brackets": CLEAN.replace("L1", "L1 (2.2 kHz)"),
    "a row of units": "x,y,L1,L2,L3\ncm,cm,-,-,-\n50,125,10.5,20,30\n150,25,11.5,,31\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("names", [NAMES, None])
def test_every_spelling_reads_alike(saved, spelling, names):
    path = saved(SPELLINGS[spelling])
    readings = as_large(path, read_table, names) if names else read_table(path)
    assert len(readings.names) == 3
    np.testing.assert_allclose(readings.select(NAMES).rss, RSS)
    np.testing.assert_allclose(readings.positions_m, [[0.5, 1.25, np.nan], [1.5, 0.25, np.nan]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("\n\n", "no rows"),
        (b"\x89PNG\0\0", "not plain text"),
        pytest.param("1," * 2**18 + "\n1\n", "starts with a row of over", id="one long row"),
        ("1,2,3\n4,5,6\n", "no header"),
        ("x,y,L1,L2,L3\n", "no rows"),
        (CLEAN.replace("L2", "L7"), "no column for LED L2; it has x, y, L1, L7, L3"),
        (CLEAN.replace("y,", "l1,"), "columns 2 and 3 are both 'L1'"),
        (CLEAN.replace("y,", "q,"), "both x and y"),
        (CLEAN.replace("11.5", "#DIV/0!"), "line 3, column 3: '#DIV/0!' is not a number"),
        (CLEAN.replace(".", ","), "line 2: it has 8 cells, not 5"),
        (CLEAN.replace("20", '"1,234"'), "decimal or thousands"),
        (CLEAN.replace("x", "x (yd)"), "unit of column"),
        (CLEAN.replace("L1", "L1 (dBm)"), "linear"),
        (CLEAN.replace("0.25", "inf"), "y is infinite in row 2"),
        (CLEAN[:-8], "truncated"),
        (CLEAN[:-8].encode("utf-16"), "truncated"),
        ('L1,L2,L3,note\n1,2,3,"open\n4,5,6,\n', "line 2: a quotation mark is never closed"),
        ("time_s,L1,L2,L3\n0.1 s,1,2,3\n", "'0.1 s' is not a number"),
    ],
)
def test_a_fault_is_named(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(saved(text), NAMES)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("11.5", "oops", "line 3, column 3: 'oops'"), (",31", ",31,7", "line 3: it has 6 cells")],
)
def test_a_fault_in_a_large_file_is_named(saved, old, new, cause):
    with pytest.raises(InputError, match=cause):
        as_large(saved(CLEAN.replace(old, new)), read_table)


CELLS = st.sampled_from(["1", "-2.5", "+1e-3", " 7 ", "", " ", "nan", "N/A", "∞", "−4", '"8"'])


@given(st.lists(st.lists(CELLS, max_size=3).map(",".join) | st.just("# note"), max_size=8))
def test_both_parsers_read_the_same_numbers(saved, lines):
    sheet = Sheet(saved("a,b,c\n" + "0.5,0.5,0.5\n" * 20 + "".join(f"{n}\n" for n in lines)))
    by_cell = sheet.numbers(1, [0, 2], 3)
    np.testing.assert_array_equal(sheet._parsed_numbers(1, [0, 2], 3), by_cell)


def test_small_tables_are_read_and_written_without_importing_pandas(saved):
    script = (
        "import sys; from lifilab.storage import read_table, write_table; path = sys.argv[1]\n"
        "write_table(path, {'L1': read_table(path).rss[:, 1], 'status': ['ok', 'gap']}, True)\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, path := saved(CLEAN)], check=True)
    assert path.read_text() == "L1,status\n20,ok\n,gap\n"


def test_a_fault_far_down_has_its_line_number(saved):
    text = "L1,note\r\n" + "".join(f'{row},"two\nlines"\r\n' for row in range(300))
    assert read_table(saved(text), ["L1"]).rss[:, 0].tolist() == list(range(300))
    with pytest.raises(InputError, match="line 500, column 1"):
        read_table(saved(text.replace("249,", "oops,")), ["L1"])


@given(
    arrays(
        float, st.tuples(st.integers(1, 9), st.just(3)), elements=st.floats(allow_infinity=False)
    )
)
def test_numbers_survive_a_round_trip(saved, rss):
    path = saved("old")
    write_table(path, {"time_s": np.arange(len(rss)), **dict(zip(NAMES, rss.T, strict=True))}, True)
    np.testing.assert_array_equal(read_table(path, NAMES).rss, rss)


@given(st.text('xyL1,;\t."# \n\r-e0(', max_size=60))
def test_any_text_reads_or_is_refused(saved, text):
    for read in (read_table, read_leds, read_points):
        try:
            assert len(read(saved("name,x,y,z,L1\n" + text)))
        except InputError as error:
            assert "table.csv" in str(error)


def test_a_large_file_with_one_odd_cell_keeps_its_decimals(saved):
    rss = read_table(saved("L1;L2\n" + "1,234;2,5\n" * 300_000 + "−1,5;2\n")).rss
    assert (rss[0, 0], rss[-1, 0]) == (1.234, -1.5)


def test_a_row_of_missing_values_is_still_a_row(saved):
    assert len(read_table(saved("L1,L2\n1,2\nnan,nan\n,\n3,4\n"))) == 3


def test_a_table_is_written_in_parts_or_not_at_all(tmp_path):
    with table_writer(tmp_path / "whole.csv") as write:
        write({"n": [1], "note": ["a"]})
        write({"n": [2], "note": ["b,c"]})
    assert (tmp_path / "whole.csv").read_text() == 'n,note\n1,a\n2,"b,c"\n'
    with pytest.raises(ZeroDivisionError), table_writer(tmp_path / "part.csv") as write:
        write({"n": [1]})
        write({"n": [1 / 0]})
    assert [path.name for path in tmp_path.iterdir()] == ["whole.csv"]


def test_a_missing_input_is_not_blamed_on_the_output(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"), table_writer(tmp_path / "out.csv"):
        (tmp_path / "absent").read_text()


def test_written_text_stays_text(tmp_path):
    path = tmp_path / "out.csv"
    write_table(path, {"=a": ["=1+1", 'b,"c"', "-2"], "n": [1.5, np.nan, 3]})
    rows = list(csv.reader(path.read_text().splitlines()))
    assert rows == [["'=a", "n"], ["'=1+1", "1.5"], ['b,"c"', ""], ["-2", "3"]]
    with pytest.raises(StorageError, match="exists"):
        write_table(path, {"n": [1]})


def test_leds(saved):
    text = "Name;Z (cm);X;Y;Tone (kHz);gain\nDoor;210;0,5;1;2,2;3\nDesk;210;;;3;4\n"
    layout = read_leds(saved(text))
    assert layout.names == ("Door", "Desk")
    np.testing.assert_allclose(layout.positions_m, [[0.5, 1, 2.1], [np.nan, np.nan, 2.1]])
    np.testing.assert_allclose(layout.tones_hz, [2200, 3000])
    assert layout.calibrated
    assert np.isnan(layout.orders).all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,x,y\nA,0,0\n", "no column z"),
        ("name,x,y,z\nA,0,0,2\na,1,1,2\n", "line 3: a second LED"),
        ("name,x,y,z\nA,0,0,210\nB,90,0,210\n", "not in metres"),
        ("name,x,y,z,gain\nA,0,0,2,-1\n", "gain of LED A"),
    ],
)
def test_bad_leds(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_leds(saved(text))


def test_an_led_may_have_a_name_that_time_goes_by(saved):
    readings = read_table(saved("time (ms),T,B\n500,1,2\n"), ["T", "B"])
    assert (readings.time_s.tolist(), readings.rss.tolist()) == ([0.5], [[1, 2]])


def test_points(saved):
    np.testing.assert_allclose(read_points(saved("Y (cm),x\n50,2\n")), [[2, 0.5, np.nan]])
    with pytest.raises(InputError, match="point 2 lacks"):
        read_points(saved("x,y\n1,2\n3,\n"))


def test_a_survey_in_centimetres_is_refused(saved):
    survey = saved("x,y,L1,L2,L3,L4\n" + "90,120,1,1,1,1\n" * 3)
    leds = saved("name,x,y,z\nL1,0,0,2\nL2,2,2,2\n", "leds.csv")
    for source in ({"rig": "mmbp-cell"}, {"leds": leds}):
        with pytest.raises(InputError, match=r"row 1 is at \(90, 120\) m.*'x \(cm\)'"):
            load_data(survey, **source)


def test_one_point_far_outside_is_named_and_left_out(saved, caplog):
    survey = saved("x,y,L1,L2,L3,L4\n" + "1,1,1,1,1,1\n" * 9 + "18,1,1,1,1,1\n")
    with caplog.at_level(logging.WARNING):
        readings = load_data(survey, rig="mmbp-cell").readings
    assert "row 10 is at (18, 1) m" in caplog.text
    assert np.isnan(readings.positions_m[:, 0]).tolist() == [False] * 9 + [True]
