"""Work that a release left in flight finishes exactly once after the working tree is deployed.

Most of that work already has a run whose creation the release never heard confirmed. So if the
working tree named a run differently, Airflow would get the same record twice.
"""

import json
import shutil
from collections import Counter

import pytest
import urllib3

import rig
from fakes.server import Response, serving
from rig.processes import run
from rig.releases import RELEASES
from rig.tools import CHECKOUT
from tests.released.in_flight import DAG_ID, SINCE_0_2_0, add_paused_dag
from tests.support import events
from tests.support.installing import install_release
from tests.support.outbox import Outbox
from tests.support.people import operators_table, signing_in

WORKFLOWS = {
    "unpacked": "",
    "packed": "pack = true",
    "ordered": "fifo = true",
    "repaired": "max_ids_per_run = 1",
    "relayed": "",
}
ENQUEUE = """
import sys
from google.cloud.spanner_v1 import Client, _helpers
from dagbell.outbox import enqueue

_helpers._cloud_region = "global"  # Otherwise the client asks Google's metadata server.
instance = Client("local", disable_builtin_metrics=True).instance("local")
for record_id in sys.argv[2:]:
    instance.database(sys.argv[1]).run_in_transaction(enqueue, "relayed", record_id)
"""


class Proxy:
    """Stands before Airflow, and can lose its replies or refuse record IDs.

    With `hides_cleared_run`, the function learns of a clear neither by its reply nor by asking.
    """

    def __init__(self, airflow):
        self.loses_replies = False
        self.refused = set()
        self.clears = 0
        self.hides_cleared_run = False
        self._origin = airflow.url.removesuffix("/air")
        self._pool = urllib3.PoolManager(retries=False, timeout=30, maxsize=10)

    def answer(self, request):
        creates_run = request.method == "POST" and request.path.endswith(f"/{DAG_ID}/dagRuns")
        clears_run = request.path.endswith("/clear")
        if self.hides_cleared_run and self.clears and "logical_date" in request.target:
            return Response(503)
        if creates_run and self.refused & set(request.json()["conf"]["record_ids"]):
            return Response(400, {"detail": "Invalid input for param record_ids: refused"})
        reply = self._pool.urlopen(
            request.method,
            self._origin + request.target,
            body=request.body,
            headers=request.headers,
        )
        self.clears += clears_run
        is_lost = (creates_run and self.loses_replies) or (clears_run and self.hides_cleared_run)
        return Response(503) if is_lost else Response(reply.status, reply.data)


class Upgrade:
    """The work that every release can leave: messages, dead letters, a plan and outbox rows."""

    def __init__(self, version, aws, airflow, spanner, folder):
        self.name = f"from-{version.replace('.', '-')}"
        self.airflow, self.spanner, self.proxy = airflow, spanner, Proxy(airflow)
        self.old = rig.Deployment(aws, folder, install_release(version, folder))
        self.new = rig.Deployment(aws, folder)
        self.expected = []
        self._aws = aws

    def deploy_release(self, proxy_url, more_workflows, more_rights):
        rig.create_login(self._aws, self.airflow, dag_id=DAG_ID, secret=self.name, also=more_rights)
        config = f'name = "{self.name}"\n[airflow]\nurl = "{proxy_url}/air"\n'
        config += f'secret = "{self.name}"\n{operators_table(self._aws)}'
        workflows = {key: (DAG_ID, settings) for key, settings in WORKFLOWS.items()}
        for key, (dag_id, settings) in (workflows | more_workflows).items():
            config += f'[workflows.{key}]\ndag_id = "{dag_id}"\n{settings}\n'
            # The emulator kills a function that it updates, so its messages must come back soon.
            config += "timeout_seconds = 20\nvisibility_timeout_seconds = 21\n"
        self.old.config_path.write_text(config)
        shutil.copy(CHECKOUT / "cdk.json", self.old.folder)
        self.old.deploy()

    def new_ids(self, kind, count):
        record_ids = [f"{self.name}_{kind}_{n}" for n in range(count)]
        self.expected += record_ids
        return record_ids

    def ran(self, prefix=""):
        return [
            each
            for found in self.airflow.runs(DAG_ID)
            for each in found["conf"]["record_ids"]
            if each.startswith(f"{self.name}_{prefix}")
        ]

    def leave_dead_letters(self):
        """Of each event's two runs, the first exists and the second was refused."""
        workflow = self.old.workflow("repaired")
        for kind in ("planned", "unplanned"):
            good, refused = self.new_ids(kind, 2)
            self.proxy.refused.add(refused)
            workflow.queue.send(json.dumps({"record_ids": [good, refused]}))
        workflow.queue.wait_until_drained()
        return [letter.id for letter in workflow.dead_letter_queue.peek()]

    def leave_outbox_rows(self):
        """One row has run but is not marked as done, as after a crash. One is not yet sent."""
        schema = self.old.dagbell("outbox", "ddl").stdout
        outbox = Outbox(self.spanner.create_database(schema))
        config = self.old.folder / "outbox.toml"
        table = f'[spanner]\ndatabase = "{outbox.location.database}"\n'
        config.write_text(self.old.config_path.read_text() + table)
        sent, unsent = self.new_ids("row", 2)

        self._enqueue(outbox, sent)
        self.relay(self.old)
        self.old.workflow("relayed").queue.wait_until_drained()
        outbox.execute(
            "UPDATE DagbellOutbox SET Status = 'pending', DueAt = CURRENT_TIMESTAMP() WHERE TRUE"
        )
        self._enqueue(outbox, unsent)
        return outbox

    def relay(self, deployment):
        arguments = ("outbox", "relay", "--once", "--config", "outbox.toml")
        deployment.dagbell(*arguments, env=self.spanner.env)

    def leave_messages(self):
        self.proxy.loses_replies = True
        for key in ("unpacked", "packed", "ordered"):
            workflow = self.old.workflow(key)
            first, *rest = self.new_ids(key, 4)
            with workflow.not_polling():
                if key == "ordered":
                    workflow.publisher.publish(first, group="one")
                else:
                    workflow.queue.send(json.dumps(events.sns(first, message_id=first)))
                workflow.publisher.publish_many(((each, None) for each in rest), group="one")
            workflow.wait_for_log("deferred", reason="airflow_unavailable")
            assert self.ran(key)

    def _enqueue(self, outbox, record_id):
        python = self.old.program.with_name("python")
        command = [python, "-c", ENQUEUE, outbox.database.database_id, record_id]
        run(command, env=self._aws.env | self.spanner.env | {"PYTHONPATH": ""})


