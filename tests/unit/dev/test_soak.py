"""A small `make soak`, and proof that it notices each thing that it is meant to."""

import random
from dataclasses import replace

import pytest

from dagbell.airflow.client import Airflow
from dagbell.core.deferrals import Defer
from dagbell.reading.shaping import Gathering
from dagbell.trigger.common import dynamodb, pause
from dagbell.trigger.common.outcomes import Deferred
from dagbell.trigger.delivery import direct, reruns
from dagbell.trigger.delivery.gathered import ledger as window_ledger
from dagbell.trigger.delivery.gathered import wake_ups
from dagbell.trigger.delivery.gathered.turns import Line
from dagbell.trigger.delivery.packed import packer, packing
from dagbell.trigger.delivery.starter import RunStarter
from soak.hard_trials import HARD_TRIALS, RERUNNING, one_event
from soak.people import Action
from soak.playing import play
from soak.spells import Spell, Trouble
from soak.traffic import ID_FORMAT, Sending, draw_traffic
from soak.trials import CONF, UNTIL, Trial, draw_trial

DATED = {"id_format": ID_FORMAT, "logical_date": "{day}", "conf": CONF}
BY_DAY = {"key": "{day}", "max_wait_seconds": 60}
SETTINGS = {
    "direct": {},
    "fifo": {"fifo": True},
    "packed": {"pack": True},
    "packed fifo": {"pack": True, "fifo": True},
    "dated": DATED,
    "skipping": DATED | {"if_date_taken": "skip"},
    "rerunning": RERUNNING,
    "one hot key": {"gather": {"max_wait_seconds": 60}},
    "one at a time": {"id_format": ID_FORMAT, "gather": BY_DAY | {"one_at_a_time": True}},
    "join": {"id_format": ID_FORMAT, "gather": BY_DAY | {"until": UNTIL}},
    "arrivals": {"mode": "arrivals", "readers": ["arn:aws:iam::123456789012:role/airflow"]},
}


def short_trial(kind, events=80, seed=1, **changes):
    watching = {} if kind == "arrivals" else {"watch_minutes": 15}
    trial = Trial(
        seed=seed,
        settings=SETTINGS[kind] | watching,
        sendings=draw_traffic(events, 600, random.Random(seed), share_faulty=0.02),
        fault_level=2,
    )
    return replace(trial, **changes)


@pytest.mark.parametrize("kind", SETTINGS)
def test_every_event_ends_as_it_should(kind):
    actions = [Action.DELETE, Action.REDRIVE, Action.REPLAY, Action.PURGE_WAKE_UPS]
    trial = short_trial(
        kind,
        spells=[Spell(Trouble.OUTAGE, 100, 120), Spell(Trouble.SLOW_AIRFLOW, 300, 200, 2)],
        actions=[(300 * number, each) for number, each in enumerate(actions, 1)],
    )

    tally = play(trial)

    assert tally.failures == {}
    assert tally.events >= 80
    assert tally.faults["messages delivered twice at once" if "fifo" not in kind else "redrives"]


@pytest.mark.parametrize("name", HARD_TRIALS)
def test_the_hard_trials_end_well(name):
    assert play(HARD_TRIALS[name]).failures == {}


def test_a_seed_gives_the_same_soak_again():
    assert play(draw_trial(7, 20)) == play(draw_trial(7, 20))


def test_the_draws_bring_features_together():
    trials = [draw_trial(seed, 1) for seed in range(200)]
    settings = [each.settings for each in trials]
    in_turns = [each for each in settings if each.get("gather", {}).get("one_at_a_time")]

    assert len({str(each) for each in settings}) > 180
    assert {each.get("if_date_taken") for each in in_turns} == {None, "reject", "skip", "rerun"}
    assert any(each.get("pack") and each.get("fifo") and each.get("conf") for each in settings)
    assert {spell.trouble for each in trials for spell in each.spells} == set(Trouble)
    assert {action for each in trials for _, action in each.actions} == set(Action)


def unconditional(*_):
    return {}


def without_its_newest(item, read=window_ledger._window_in):  # noqa: SLF001
    return read(item | {"newest": ""})


def in_vain(*_, **__):
    return Deferred(Defer.PAUSED, tried=False)


