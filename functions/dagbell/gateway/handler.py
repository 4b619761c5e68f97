"""The gateway's Lambda entry point, and the one place where its parts are wired together."""

import base64
import json
import logging
import time
from collections.abc import Callable, Mapping
from functools import cache
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

import boto3
from botocore.config import Config

from dagbell.contract.repairs import DLQ, BadRequestError, RefusedError
from dagbell.contract.settings import load_settings
from dagbell.contract.shared_settings import GatewaySettings
from dagbell.core.errors import AWS_ERRORS, silence_libraries, where_it_happened
from dagbell.gateway.common.items import Target
from dagbell.gateway.common.store import Store
from dagbell.gateway.common.trail import Trail
from dagbell.gateway.operations.calls import Services
from dagbell.gateway.service import answer
from dagbell.gateway.targets.dead_letters import DeadLetterTarget
from dagbell.gateway.targets.outbox_rows import NO_OUTBOX, OutboxTarget

if TYPE_CHECKING:
    from aws_lambda_powertools.utilities.typing import LambdaContext

    from dagbell.outbox.database import Database

_AWS = Config(
    connect_timeout=2, read_timeout=6, retries={"mode": "standard", "total_max_attempts": 3}
)


def wire(settings: GatewaySettings, clock: Callable[[], float]) -> Services:
    silence_libraries()
    sqs, sns = boto3.client("sqs", config=_AWS), boto3.client("sns", config=_AWS)

    def notify(subject: str, text: str) -> bool:
        if topic := settings.topic_arn:
            try:
                sns.publish(TopicArn=topic, Subject=subject[:99], Message=text)
            except AWS_ERRORS:
                # The request is still saved, and the requester is told to contact an approver.
                return False
        return bool(topic)

    @cache
    def database() -> "Database":
        if settings.outbox is None:
            raise BadRequestError(NO_OUTBOX)
        from dagbell.outbox.database import Database  # noqa: PLC0415 (bundled only with [spanner])

        return Database(settings.outbox, federated=True)

    def target_of(kind: str, workflow: str) -> Target:
        if kind == DLQ:
            return DeadLetterTarget(sqs, settings.workflows[workflow], clock)
        return OutboxTarget(database(), workflow, settings.workflows)

    return Services(
        settings=settings,
        store=Store(boto3.client("dynamodb", config=_AWS), settings.store_table, clock),
        trail=Trail(boto3.client("logs", config=_AWS), settings.trail_log_group),
        target_of=target_of,
        database=database,
        notify=notify,
        clock=clock,
    )


def respond(services: Services, event: Mapping[str, Any]) -> dict[str, Any]:
    status = HTTPStatus.OK
    try:
        body = answer(services, _caller(event, services.settings), _body(event))
    except RefusedError as error:
        status, body = HTTPStatus.CONFLICT, {"error": error.code, "message": str(error)}
    except Exception as error:  # noqa: BLE001 (Lambda would log its text, which may quote a body)
        message = f"The gateway failed: {where_it_happened(error)}. Please report this."
        logging.getLogger(__name__).error(message)  # noqa: TRY400 (a traceback has the text)
        status, body = HTTPStatus.INTERNAL_SERVER_ERROR, {"error": "internal", "message": message}
    return {
        "statusCode": status.value,
        "headers": {"Content-Type": "application/json"},
        "body": json.dumps(body),
    }


def _caller(event: Mapping[str, Any], settings: GatewaySettings) -> str:
    """The caller's ARN.

    Lambda sets it from the signature of a function URL request. With [operators], the function's
    policy denies direct invocation, so a caller cannot forge it.
    """
    match event:
        case {"requestContext": {"authorizer": {"iam": {"userArn": str(arn)}}}}:
            return arn
        case {"caller": str(arn)} if not settings.enforced:
            return arn
    return ""


def _body(event: Mapping[str, Any]) -> object:
    try:
        text = event["body"]
        return json.loads(base64.b64decode(text) if event.get("isBase64Encoded") else text)
    except (KeyError, TypeError, ValueError, RecursionError):
        return None


@cache
def _services() -> Services:
    return wire(load_settings(GatewaySettings), time.time)


def handler(event: Mapping[str, Any], context: "LambdaContext") -> dict[str, Any]:
    # Refuse calls to a version or an alias. The function URL never uses one, and its policy could
    # lack our Deny on direct invocation.
    names_a_version = context.invoked_function_arn.split(":")[7:]
    return respond(_services(), {} if names_a_version else event)
