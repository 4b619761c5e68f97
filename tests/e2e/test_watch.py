"""The deployed schedule's event, given to the deployed function, with real Airflow."""

import json

import rig


def test_the_watch_reads_airflow_with_the_least_permissions(stack, aws, airflow3, new_id):
    invoices, record_id = stack.workflow("invoices"), new_id("inv")
    events, functions = aws.client("events"), aws.client("lambda")
    rules = events.get_paginator("list_rules").paginate().search("Rules[].Name")
    targets = (t for rule in rules for t in events.list_targets_by_rule(Rule=rule)["Targets"])
    (target,) = (t for t in targets if t["Arn"].endswith(f":function:{invoices.names.base}"))
    event = json.loads(target["Input"]) | {"turn": None}  # A first login would wait for its turn.
    invoices.publisher.publish(record_id)
    run_id = invoices.wait_for_log("started", record_ids=[record_id])["run_id"]
    airflow3.wait_for_task(invoices.dag_id, run_id)

    def is_healthy():
        functions.invoke(FunctionName=target["Arn"], Payload=json.dumps(event))
        return invoices.log(DagPaused=[0], StuckRuns=[0], RunsFailing=[0])

    rig.wait_until(is_healthy, what="the watch to report", interval=2)

    assert invoices.log("watch_failed") == invoices.log("watch_not_allowed") == []
    names = [invoices.names.alarm(kind) for kind in ("runs-failing", "runs-stuck", "not-polling")]
    assert len(aws.client("cloudwatch").describe_alarms(AlarmNames=names)["MetricAlarms"]) == 3
