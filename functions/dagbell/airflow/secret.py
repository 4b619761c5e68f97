"""Reads Airflow's credentials from Secrets Manager, and lists the IAM resources for that."""

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.errors import AWS_ERRORS, error_code

if TYPE_CHECKING:
    from mypy_boto3_secretsmanager import SecretsManagerClient

# A full ARN ends in a hyphen and six random characters, but so may a name ("airflow-secret").
_MAYBE_FULL_ARN = re.compile(r"arn:.*?:secret:(?P<name>.+-[A-Za-z0-9]{6})")
_ANY_SUFFIX = "-??????"


def secret_resources(secret: str, arn_prefix: str) -> list[str]:
    """The IAM resources that cover every look-up that `read_secret` makes."""
    if _MAYBE_FULL_ARN.fullmatch(secret):
        return [secret, secret + _ANY_SUFFIX]
    return [(secret if secret.startswith("arn:") else arn_prefix + secret) + _ANY_SUFFIX]


def secret_region(secret: str) -> str | None:
    return secret.split(":")[3] if secret.startswith("arn:") else None


def read_secret(client: "SecretsManagerClient", secret: str) -> Mapping[str, object]:
    try:
        text = _fetch(client, secret)
    except AWS_ERRORS as error:
        raise DeferError(Defer.SECRET_UNREADABLE, error_code(error)) from None
    try:
        fields = json.loads(text.lstrip("\ufeff"))
    except ValueError:
        fields = None
    if not isinstance(fields, dict):
        raise DeferError(Defer.SECRET_MALFORMED)
    return fields


def _fetch(client: "SecretsManagerClient", secret: str) -> str:
    try:
        return client.get_secret_value(SecretId=secret).get("SecretString", "")
    except client.exceptions.ClientError as error:
        # Secrets Manager mistakes a partial ARN that ends like "-secret" for a full one and does
        # not find it. Look it up by name instead.
        arn = _MAYBE_FULL_ARN.fullmatch(secret)
        if arn and error_code(error) in {"ResourceNotFoundException", "AccessDeniedException"}:
            return _fetch(client, arn["name"])
        raise
