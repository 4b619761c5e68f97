"""Warnings about settings that deploy, but are probably unsafe or unintended."""

from collections import defaultdict
from collections.abc import Iterator

from dagbell.config.regions import region_of
from dagbell.config.schema import TIMEOUTS_PER_VISIBILITY, Config, WorkflowConfig
from dagbell.config.shaping_checks import shaping_risks
from dagbell.contract.names import gateway_name
from dagbell.reading.rule_checks import rule_warnings

TOPIC_ELSEWHERE = (
    "SNS cannot dead-letter to another region, so what this topic fails to deliver is lost, and no "
    "alarm rings. Deploy in the topic's region to avoid that."
)

MAX_WILDCARD_RULES = 30

_MAX_GOOGLE_SUBJECT = 127
_LONG_REGION = "ap-southeast-2"


def risks(config: Config) -> Iterator[str]:
    if not (config.alarms.emails or config.alarms.topic_arn):
        yield "alarms: nobody is told. Set emails or topic_arn under [alarms]."
    if config.spanner and not config.spanner.workload_identity_provider:
        yield "spanner.workload_identity_provider: without it, the functions cannot reach Spanner."
    if not config.admin_roles:
        yield (
            "admin_roles: there are none, so nobody can delete the queues that stay after `cdk "
            "destroy`, and they block a new deployment. Name a role before you remove anything."
        )
    sources = (each for workflow in config.workflows.values() for each in workflow.sources)
    if (wildcards := sum(bool(s.prefix and s.suffix) for s in sources)) > MAX_WILDCARD_RULES:
        yield (
            f"sources: {wildcards} have both a prefix and a suffix, and EventBridge allows "
            f"{MAX_WILDCARD_RULES} such rules by default. Drop one of the two, or have that raised."
        )
    yield from _google_risks(config)
    yield from _operator_risks(config)
    yield from _shared_secrets(config)
    for key, workflow in config.workflows.items():
        yield from (f"workflows.{key}.{risk}" for risk in _workflow_risks(workflow))
        if config.region and workflow.kms_key and region_of(workflow.kms_key) != config.region:
            yield (
                f"workflows.{key}.kms_key: SQS can use only a key in its own region, so nothing "
                f"could be sent to the queues. Name a key in {config.region}."
            )
        for index, source in enumerate(workflow.sources):
            if config.region and source.topic_arn and region_of(source.topic_arn) != config.region:
                yield f"workflows.{key}.sources[{index}].topic_arn: {TOPIC_ELSEWHERE}"


def _google_risks(config: Config) -> Iterator[str]:
    """Only a warning, because the provider may map the subject to something shorter."""
    function = gateway_name(config.name)
    role = f"{function}_{config.region or _LONG_REGION}"
    excess = len(f"arn:aws:sts::123456789012:assumed-role/{role}/{function}") - _MAX_GOOGLE_SUBJECT
    if config.spanner and excess > 0:
        yield (
            f"name: Google refuses a caller whose ARN is over {_MAX_GOOGLE_SUBJECT} bytes, as the "
            f"functions' would be in {config.region or 'some regions'}. Shorten it to "
            f"{len(config.name) - (excess + 1) // 2} characters, or have the provider map "
            "google.subject to the role's name."
        )


def _workflow_risks(workflow: WorkflowConfig) -> Iterator[str]:
    yield from rule_warnings(workflow.reading_rules)
    if workflow.queue_arn:
        yield (
            "queue_arn: dagbell's promises depend on this queue's own settings. Run `dagbell "
            "doctor` before and after you deploy, to see which of them hold."
        )
    if workflow.mode == "sensor":
        return
    yield from shaping_risks(workflow)
    if workflow.expect:
        from dagbell.config.expect_checks import expect_risks  # noqa: PLC0415 (croniter is slow)

        yield from expect_risks(workflow, workflow.expect)
    if workflow.retry_hours * 60 <= workflow.alarm_after_minutes:
        yield (
            "alarm_after_minutes: messages become dead letters before this alarm can ring. "
            "Lower it, or raise retry_hours."
        )
    if workflow.visibility_seconds < workflow.advised_visibility_seconds:
        yield (
            f"visibility_timeout_seconds: AWS advises at least {TIMEOUTS_PER_VISIBILITY} times "
            "timeout_seconds. Leave it out to get that."
        )


def _shared_secrets(config: Config) -> Iterator[str]:
    users = defaultdict(list)
    for key, workflow in config.workflows.items():
        airflow = config.airflow_of(key)
        if workflow.mode == "trigger" and airflow.auth != "mwaa":
            users[airflow.secret].append(key)
    for secret, keys in users.items():
        if len(keys) > 1:
            yield (
                f"airflow.secret: {', '.join(keys)} share {secret}, so each can start the others' "
                "DAGs. Give each workflow its own Airflow user and secret."
            )


def _operator_risks(config: Config) -> Iterator[str]:
    approvers = set(config.operators.approvers if config.operators else [])
    for key in config.workflows:
        operators = config.operators_of(key)
        if len(operators | approvers) == 1:
            yield (
                f"operators.approvers: nobody can approve a change to {key}, as that takes "
                "another role. Name one."
            )
        for role in sorted(operators & set(config.admin_roles)):
            yield f"admin_roles: {role} is an operator of {key}, and can bypass the gateway."
