"""Whether `calibrated` is ever sure and wrong, on random surveys and in simulated rooms.

A fix is wrong if it is `ok`, and off by over twice its `r95` and over 3 cm. Give the folder of
measured data, and then the names of tables to print only those.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.accuracy.calibrated import SURVEYS, header, line, load, print_tables, truth
from benchmarks.harness import measured_folder
from lifilab import Fixes, Readings, Rig, load_rig
from lifilab.errors import InputError
from lifilab.positioning import Calibrated
from lifilab.positioning.misfit import MisfitWatch
from lifilab.sim import Scene
from lifilab.storage import read_leds, read_table
from lifilab.support.arrays import FloatArray

SEED = 31  # Not one that any constant was chosen on.
SPOILED = ("One × 0.1", "One × 0.3", "One × 0.6", "All × 0.8", "All × 0.5")
BARS = ("Mean error (cm)", "Within r95 (%)", "Worst (%)", "r95 / error", "Wrong (%)", "Lost (%)")


def errors_m(fixes: Fixes, test: Readings) -> FloatArray:
    return np.linalg.norm((fixes.position_m - truth(test))[:, :2], axis=1)


def wrong(fixes: Fixes, test: Readings) -> float:
    return 100 * float(np.mean(errors_m(fixes, test) > np.maximum(2 * fixes.r95_m, 0.03)))


def bars(cases: list[tuple[Calibrated, Readings]]) -> list[str]:
    """The cells under BARS, over several models and their tests."""
    rows = []
    for model, test in cases:
        fixes = model.locate_readings(test)
        errors, radii = errors_m(fixes, test)[fixes.located], fixes.r95_m[fixes.located]
        lost = 100 - 100 * fixes.located.mean()
        held, ratio = 100 * np.mean(errors <= radii), np.median(radii) / errors.mean()
        rows.append([100 * errors.mean(), held, held, ratio, wrong(fixes, test), lost])
    cells = np.mean(rows, axis=0)
    cells[2] = np.min(rows, axis=0)[2]
    return [f"{cell:.1f}" for cell in cells]


@cache
def random_surveys(name: str, points: int, count: int = 20) -> list[tuple[Calibrated, Readings]]:
    if name not in SURVEYS:
        return [simulated(load_rig(name), seed, points)[:2] for seed in range(count)]
    readings, layout = load(name)
    orders = [np.random.default_rng([SEED, k]).permutation(len(readings)) for k in range(count)]
    return [
        (
            Calibrated(layout).fit_readings(readings.rows(o[:points])),
            readings.rows(o[points:][:400]),
        )
        for o in orders
    ]


def places(rig: Rig, count: int, random: np.random.Generator, lift_m: float = 0) -> FloatArray:
    (low, high), z = rig.room.area_m, rig.receiver.height_m
    return random.uniform((*low, z - lift_m), (*high, z + lift_m), (count, 3))


def simulated(
    rig: Rig, seed: int, points: int, lift_m: float = 0
) -> tuple[Calibrated, Readings, Scene]:
    """A model of one draw of the room's flaws, from a random survey, and 300 further readings."""
    rig = rig.with_changes(simulation={"seed": SEED + seed})
    scene, where = Scene(rig, seed), places(rig, points + 300, np.random.default_rng(seed), lift_m)
    rss = scene.noisy_rss(where, time_s=5.0 * np.arange(len(where)))
    readings = Readings(rig.columns, rss, positions_m=where)
    model = Calibrated(rig.layout()).fit_readings(readings.rows(slice(points)))
    return model, readings.rows(slice(points, None)), scene


def lattice(columns: int, rows: int, walls: float = 0.3, aside_m: float = 0, **flaws: float) -> Rig:
    """mmbp-cell's LEDs and flaws, 1.5 m apart. The work area reaches `aside_m` past them in y."""
    size = 1.5 * np.array([columns - 1, rows - 1])
    leds = [
        {"name": f"L{k + 1}", "position_m": (1.5 * i, 1.5 * j, 2.1), "half_power_angle_deg": 45}
        for k, (i, j) in enumerate(np.ndindex(columns, rows))
    ]
    area = ((0, -aside_m), (size[0], size[1] + aside_m))
    room = {"size_m": (*(size + 2.2), 2.6), "work_area_m": area, "patch_m": 0.6}
    room |= {"walls": walls, "floor": walls / 3, "ceiling": walls}
    return load_rig("mmbp-cell").with_changes(leds=leds, modulators=[], room=room, simulation=flaws)


def tilted(degrees: FloatArray, random: np.random.Generator) -> FloatArray:
    tilts, turns = np.radians(degrees), random.uniform(0, 2 * np.pi, len(degrees))
    sideways = np.sin(tilts) * [np.cos(turns), np.sin(turns)]
    return np.column_stack([*sideways, np.cos(tilts)])


def error_bars() -> Iterator[str]:
    """Twenty random surveys of each: measured, and lab-room simulated."""
    yield header("Survey", "Points", *BARS)
    for name in (*SURVEYS, "lab-room"):
        for points in (10, 20):
            yield line(name, points, *bars(random_surveys(name, points)))


