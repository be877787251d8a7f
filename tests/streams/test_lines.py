"""The parser of a logger's text, against what was really printed."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lifilab.hardware.streams.lines import LineParser

BOOT = b"\xff\x00ets Jul 29 2019\r\nrst:0x1 (POWERON_RESET)\r\n115200\r\n1,2,3,4,5\r\nready\r\n"
LEARNING = 10  # Lines that may go by before the first row.


def runs_of(text, cuts=(), **options):
    """Lists of rows with no reported loss inside them."""
    parser, runs = LineParser(**options), [[]]
    for start, stop in pairwise([0, *sorted(cut % (len(text) + 1) for cut in cuts), len(text)]):
        for piece in parser.parse(text[start:stop]):
            if piece is None:
                runs.append([])
            else:
                runs[-1] += piece.tolist()
    return [run for run in runs if run]


def printed(rows, number="%.3f", separator=",", end="\r\n"):
    return "".join(separator.join(number % value for value in row) + end for row in rows).encode()


def noise(count, width, seed=0):
    return np.random.default_rng(seed).uniform(-5, 5, (count, width)).round(3)


@given(
    st.integers(1, 4),
    st.sampled_from(["%.3f", "%g", "%r", "%8.4f", "%.4e", "%+.3f"]),
    st.sampled_from([",", ", ", ";", " ", "\t"]),
    st.sampled_from(["\n", "\r\n", ",\r\n", "\n\r", "\r\n\r\n"]),
    st.lists(st.integers(0, 10**6)),
)
def test_clean_lines_give_one_run_however_they_are_spelled(width, number, separator, end, cuts):
    rows = noise(200, width).tolist()
    (run,) = runs_of(BOOT + printed(rows, number, separator, end), cuts)
    assert len(run) > len(rows) - LEARNING
    assert run == rows[-len(run) :]


@given(st.binary(max_size=300), st.lists(st.integers(0, 10**6)))
def test_any_bytes_parse_alike_wherever_they_are_split(junk, cuts):
    text = printed(noise(20, 2)) + junk + printed(noise(20, 2, 1))
    whole = runs_of(text)
    assert runs_of(text, cuts) == whole
    assert all(np.isfinite(run).all() for run in whole)
    assert whole[-1][-5:] == noise(20, 2, 1)[-5:].tolist()


@given(st.lists(st.tuples(st.integers(200, 5000), st.integers(1, 300)), min_size=1, max_size=4))
def test_with_a_counter_no_run_crosses_lost_bytes(losses):
    text = printed([(k % 1000, 10_000 + k) for k in range(600)], "%d")
    for place, count in losses:
        text = text[:place] + text[place + count :]
    for run in runs_of(text, counter=1000):
        # A line in which bytes went missing may hold a wrong number, but no other is out of place.
        offsets = np.ravel(run) - np.arange(len(run))
        assert np.unique(offsets, return_counts=True)[1].max() >= len(run) - len(losses)


@given(st.integers(60, 190), st.integers(1, 3))
def test_a_line_that_lost_decimals_is_a_loss(line, digits):
    rows = noise(200, 1)
    lines = printed(rows).splitlines()
    lines[line] = lines[line][:-digits]
    before, after = runs_of(b"\n".join(lines) + b"\n")
    assert before[-1] == rows[line - 1].tolist()
    assert after == rows[line + 1 :].tolist()


@pytest.mark.parametrize(
    "spoiled", [b"1.000", b"1.000,", b"1.000,2.01.000,2.000", b"", b"nan,1.000"]
)
def test_a_cut_or_joined_line_is_a_loss(spoiled):
    text = printed(noise(20, 2)) + spoiled + b"\r\n" + printed(noise(20, 2))
    assert [len(run) for run in runs_of(text, width=2)] == [19, 20]


def test_a_logger_may_restart_with_another_format():
    later = noise(100, 3, 1)
    runs = runs_of(printed(noise(100, 1), "%.5f") + BOOT + printed(later))
    assert runs[-1] == later[-len(runs[-1]) :].tolist()
    assert len(runs[-1]) > 100 - LEARNING


def test_text_without_line_ends_takes_no_more_memory():
    parser = LineParser()
    for _ in range(100):
        assert parser.parse(b"1" * 50_000) == []
    assert len(parser._unfinished) < 100_000
    assert parser.parse(b"\n") == [None]
