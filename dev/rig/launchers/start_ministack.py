# ruff: noqa: INP001, SLF001
"""Start ministack so that it accepts the production template. Runs in ministack's environment.

Resources that it cannot create are replaced with stand-ins that do nothing. That takes its
private names, which is why its version is pinned.
"""

import os
from typing import Any

import quick_sqs
from ministack import app
from ministack.services import eventbridge
from ministack.services.cloudformation import provisioners

UNKNOWN_TYPES = ("AWS::CloudWatch::CompositeAlarm", "AWS::Lambda::ResourcePolicy")

describe_plain_alarm = provisioners._cw_metric_alarm_record
update_any_resource = provisioners._update_resource


def describe_alarm(name: str, properties: dict[str, Any]) -> object:
    """Point an alarm on metric math at a metric that nobody emits."""
    if properties.get("Metrics"):
        properties = properties | {"Metrics": None, "Namespace": "StandIn", "MetricName": name}
    return describe_plain_alarm(name, properties)


def update_resource(kind: str, *arguments: object, **options: object) -> tuple[str, dict[str, str]]:
    """In a nested stack, ministack forgets the ARN of a rule that an update leaves as it is."""
    name, attributes = update_any_resource(kind, *arguments, **options)
    if kind == "AWS::Events::Rule" and not attributes:
        attributes = {"Arn": eventbridge._rule_arn(name, "default"), "RuleName": name}
    return name, attributes


def create_stand_in(logical_id: str, *_: object) -> tuple[str, dict[str, str]]:
    return logical_id, {"Arn": logical_id}


def delete_stand_in(*_: object) -> None:
    pass


if __name__ == "__main__":
    provisioners._cw_metric_alarm_record = describe_alarm
    provisioners._update_resource = update_resource
    eventbridge._cron_next_fire = lambda *_: None  # No watch starts in the middle of a test.
    for resource_type in UNKNOWN_TYPES:
        handlers = {"create": create_stand_in, "delete": delete_stand_in}
        provisioners._RESOURCE_HANDLERS[resource_type] = handlers
    if os.environ.get("RIG_QUICK_SQS"):
        quick_sqs.install()
    app.main()