def spoiled() -> Iterator[str]:
    """Percent wrong after dimming in software one of the three strongest LEDs, or all of them."""
    yield header("Survey", "Points", *SPOILED)
    for name in (*SURVEYS, "lab-room"):
        for points in (10, 20):
            shares = []
            for seed, (model, test) in enumerate(random_surveys(name, points)):
                ranks = (-test.rss).argsort(axis=1).argsort(axis=1)
                one = ranks == np.random.default_rng(seed).integers(0, 3, (len(test), 1))
                factors = (*(np.where(one, left, 1) for left in (0.1, 0.3, 0.6)), 0.8, 0.5)
                shares.append([wrong(model.locate(test.rss * f), test) for f in factors])
            yield line(name, points, *(f"{share:.1f}" for share in np.mean(shares, axis=0)))


def other_routes() -> Iterator[str]:
    """Error bars under many LEDs, from stated gains, and after training on a track."""
    yield header("Case", *BARS)
    hall = [simulated(lattice(8, 8), seed, 10)[:2] for seed in range(5)]
    yield line("64 LEDs, 10 points (simulated)", *bars(hall))
    for name in ("mmbp-cell", "lab-room"):
        cases = [
            (Calibrated(model.to_rig(model.rig).layout()).fit(None), test)
            for model, test in random_surveys(name, 20)[:5]
        ]
        yield line(f"Gains stated by a fitted rig, {name} (simulated)", *bars(cases))
    runs = sorted(path for path in (measured_folder() / "moving").iterdir() if path.is_dir())
    cases = []
    for run in runs:
        readings, track = (
            read_table(run / "rss.csv"),
            np.loadtxt(run / "truth.csv", skiprows=1, delimiter=","),
        )
        readings = readings.rows(
            (readings.time_s >= track[0, 0]) & (readings.time_s <= track[-1, 0])
        )
        where = np.column_stack([np.interp(readings.time_s, track[:, 0], a) for a in track.T[1:4]])
        model = Calibrated(read_leds(run / "leds.csv")).fit(None)
        cases.append((model, replace(readings, positions_m=where)))
    yield line("Gains stated by the authors, moving/ (measured)", *bars(cases))
    robot = load("robot")[0]
    starts = json.loads((measured_folder() / "robot" / "runs.json").read_text())["first_rows"]
    cases = []
    for rows in np.split(np.arange(len(robot)), starts[1:]):
        others = robot.rows(np.delete(np.arange(len(robot)), rows)[::5])
        cases.append((Calibrated().fit_readings(robot.rows(rows)), others))
    yield line("One run of robot, tested on the others (measured)", *bars(cases))


def short_walk(rig: Rig, seed: int, duration_s: float) -> tuple[Calibrated, Readings]:
    """A model from a few steps of a walk with its true positions, and readings from all over."""
    rig = rig.with_changes(simulation={"seed": SEED + seed})
    scene, where = Scene(rig, seed), places(rig, 300, np.random.default_rng(seed))
    test = Readings(rig.columns, scene.noisy_rss(where), positions_m=where)
    scene.walk(0.5)
    times = np.arange(0, duration_s, 0.02)
    path = scene.motion(times).position_m
    return Calibrated(rig.layout()).fit(scene.noisy_rss(path, time_s=times), path), test


