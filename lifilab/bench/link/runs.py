"""Sending known bits over a bench and counting errors, live or from a recording."""

import itertools
import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lifilab.bench.bench import Bench
from lifilab.bench.link.link_bench import open_link
from lifilab.core.flags import Flag
from lifilab.core.frame import Frame
from lifilab.core.waveform import Waveform
from lifilab.errors import InputError
from lifilab.link.modem import score
from lifilab.link.profile import Profile, dump_profile, parse_profile
from lifilab.link.report import LinkReport
from lifilab.link.response import LinkResponse
from lifilab.storage.recordings.columns import Column
from lifilab.storage.recordings.recorder import Recorder, require_new_recording
from lifilab.storage.recordings.recording import Recording
from lifilab.support.arrays import IntArray
from lifilab.support.outputs import StrPath

# The samples are kept beside the frames, not in them, so that nothing demodulates them again
# into RSS that lacks `LinkBench.rss_scales`.
_STREAMS = {
    "link_profile": {"text": Column("", "the link's profile: TOML in UTF-8", "u1")},
    "link_sent": {"bit": Column("", "the bits of the frame that was repeated", "u1")},
    "link_samples": {"volts": Column("V", "every record's samples, one after another", "<f4")},
}
_COLUMNS = {
    "link_samples": Column("", "how many of link_samples are this frame's", "<i8"),
    "link_sample_rate_hz": Column("Hz", "their rate"),
    "link_ber": Column("", "the bit error ratio in them, before error correction"),
}


@dataclass(frozen=True, eq=False, repr=False)
class LinkUpdate:
    """Where a run stands after one more record.

    `latest` is that record's report, or None if it held no frame, and `lost` counts such records.
    `total` adds up all reports so far. `frame` has the record's RSS, for positioning. `response`
    is None if the run was given its profile.
    """

    profile: Profile
    response: LinkResponse | None
    frame: Frame | None = None
    latest: LinkReport | None = None
    total: LinkReport | None = None
    records: int = 0
    lost: int = 0

    def __str__(self) -> str:
        lost = f"; {self.lost:,} of {self.records:,} records held no frame" if self.lost else ""
        return f"{self.total or 'No bits arrived'}{lost}"

    def __repr__(self) -> str:
        return f"LinkUpdate({self})"

    def summary(self) -> dict[str, Any]:
        """The totals so far in plain values, as `--json` prints them."""
        counts = {"modem": self.profile.modem, "records": self.records, "lost": self.lost}
        return counts | (self.total.summary() if self.total else {})

    def after(self, frame: Frame, record: Waveform, sent: IntArray) -> "LinkUpdate":
        """The next update, from a frame and its record of the (bits,) that were `sent`."""
        modem = self.profile.build()
        whole = (heard for heard in modem.receive(record) if len(heard.bits) == len(sent))
        # Later frames in a record repeat the first, and a long record would hold hundreds.
        latest = next((score(modem, heard, sent) for heard in whole), None)
        return replace(
            self,
            frame=frame.without_waveforms(),
            latest=latest,
            total=self.total + latest if self.total and latest else self.total or latest,
            records=self.records + 1,
            lost=self.lost + (latest is None),
        )


def run_link(
    bench: Bench,
    profile: StrPath | Profile | None = None,
    *,
    modem: str = "dco",
    tones: bool = False,
    records: int | None = None,
    output: StrPath | None = None,
    seed: int = 0,
) -> Generator[LinkUpdate, None, None]:
    """Repeat one frame of random bits, and yield an update for each of `records`, or for ever.

    Without a profile, the link is first measured for `modem`, with or without `tones`; a profile
    says both for itself. `output` names a new recording. The LEDs get their tones back when the
    iterator ends or is closed.
    """
    if output:
        require_new_recording(output)
    with open_link(bench, profile, modem, tones) as (link, fitted, response):
        update, sender = LinkUpdate(fitted, response), fitted.build()
        sent = np.random.default_rng(seed).integers(0, 2, sender.frame_sizes[-1], np.uint8)
        link.play(sender.modulate(sent), fitted)
        scales = link.rss_scales()
        missing = (~np.isfinite(scales) * Flag.TONE_MISSING).astype(np.uint8)
        recorder = _new_recording(bench, output, fitted, sent) if output else None
        for _ in itertools.count() if records is None else range(records):
            frame = link.capture()
            record = link.record_of(frame)
            frame = replace(frame, rss=frame.rss * scales, flags=frame.flags | missing)
            update = update.after(frame, record, sent)
            if recorder is not None:
                _store(recorder, frame, record, update.latest)
            yield update


def replay_link(path: StrPath) -> Iterator[LinkUpdate]:
    """The updates of a recorded run, decoded again from its samples."""
    with Recording(path) as recording:
        if not _STREAMS.keys() <= recording.streams.keys():
            raise InputError(f"{path} is not a recording of a link run")
        text = recording.stream("link_profile")["text"].tobytes().decode(errors="replace")
        update = LinkUpdate(parse_profile(text, f"the profile in {path}"), None)
        sent, start = recording.stream("link_sent")["bit"], 0
        for frame in map(recording.frame, range(len(recording))):
            stop = start + int(frame.extras["link_samples"])
            volts = recording.stream("link_samples", slice(start, stop))["volts"]
            record = Waveform(volts, float(frame.extras["link_sample_rate_hz"]))
            update, start = update.after(frame, record, sent), stop
            yield update


def _new_recording(bench: Bench, path: StrPath, profile: Profile, sent: IntArray) -> Recorder:
    recorder = bench.record_to(path, "none", extra_columns=_COLUMNS)
    for name, columns in _STREAMS.items():
        recorder.declare_stream(name, columns)
    text = np.frombuffer(dump_profile(profile).encode(), np.uint8)
    recorder.append(streams={"link_profile": {"text": text}, "link_sent": {"bit": sent}})
    return recorder


def _store(recorder: Recorder, frame: Frame, record: Waveform, report: LinkReport | None) -> None:
    extras = {
        "link_samples": len(record.samples),
        "link_sample_rate_hz": record.sample_rate_hz,
        "link_ber": report.ber if report else math.nan,
    }
    recorder.append(
        replace(frame, extras=extras), streams={"link_samples": {"volts": record.volts()}}
    )
