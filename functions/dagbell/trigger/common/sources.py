"""Asks AWS whether the workflow's sources can still deliver, for the watch and for `doctor`."""

from collections.abc import Callable, Iterator
from functools import partial

from botocore.exceptions import ClientError

from dagbell.contract.answers import Check
from dagbell.core.deferrals import Defer, DeferError, calling_aws
from dagbell.core.errors import error_code
from dagbell.trigger.common.services import Services

_GONE = {"NoSuchBucket", "ResourceNotFoundException", "NotFound"}
_CATCH_UP = "Then run `dagbell catch-up {workflow}`."


def source_checks(services: Services, *, with_topics: bool) -> Iterator[Check]:
    """A source fails only on AWS's word. An answer that cannot be had gives a warning."""
    settings = services.settings
    catch_up = _CATCH_UP.format(workflow=settings.workflow) if settings.buckets else ""
    for bucket in settings.buckets:
        yield _check(
            services,
            partial(_delivers, services, bucket),
            f"The bucket {bucket}'s delivery to EventBridge",
            f"Turn it on wherever the bucket's notifications are managed. {catch_up}",
        )
    for rule in settings.event_rules:
        yield _check(
            services,
            partial(_is_enabled, services, rule),
            f"The rule {rule}",
            f"Enable it. If it is gone, deploy without its source and then with it. {catch_up}",
        )
    for topic in settings.topics if with_topics else ():
        yield _check(
            services,
            partial(_is_subscribed, services, topic),
            f"The subscription to {topic}",
            "Deploy without this source, and then with it.",
        )
    for bucket in settings.foreign_buckets:
        finding = f"The bucket {bucket} is in another account, so its delivery cannot be seen."
        yield Check("source", "warning", finding, "Ask its owner, or set expect.")


def _check(services: Services, is_on: Callable[[], bool], subject: str, fix: str) -> Check:
    try:
        with calling_aws(services.deadline, Defer.INTERNAL_ERROR):
            state = _state_of(is_on)
    except DeferError as error:
        finding = f"{subject} could not be seen ({error.detail or error.reason})."
        advice = "No alarm covers it. Check the function's network path and permissions boundary."
        return Check("source", "warning", finding, advice)
    if state == "on":
        return Check("source", "ok", f"{subject} is on.")
    return Check("source", "failed", f"{subject} is {state}.", fix.strip())


def _state_of(is_on: Callable[[], bool]) -> str:
    try:
        return "on" if is_on() else "off"
    except ClientError as error:
        if error_code(error) in _GONE:
            return "gone"
        raise


def _delivers(services: Services, bucket: str) -> bool:
    found = services.client("s3").get_bucket_notification_configuration(Bucket=bucket)
    return "EventBridgeConfiguration" in found


def _is_enabled(services: Services, rule: str) -> bool:
    bus, _, name = rule.rpartition("/")
    found = services.client("events").describe_rule(Name=name, EventBusName=bus or "default")
    return bool(found["State"] != "DISABLED")


def _is_subscribed(services: Services, topic: str) -> bool:
    queue = services.settings.queue_url.rpartition("/")[2]
    pages = services.client("sns", topic.split(":")[3]).get_paginator("list_subscriptions_by_topic")
    endpoints = pages.paginate(TopicArn=topic).search("Subscriptions[].Endpoint")
    return any(each.endswith(f":{queue}") for each in endpoints)
