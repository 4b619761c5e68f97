"""Which of dagbell's promises hold on a queue that it does not manage, and how to restore the rest.

A check fails if the workflow cannot run, or if messages can be lost. Any other lapse is a warning.
"""

import json
import math
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from dagbell.config import WorkflowConfig
from dagbell.contract.answers import Check
from dagbell.sqs.backoff import max_receive_count
from dagbell.sqs.dead_letters import MAX_QUEUED_BYTES
from dagbell_cli.inspection.queue_guards import guard_checks

_DAY = 86_400
_MAX_RETENTION = 14 * _DAY
_KEY_OF_SQS = "alias/aws/sqs"  # Every role in the account may use it.


@dataclass(frozen=True)
class ExistingQueue:
    url: str
    attributes: Mapping[str, str]
    workflow: WorkflowConfig
    dead_letter_arn: str
    dead_letter_policy: str | None  # None before the first deployment.

    @property
    def region(self) -> str:
        """Printed commands name it, as the AWS CLI's default may be another."""
        return self.attributes["QueueArn"].split(":")[3]

    def setting(self, name: str, value: object) -> str:
        attributes = shlex.quote(json.dumps({name: str(value)}))
        queue = f"--region {self.region} --queue-url {self.url}"
        return f"Run: aws sqs set-queue-attributes {queue} --attributes {attributes}"


def queue_checks(queue: ExistingQueue) -> list[Check]:
    arn, policy = queue.attributes["QueueArn"], queue.attributes.get("Policy")
    return [
        _visibility(queue),
        _retention(queue),
        _redrive(queue),
        *_other_settings(queue),
        *guard_checks(arn, policy, queue.dead_letter_policy),
    ]


def _visibility(queue: ExistingQueue) -> Check:
    seconds, workflow = int(queue.attributes["VisibilityTimeout"]), queue.workflow
    found = f"A received message stays hidden for {seconds} s."
    fix = queue.setting("VisibilityTimeout", workflow.advised_visibility_seconds)
    if workflow.mode != "sensor" and seconds < workflow.min_visibility_seconds:
        lapse = "The function can take longer, and Lambda refuses to poll such a queue."
        return Check("visibility", "failed", f"{found} {lapse}", fix)
    if seconds < workflow.advised_visibility_seconds:
        lapse = "It can come back while it is still being handled, which uses up its receives."
        return Check("visibility", "warning", f"{found} {lapse}", fix)
    return Check("visibility", "ok", found)


def _retention(queue: ExistingQueue) -> Check:
    seconds, workflow = int(queue.attributes["MessageRetentionPeriod"]), queue.workflow
    found = f"SQS deletes a message after {seconds / 3600:g} hours."
    fix = queue.setting("MessageRetentionPeriod", _MAX_RETENTION)
    # The last retry can come up to a visibility timeout after retry_hours have passed.
    needed = workflow.retry_hours * 3600 + max(int(queue.attributes["VisibilityTimeout"]), 3600)
    if workflow.mode != "sensor" and seconds < needed:
        lapse = (
            f"retry_hours is {workflow.retry_hours:g}, so in a long outage it is lost before it "
            "can become a dead letter."
        )
        if (hours := math.floor(workflow.retry_hours + (seconds - needed) / 3600)) > 0:
            fix = f"Set retry_hours = {hours}, or keep messages longer. {fix}"
        return Check("retention", "failed", f"{found} {lapse}", fix)
    if seconds < _MAX_RETENTION:
        lapse = "If nothing reads the queue for that long, it is lost. dagbell's own keep 14 days."
        return Check("retention", "warning", f"{found} {lapse}", fix)
    return Check("retention", "ok", found)


def _redrive(queue: ExistingQueue) -> Check:
    policy = json.loads(queue.attributes.get("RedrivePolicy") or "{}")
    needed = max_receive_count(queue.workflow.retry_hours)
    wanted = {"deadLetterTargetArn": queue.dead_letter_arn, "maxReceiveCount": needed}
    fix = queue.setting("RedrivePolicy", json.dumps(wanted))
    if queue.dead_letter_policy is None:
        fix = f"Deploy first, which creates the dead-letter queue. {fix}"
    if not policy:
        lapse = "There is no redrive policy, so a message that always crashes its reader is lost."
        return Check("redrive", "failed", lapse, fix)
    receives, target = int(policy["maxReceiveCount"]), policy["deadLetterTargetArn"]
    found = f"SQS moves a message to {target.rpartition(':')[2]} after {receives} receives."
    lapses = []
    if receives < needed:
        lapses.append(
            f"Each retry is a receive, and waiting for Airflow can take {needed}, so an outage or "
            "a burst can move good messages there."
        )
    if target != queue.dead_letter_arn:
        lapses.append("dagbell's alarms, `status` and `dlq` commands do not see that queue.")
    if lapses:
        return Check("redrive", "warning", " ".join([found, *lapses]), fix)
    return Check("redrive", "ok", found)


def _other_settings(queue: ExistingQueue) -> Iterator[Check]:
    """These are reported only when something is wrong."""
    attributes = queue.attributes
    if int(attributes["MaximumMessageSize"]) > MAX_QUEUED_BYTES:
        lapse = (
            f"A message of over {MAX_QUEUED_BYTES:,} bytes is accepted, and leaves no room for its "
            "reason if it becomes a dead letter."
        )
        yield Check("size", "warning", lapse, queue.setting("MaximumMessageSize", MAX_QUEUED_BYTES))
    key, granted = attributes.get("KmsMasterKeyId"), queue.workflow.kms_key
    if not key and attributes.get("SqsManagedSseEnabled") != "true":
        fix = queue.setting("SqsManagedSseEnabled", "true")
        yield Check("encryption", "warning", "Messages are not encrypted at rest.", fix)
    elif key and key != _KEY_OF_SQS and not (granted and granted.endswith(key)):
        fix = "Set kms_key to that key's ARN, and deploy."
        if granted and "alias/" in key:
            lapse = f"The queue names its key as {key}, which may or may not be kms_key."
            yield Check("encryption", "warning", lapse, f"Check that it is. If not: {fix}")
        else:
            yield Check("encryption", "failed", f"dagbell may not use the queue's key, {key}.", fix)
    if attributes.get("ContentBasedDeduplication") == "true":
        yield Check(
            "repeats",
            "warning",
            "SQS drops a record's second update if its body equals one sent within five minutes.",
            "Have each producer send a de-duplication ID, as dagbell's Publisher does.",
        )
