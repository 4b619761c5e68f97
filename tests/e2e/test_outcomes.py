"""Failed runs are found and replayed, and a pause outlasts a deployment, on Airflow 3 and 2."""

import json
from collections import Counter

import pytest

import rig

DAG, DATED_DAG, HELD_DAG = "book_invoices", "load_sales", "contract_orders"
INVOICES = [f"inv_{number}{'' if number % 6 else 'b'}" for number in range(1, 21)]
UNLUCKY = ["inv_12b", "inv_18b", "inv_6b"]


@pytest.fixture(scope="module")
def desk(aws, airflow3, airflow2, tmp_path_factory):
    """For Airflow 2 it has what the shared stack has for 3, and for each a workflow to pause."""
    config = 'name = "desk"\n[defaults]\nretry_hours = 96\n'
    for key, airflow, dag_id, settings, also in (
        ("fragile", airflow2, DAG, "", []),
        ("dated", airflow2, DATED_DAG, 'logical_date = "{id}"', ["can_edit"]),
        ("held2", airflow2, HELD_DAG, "", []),
        ("held3", airflow3, HELD_DAG, "", []),
    ):
        rights = [(action, f"DAG Run:{dag_id}") for action in also]
        rig.create_login(aws, airflow, dag_id=dag_id, secret=f"desk/{key}", also=rights)
        config += f'[workflows.{key}]\ndag_id = "{dag_id}"\n{settings}\n'
        config += f'airflow = {{ url = "{airflow.url}", secret = "desk/{key}" }}\n'
    return rig.deploy(aws, config, tmp_path_factory.mktemp("desk"))


@pytest.fixture(params=["airflow3", pytest.param("airflow2", marks=pytest.mark.slow)])
def airflow(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def deployed(request, airflow):
    return request.getfixturevalue("stack" if airflow.version == 3 else "desk")


def set_state(airflow, dag_id, run_id, state):
    airflow.api("PATCH", f"/dags/{dag_id}/dagRuns/{run_id}", {"state": state})


def execute(deployed, airflow, count, failing=()):
    """Airflow 3 executes the tasks. The shared Airflow 2 has no scheduler, and is told the end."""
    deployed.workflow("fragile").queue.wait_until_drained()
    if not airflow.health()["scheduler"]["latest_scheduler_heartbeat"]:
        for run in (each for each in airflow.runs(DAG) if each["state"] == "queued"):
            fails = run["conf"]["record_ids"][0] in failing
            set_state(airflow, DAG, run["dag_run_id"], "failed" if fails else "success")
    airflow.wait_for_endings(DAG, count)


def times_run(airflow, dag_id=DAG):
    return Counter(each for run in airflow.runs(dag_id) for each in run["conf"]["record_ids"])


def test_three_failures_in_twenty_are_listed_and_replayed_once(deployed, airflow):
    key, file = "fragile", deployed.folder / "invoices.txt"
    workflow, replay = deployed.workflow(key), ("replay", key, "--failed", "--as", "fix", "--yes")
    file.write_text("\n".join(INVOICES))
    workflow.publisher.publish_many((each, None) for each in INVOICES)
    execute(deployed, airflow, 20, failing=UNLUCKY)

    assert (
        sorted(deployed.dagbell("runs", key, "--state", "failed", "--ids").stdout.split())
        == UNLUCKY
    )
    (status,) = json.loads(deployed.dagbell("status", key, "--json").stdout)["workflows"]
    assert (status["runs"]["failed"], status["runs"]["succeeded"], status["unknown"]) == (3, 17, {})
    assert "(inv_6b) failed at" in deployed.dagbell("trace", "inv_6b", "--workflow", key).stdout

    with airflow.fragile_dags_fixed():
        with workflow.not_polling():  # The second command cannot see that the first did anything.
            assert ["Published 3" in deployed.dagbell(*replay).stdout for _ in range(2)] == [
                True
            ] * 2
        execute(deployed, airflow, 23)

    assert "nothing to replay" in deployed.dagbell(*replay).stdout
    assert times_run(airflow) == Counter(INVOICES + UNLUCKY)
    assert "20 succeeded" in deployed.dagbell("reconcile", key, "--file", file, "--missing").stderr


def test_a_failed_date_is_rerun_once(deployed, airflow):
    key = "dated"
    deployed.workflow(key).publisher.publish("2025-03-03")
    run_id = deployed.workflow(key).wait_for_log("started")["run_id"]
    cleared = []
    for _ in range(2):
        if airflow.version == 3:
            airflow.wait_for_task(DATED_DAG, run_id)
        set_state(airflow, DATED_DAG, run_id, "failed")
        result = deployed.dagbell("replay", key, "--failed", "--as", "fix", "--yes", "--json")
        cleared.append(json.loads(result.stdout)["rerun"])
    set_state(airflow, DATED_DAG, run_id, "success")  # Other tests share this DAG.

    assert cleared == [1, 0]


@pytest.mark.slow
def test_nothing_runs_between_pause_and_resume_though_a_deployment_enables_polling(
    desk, aws, airflow3, airflow2
):
    workflows = {each: desk.workflow(f"held{each.version}") for each in (airflow3, airflow2)}
    held, client = ["inv_101", "inv_102"], aws.client("lambda")
    desk.dagbell("pause", "--all", "--why", "An upgrade", "--yes")
    for workflow in workflows.values():
        workflow.publisher.publish_many((each, None) for each in held)

    text = desk.config_path.read_text()
    desk.config_path.write_text(
        text.replace("retry_hours = 96", "max_concurrency = 3\ntags.team = 'a'")
    )
    desk.deploy()
    for airflow, workflow in workflows.items():
        # Whether CloudFormation does this is not documented, so the worse case is made sure of.
        found = client.list_event_source_mappings(FunctionName=workflow.names.base)
        client.update_event_source_mapping(
            UUID=found["EventSourceMappings"][0]["UUID"], Enabled=True
        )
        for each in held:
            workflow.wait_for_log("deferred", reason="paused", record_ids=[each])
        assert airflow.runs_with(HELD_DAG, *held) == []
    assert "An upgrade" in desk.dagbell("status", "held3").stdout

    desk.dagbell("resume", "--all", "--yes")

    for airflow, workflow in workflows.items():
        workflow.queue.wait_until_drained()
        assert [times_run(airflow, HELD_DAG)[each] for each in held] == [1, 1]
