"""Notes, arrivals and a pause."""

import pytest
from typer.testing import CliRunner

from dagbell_cli.main import app
from fakes.airflow import running_fake_airflow
from fakes.server import Response
from tests.released.stages import START, TriggerStage
from tests.support.harness import creating_runs
from tests.support.on_call import OnCall

WHY = "Upgrade (2 → 3), 100% = ~1h"


def bookmark(make_trigger):
    """Of a message's three chunks, one ran, one was refused and one waits."""
    stage = TriggerStage(make_trigger, max_ids_per_run=1)
    stage.dag.id_pattern = "^ord_"
    stage.airflow.interfere = creating_runs(Response(503), of="ord_3")
    stage.send({"record_ids": ["ord_1", "new_2", "ord_3"]})
    return stage.saved()


def oldest_waiting(make_trigger):
    """A message has waited an hour behind a full backlog."""
    stage = TriggerStage(make_trigger, max_queued_runs=2)
    stage.send("ord_1", "ord_2", "ord_3")
    stage.redeliver(after_seconds=3600)
    return stage.saved()


def replay(make_trigger):
    """A replay named "fix" has cleared a failed run."""
    stage = TriggerStage(make_trigger)
    stage.dag.add_run("failed", {"record_ids": ["ord_1"]})
    stage.dag.set_state("failed", "failed")
    about = {"name": "fix", "run_id": "failed", "ended_at": START}
    stage.trigger.call({"dagbell": "rerun", "about": about})
    return stage.saved()


def watch_login(make_trigger):
    """The watch has logged in during its turn."""
    stage = TriggerStage(make_trigger)
    stage.clock.now -= START % 900
    stage.trigger.call({"dagbell": "watch", "turn": 0})
    return stage.saved()


def arrival(make_trigger):
    stage = TriggerStage(make_trigger, arrivals_table="ledger")  # Its key is the same.
    stage.send("ord_1")
    return stage.saved()


def pause(make_trigger):
    """It was paused, resumed and paused again."""
    with running_fake_airflow() as airflow, pytest.MonkeyPatch.context() as patch:
        on_call = OnCall(lambda *words: CliRunner().invoke(app, words), airflow, patch)
        for command in ("pause", "resume", "pause"):
            on_call(command, "orders", "--why", WHY, "--yes")
        url = on_call.trigger.settings.dead_letter_queue_url
        return {"tags": on_call.trigger.sqs.list_queue_tags(QueueUrl=url)["Tags"]}
