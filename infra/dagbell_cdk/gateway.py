"""The operator gateway: its function, its working state and its audit trail."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from aws_cdk import Annotations, CfnOutput, Duration, RemovalPolicy, Stack, aws_logs
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sns as sns
from constructs import Construct

from dagbell.config import Config, OperatorsConfig, parse_tables
from dagbell.config.regions import REGIONS_WITHOUT_OPERATORS, no_operators_in
from dagbell.config.values import is_deferred
from dagbell.contract.names import gateway_name, gateway_url_variable
from dagbell.contract.queue_policy import READING
from dagbell.contract.repairs import GATEWAY_TIMEOUT_SECONDS
from dagbell.contract.settings import SETTINGS_FILE, SETTINGS_VARIABLE
from dagbell.contract.shared_settings import GatewaySettings, GatewayWorkflow
from dagbell.core.errors import ConfigError
from dagbell_cdk.common.access import (
    allow,
    previous_key_use,
    principals,
    topic_use,
)
from dagbell_cdk.common.functions import add_function, fixed_role_name
from dagbell_cdk.common.house_rules import add_log_group
from dagbell_cdk.common.own_stack import own_region
from dagbell_cdk.common.storage import KEEP, TABLE_WRITES, add_table, reserve_table
from dagbell_cdk.workflow.construct import Workflow, WorkflowInternals, internals_of, shared_name
from dagbell_cdk.workflow.grants import add_further_grants, inline_grants, sending_to
from dagbell_cdk.workflow.options import LogsOptions, OperatorsOptions, SpannerOptions, as_settings


class Gateway(Construct):
    """Lets people repair these workflows' dead letters, with the `dagbell dlq` commands.

    :param workflows: The workflows to repair. They must all have the same `name`.
    :param operators: Who may repair, and who approves. Without it, anyone who may invoke the
        gateway can repair, and nothing needs approval.
    :param spanner: The outbox, if the gateway is to repair its rows too.
    :param topic: Where requests for approval go. Without it, requesters pass them on themselves.
    :param topic_kms_key: The key that encrypts the topic. A topic made in CDK knows its own.
    :param permissions_boundary: A managed policy, or its name or ARN, that bounds the role.
    :param logs: How long the function's log is kept, and the key of that log and the audit trail.
    """

    function: lambda_.Function
    audit_trail: aws_logs.LogGroup

    def __init__(  # noqa: PLR0913 (flat options are the CDK's convention)
        self,
        scope: Construct,
        construct_id: str,
        *,
        workflows: Sequence[Workflow],
        operators: OperatorsOptions | None = None,
        spanner: SpannerOptions | None = None,
        topic: sns.ITopic | None = None,
        topic_kms_key: str | kms.IKey | None = None,
        permissions_boundary: str | iam.IManagedPolicy | None = None,
        logs: LogsOptions | None = None,
    ) -> None:
        super().__init__(scope, construct_id)
        internals = [internals_of(each) for each in workflows]
        given = {
            "operators": operators,
            "spanner": spanner,
            "alarms": {"kms_key": topic_kms_key or getattr(topic, "master_key", None)},
            "permissions_boundary": permissions_boundary,
            "logs": logs,
        }
        tables = parse_tables(**as_settings(given))
        # It holds users' data, so its construct ID must never change.
        self.audit_trail = add_log_group(
            self,
            "AuditTrail",
            retention_days=None,
            kms_key=tables.logs.kms_key,
            removal_policy=KEEP,
        )
        table = add_table(
            self,
            "Store",
            removal_policy=RemovalPolicy.DESTROY,
            why_no_backup="A restored approval could be used twice.",
        )
        resources = {
            "store_table": table.table_name,
            "trail_log_group": self.audit_trail.log_group_name,
            **({"topic_arn": topic.topic_arn} if topic else {}),
        }
        settings = _settings(internals, tables, resources)
        in_file = {key: value for key, value in asdict(settings).items() if key not in resources}
        queues = {each.names.workflow: each.queue_to_resolve for each in internals}
        in_variable = resources | {"workflows": {key: q for key, q in queues.items() if q}}
        trail_actions = ["logs:CreateLogStream", "logs:PutLogEvents", "logs:FilterLogEvents"]
        self.function, role = add_function(
            self,
            "Function",
            tables,
            statements=[
                *inline_grants(internals, _queue_statements),
                allow(trail_actions, [self.audit_trail.log_group_arn]),
                *(topic_use(topic, tables.alarms.kms_key) if topic else []),
            ],
            files={SETTINGS_FILE: json.dumps(in_file, indent=1)},
            uses_spanner=settings.outbox is not None,
            parses_sql=settings.outbox is not None,
            function_name=gateway_name(settings.name),
            description="Lets operators look at and repair dead letters",
            handler="dagbell.gateway.handler.handler",
            timeout=Duration.seconds(GATEWAY_TIMEOUT_SECONDS),
            environment={SETTINGS_VARIABLE: Stack.of(self).to_json_string(in_variable)},
        )
        role.add_to_policy(allow(["dynamodb:GetItem", "dynamodb:PutItem"], [table.table_arn]))
        # Deny writes to every other role, because anyone who could write a plan could approve it.
        reserve_table(table, TABLE_WRITES, role.role_arn)
        add_further_grants(role, "Gateway", internals, _queue_statements)
        _admit_to_dead_letters(role, internals, settings)
        if settings.enforced:
            self._add_url(settings)

    def _add_url(self, settings: GatewaySettings) -> None:
        if (region := own_region(self)) in REGIONS_WITHOUT_OPERATORS:
            Annotations.of(self).add_warning_v2("dagbell:region", no_operators_in(region))
        arn = self.function.function_arn
        roles = {
            role
            for each in settings.workflows.values()
            for role in (*each.operators, *each.approvers)
        }
        statements = [
            iam.PolicyStatement(
                sid="OperatorsCall",
                principals=principals(sorted(roles)),
                actions=["lambda:InvokeFunctionUrl", "lambda:InvokeFunction"],
                resources=[arn],
            ),
            # Lambda says who is calling only on a call through the URL. A direct call could lie.
            iam.PolicyStatement(
                sid="NobodyInvokesDirectly",
                effect=iam.Effect.DENY,
                principals=[iam.StarPrincipal()],
                actions=["lambda:InvokeFunction", "lambda:InvokeAsync"],
                resources=[arn, f"{arn}:*"],
                conditions={"BoolIfExists": {"lambda:InvokedViaFunctionUrl": "false"}},
            ),
        ]
        policy = lambda_.CfnResourcePolicy(
            self,
            "Policy",
            resource_arn=arn,
            policy_document=iam.PolicyDocument(statements=statements),
        )
        url = lambda_.CfnUrl(self, "Url", target_function_arn=arn, auth_type="AWS_IAM")
        url.node.add_dependency(policy)
        # A function's policy cannot let anyone look its URL up, so people need to be given it.
        CfnOutput(
            self,
            "ForOperators",
            value=f"{gateway_url_variable(settings.name)}={url.attr_function_url}",
        )


def _admit_to_dead_letters(
    role: iam.Role, internals: Sequence[WorkflowInternals], settings: GatewaySettings
) -> None:
    """Adding [spanner] replaces the role with a named one, and a further stack then uses the name.

    If its template stayed the same, it would not be deployed, and would admit only the old role.
    """
    name = fixed_role_name(role, gateway_name(settings.name))
    by_name = role.stack.format_arn(service="iam", region="", resource=f"role/{name}")
    for each in internals:
        arn = by_name if settings.outbox and each.is_in_further_stack else role.role_arn
        for guard in each.dead_letter_guards:
            guard.admit_reader(arn)


def _settings(
    internals: Sequence[WorkflowInternals], tables: Config, resources: Mapping[str, str]
) -> GatewaySettings:
    operators = tables.operators
    name = shared_name(internals)
    shared = operators or OperatorsConfig()
    workflows = {}
    for each in internals:
        roles = [*shared.roles, *each.config.operators]
        if any(map(is_deferred, [*roles, *shared.approvers])):
            raise ConfigError(
                "operators: the gateway needs each role's ARN at synthesis. Give it as text, or "
                "import the role with Role.from_role_arn."
            )
        workflows[each.names.workflow] = GatewayWorkflow(
            queue="" if each.queue_to_resolve else each.names.queue,
            dead_letter_queues=each.names.dead_letter_queues,
            rules=each.config.reading_rules,
            operators=roles,
            approvers=shared.approvers or roles,
        )
    if operators is not None and not any(each.operators for each in workflows.values()):
        raise ConfigError("operators.roles: is missing. Name at least one role.")
    return GatewaySettings(
        name=name,
        enforced=operators is not None or any(each.config.operators for each in internals),
        approval_above=shared.approval_above,
        workflows=workflows,
        outbox=tables.spanner.location_for("Gateway") if tables.spanner else None,
        **resources,
    )


def _queue_statements(internals: Sequence[WorkflowInternals]) -> list[iam.PolicyStatement]:
    dead_letters = [arn for each in internals for arn in each.dead_letter_arns]
    return [
        allow([*READING, "sqs:GetQueueAttributes", "sqs:GetQueueUrl"], dead_letters),
        *sending_to(internals),
        *previous_key_use(*(each.config.previous_kms_key for each in internals)),
    ]
