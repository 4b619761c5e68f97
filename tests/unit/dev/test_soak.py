"""A small `make soak`, and proof that it notices each thing that it is meant to count."""

import pytest

from dagbell.airflow.client import Airflow
from dagbell.core.deferrals import Defer
from dagbell.reading.shaping import Gathering
from dagbell.trigger.common.outcomes import Deferred
from dagbell.trigger.delivery import direct
from dagbell.trigger.delivery.gathered.closing import Closer
from dagbell.trigger.delivery.gathered.ledger import WindowLedger
from dagbell.trigger.delivery.gathered.wake_ups import WakeUps
from dagbell.trigger.delivery.packed.ledger import Seal
from dagbell.trigger.delivery.packed.packer import Packer
from dagbell.trigger.delivery.starter import RunStarter
from fakes.dynamodb import MemoryTable
from fakes.ledger import MemoryLedger
from soak.dated import simulate_dated
from soak.gathered import KINDS, simulate_gathered
from soak.simulated import simulate


@pytest.mark.parametrize("fifo", [False, True], ids=["standard", "fifo"])
@pytest.mark.parametrize(("pack", "events"), [(True, 1500), (False, 600)])
def test_every_event_ends_as_it_should(pack, fifo, events):
    result = simulate(events, seed=1, pack=pack, fifo=fifo)

    assert result.is_clean, result.failures
    assert result.faults.keys() >= {
        "functions killed",
        "Airflow replies lost",
        "requests that timed out and landed later",
        "spells of a slow Airflow",
        "500s for one ID",
        "dead letters deleted",
        "dead letters redriven",
    }


def test_a_seed_gives_the_same_soak_again():
    assert simulate(100, seed=2, pack=True) == simulate(100, seed=2, pack=True)


def test_a_ledger_that_forgets_its_packs_doubles_events():
    class Forgetful(MemoryLedger):
        def seal(self, pack, members):
            return Seal(list(members))

    assert simulate(300, seed=1, pack=True, new_ledger=Forgetful).failures["doubled"]


def test_a_client_that_only_pretends_loses_events(monkeypatch):
    monkeypatch.setattr(Airflow, "create_run", lambda *_: True)

    result = simulate(50, seed=1, pack=False)

    assert result.failures["lost"] == 50 - result.faults.get("dead letters deleted", 0)


def test_a_function_that_defers_for_ever_leaves_events_waiting(monkeypatch):
    monkeypatch.setattr(RunStarter, "start", lambda *_: Deferred(Defer.CLAIMED, tried=False))

    assert simulate(10, seed=1, pack=False).failures["still waiting"]


def test_packs_that_always_go_whole_run_deleted_events(monkeypatch):
    monkeypatch.setattr(Packer, "_must_go_whole", lambda *_: True)

    # It takes a deletion of one member of a waiting pack, which not every seed brings.
    assert any(simulate(1500, seed, pack=True).failures["run after deletion"] for seed in range(5))


def test_a_function_that_ignores_groups_breaks_their_order(monkeypatch):
    monkeypatch.setattr(direct, "_taking_turns", lambda arrivals, fifo: arrivals[::-1])

    assert simulate(300, seed=1, pack=False, fifo=True).failures["groups out of order"]


@pytest.mark.parametrize("if_date_taken", ["reject", "rerun"])
def test_each_marker_of_a_date_is_dealt_with_once(if_date_taken):
    result = simulate_dated(300, seed=1, if_date_taken=if_date_taken)

    assert result.is_clean, result.failures
    assert result.faults.keys() >= {"functions killed", "Airflow replies lost"}


def test_taking_a_clash_of_dates_for_a_repeat_loses_events(monkeypatch):
    monkeypatch.setattr(Airflow, "_require_repeat", lambda *_: None)

    assert simulate_dated(40, seed=1, if_date_taken="reject").failures["lost"]


def test_a_rerun_that_keeps_no_note_doubles_events(monkeypatch):
    monkeypatch.setattr(MemoryLedger, "claims", lambda *_: {})

    assert simulate_dated(40, seed=1, if_date_taken="rerun").failures["doubled"]


@pytest.mark.parametrize("kind", KINDS)
def test_each_gathered_event_ends_as_it_should(kind):
    result = simulate_gathered(1000, seed=1, kind=kind)

    assert result.is_clean, result.failures
    assert result.faults.keys() >= {"functions killed", "wake-ups lost", "wake-ups doubled"}


def without_versions(table, put):
    return "version" in put["Item"] or ALLOWS(table, put)


ALLOWS = MemoryTable.allows
PLANTED = {
    "lost": ("one hot key", MemoryTable, "allows", without_versions),
    "doubled": ("one hot key", WindowLedger, "claims", lambda *_: {}),
    "windows left open": ("one at a time", WakeUps, "sweep", lambda *_: None),
    "joins run early": ("join", Gathering, "awaited", lambda *_: ()),
    "runs beside a live one": ("one at a time", Closer, "_wait_for_end_of", lambda *_: None),
}


@pytest.mark.parametrize("failure", PLANTED)
def test_the_gathering_soak_catches_a_planted_fault(failure, monkeypatch):
    kind, *fault = PLANTED[failure]
    monkeypatch.setattr(*fault)
    if failure == "doubled":  # The claim's own condition would still stop the repeat.
        monkeypatch.setattr(
            MemoryTable, "allows", lambda t, put: "claim#" in str(put["Item"]) or ALLOWS(t, put)
        )

    assert simulate_gathered(1000, seed=1, kind=kind).failures[failure]
