"""What is always in view: the connection, clipping, SNR, frame rate, latency and any job."""

import time

import numpy as np
from PyQt5.QtCore import QTimer
from PyQt5.QtWidgets import QProgressBar, QStatusBar

from lifilab.bench.desktop import state
from lifilab.bench.desktop.jobs import Jobs
from lifilab.core.flags import flag_names
from lifilab_gui.guide import describe_work, health
from lifilab_gui.hub import Hub
from lifilab_gui.widgets import Label, button

_REFRESH_MS = 250
_NEWS_S = 8.0


class Status(QStatusBar):
    def __init__(self, hub: Hub) -> None:
        super().__init__()
        self._hub = hub
        self._latency_s = np.nan
        self.setSizeGripEnabled(False)
        self.setContentsMargins(0, 0, 6, 2)
        self.message = Label(tone="muted")
        self.message.setMinimumWidth(1)
        self.progress = QProgressBar()
        self.progress.setFixedWidth(8 * self.fontMetrics().height())
        self.cancel = button("Cancel", lambda: hub.send(Jobs.cancel))
        self.connection, self.clipping, self.snr, self.rate, self.recording = (
            Label() for _ in range(5)
        )
        for label in (self.connection, self.clipping, self.snr, self.rate, self.recording):
            self.addWidget(label)
        self.addWidget(self.message, 1)
        self.addPermanentWidget(self.progress)
        self.addPermanentWidget(self.cancel)
        self.setFixedHeight(self.cancel.sizeHint().height() + 6)
        self._news, self._news_until = "", 0.0
        hub.listen(state.Used, self._tell_of_file)
        hub.listen(state.Addresses, self._tell_of_addresses)
        hub.listen(state.SurveyPoint, self._tell_of_point)
        hub.watch(state.LiveState, self._note_latency)
        timer = QTimer(self)
        timer.timeout.connect(self._refresh)
        timer.start(_REFRESH_MS)
        self._refresh()

    def _tell(self, news: str) -> None:
        self._news, self._news_until = news, time.monotonic() + _NEWS_S

    def _tell_of_file(self, used: state.Used) -> None:
        if used.written:
            self._tell(f"Saved {used.path}")

    def _tell_of_addresses(self, found: state.Addresses) -> None:
        counts = (f"{instrument}: {len(offers)}" for instrument, offers in found.offers.items())
        self._tell(f"Addresses found. {', '.join(counts)}")

    def _tell_of_point(self, point: state.SurveyPoint) -> None:
        flagged = f", flagged {', '.join(flag_names(point.flags))}" if point.flags else ""
        self._tell(f"Stored the point{flagged}")

    def _note_latency(self, live: state.LiveState) -> None:
        latency_s = time.monotonic() - live.asked_at
        self._latency_s = float(np.nanmean([self._latency_s] * 4 + [latency_s]))

    def _refresh(self) -> None:
        bench, live = self._hub.latest(state.BenchState), self._hub.latest(state.LiveState)
        connected = bool(bench and bench.connected)
        labels = (self.connection, self.clipping, self.snr)
        for label, (text, good) in zip(labels, health(bench, live), strict=True):
            label.say(text, "" if good else "warning")
        rate = live and f"{live.frame_rate_hz:.0f} frames/s, {1e3 * self._latency_s:.0f} ms latency"
        self.rate.say(rate if rate and connected else "")
        recorded = live.recorded if live and bench and bench.recording else None
        self.recording.say("" if recorded is None else f"● {recorded:,} frames", "warning")
        self.recording.setVisible(recorded is not None)
        self._show_work()

    def _show_work(self) -> None:
        """What holds the session up comes first, then a job, a load, and the latest news."""
        busy = self._hub.latest(state.Busy) or state.Busy(state.Work(state.Task.START))
        job = self._hub.current(state.JobState)
        work, step = busy.work or job.work or self._hub.current(state.Loading).work, job.step
        more = f" ({job.waiting} more to do)" if job.waiting and work is job.work else ""
        news = self._news if time.monotonic() < self._news_until else ""
        self.message.setText(f"{describe_work(work)}{more}…" if work else news)
        self.progress.setVisible(bool(work))
        self.cancel.setVisible(bool(job.work))
        self.progress.setRange(0, 100 if step and step.total else 0)
        if step and step.total:
            self.progress.setValue(100 * step.done // step.total)