OR_EXPIRED = Deferred.or_expired
SLOW = [Spell(Trouble.SLOW_DYNAMODB, seconds_a_call=0.3)]
TWO = [one_event(1), one_event(2, at=1000)]
REPEATS = [
    Sending(n * 1000, '{"event_id": "e", "record_ids": ["ord_20000101_p2"]}') for n in (1, 2, 3)
]
# Each has the failure that must be found, a trial, and what is replaced in the trigger.
PLANTED = {
    "a client that only pretends": (
        "lost",
        short_trial("direct", 5),
        [(Airflow, "create_run", lambda *_: True)],
    ),
    "a clash of dates taken for a repeat": (
        "lost",
        short_trial("dated", sendings=TWO),
        [(Airflow, "_require_repeat", lambda *_: None)],
    ),
    "windows written without a condition": (
        "lost",
        short_trial("one hot key", seed=2, spells=SLOW),
        [(window_ledger, "if_still", unconditional), (dynamodb, "if_still", unconditional)],
    ),
    "packs without claims": (
        "doubled",
        short_trial("packed"),
        [(packer, "take_claims", lambda _table, _holder, seen: set(seen))],
    ),
    "windows without claims": (
        "doubled",
        short_trial("one hot key"),
        [
            (window_ledger, "_window_in", without_its_newest),
            (window_ledger.WindowLedger, "claim", lambda *_: None),
        ],
    ),
    "reruns that pay no debt": (
        "doubled",
        short_trial("rerunning", sendings=[TWO[0], *REPEATS], fault_level=0),
        [(reruns._Clears, "pays", lambda *_: False)],  # noqa: SLF001
    ),
    "a function that defers for ever": (
        "stuck",
        short_trial("direct", 1),
        [(RunStarter, "start", in_vain)],
    ),
    "no sweep for lost wake-ups": (
        "stuck",
        short_trial("one hot key", sendings=TWO[:1], actions=[(30, Action.PURGE_WAKE_UPS)]),
        [(wake_ups, "wake_overdue_windows", lambda *_: None)],
    ),
    "a failure that no fault explains": (
        "wrongly dead",
        short_trial("direct", 1),
        [(RunStarter, "start", lambda *_: Deferred(Defer.CONFLICT))],
    ),
    "messages that expire too soon": (
        "wrongly dead",
        short_trial("direct", 1, spells=[Spell(Trouble.OUTAGE, seconds=4000)]),
        [
            (
                Deferred,
                "or_expired",
                lambda why, seconds, hours, **_: OR_EXPIRED(why, seconds, hours / 3),
            )
        ],
    ),
    "a pause that counts as a failure": (
        "wrongly dead",
        short_trial("direct", 1, spells=[Spell(Trouble.PAUSE_AND_DEPLOYMENT, seconds=10_000)]),
        [(pause, "_HELD", Deferred(Defer.PAUSED))],
    ),
    "packs that always go whole": (
        "run after deletion",
        short_trial(
            "packed",
            sendings=[one_event(number) for number in range(30)],
            spells=[Spell(Trouble.READ_ONLY, seconds=3 * 3600)],
            actions=[(2.9 * 3600, Action.DELETE)],
            fault_level=0,
        ),
        [(packing, "must_go_whole", lambda *_: True)],
    ),
    "a function that overlooks a pause": (
        "run during a pause",
        short_trial("direct", sendings=TWO, spells=[Spell(Trouble.PAUSE_AND_DEPLOYMENT, 0, 2000)]),
        [(pause.Pause, "obstacle", lambda _: None)],
    ),
    "joins that wait for nothing": (
        "run on the wrong data",
        short_trial("join", sendings=TWO),
        [(Gathering, "awaited", lambda *_: ())],
    ),
    "windows that do not wait for their turn": (
        "run beside a live one",
        short_trial("one at a time", sendings=TWO, seconds_to_run=3000),
        [(Line, "wait", lambda _: None)],
    ),
    "a function that ignores groups": (
        "out of order",
        short_trial("fifo"),
        [(direct, "_taking_turns", lambda chunks, fifo: chunks[::-1])],
    ),
}


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_is_caught(fault, monkeypatch):
    failure, trial, replacements = PLANTED[fault]
    for replacement in replacements:
        monkeypatch.setattr(*replacement)

    assert failure in play(trial).failures
