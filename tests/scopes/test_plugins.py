"""Drivers from another package, found as if pip had installed it."""

import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from lifilab.errors import InputError, InstrumentError
from lifilab.hardware import scope as scopes
from lifilab.hardware.dialects.base import Dialect
from lifilab.hardware.dialects.siglent import Siglent
from lifilab.hardware.visa_scope import VisaScope
from lifilab.sim.instruments import SCOPES
from lifilab.sim.scopes.rigol import SimulatedRigol

MODULE = """
from lifilab.hardware.dialects.rigol import Rigol

class Acme(Rigol):
    identities = "^ACME,"

def card(rig, traffic):
    return f"a sound card at {rig.scope.address}"
"""
ENTRY_POINTS = """
[lifilab.scopes]
aaa-broken = acme_scopes:absent
acme = acme_scopes:Acme
card = acme_scopes:card
"""


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    (tmp_path / "acme_scopes.py").write_text(MODULE)
    (info := tmp_path / "acme_scopes-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme-scopes\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("acme_scopes", None)


def test_a_dialect_is_found_by_the_scopes_identity(serve, sine):
    twin = SimulatedRigol(sine)
    twin.identity = "ACME,Clone 1,0,1.0"
    with closing(scopes.open_scope(serve(twin))) as scope:
        assert scope.settings()["dialect"] == "Acme"
        assert abs(scope.acquire().volts() - sine.last).max() < 0.02


def test_any_other_scope_is_opened_by_name(cell):
    def opened(driver):
        return scopes.open_scope(cell.with_changes(scope={"address": "hw:1", "driver": driver}))

    assert opened("card") == "a sound card at hw:1"
    with pytest.raises(InstrumentError, match=r"cannot load driver 'aaa-broken' \(acme_scopes"):
        opened("aaa-broken")
    with pytest.raises(InputError, match=r"no driver is named 'cart'.*siglent-hd.*card"):
        opened("cart")


def test_listing_leaves_out_serial_ports(monkeypatch):
    class Manager:
        def list_resources(self):
            return ("ASRL1::INSTR", "USB0::1::2::3::INSTR")

    monkeypatch.setattr(scopes, "resource_manager", lambda _: Manager())
    assert scopes.list_addresses() == ["USB0::1::2::3::INSTR"]


def test_a_plugin_that_knows_one_channel_serves_one_detector_and_refuses_two(serve, sine):
    class OneChannel(Siglent):
        select = Dialect.select

    one = serve(SCOPES["siglent"](sine))
    two = one.with_changes(detectors=[{"name": "a", "channel": 1}, {"name": "b", "channel": 2}])
    with closing(VisaScope(one, lambda _: OneChannel)) as scope:
        assert abs(scope.acquire().volts() - sine.last).max() < 0.02
    with pytest.raises(InputError, match="reads one channel, and the rig has 2"):
        VisaScope(two, lambda _: OneChannel)
    card = SimpleNamespace(identity="a card", acquire=lambda: "a record")
    assert scopes.acquire_channels(card, one) == ("a record",)
    with pytest.raises(InputError, match="a card reads one channel"):
        scopes.acquire_channels(card, two)
