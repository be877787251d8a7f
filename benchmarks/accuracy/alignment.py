"""How well `align` finds a clock offset, a frame and a lever arm, and whether its doubts hold."""

import logging
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks import tracker_logs
from benchmarks.harness import measured_folder
from lifilab.core.readings import Readings
from lifilab.dsp.windows import demodulate_windows
from lifilab.errors import InputError
from lifilab.positioning.alignment.join import align
from lifilab.positioning.alignment.lag import find_lag
from lifilab.storage import load_data, read_leds, read_truth_log, read_waveform

WALKS = 20


def measured(folder):
    leds = read_leds(folder / "waveform/leds.csv")
    samples = read_waveform(folder / "waveform/samples.csv", rate_hz=2000)
    for window_s, hop_s in ((1, 0.1), (0.1, 0.1), (1, 1)):
        time_s, found = demodulate_windows(samples, leds.tones_hz, window_s, hop_s)
        readings = Readings(leds.names, found.amplitude, found.flags, time_s=time_s)
        name = f"waveform, {window_s} s windows every {hop_s} s"
        _print_offsets(name, readings, read_truth_log(folder / "waveform/truth.csv"), leds)
    for run in (folder / "hall", *sorted((folder / "moving").iterdir())):
        readings, layout, _ = load_data(run / "rss.csv", leds=run / "leds.csv")
        _print_offsets(run.name, readings, read_truth_log(run / "truth.csv"), layout)


def _print_offsets(name, readings, log, layout):
    """The log's clock is put 1,000 s back, and for the last case its frame is turned and moved."""
    log = replace(log, time_s=log.time_s - 1000)
    turned_m = Rotation.from_rotvec([1, 0.5, 2]).apply(log.positions_m) + np.array([3, -8, 1])
    cells = []
    for case, layout_, frame in ((log, layout, False), (log, None, False), (None, layout, True)):
        try:
            found = align(
                readings, case or replace(log, positions_m=turned_m), layout_, frame=frame
            )
        except InputError:
            cells.append("refused")
            continue
        cells.append(f"{found.offset_s - 1000:+.3f} ± {found.offset_sd_s:.3f} s")
        if frame:
            apart_m = turned_m @ found.rotation.T + found.shift_m - log.positions_m
            cells.append(f"track {100 * np.linalg.norm(apart_m, axis=1).mean():.1f} cm off")
    print(f"{name} | with LEDs, without, with a frame | " + " | ".join(cells))


def simulated():
    for name, layout, asked in (
        ("offset", tracker_logs.LAYOUT, False),
        ("offset, without the LEDs", None, False),
        ("offset, frame and lever arm", tracker_logs.LAYOUT, True),
    ):
        trials = [_trial(np.random.default_rng(seed), layout, asked) for seed in range(WALKS)]
        trials = [trial for trial in trials if trial]
        print(f"simulated {name}: {WALKS - len(trials)} of {WALKS} refused")
        for key in trials[0]:
            errors, deviations = np.array([trial[key] for trial in trials]).swapaxes(0, 1)
            held = (np.abs(errors) < 2 * deviations).mean()
            print(f"  {key}: RMS error {np.sqrt((errors**2).mean()):.4f}, {held:.0%} within 2 sd")
    for lag_s in (0, 0.05, 0.2):
        noticed = 0
        for rng in map(np.random.default_rng, range(WALKS)):
            pose = tracker_logs.wander(rng, tilt_deg=3)
            readings = tracker_logs.record(rng, pose)
            lagged = replace(readings, positions_m=pose(readings.time_s + lag_s)[0])
            noticed += find_lag(lagged, tracker_logs.LAYOUT) is not None
        print(f"simulated lag of {lag_s} s: noticed in {noticed} of {WALKS} walks")


def _trial(rng, layout, asked):
    """Each finding's error and deviation."""
    pose, offset_s = tracker_logs.wander(rng, tilt_deg=10 if asked else 2), rng.uniform(-600, 600)
    rotation = Rotation.random(random_state=rng) if asked else None
    shift_m, lever_m = asked * rng.normal(0, 1, 3), asked * rng.normal(0, 0.1, 3)
    readings = tracker_logs.record(rng, pose, lever_m=lever_m)
    log = tracker_logs.track(
        rng, pose, rng.uniform([-60, 45], [15, 120]), offset_s, rotation, shift_m
    )
    try:
        found = align(readings, log, layout, frame=asked, lever_arm=asked)
    except InputError:
        return None
    results = {"offset (s)": (found.offset_s - offset_s, found.offset_sd_s)}
    if asked:
        turn = (Rotation.from_matrix(found.rotation) * rotation.inv()).as_rotvec()
        results["rotation (deg)"] = np.degrees([turn, found.rotation_sd_rad])
        results["shift (m)"] = found.shift_m - shift_m, found.shift_sd_m
        results["lever arm (m)"] = found.lever_arm_m - lever_m, found.lever_arm_sd_m
    return results


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    simulated()
    measured(measured_folder())
