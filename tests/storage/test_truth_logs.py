import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from lifilab.errors import InputError
from lifilab.storage import read_truth_log

TIMES = np.arange(30) / 100
PLACES = np.column_stack([1 + TIMES, 2 - TIMES, 0.5 + TIMES**2])
TURNS = Rotation.from_euler("ZYX", np.outer(1 + TIMES, [1, 0.2, 0.1]))
TO_Y_UP = Rotation.from_euler("x", -90, degrees=True)
FRAMES = np.arange(30)


def rows(*blocks, separator=","):
    return "".join(separator.join(f"{v:.9f}" for v in r) + "\n" for r in np.column_stack(blocks))


def motive(kind, turns):
    count = turns.shape[1]
    return (
        f"Format Version,1.23,Rotation Type,{kind},Length Units,Millimeters\n\n"
        f",Type{',Rigid Body' * (count + 3)},Marker,Marker,Marker\n"
        f",Name{',cart' * (count + 3)},m,m,m\n,{',Rotation' * count}{',Position' * 6}\n"
        f"Frame,Time (Seconds),{','.join('XYZW'[:count])},X,Y,Z,X,Y,Z\n"
    ) + rows(FRAMES, TIMES, turns, 1e3 * TO_Y_UP.apply(PLACES), PLACES)


