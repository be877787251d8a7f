"""Other people's tables: other names, no names, decibels, arrays and several files."""

import numpy as np
import pytest
from scipy.io import savemat

from lifilab.errors import InputError
from lifilab.storage import load_data, read_imu, read_leds, read_table, reading_columns, write_table

POSITIONS = np.array([[0.5, 1.25, 0.25], [1.5, 0.25, 0.25], [1, 1, 0.25], [2, 0.5, 0.25]])
RSS = np.array([[0.1, 1, 10], [0.01, 100, 1], [1, 1, 1], [10, 0.1, 0.1]])
NAMES = ("L1", "L2", "L3")


@pytest.fixture
def saved(tmp_path):
    def save(header, *blocks, name="table.csv"):
        np.savetxt(tmp_path / name, np.hstack(blocks), "%.10g", ",", header=header, comments="")
        return tmp_path / name

    return save


def assert_right(readings):
    assert readings.names == NAMES
    np.testing.assert_allclose(readings.rss, RSS)
    np.testing.assert_allclose(readings.positions_m, POSITIONS)


@pytest.mark.parametrize("names", [NAMES, None])
@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("", "x (cm),y (cm),z (cm),L1,L2,L3"),
        ("Room 2", "xyz (cm), rss"),
        ("", "xyz (cm)=1-3,rss=4-6"),
        ("E,N,Up,a,b,c", "x (cm)=e,y (cm)=N,z (cm)=3,L1=a,L2=b,L3=c"),
        ("E (cm),N (cm),Up (cm),a,b,c", ["x", "y", "z", *NAMES]),
        ("E (cm),N (cm),z (cm),L3,L2,L1", {"x": "E", "y": 2, "L1": "L3", "L3": "L1", "L2": 5}),
        ("x,y,z,L1,L2,L3", "xyz (cm)"),
    ],
)
def test_one_option_maps_the_columns(saved, header, columns, names):
    readings = read_table(saved(header, 100 * POSITIONS, RSS), names, columns)
    assert_right(readings.select(NAMES))


def test_a_first_row_with_a_note_is_not_a_header(tmp_path):
    (tmp_path / "a.csv").write_text("1,2,0.5,door\n3,4,0.6,desk\n")
    assert read_table(tmp_path / "a.csv", columns="x,y,L1,-").rss.tolist() == [[0.5], [0.6]]


@pytest.mark.parametrize(
    ("header", "columns", "cause"),
    [
        ("", None, "no header row; it has 6 columns"),
        ("x,y,z,a,b,c", None, "no column for LED L1, L2, L3"),
        ("", "x,y,L1", "3 names were given for its 6 columns"),
        ("x,y,z,a,b,c", "L1=d", "no column 'd'"),
        ("", "rss=5-7", "no column '5-7'"),
        ("", "rss=5-6", "'rss' needs 3 of its columns, not 2"),
    ],
)
def test_the_message_shows_the_option(saved, header, columns, cause):
    with pytest.raises(InputError, match=f"{cause}.*as in 'x,y,z,L1,L2,L3'") as caught:
        read_table(saved(header, POSITIONS, RSS), NAMES, columns)
    assert caught.value.setting == "columns"


@pytest.mark.parametrize(
    ("unit", "columns", "decibels"),
    [
        (" (dBV)", None, 20 * np.log10(RSS)),
        ("_dBmV", None, 20 * np.log10(RSS) + 60),
        (" [dB optical]", None, 10 * np.log10(RSS)),
        (" (dBm)", "rss (dBm electrical)", 20 * np.log10(RSS)),
        ("", "rss (dB power)", 10 * np.log10(RSS)),
    ],
)
def test_decibels_of_a_known_kind(saved, unit, columns, decibels):
    header = ",".join(["x,y,z", *(name + unit for name in NAMES)])
    assert_right(read_table(saved(header, POSITIONS, decibels), columns=columns))


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("L1 (dBm),L2,L3", "Say which kind"),
        ("L1,L2,L3", "negative, as if in dB"),
        ("L1 (furlong),L2,L3", "unit of column 'L1 .furlong.'"),
        ("L1 (mW),L2 (µW),L3 (mW)", "mw and uw"),
    ],
)
def test_rss_in_a_doubtful_unit_is_refused(saved, header, cause):
    with pytest.raises(InputError, match=cause):
        load_data(saved(header, -RSS))


