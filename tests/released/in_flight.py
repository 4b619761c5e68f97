"""The kinds of unfinished work that tests/e2e/test_upgrade.py leaves from 0.2.0 on.

Each has its `workflows`. `leave` runs before the upgrade, and `release` just after it. `finish`
comes last, so that the kinds wait for their retries at the same time.
"""

import json

import rig
from rig.logins import least_permissions

DAG_ID = "contract_orders"
# Its runs stay queued until the test ends them.
PAUSED_DAG = """
from airflow.sdk import DAG, task

with DAG("{dag_id}", schedule=None, is_paused_upon_creation=True):
    task(lambda: None, task_id="nothing")()
"""


class OpenWindow:
    """A join that has the first of its two events."""

    def __init__(self, upgrade):
        self._upgrade, self._ids = upgrade, upgrade.new_ids("joined", 2)
        gather = f"gather = {{ until = {json.dumps(self._ids)}, max_wait_seconds = 3600 }}"
        self.workflows = {"joined": (DAG_ID, gather)}

    def leave(self):
        workflow = self._upgrade.old.workflow("joined")
        workflow.publisher.publish(self._ids[0])
        self._window = workflow.wait_for_log("gathered")["window"]

    def release(self):
        assert not self._upgrade.ran("joined")
        self._upgrade.new.workflow("joined").publisher.publish(self._ids[1])

    def finish(self):
        rig.wait_until(lambda: self._upgrade.ran("joined"), what="the join", timeout=180)
        (found,) = self._upgrade.airflow.runs_with(DAG_ID, *self._ids)
        assert (found["dag_run_id"], found["conf"]["record_ids"]) == (self._window, self._ids)


class HeldWindows:
    """Two full windows wait behind a run that has not ended."""

    def __init__(self, upgrade):
        self._upgrade, self._ids = upgrade, ["held_0", "held_1", "held_2"]
        gather = "gather = { max_wait_seconds = 3600, one_at_a_time = true }"
        self.workflows = {"held": (upgrade.name, f"max_ids_per_run = 1\n{gather}")}

    def leave(self):
        workflow = self._upgrade.old.workflow("held")
        for record_id in self._ids:
            workflow.publisher.publish(record_id)
            workflow.wait_for_log("gathered", record_ids=[record_id])
        workflow.wait_for_log("deferred", reason="key_busy", record_ids=self._ids[-1:])

    def release(self):
        self._end_run(1)

    def finish(self):
        self._end_run(2)
        self._end_run(3)
        assert [found["conf"]["record_ids"] for found in self._runs()] == [[i] for i in self._ids]

    def _end_run(self, count):
        rig.wait_until(lambda: len(self._runs()) >= count, what="the next window", timeout=180)
        *_, last = runs = self._runs()
        assert len(runs) == count
        end_run(self._upgrade, last["dag_run_id"])

    def _runs(self):
        return self._upgrade.airflow.runs_with(self._upgrade.name, *self._ids)


class HalfDoneRerun:
    """The date's run has been cleared and has ended again, but the release never heard so."""

    DAY = "2025-06-01"

    def __init__(self, upgrade):
        self._upgrade = upgrade
        self.workflows = {"dated": (upgrade.name, 'logical_date = "{id}"\nif_date_taken = "rerun"')}

    def leave(self):
        upgrade, workflow = self._upgrade, self._upgrade.old.workflow("dated")
        first = {"dag_run_id": "scheduled", "logical_date": f"{self.DAY}T00:00:00Z", "conf": {}}
        upgrade.airflow.api("POST", f"/dags/{upgrade.name}/dagRuns", first)
        end_run(upgrade, "scheduled")
        upgrade.proxy.hides_cleared_run = True
        workflow.publisher.publish(self.DAY)
        workflow.wait_for_log("deferred", reason="airflow_unavailable")
        assert (upgrade.proxy.clears, self._state()) == (1, "queued")
        end_run(upgrade, "scheduled")

    def release(self):
        assert self._upgrade.new.workflow("dated").queue.depth() == 1
        self._upgrade.proxy.hides_cleared_run = False

    def finish(self):
        self._upgrade.new.workflow("dated").queue.wait_until_drained(timeout=180)
        assert (self._upgrade.proxy.clears, self._state()) == (1, "success")

    def _state(self):
        path = f"/dags/{self._upgrade.name}/dagRuns/scheduled"
        return self._upgrade.airflow.api("GET", path)["state"]


class Pause:
    """Two messages wait in a paused workflow."""

    def __init__(self, upgrade):
        self._upgrade, self._ids = upgrade, upgrade.new_ids("paused", 2)
        self.workflows = {"paused": (DAG_ID, "")}

    def leave(self):
        self._upgrade.old.dagbell("pause", "paused", "--why", "An upgrade", "--yes")
        self._upgrade.old.workflow("paused").publisher.publish_many((i, None) for i in self._ids)

    def release(self):
        new = self._upgrade.new
        workflow, client = new.workflow("paused"), new.aws.client("lambda")
        # A deployment may enable the mapping, and then only the function can hold the messages.
        listed = client.list_event_source_mappings(FunctionName=workflow.names.base)
        (mapping,) = listed["EventSourceMappings"]
        client.update_event_source_mapping(UUID=mapping["UUID"], Enabled=True)
        workflow.wait_for_log("deferred", reason="paused")
        assert (workflow.queue.depth(), self._upgrade.ran("paused")) == (2, [])
        assert "An upgrade" in new.dagbell("resume", "paused", "--yes").stdout

    def finish(self):
        self._upgrade.new.workflow("paused").queue.wait_until_drained(timeout=180)


SINCE_0_2_0 = (HeldWindows, HalfDoneRerun, OpenWindow, Pause)


def end_run(upgrade, run_id):
    upgrade.airflow.api("PATCH", f"/dags/{upgrade.name}/dagRuns/{run_id}", {"state": "success"})


def add_paused_dag(airflow, dag_id):
    """Returns the rights to start and to clear its runs."""
    (airflow.dags_folder / f"{dag_id}.py").write_text(PAUSED_DAG.format(dag_id=dag_id))
    rig.wait_until(
        lambda: airflow.api("GET", f"/dags?dag_id_pattern={dag_id}")["dags"],
        what="Airflow to parse the DAG",
        timeout=180,
        interval=0.5,
    )
    return [*least_permissions(dag_id), ("can_edit", f"DAG Run:{dag_id}")]
