"""The data link on a session's own bench."""

import pytest

from lifilab.bench.desktop.link import LinkRun
from lifilab.bench.desktop.state import BenchState, LinkState, LiveState
from lifilab.bench.desktop.station import Station
from lifilab.link.report import FEC_LIMIT
from lifilab.rig.files import dump_rig, load_rig


def test_the_link_borrows_the_bench_and_gives_it_back(driven):
    session = driven.session
    assert "no LED that can send data" in driven.problem_of(LinkRun.start)
    session.use_rig("link-bench")
    driven.capture(1)
    before = driven[LiveState].snapshot.frame.rss

    session.link.start()
    driven.until(lambda: driven[LinkState].update.records == 3)
    update = driven[LinkState].update
    assert update.response.bandwidth_hz == pytest.approx(1e6, rel=0.15)  # The rig's LED.
    assert update.total.frames == 3
    assert update.total.ber < FEC_LIMIT
    assert "on the Link page" in driven.problem_of(Station.start_recording)

    session.link.stop()
    assert driven[LinkState].update is update
    assert not (driven[LinkState].running or driven[BenchState].lent)
    last = driven[LiveState]
    driven.until(lambda: driven[LiveState] is not last)
    assert driven[LiveState].snapshot.frame.rss == pytest.approx(before, rel=0.05)

    session.link.start("ook", tones=True)
    session.station.disconnect()
    assert not driven[LinkState].running
    assert "not connected" in driven.problem_of(LinkRun.start)


def test_short_records_are_lengthened_only_while_the_link_runs(driven):
    session = driven.session
    slow = {"scope": {"sample_rate_hz": 1e6}}
    session.use_rig("", dump_rig(load_rig("link-bench").with_changes(**slow)))
    session.link.start()
    assert driven[LinkState].update.total.gross_bps > 100e3
    session.link.stop()
    assert session.station.bench.rig == session.station.rig
