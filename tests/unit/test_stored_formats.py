"""What a release has stored must mean the same in every later one. Never edit these values."""

import boto3
import pytest

from dagbell.core.runs import Event, runs_for
from tests.support import events as e


def run_ids(trigger):
    return [run["dag_run_id"] for run in trigger.airflow.runs("process_orders")]


def test_a_queued_message_keeps_its_run_id(trigger):
    trigger.invoke(trigger.message('{"record_ids": ["ord_1", 2], "event_id": "checkout-7f3a"}'))

    assert run_ids(trigger) == ["dagbell__63b9097549322b4ad87d04e3de4f78d7"]


def test_a_dead_letter_keeps_its_run_id(trigger):
    attributes = {"dagbell.message_id": "m-1", "dagbell.reason": "expired: ..."}
    trigger.invoke(trigger.message("ord_1", attributes=attributes))

    assert run_ids(trigger) == ["dagbell__58568ec8442ca4f0b2704cc670b40e70"]


def test_the_parts_of_a_large_event_keep_their_run_ids():
    runs = runs_for(Event("é", ("a", "b", "c")), name="acme", workflow="orders", max_ids_per_run=2)

    assert [run.id for run in runs] == [
        "dagbell__aafefe1173edee46989c1eebac334a61",
        "dagbell__af015c724e327d87aeed6c4dd3aed07b",
    ]


@pytest.mark.parametrize(
    ("body", "run_id"),
    [
        (e.sns("ord_1"), "dagbell__b4e1ae87e665618fab5acf4de91de971"),
        (e.eventbridge({"record_id": 1}), "dagbell__cf52f6d6777cd5b9dc3789d57f06493d"),
        (e.cloud_event(data="ord_1"), "dagbell__4f8234432e9e077a52f2cd3f0f615562"),
        (e.s3("a+b"), "dagbell__34657738a360b53c97325c595d8ae555"),
        (e.s3_by_eventbridge("a b"), "dagbell__59b3ef46aedc945b318d4df2202f5005"),
        (e.dynamodb(id={"N": "1"}), "dagbell__b20445e581fe0defdd0da9183b09b3ab"),
        ([{"record_id": 1}], "dagbell__ace268beb74f26fbaa19f42c409ce458"),
    ],
)
def test_a_queued_envelope_keeps_its_run_id(trigger, body, run_id):
    trigger.invoke(trigger.message(body, attributes={"dagbell.message_id": "m-1"}))

    assert run_ids(trigger) == [run_id]


def test_a_split_pack_in_the_ledger_keeps_its_runs(make_trigger):
    trigger = make_trigger(pack=True)
    part = "dagbell__235caa2461874d1f236910fc7ad5ba1c"
    items = [
        {"key": f"claim#{part}", "pack": "p1", "made_at": 1_700_000_000},
        {
            "key": "pack#p1",
            "members": f'[["other",["ord_0"]],["{part}",["ord_1"]],["more",["ord_2"]]]',
        },
        {"key": "fate#p1", "fate": "split"},
    ]
    for item in items:
        boto3.resource("dynamodb").Table("ledger").put_item(Item=item)

    assert trigger.invoke(trigger.message({"record_id": "ord_1", "event_id": "e1"})) == []
    assert (trigger.runs(), run_ids(trigger)) == (
        [["ord_1", "ord_2"]],
        ["dagbell__c1d8d49364c3d15474b07d41fd170cae"],
    )


def test_a_narrowed_pack_in_the_ledger_keeps_what_its_run_holds(make_trigger):
    trigger = make_trigger(pack=True)
    chunk = "dagbell__235caa2461874d1f236910fc7ad5ba1c"
    members = f'[["other",["ord_0"]],["{chunk}",["ord_1"]]]'
    items = [
        {"key": f"claim#{chunk}", "pack": "p1", "made_at": 1_700_000_000},
        {"key": "pack#p1", "members": members, "format": 2},
        {"key": "fate#p1", "fate": "narrowed", "smallest_offer": 1, "carried": "[]"},
        {"key": "offer#p1#a281225b3fb620de1e5d8e4484202bfe", "places": "[0]"},
    ]
    for item in items:
        boto3.resource("dynamodb").Table("ledger").put_item(Item=item)
    run = {"dag_run_id": "dagbell__p1", "conf": {"record_ids": ["ord_0"]}}
    trigger.airflow.dags["process_orders"].runs["dagbell__p1"] = run

    assert trigger.invoke(trigger.message({"record_id": "ord_1", "event_id": "e1"})) == []
    assert trigger.runs() == [["ord_0"], ["ord_1"]]
