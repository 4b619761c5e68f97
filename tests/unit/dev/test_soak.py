"""A small `make soak`, and proof that it notices what it is meant to count."""

import pytest

from dagbell.airflow.client import Airflow
from fakes.ledger import MemoryLedger
from soak.simulated import simulate


@pytest.mark.parametrize(("pack", "events"), [(True, 4000), (False, 600)])
def test_no_event_is_lost_or_doubled(pack, events):
    result = simulate(events, seed=1, pack=pack)

    assert (result.lost, result.doubled) == (0, 0)
    assert result.faults["functions killed"]
    assert result.faults["Airflow replies lost"]


def test_a_seed_gives_the_same_soak_again():
    assert simulate(500, seed=2, pack=True) == simulate(500, seed=2, pack=True)


def test_a_ledger_that_forgets_its_packs_doubles_events():
    class Forgetful(MemoryLedger):
        def seal(self, pack, members):
            return list(members)

    assert simulate(500, seed=1, pack=True, new_ledger=Forgetful).doubled


def test_a_client_that_only_pretends_loses_events(monkeypatch):
    monkeypatch.setattr(Airflow, "create_run", lambda *_: True)

    assert simulate(50, seed=1, pack=False).lost == 50