@pytest.mark.slow
@pytest.mark.parametrize("version", RELEASES)
def test_everything_in_flight_finishes_once(version, aws, airflow3, spanner, tmp_path):
    upgrade = Upgrade(version, aws, airflow3, spanner, tmp_path)
    old, new = upgrade.old, upgrade.new
    kinds = () if version == "0.1.0" else SINCE_0_2_0
    newer_work = [kind(upgrade) for kind in kinds]
    more_workflows = {key: each for work in newer_work for key, each in work.workflows.items()}
    with serving(upgrade.proxy.answer) as url, signing_in(aws, upgrade.name) as variables_of:

        def command(deployment, who, *arguments):
            result = deployment.dagbell(*arguments, "--json", env=variables_of(who))
            return json.loads(result.stdout)

        redrive, unasked = ("dlq", "redrive", "repaired"), ("--why", "It is fixed", "--yes")
        upgrade.deploy_release(
            url, more_workflows, add_paused_dag(airflow3, upgrade.name) if kinds else []
        )
        old_code = old.function_properties("packed")["Code"]
        letter, _ = upgrade.leave_dead_letters()
        open_plan = command(old, "operator", *redrive, "--message", letter, *unasked)
        old_trail = command(old, "approver", "audit", "--workflow", "repaired")["records"]
        outbox = upgrade.leave_outbox_rows()
        for work in newer_work:
            work.leave()
        upgrade.leave_messages()

        assert old.workflow("packed").queue.depth() == 4
        new.deploy()
        assert new.function_properties("packed")["Code"] != old_code
        # The pack may already have finished, as the new code looks its run up.
        assert [new.workflow(key).queue.depth() for key in ("unpacked", "ordered")] == [4, 4]
        upgrade.proxy.loses_replies, upgrade.proxy.refused = False, set()
        for work in newer_work:
            work.release()

        for plan in (open_plan, None):
            plan_id = (plan or command(new, "operator", *redrive, *unasked))["id"]
            command(new, "approver", "approvals", "approve", plan_id, "--yes")
            assert command(new, "operator", *redrive, "--plan", plan_id)["count"] == 1
        upgrade.relay(new)
        for work in newer_work:
            work.finish()
        for key in WORKFLOWS:
            new.workflow(key).queue.wait_until_drained(timeout=180)
        trail = command(new, "approver", "audit", "--workflow", "repaired")["records"]

    assert Counter(upgrade.ran()) == Counter(upgrade.expected)
    assert upgrade.ran("ordered") == sorted(upgrade.ran("ordered"))
    assert {new.workflow(key).dead_letter_queue.depth() for key in new.config.workflows} == {0}
    assert outbox.statuses() == {"done": 2}
    assert old_trail
    assert trail[: len(old_trail)] == old_trail