def patches() -> Iterator[str]:
    """Twenty surveys of one small part of each room, tested all over it."""
    yield header("Room", "Survey", *BARS)
    for name in SURVEYS:
        (readings, layout), cases = load(name), []
        for seed in range(20):
            random, where = np.random.default_rng([SEED, seed]), truth(readings)
            nearest = np.linalg.norm(where - random.choice(where), axis=1).argsort()
            patch = random.choice(nearest[: max(len(where) // 10, 12)], 12, replace=False)
            others = random.permutation(np.setdiff1d(nearest, patch))[:400]
            with suppress(InputError):
                model = Calibrated(layout).fit_readings(readings.rows(patch))
                cases.append((model, readings.rows(others)))
        refused = f" ({20 - len(cases)} refused)" if len(cases) < 20 else ""
        yield line(name, f"12 points in a tenth of the room{refused}", *bars(cases))
    for name in ("mmbp-cell", "lab-room"):
        for duration_s in (2, 5):
            cases = [short_walk(load_rig(name), seed, duration_s) for seed in range(20)]
            yield line(name, f"A walk of {duration_s / 2:g} m", *bars(cases))


def hard_frames() -> Iterator[str]:
    """Simulated: a tilt of 10° that is not stated, and mirror images. Five rooms, 20 points."""
    yield header("Case", *BARS)
    rooms = {
        "Tilt, six LEDs, 0.5% noise, black walls": lattice(3, 2, 0, fluctuation=0.005),
        "The same with grey walls": lattice(3, 2, fluctuation=0.005),
        "Tilt in lab-room": load_rig("lab-room"),
    }
    for name, rig in rooms.items():
        cases = []
        for seed in range(5):
            model, test, scene = simulated(rig, seed, 20)
            normals = tilted(np.full(len(test), 10), np.random.default_rng(seed))
            cases.append((model, replace(test, rss=scene.noisy_rss(truth(test), normals))))
        yield line(name, *bars(cases))
    for walls in (0, 0.3):
        corridor = lattice(4, 1, walls, aside_m=0.9, fluctuation=0.01)
        cases = [simulated(corridor, seed, 20)[:2] for seed in range(5)]
        yield line(f"One row of four LEDs, walls of {walls:g}", *bars(cases))


def watched(cases: list[tuple[Calibrated, Readings]], cause: str | None) -> list[str]:
    rows = []
    for model, run in cases:
        fixes, watch = model.locate_readings(run), MisfitWatch(model)
        widened = watch.update(run, fixes)
        rows.append([wrong(fixes, run), wrong(widened, run), watch.cause == cause])
    alone, both, named = np.mean(rows, axis=0)
    return [f"{alone:.1f}", f"{both:.1f}", f"{named * len(cases):.0f} of {len(cases)}"]


def runs() -> Iterator[str]:
    """Percent wrong in runs of 300 or 400 frames, frame by frame and with the run watched."""
    yield header("Room", "Change", "Frame by frame", "Watched", "Rightly named at the end")
    for name in ("massey", "robot"):
        cases = random_surveys(name, 20)[:10]
        backwards = [(model, replace(run, rss=run.rss[:, ::-1])) for model, run in cases]
        yield line(name, "none", *watched(cases, None))
        yield line(name, "columns reversed", *watched(backwards, "columns"))
    changes = {
        "none": (None, 0, 1, 0),
        "10 cm higher": ("height", 0.1, 1, 0),
        "40 cm higher": ("height", 0.4, 1, 0),
        "two lamps aged by 10%": ("lamps", 0, 0.9, 0),
        "10° of tilt": ("tilt", 0, 1, 10),
        "columns reversed": ("columns", 0, 1, 0),
    }
    for name in ("mmbp-cell", "lab-room"):
        rooms = [simulated(load_rig(name), seed, 20) for seed in range(5)]
        for _, _, scene in rooms:
            scene.walk(0.5)
        for change, (cause, rise_m, aged, tilt_deg) in changes.items():
            cases, times = [], 0.2 * np.arange(300)
            for seed, (model, test, scene) in enumerate(rooms):
                random, path = np.random.default_rng(seed), scene.motion(times).position_m
                normal = tilted(np.array([tilt_deg]), random)[0]
                rss = scene.noisy_rss(path + np.array([0, 0, rise_m]), normal, time_s=times)
                rss[:, random.permutation(rss.shape[1])[:2]] *= aged
                rss = rss[:, ::-1] if cause == "columns" else rss
                cases.append((model, Readings(test.names, rss, positions_m=path)))
            yield line(name, change, *watched(cases, cause))


def detectors() -> Iterator[str]:
    """Simulated: mean error in cm under four of lab-room's LEDs, from 40 points. Three rooms."""
    room, turns = load_rig("lab-room"), np.radians([0, 120, 240])
    pyramid = [
        {"name": f"D{k}", "channel": k, "offset_m": (0.02 * x, 0.02 * y, 0), "axis": (x, y, 3**0.5)}
        for k, x, y in zip((1, 2, 3), np.cos(turns), np.sin(turns), strict=True)
    ]
    yield header(
        "LEDs", "One level, 2-D", "One level, 3-D", "Three tilted, 3-D", "Horizontal",
        "Normal (°)", "Heading (°)", "Wrong (%)", "Lost (%)",
    )  # fmt: skip
    for chosen in ((0, 2, 3, 5), (0, 1, 3, 4), (0, 1, 2, 4)):
        four, rows = room.with_changes(leds=[room.leds[k].model_dump() for k in chosen]), []
        for seed in range(3):
            row = []
            for lift_m in (0, 0.4):
                model, test, _ = simulated(four, seed, 40, lift_m)
                gaps = model.predict(test.rss) - truth(test)
                row.append(100 * np.nanmean(np.linalg.norm(gaps, axis=1)))
            model, test, scene = simulated(four.with_changes(detectors=pyramid), seed, 40, 0.4)
            random, times = np.random.default_rng(seed), 5.0 * np.arange(len(test))
            normals = tilted(random.uniform(0, 30, len(test)), random)
            headings = random.uniform(-np.pi, np.pi, len(test))
            fixes = model.locate(scene.noisy_rss(truth(test), normals, headings, times))
            row.append(100 * np.nanmean(np.linalg.norm(fixes.position_m - truth(test), axis=1)))
            row.append(100 * np.nanmean(errors_m(fixes, test)))
            turned = np.abs(np.angle(np.exp(1j * (fixes.heading_rad - headings))))
            row += list(
                np.degrees(np.nanmean([np.arccos(np.vecdot(fixes.normal, normals)), turned], 1))
            )
            rows.append([*row, wrong(fixes, test), 100 - 100 * fixes.located.mean()])
        yield line(" ".join(four.names), *(f"{cell:.1f}" for cell in np.mean(rows, axis=0)))


if __name__ == "__main__":
    print_tables(error_bars, spoiled, other_routes, patches, hard_frames, runs, detectors)