QUALISYS_BODY = 1e3 * PLACES, np.ones((30, 4)), TURNS.as_matrix().mT.reshape(-1, 9)
LOGS = {
    "table": "t,x,y,z,qx,qy,qz,qw\n" + rows(TIMES, PLACES, TURNS.as_quat()),
    "table in other units": "Time (ms);qw;qx;qy;qz;X (cm);Y (cm);Z (cm)\n"
    + rows(1e3 * TIMES, TURNS.as_quat(scalar_first=True), 100 * PLACES, separator=";"),
    "tum": rows(TIMES, PLACES, TURNS.as_quat(), separator=" "),
    "tum with comments": "# ground truth trajectory\n# timestamp tx ty tz qx qy qz qw\n"
    + rows(TIMES, PLACES, TURNS.as_quat(), separator=" "),
    "tum with a remark": "# made on the second floor, by the long wall\n"
    + rows(TIMES, PLACES, TURNS.as_quat(), separator=" "),
    "motive": motive("Quaternion", (TO_Y_UP * TURNS).as_quat()),
    "motive with angles": motive("XYZ", (TO_Y_UP * TURNS).as_euler("XYZ", degrees=True)),
    "vicon": "Devices\n1000\n,,Plate\nFrame,Sub Frame,Fz\n,,N\n1,0,3\n\n"
    "Objects\n100\n,,Global Angle cart:cart,,,,,\nFrame,Sub Frame,RX,RY,RZ,TX,TY,TZ\n"
    ",,deg,deg,deg,mm,mm,mm\n"
    + rows(FRAMES + 1, 0 * FRAMES, TURNS.as_rotvec(degrees=True), 1e3 * PLACES),
    "qualisys": "NO_OF_FRAMES\t30\nFREQUENCY\t100\nBODY_NAMES\tcart\n"
    + rows(*QUALISYS_BODY, separator="\t"),
    "qualisys with times": "NO_OF_FRAMES\t30\nFREQUENCY\t50\nBODY_NAMES\tcart\nFrame\tTime\tX\n"
    + rows(FRAMES, TIMES, *QUALISYS_BODY, separator="\t"),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "log.csv"

    def save(text):
        path.write_bytes(text.encode())
        return path

    return save


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_every_format_reads_alike(saved, kind, line_end):
    log = read_truth_log(saved(LOGS[kind].replace("\n", line_end)))
    np.testing.assert_allclose(log.time_s, TIMES, atol=1e-8)
    np.testing.assert_allclose(log.positions_m, PLACES, atol=1e-8)
    np.testing.assert_allclose(log.rotations, TURNS.as_matrix(), atol=1e-7)


def test_markers_and_lost_frames(saved):
    text = "Trajectories\n50\n,,S:a,,,S:b,,\nFrame,Sub Frame,X,Y,Z,X,Y,Z\n,,mm,mm,mm,mm,mm,mm\n"
    path = saved(text + "1,0,1,2,3,10,20,30\n2,0,1,2,3,,,\n3,0,1,2,3,40,50,60\n")
    log = read_truth_log(path, "b")
    assert (log.time_s.tolist(), log.positions_m[:, 0].tolist()) == ([0, 0.04], [0.01, 0.04])
    with pytest.raises(InputError, match="tracks S:a, S:b; say which"):
        read_truth_log(path)
    text = "NO_OF_FRAMES\t3\nFREQUENCY\t10\nMARKER_NAMES\ta\n1\t2\t3\n0\t0\t0\n4\t5\t6\n"
    assert read_truth_log(saved(text)).time_s.tolist() == [0, 0.2]


@pytest.mark.parametrize(
    "times",
    [
        ("23:59:59.75", "00:00:00.25"),
        ("2026-03-02 10:30:00", "2026-03-02 10:30:00.5"),
        ("1772447400000", "1772447400500"),
        ("1772447400000000000", "1772447400500000000"),
    ],
)
def test_times_as_loggers_write_them(saved, times):
    log = read_truth_log(saved("timestamp,x,y,yaw (deg)\n{},1,2,0\n{},3,4,90\n".format(*times)))
    assert np.ptp(log.time_s) == pytest.approx(0.5)
    np.testing.assert_allclose(log.rotations[1] @ [1, 0, 0], [0, 1, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t,x,y\n0,1,1\n2,1,1\n1,1,1\n", "goes back in row 3"),
        ("a,b,c\n0,1,1\n", "no column time_s, x, y"),
        ("t,x,y\n01/02/2026 10:30,1,1\n01/02/2026 10:31,1,1\n", "times must be seconds"),
        ("0 1 1 1 5 5 5 5\n1 1 1 1 5 5 5 5\n", "unit quaternion"),
        (LOGS["motive"].replace("Millimeters", "Cubits"), "cubits"),
    ],
)
def test_a_fault_is_named(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_truth_log(saved(text))


@given(st.sampled_from(list(LOGS)), st.integers(0, 300), st.text(',;\n\t"x1-. ', max_size=3))
def test_a_damaged_log_reads_or_is_refused(saved, kind, at, junk):
    text = LOGS[kind]
    for damaged in (text[:at], text[:at] + junk + text[at + 1 :]):
        try:
            assert len(read_truth_log(saved(damaged))) > 1
        except InputError as error:
            assert "log.csv" in str(error)


def test_real_exports(shared):
    folder = shared / "truth-logs"
    motive_log = read_truth_log(folder / "motive.csv", "device02")
    assert motive_log.time_s[[0, -1]].tolist() == [722.1, 1051]
    vicon = read_truth_log(folder / "vicon.csv")
    assert (len(vicon), vicon.time_s[-1]) == (3594, 35.93)
    assert np.ptp(vicon.positions_m[:, 2]) < 0.05 < 2 < np.ptp(vicon.positions_m[:, 0])
    assert vicon.rotations[:, 2, 2].min() > 0.99  # A wheeled robot stays level, however it turns.
    qualisys = read_truth_log(folder / "qualisys.tsv", "foot imu")
    assert (len(qualisys), qualisys.time_s[1]) == (897, 1 / 256)  # It is lost in 7 frames.
    lines = (folder / "qualisys.tsv").read_text().splitlines()
    angles = [float(cell) for cell in lines[11].split("\t")[20:23]]
    stated = Rotation.from_euler("ZYX", angles, degrees=True).as_matrix()
    np.testing.assert_allclose(qualisys.rotations[0], stated, atol=1e-4)
