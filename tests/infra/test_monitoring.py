"""Dashboards and alarms against what the function really emits."""

import json
import re

import pytest

from dagbell.contract.metrics import NAMESPACE, Metric


@pytest.fixture
def busy(make_trigger):
    """A function that has met a bit of everything."""
    trigger = make_trigger(dag_id="paused_orders")
    repeated = {"record_id": "ord_1", "event_id": "e1", "note": "extra"}
    trigger.invoke(*map(trigger.message, [repeated, repeated, "{", "[]"]))
    trigger.airflow.create_user("admin", "admin", [])
    trigger.airflow.tokens.clear()
    trigger.invoke(trigger.message("ord_2"))
    trigger.clock.now += 61
    trigger.airflow.lose_reply = lambda _: True
    trigger.sqs.delete_queue(QueueUrl=trigger.settings.dead_letter_queue_url)
    trigger.invoke(trigger.message("ord_3"), trigger.message("{"))
    return trigger


def emitted(trigger):
    """Each metric with its dimensions. A reason's value is left open, as a search leaves it."""
    return {
        (metric["Name"], frozenset((key, "*" if key == "Reason" else line[key]) for key in keys))
        for line in trigger.emitted()
        for directive in line["_aws"]["CloudWatchMetrics"]
        if directive["Namespace"] == NAMESPACE
        for metric in directive["Metrics"]
        for keys in directive["Dimensions"]
    }


def widgets(template, start):
    return json.loads(template.properties(start)["DashboardBody"])["widgets"]


def graphed(template, start):
    for widget in widgets(template, start):
        for line in widget["properties"].get("metrics", []):
            if line[0] == NAMESPACE:
                parts = [part for part in line[2:] if isinstance(part, str)]
                yield line[1], frozenset(zip(parts[::2], parts[1::2], strict=True))
            elif isinstance(line[0], str):
                assert line[0] in {"AWS/SQS", "AWS/Lambda"}
            elif search := re.match(r"SEARCH\('\{(.+?)\} (.+?)'", line[0]["expression"]):
                namespace, *keys = search[1].split(",")
                terms = dict(re.findall(r'(\w+)="(.+?)"', search[2]))
                assert namespace == NAMESPACE
                name = terms.pop("MetricName")
                yield name, frozenset((dict.fromkeys(keys, "*") | terms).items())


def metrics_of(alarm):
    queries = alarm.get("Metrics", [{"MetricStat": {"Metric": alarm}}])
    return [query["MetricStat"]["Metric"] for query in queries if "MetricStat" in query]


def alarms_of(template, workflow="orders"):
    prefix = f"acme/{workflow}/"
    alarms = template.all_of("CloudWatch::Alarm")
    return {
        a["AlarmName"].removeprefix(prefix): a for a in alarms if a["AlarmName"].startswith(prefix)
    }


def alarmed(template):
    for alarm in alarms_of(template).values():
        for metric in metrics_of(alarm):
            if not metric["Namespace"].startswith("AWS/"):
                assert metric["Namespace"] == NAMESPACE
                pairs = frozenset((each["Name"], each["Value"]) for each in metric["Dimensions"])
                yield metric["MetricName"], pairs


def test_widgets_and_alarms_name_exactly_what_the_function_emits(template, busy):
    in_overview = {
        each for each in graphed(template, "Dashboard") if ("Workflow", "orders") in each[1]
    }

    in_view = set(graphed(template, "WorkflowsordersDashboard"))

    assert in_overview | in_view == emitted(busy)
    assert set(alarmed(template)) <= emitted(busy)
    assert {name for name, _ in emitted(busy)} == set(Metric)


@pytest.mark.parametrize("dashboard", ["Dashboard", "WorkflowsordersDashboard"])
def test_a_dashboard_runs_from_alarms_to_failures_that_the_function_logs(template, busy, dashboard):
    first, *_, last = widgets(template, dashboard)
    query = last["properties"]["query"]
    fields = re.search(r"fields @timestamp, (.+), @message", query)[1].split(", ")
    line = busy.logs("rejected")[0] | busy.logs("deferred")[0]

    assert (first["type"], last["type"]) == ("alarm", "log")
    assert "SOURCE '/aws/lambda/acme-orders'" in query
    assert set(fields) <= line.keys()
    assert f'"{line["level"]}"' in query


def test_every_alarm_tells_someone_what_to_do_and_is_quiet_when_idle(template):
    alarms = alarms_of(template)

    assert alarms.keys() == {
        "dead-letters",
        "dead-letters-expiring",
        "waiting-too-long",
        "function-failing",
        "credentials-refused",
        "dag-paused",
    }
    for alarm in alarms.values():
        assert alarm["AlarmActions"] == [template.arn("AlarmTopic")]
        assert re.search(r"\. (Read|Fix|Unpause) ", alarm["AlarmDescription"])
        assert alarm["TreatMissingData"] == "notBreaching"
        assert alarm["ComparisonOperator"] == "GreaterThanThreshold"
        assert alarm["Threshold"] >= 0


def test_the_dead_letter_alarm_reads_depth(template):
    (metric,) = metrics_of(alarms_of(template)["dead-letters"])

    assert metric["MetricName"] == "ApproximateNumberOfMessagesVisible"
    assert metric["Dimensions"] == [{"Name": "QueueName", "Value": "acme-orders-dlq"}]


def test_the_age_alarm_also_sees_messages_that_sqs_skips(template):
    metrics = metrics_of(alarms_of(template)["waiting-too-long"])

    assert {each["MetricName"] for each in metrics} == {
        "ApproximateAgeOfOldestMessage",
        "MessageAge",
    }
