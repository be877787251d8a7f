"""What the window says: how the bench is, what is being done, and what to do next."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lifilab.bench.desktop import state
from lifilab.bench.desktop.state import Task
from lifilab.core.flags import Flag
from lifilab.positioning.inputs import MIN_LEDS

_ENOUGH_POINTS = 10
_LOW_SNR_DB = 20
_SILENCE_S = 2.0
_MOST_FAULTS = 2  # More would squeeze the map. Unticking a model brings up the next.
_WORDING = {
    Task.START: "Starting",
    Task.FIND: "Looking for instruments",
    Task.CONNECT: "Connecting",
    Task.EXAMINE: "The doctor is at work",
    Task.MOVE: "Moving the stage and measuring",
    Task.MEASURE: "Measuring",
    Task.PROBE: "Measuring the link",
    Task.READ: "Reading {}",
    Task.LOAD: "Loading {}",
    Task.CLOSE: "Closing {}",
    Task.TRAIN: "Training {}",
    Task.VALIDATE: "Cross-validating {}",
    Task.EXPORT: "Exporting {}",
    Task.TRAIN_PREDICTOR: "Training a pose predictor",
    Task.LOAD_PREDICTOR: "Loading the pose predictor",
    Task.LOAD_PRECODERS: "Loading the precoders",
}
COMPILING = (
    "lifilab is compiling its numerical code. This can take up to a minute, and happens only the "
    "first time that each part is used."
)


class Verdict(NamedTuple):
    """An item of the status bar. One that is not `good` is shown as a warning."""

    text: str
    good: bool = True


class Advice(NamedTuple):
    """What to do on `page`, and what to say on the other pages."""

    page: str
    there: str
    elsewhere: str


def describe_work(work: state.Work) -> str:
    return _WORDING[work.task].format(work.subject)


def describe_problem(problem: state.Problem) -> str:
    return f"{describe_work(problem.work)} failed: {problem.text}" if problem.work else problem.text


def describe_faults(tracks: Sequence[state.Track]) -> str:
    """The first refusals and lasting misfits, each with the models that it concerns."""
    labels: dict[str, list[str]] = defaultdict(list)
    for track in tracks:
        if track.refusal:
            labels[f"cannot be used here: {track.refusal}"].append(track.label)
        elif track.misfit:
            labels[f"r95 is widened, as the light does not fit: {track.misfit}"].append(track.label)
    return "\n".join(
        f"{', '.join(names)} – {fault}" for fault, names in list(labels.items())[:_MOST_FAULTS]
    )


def health(
    bench: state.BenchState | None, live: state.LiveState | None
) -> tuple[Verdict, Verdict, Verdict]:
    """The connection, clipping and the weakest LED."""
    unknown = Verdict("Clipping –"), Verdict("SNR –")
    if not (bench and bench.connected):
        return Verdict("○ Not connected", False), *unknown
    connected = Verdict("● Simulated bench" if bench.rig.simulated else "● Connected")
    if live is None or not live.snapshot.is_of(bench.rig):
        return connected, *unknown
    frame = live.snapshot.frame
    flags = np.bitwise_or.reduce(frame.flags)
    if flags & Flag.GAP:
        return Verdict("○ Instrument lost, reconnecting", False), *unknown
    if time.monotonic() - live.asked_at > _SILENCE_S + 2 / live.frame_rate_hz:
        return Verdict("○ Waiting for a frame", False), *unknown
    clipping = Verdict("No clipping")
    if flags & (Flag.CLIPPED | Flag.SATURATED):
        clipping = Verdict("Detector saturated" if flags & Flag.SATURATED else "Clipping", False)
    if bench.lent:
        return connected, clipping, Verdict("Sending data")
    if not (lit := np.flatnonzero(frame.duty > 0)).size:
        return connected, clipping, Verdict("LEDs off", False)
    missing = lit[frame.flags[lit] & Flag.TONE_MISSING > 0]
    if (faults := missing[bench.in_sight[missing]]).size:
        return connected, clipping, Verdict(f"No tone from {bench.rig.columns[faults[0]]}", False)
    if missing.size or not bench.in_sight.any():  # The weakest is then only a distant lamp.
        heard = lit.size - missing.size
        return connected, clipping, Verdict(f"{heard} of {lit.size} tones", heard >= MIN_LEDS)
    if np.isnan(snr_db := np.fmin.reduce(frame.snr_db[lit])):  # A logger of RSS gives none.
        return connected, clipping, unknown[1]
    return connected, clipping, Verdict(f"SNR ≥ {snr_db:.0f} dB", bool(snr_db >= _LOW_SNR_DB))


def advise(
    bench: state.BenchState | None,
    survey: state.SurveyState,
    models: state.ModelsState,
    busy: bool,
    training: bool,
) -> Advice:
    """The next step. The session is `busy` if it is not answering, as while it connects."""
    if not (bench and bench.connected):
        if busy:
            return Advice("Connect", "Starting the bench…", "Starting the bench…")
        there = "Choose a rig, check its addresses, and press Connect."
        return Advice("Connect", there, "The bench is not connected.")
    simulated = bench.rig.simulated
    if any(card.shown for card in models.cards):
        there = (
            "Click or drag on the map to move the receiver, or tick Walk."
            if simulated
            else "Move the receiver."
        )
        return Advice("Live", there, "A model is ready. Next, watch it follow the receiver.")
    if training:
        return Advice(
            "Train", "Each model is listed as soon as it is ready.", "A model is on its way."
        )
    points = len(survey.points)
    if points >= _ENOUGH_POINTS or (points and survey.plan and not len(survey.pending_m)):
        there = "Press Train, or Train all to compare every method."
        return Advice("Train", there, f"{points} points are stored. Next, train a model.")
    there = "Put the receiver at the ring and press Space. Ten points are enough."
    if survey.running:
        there = "The plan's points are being recorded."
    elif simulated and len(survey.pending_m):
        there = "Press Record all, or Space for one point at a time."
    bench_is = "The simulated bench is running." if simulated else "The bench is connected."
    return Advice("Survey", there, f"{bench_is} Next, record training points.")
