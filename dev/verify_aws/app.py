"""The trial's CDK app: dagbell's own stack, with a bucket and two roles to try it with."""

import json
from pathlib import Path

from aws_cdk import App, RemovalPolicies, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from constructs import Construct

from dagbell.config import Config, parse_config
from dagbell.contract.names import gateway_name
from dagbell.contract.questions import LOOKING_ALIAS
from dagbell_cdk.common.access import allow
from dagbell_cdk.common.house_rules import set_boundary
from dagbell_cdk.stack import DagbellStack
from verify_aws.trial import CONFIGURATION_FILE, WORKFLOW, Role, bucket_name, role_name


def build(config: Config, outdir: str | None = None) -> App:
    # With a salt, no other stack shares the trial's files in CDK's bucket, so they can be deleted.
    app = App(context={"@aws-cdk/core:assetHashSalt": config.name}, outdir=outdir)
    stack = DagbellStack(app, config)
    product = list(stack.node.children)
    fixtures = _add_fixtures(stack, config.name, config.permissions_boundary)
    for each in product:  # They name the bucket and the operator as text, which implies no order.
        each.node.add_dependency(fixtures)
    # Retain nothing, so that CloudFormation deletes the queues. They deny that to the caller.
    RemovalPolicies.of(stack).destroy()
    return app


def _add_fixtures(stack: Stack, name: str, boundary: str | None) -> Construct:
    scope = Construct(stack, "Trial")
    s3.Bucket(scope, "Bucket", bucket_name=bucket_name(name))

    def add_role(role: Role, **policies: iam.PolicyDocument) -> None:
        made = iam.Role(
            scope,
            role,
            role_name=role_name(name, role),
            assumed_by=iam.AccountRootPrincipal(),
            inline_policies=policies,
        )
        set_boundary(made, boundary)  # An account that demands one refuses any role without it.

    def everything(service: str, resource: str) -> iam.PolicyStatement:
        return allow([f"{service}:*"], [stack.format_arn(service=service, resource=resource)])

    gateway = stack.format_arn(service="lambda", resource=f"function:{gateway_name(name)}")
    alias = stack.format_arn(
        service="lambda", resource=f"function:{name}-{WORKFLOW}:{LOOKING_ALIAS}"
    )
    broad = [
        everything("sqs", f"{name}-*"),
        everything("dynamodb", f"table/{name}-*"),
        allow(["lambda:Get*", "lambda:Invoke*"], [gateway]),
        allow(["lambda:InvokeFunction"], [alias]),
    ]
    add_role("operator")
    add_role("outsider", broad=iam.PolicyDocument(statements=broad))
    return scope


if __name__ == "__main__":
    build(parse_config(json.loads(Path(CONFIGURATION_FILE).read_text(encoding="utf-8")))).synth()
