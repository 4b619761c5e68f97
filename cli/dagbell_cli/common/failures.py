"""Turns each expected error into a sentence with a remedy, and an exit code."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer
from botocore import exceptions

from dagbell.core.errors import AWS_ERRORS, ConfigError, DagbellError, error_code
from dagbell.core.reasons import RejectError
from dagbell_cli.common.output import complain, warn

FAILURE = 1
WRONG_USAGE = 2

_MISUSE = (ConfigError, exceptions.NoRegionError, exceptions.ProfileNotFound)
_BAD_CREDENTIALS = {
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidClientTokenId",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
}


def with_plain_errors(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(*args: object, **kwargs: object) -> None:
        try:
            command(*args, **kwargs)
        except (DagbellError, *AWS_ERRORS) as error:
            complain(explain(error))
            raise typer.Exit(WRONG_USAGE if isinstance(error, _MISUSE) else FAILURE) from None

    return run


def is_denial(error: exceptions.ClientError) -> bool:
    return "AccessDenied" in error_code(error)


@contextmanager
def unless_denied(consequence: str = "") -> Iterator[None]:
    """Skip a look-up that the caller may not make, and warn if that has a consequence."""
    try:
        yield
    except exceptions.ClientError as error:
        if not is_denial(error):
            raise
        if consequence:
            warn(f"{consequence} {explain(error)}")


@contextmanager
def resumable(remedy: str, *failures: type[DagbellError]) -> Iterator[None]:
    """For work that can stop half-way. Its error then says how to finish it."""
    try:
        yield
    except KeyboardInterrupt:
        raise DagbellError(f"Interrupted. {remedy}") from None
    except failures as error:
        raise DagbellError(f"{error} {remedy}") from None


def detail_of(error: RejectError) -> str | None:
    """For an ID that the person gave, so it can show what was made of that."""
    return f'{error.detail}, and got "{error.produced}"' if error.produced else error.detail


def explain(error: Exception) -> str:
    match error:
        case exceptions.NoRegionError():
            return "No AWS region is set. Set AWS_REGION, or region in dagbell.toml."
        case exceptions.ProfileNotFound():
            return f"{error}. Check AWS_PROFILE."
        case exceptions.NoCredentialsError():
            return "No AWS credentials were found. Sign in, or set AWS_PROFILE."
        case exceptions.ClientError():
            return _explain_refusal(error)
        case exceptions.BotoCoreError():
            return f"{error}. Check your network and your AWS settings."
    return str(error)


def _explain_refusal(error: exceptions.ClientError) -> str:
    code = error_code(error)
    if code in _BAD_CREDENTIALS:
        return f"AWS refused your credentials ({code}). Sign in again."
    if is_denial(error):
        return f"Your AWS role may not call {error.operation_name}. Use one that may."
    return f"AWS failed on {error.operation_name} ({code}). Try again, or check the deployment."
