"""Windows in each state, with their pointers, claims and wake-ups."""

from fakes.server import Response
from tests.released.stages import TriggerStage
from tests.support.harness import creating_runs

_JOIN = {"until": ["{key}/orders", "{key}/customers"]}


def _stage(make_trigger, rules, **settings):
    gathering = {"key": "{key}", "max_wait_seconds": 600, **rules}
    shaping = {"id_format": "{key}/{file}", "gathering": gathering}
    return TriggerStage(make_trigger, shaping=shaping, **settings)


def _send(stage, *record_ids):
    """Each event's ID is its record's, so that a test can repeat it."""
    stage.send(*({"record_id": each, "event_id": each} for each in record_ids))


def _lose_replies(stage):
    stage.airflow.lose_reply = lambda request: request.path.endswith("/dagRuns") and request.body


def window_open(make_trigger):
    stage = _stage(make_trigger, {"quiet_seconds": 400})
    _send(stage, "a/1", "a/2", "b/1")
    return stage.saved()


def window_incomplete(make_trigger):
    stage = _stage(make_trigger, _JOIN)
    _send(stage, "a/orders")
    return stage.saved()


def window_in_grace(make_trigger):
    """Its wake-up came 100 seconds late, so it waits as long again."""
    stage = _stage(make_trigger, _JOIN)
    _send(stage, "a/orders")
    stage.redeliver(after_seconds=700)
    return stage.saved()


def window_closed(make_trigger):
    stage = _stage(make_trigger, {})
    _send(stage, "a/1", "a/2")
    stage.airflow.interfere = creating_runs(Response(503))
    stage.redeliver(after_seconds=600)
    return stage.saved()


def window_unconfirmed(make_trigger):
    stage = _stage(make_trigger, {})
    _send(stage, "a/1", "a/2")
    _lose_replies(stage)
    stage.redeliver(after_seconds=600)
    return stage.saved()


def window_refused(make_trigger):
    """It expired, though it has its run. Its dead letter is not yet due."""
    stage = _stage(make_trigger, {}, retry_hours=1)
    _send(stage, "a/1", "a/2")
    _lose_replies(stage)
    stage.redeliver(after_seconds=4200)
    return stage.saved()


def window_dead(make_trigger):
    """As `window_refused`, but its dead letter has been sent."""
    stage = _stage(make_trigger, {}, retry_hours=1)
    _send(stage, "a/1", "a/2")
    _lose_replies(stage)
    stage.redeliver(after_seconds=4200)
    stage.redeliver(after_seconds=900)
    return stage.saved()


def windows_in_line(make_trigger):
    """One has ended, and its run has not. Two full ones and an open one wait behind it."""
    stage = _stage(make_trigger, {"one_at_a_time": True}, max_ids_per_run=2)
    _send(stage, *(f"a/{n}" for n in range(1, 8)))
    stage.redeliver(after_seconds=1)
    return stage.saved()


def window_swept(make_trigger):
    """Its own wake-up was lost, so the watch has sent a spare one."""
    stage = _stage(make_trigger, {})
    _send(stage, "a/1")
    stage.waiting.clear()
    stage.clock.now += 700
    stage.trigger.call({"dagbell": "watch"})
    stage.collect_wake_ups()
    return stage.saved()
