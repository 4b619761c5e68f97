"""The trigger function, with a role that can reach only its own workflow's resources."""

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from aws_cdk import Duration, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sns as sns
from constructs import Construct

from dagbell.airflow.secret import secret_resources
from dagbell.config import AirflowConfig, Config, WorkflowConfig
from dagbell.config.trigger_settings import batch_size, trigger_settings
from dagbell.config.values import is_deferred
from dagbell.contract.names import WorkflowNames
from dagbell.contract.questions import LOOKING_ALIAS
from dagbell.contract.queue_policy import READING
from dagbell.contract.settings import SETTINGS_FILE, SETTINGS_VARIABLE, TriggerSettings
from dagbell_cdk.bundling.bundle import CA_FILE
from dagbell_cdk.common.access import allow, allow_key, key_use, previous_key_use, topic_use
from dagbell_cdk.common.functions import add_function
from dagbell_cdk.common.network import attach_to_network, interface_statements
from dagbell_cdk.monitoring.nested_stack import nested_scope_of
from dagbell_cdk.workflow.queues import Queues, policy_of
from dagbell_cdk.workflow.sources import with_sources
from dagbell_cdk.workflow.tables import add_ledger, allow_ledger, allow_own_notes, notes_table
from dagbell_cdk.workflow.windows import Windows

_ROOM_IN_THE_VARIABLE = 3000  # The rest of Lambda's 4 KB is for what CloudFormation resolves.
_MAY_BE_LONG = ("shaping", "expecting", "buckets", "foreign_buckets", "event_rules", "topics")


def add_trigger(  # noqa: PLR0913
    scope: Construct,
    names: WorkflowNames,
    config: Config,
    queues: Queues,
    *,
    arrivals: dynamodb.Table | None,
    alarm_topic: sns.ITopic | None,
) -> tuple[lambda_.Function, iam.Role]:
    workflow = config.workflows[names.workflow]
    network = config.network
    ledger = add_ledger(scope) if workflow.needs_ledger else None
    notes = ledger or notes_table(Stack.of(scope))
    settings = replace(
        trigger_settings(names, workflow, queues.main.queue_url, queues.dead_letters.queue_url),
        ca_file=CA_FILE if workflow.mode == "trigger" and workflow.airflow.ca_bundle else None,
        ledger_table=ledger.table_name if ledger else "",
        notes_table=notes.table_name,
    )
    settings = with_sources(settings, scope, names, workflow)
    telling = []
    if workflow.expect and alarm_topic:
        settings = replace(settings, alarm_topic_arn=alarm_topic.topic_arn)
        telling = topic_use(alarm_topic, config.alarms.kms_key)
    windows = Windows(scope, names, config, queues.dead_letters) if workflow.gather else None
    if windows:
        table, url = windows.table.table_name, windows.wake_ups.queue_url
        settings = replace(settings, windows_table=table, wake_up_queue_url=url)
    if arrivals:
        settings = replace(settings, arrivals_table=arrivals.table_name)
        destination = [allow(["dynamodb:BatchGetItem", "dynamodb:PutItem"], [arrivals.table_arn])]
        description = "Notes which records have arrived"
    else:
        destination = _airflow_statements(Stack.of(scope), workflow.airflow)
        description = f"Starts runs of {workflow.dag_id}"[:256]
    variable, files = _variable_and_files(settings)
    if ca_bundle := settings.ca_file and workflow.airflow.ca_bundle:
        files[CA_FILE] = Path(ca_bundle).read_text(encoding="utf-8")
    function, role = add_function(
        scope,
        "Trigger",
        config,
        statements=[
            allow([*READING, "sqs:GetQueueAttributes"], [queues.main.queue_arn]),
            allow(["sqs:SendMessage", "sqs:ListQueueTags"], [queues.dead_letters.queue_arn]),
            allow_ledger(ledger, for_packs=workflow.pack)
            if ledger
            else allow_own_notes(notes, names),
            *key_use(queues.main),
            *previous_key_use(workflow.previous_kms_key),
            *destination,
            *telling,
            *(interface_statements() if network else []),
        ],
        files=files,
        libraries=_libraries_for(workflow),
        function_name=names.base,
        description=description,
        handler="dagbell.trigger.handler.handler",
        timeout=Duration.seconds(workflow.timeout_seconds),
        environment={SETTINGS_VARIABLE: variable},
    )
    _add_alias(function, names, workflow)
    if network:
        attach_to_network(function, role, network)
    # Event filters are not used, because they delete the messages that they skip. Nor is reserved
    # concurrency, because each throttled invocation uses up one of a message's receives.
    mapping = lambda_.EventSourceMapping(
        scope,
        "Mapping",
        target=function,
        event_source_arn=queues.main.queue_arn,
        batch_size=batch_size(workflow),
        max_batching_window=None if workflow.fifo else Duration.seconds(workflow.window_seconds),
        max_concurrency=workflow.max_concurrency,
        report_batch_item_failures=True,
    )
    if windows:
        grants = windows.connect(function, role)
        mapping.node.add_dependency(grants)
        # In an upgrade the mapping exists already, so new code must not come before its grants.
        function.node.find_child("Resource").node.add_dependency(grants)
    if queues.own_main:
        # A queue that was kept from an earlier stack denies the new role until its policy is new.
        mapping.node.add_dependency(policy_of(queues.own_main))
    return function, role