def test_arrays(tmp_path):
    np.save(tmp_path / "plain.npy", np.hstack([POSITIONS, RSS]).repeat(2, axis=0))
    assert_right(read_table(tmp_path / "plain.npy", columns="xyz,rss").rows(slice(0, 8, 2)))
    np.savez(tmp_path / "named.npz", rss=RSS.T, pos_cm=100 * POSITIONS)
    assert_right(read_table(tmp_path / "named.npz"))
    names = np.array(NAMES[::-1], object)
    savemat(tmp_path / "own.mat", {"rss": RSS[:, ::-1], "names": names, "xyz": POSITIONS})
    assert_right(read_table(tmp_path / "own.mat", NAMES))
    savemat(tmp_path / "other.mat", {"run": {"P": RSS, "truth": POSITIONS, "leds": np.eye(3)}})
    assert_right(read_table(tmp_path / "other.mat", columns="rss=P,xyz=truth"))
    with pytest.raises(InputError, match="it has P:1, P:2, P:3, truth:1"):
        read_table(tmp_path / "other.mat", NAMES)


def test_several_files_keep_what_only_one_has(saved):
    first = saved("x,y,z,L1,L2,L3", POSITIONS, RSS)
    second = saved("L3,L2,L1,L2_flags", RSS[:, ::-1], np.ones((4, 1)), name="second.csv")
    readings = load_data([first, second]).readings
    np.testing.assert_allclose(readings.rss, np.vstack([RSS, RSS]))
    assert readings.flags[:, 1].tolist() == [0] * 4 + [1] * 4
    assert np.isnan(readings.positions_m[:, 0]).tolist() == [False] * 4 + [True] * 4


def test_a_sites_own_frame_is_not_a_wrong_unit(saved, tmp_path):
    leds = tmp_path / "leds.csv"
    leds.write_text("name,x,y,z\nL1,5000,800,312.5\nL2,5002,800,312.5\nL3,5001,802,312.5\n")
    site = POSITIONS + np.array([5000, 800, 310])
    found = load_data(saved("x,y,z,L1,L2,L3", site, RSS), leds=leds).readings
    np.testing.assert_allclose(found.positions_m, site)
    with pytest.raises(InputError, match="has no z"):
        load_data(saved("x,y,L1,L2,L3", site[:, :2], RSS), leds=leds)


def test_signals_snrs_and_wall_clock_times_survive(saved, tmp_path):
    leds = tmp_path / "leds.csv"
    leds.write_text("name,x,y,z,signal\nA,0,0,2,T1\nB,9,0,2,t1\nC,4,0,2,\n")
    assert read_leds(leds).signals == ("T1", "T1", "C")
    header = "unix_time_s,C,T1,T1_snr_db,T1_tone_hz,T1_duty"
    path = saved(header, [[1.7e9, 1, 2, 30, 2200, 0.5]])
    assert read_table(path).names == ("C", "T1")
    write_table(path, reading_columns(load_data(path, leds=leds).readings), overwrite=True)
    readings = read_table(path)
    assert (readings.rss.tolist(), readings.unix_time_s.tolist()) == ([[2, 1]], [1.7e9])
    np.testing.assert_equal(readings.snr_db, [[30, np.nan]])


@pytest.mark.parametrize("respell", [str.upper, lambda text: text.replace("_", " ").title()])
def test_flags_and_snrs_are_no_signals_however_they_are_spelled(saved, respell):
    header = ",".join(name + end for end in ("", "_flags", "_snr_db") for name in NAMES)
    flags = np.eye(4, 3)
    readings = read_table(saved(respell(header), RSS, flags, 40 + RSS))
    assert readings.names == NAMES
    np.testing.assert_equal((readings.flags, readings.snr_db), (flags, 40 + RSS))


def test_a_workbook_may_start_with_a_page_of_notes(tmp_path):
    from openpyxl import Workbook

    book = Workbook()
    book.active.append(["Survey of room 12, with the blinds down"])
    book.create_sheet("Empty")
    for title, rss in (("Survey", RSS), ("Old survey", 2 * RSS)):
        sheet = book.create_sheet(title)
        for row in [("x", "y", "z", *NAMES), *np.hstack([POSITIONS, rss]).tolist()]:
            sheet.append(row)
    book.save(tmp_path / "survey.xlsx")
    assert_right(read_table(tmp_path / "survey.xlsx"))


def test_an_imu_log(saved):
    rows = np.array([[0, 0, 0, 180, 0, 0, 1], [5, 0, 0, 90, 0, 0, 1]])
    imu = read_imu(saved("t (ms),gx,gy,gz (°/s),ax,ay,az (g)", rows))
    np.testing.assert_allclose(imu.time_s, [0, 0.005])
    np.testing.assert_allclose(imu.gyro_rad_per_s[:, 2], [np.pi, np.pi / 2])
    np.testing.assert_allclose(imu.accel_m_per_s2[:, 2], 9.80665)
    with pytest.raises(InputError, match=r"'ax \(g\)'"):
        read_imu(saved("time_s,gx,gy,gz,ax,ay,az", rows))
