"""Failed runs are found and replayed, and a pause outlasts a deployment, on Airflow 3 and 2."""

import json
from collections import Counter

import pytest

import rig

DAG, DATED_DAG = "book_invoices", "load_sales"
INVOICES = [f"inv_{number}{'' if number % 6 else 'b'}" for number in range(1, 21)]
UNLUCKY = ["inv_12b", "inv_18b", "inv_6b"]


@pytest.fixture(scope="module")
def airflows(airflow3, airflow2):
    return {3: airflow3, 2: airflow2}


@pytest.fixture(scope="module")
def desk(aws, airflows, tmp_path_factory):
    config = 'name = "desk"\n[defaults]\nretry_hours = 96\n'
    for version, airflow in airflows.items():
        for key, dag_id, settings, also in (
            (f"plain{version}", DAG, "", []),
            (f"dated{version}", DATED_DAG, 'logical_date = "{id}"', ["can_edit"]),
        ):
            rights = [(action, f"DAG Run:{dag_id}") for action in also]
            rig.create_login(aws, airflow, dag_id=dag_id, secret=f"desk/{key}", also=rights)
            config += f'[workflows.{key}]\ndag_id = "{dag_id}"\n{settings}\n'
            config += f'airflow = {{ url = "{airflow.url}", secret = "desk/{key}" }}\n'
    return rig.deploy(aws, config, tmp_path_factory.mktemp("desk"))


def set_state(airflow, dag_id, run_id, state):
    airflow.api("PATCH", f"/dags/{dag_id}/dagRuns/{run_id}", {"state": state})


def execute(desk, airflow, count, failing=()):
    """Airflow 3 executes the tasks. The shared Airflow 2 has no scheduler, and is told the end."""
    desk.workflow(f"plain{airflow.version}").queue.wait_until_drained()
    if not airflow.health()["scheduler"]["latest_scheduler_heartbeat"]:
        for run in (each for each in airflow.runs(DAG) if each["state"] == "queued"):
            fails = run["conf"]["record_ids"][0] in failing
            set_state(airflow, DAG, run["dag_run_id"], "failed" if fails else "success")
    airflow.wait_for_endings(DAG, count)


def times_run(airflow):
    return Counter(each for run in airflow.runs(DAG) for each in run["conf"]["record_ids"])


@pytest.mark.parametrize("version", [3, 2])
def test_three_failures_in_twenty_are_listed_and_replayed_once(desk, airflows, version):
    airflow, key, file = airflows[version], f"plain{version}", desk.folder / "invoices.txt"
    workflow, replay = desk.workflow(key), ("replay", key, "--failed", "--as", "fix", "--yes")
    file.write_text("\n".join(INVOICES))
    workflow.publisher.publish_many((each, None) for each in INVOICES)
    execute(desk, airflow, 20, failing=UNLUCKY)

    assert sorted(desk.dagbell("runs", key, "--state", "failed", "--ids").stdout.split()) == UNLUCKY
    (status,) = json.loads(desk.dagbell("status", key, "--json").stdout)["workflows"]
    assert (status["runs"]["failed"], status["runs"]["succeeded"], status["unknown"]) == (3, 17, {})
    assert "(inv_6b) failed at" in desk.dagbell("trace", "inv_6b", "--workflow", key).stdout

    with airflow.fragile_dags_fixed():
        with workflow.not_polling():  # The second command cannot see that the first did anything.
            assert ["Published 3" in desk.dagbell(*replay).stdout for _ in range(2)] == [True] * 2
        execute(desk, airflow, 23)

    assert "nothing to replay" in desk.dagbell(*replay).stdout
    assert times_run(airflow) == Counter(INVOICES + UNLUCKY)
    assert "20 succeeded" in desk.dagbell("reconcile", key, "--file", file, "--missing").stderr


@pytest.mark.parametrize("version", [3, 2])
def test_a_failed_date_is_rerun_once(desk, airflows, version):
    airflow, key = airflows[version], f"dated{version}"
    desk.workflow(key).publisher.publish("2025-03-03")
    run_id = desk.workflow(key).wait_for_log("started")["run_id"]
    cleared = []
    for _ in range(2):
        if version == 3:
            airflow.wait_for_task(DATED_DAG, run_id)
        set_state(airflow, DATED_DAG, run_id, "failed")
        result = desk.dagbell("replay", key, "--failed", "--as", "fix", "--yes", "--json")
        cleared.append(json.loads(result.stdout)["rerun"])
    set_state(airflow, DATED_DAG, run_id, "success")  # Other tests share this DAG.

    assert cleared == [1, 0]


def test_nothing_runs_between_pause_and_resume_though_a_deployment_enables_polling(
    desk, aws, airflows
):
    workflows = {airflow: desk.workflow(f"plain{n}") for n, airflow in airflows.items()}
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
        assert airflow.runs_with(DAG, *held) == []
    assert "An upgrade" in desk.dagbell("status", "plain3").stdout

    desk.dagbell("resume", "--all", "--yes")

    for airflow, workflow in workflows.items():
        workflow.queue.wait_until_drained()
        assert [times_run(airflow)[each] for each in held] == [1, 1]