def _add_alias(function: lambda_.Function, names: WorkflowNames, workflow: WorkflowConfig) -> None:
    """It gives looking an ARN of its own, which a policy can name."""
    alias = lambda_.CfnAlias(
        nested_scope_of(function, names, workflow),
        "Look",
        name=LOOKING_ALIAS,
        function_name=names.base,
        function_version="$LATEST",
    )
    # The schedule, in the same nested stack, needs this too.
    alias.stack.nested_stack_resource.node.add_dependency(function)  # type: ignore[union-attr]


def _libraries_for(workflow: WorkflowConfig) -> list[str]:
    """Croniter also needs dateutil, which Lambda has for boto3."""
    wanted = {"tzdata": workflow.timezone != "UTC", "croniter": workflow.expect}
    return [name for name, is_needed in wanted.items() if is_needed]


def _variable_and_files(settings: TriggerSettings) -> tuple[str, dict[str, str]]:
    """Long settings move to a file only if they must, as the function then needs its own bundle."""
    given = _given_fields(settings)
    if len(json.dumps(_as_json(given))) <= _ROOM_IN_THE_VARIABLE:
        return _as_json(given), {}
    movable = (name for name in _MAY_BE_LONG if name in given)
    moved = {name: given.pop(name) for name in movable if not is_deferred(_as_json(given[name]))}
    return _as_json(given), {SETTINGS_FILE: _as_json(moved)}


def _as_json(settings: object) -> str:
    """Python writes it, because CDK's JavaScript would round large integers and drop a ".0"."""
    return json.dumps(settings, default=_given_fields, ensure_ascii=False, separators=(",", ":"))


def _given_fields(settings: Any) -> dict[str, object]:  # noqa: ANN401 (any dataclass)
    """Defaults are left out, so that a key takes no room in the environment until it is used."""
    values = ((each, getattr(settings, each.name)) for each in fields(settings))
    return {each.name: value for each, value in values if value != each.default}


def _airflow_statements(stack: Stack, airflow: AirflowConfig) -> list[iam.PolicyStatement]:
    if airflow.auth == "mwaa":
        role = stack.format_arn(
            service="airflow", resource=f"role/{airflow.environment}/{airflow.role}"
        )
        return [allow(["airflow:CreateWebLoginToken"], [role])]
    secret = airflow.secret or ""
    prefix = stack.format_arn(service="secretsmanager", resource="secret:")
    # Treat an unresolved CDK token as a full ARN, as given by a secret made in the same app.
    is_full_arn = is_deferred(secret) and not secret.startswith("arn:")
    resources = [secret] if is_full_arn else secret_resources(secret, prefix)
    statements = [allow(["secretsmanager:GetSecretValue"], resources)]
    if airflow.secret_kms_key:
        statements.append(
            allow_key(["kms:Decrypt"], [airflow.secret_kms_key], via="secretsmanager")
        )
    return statements
