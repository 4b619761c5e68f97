"""The adapter for Spanner. It runs named statements, and drops error text, which can quote data."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import boto3
from google.api_core.exceptions import GoogleAPIError, ServiceUnavailable, from_grpc_status
from google.api_core.retry import Retry, if_exception_type
from google.auth import aws
from google.auth.exceptions import GoogleAuthError
from google.cloud.spanner_v1 import Client, _helpers, param_types
from google.cloud.spanner_v1.database import Database as SpannerDatabase
from google.cloud.spanner_v1.transaction import Transaction
from typing_extensions import override

from dagbell.contract.shared_settings import OutboxLocation
from dagbell.core.errors import ConfigError, SpannerError
from dagbell.outbox.sql import statement

T = TypeVar("T")
Values = Mapping[str, object]
Rows = list[list[Any]]

_TIMEOUT_SECONDS = 20
# By default, the client retries an unavailable Spanner for ever, without a pause.
_RETRY = Retry(if_exception_type(ServiceUnavailable), initial=0.2, timeout=5)
_TYPES = {
    int: param_types.INT64,
    str: param_types.STRING,
    list: param_types.Array(param_types.STRING),
}


class Database:
    """Every call ends within `timeout_seconds`, with its result or with `SpannerError`."""

    def __init__(
        self,
        location: OutboxLocation,
        *,
        federated: bool,
        timeout_seconds: float = _TIMEOUT_SECONDS,
    ) -> None:
        """`federated` signs in as this AWS role. Otherwise Google's default credentials apply."""
        # Preset the region. Otherwise the client asks Google's metadata server for it, even with
        # metrics off.
        _helpers._cloud_region = "global"  # noqa: SLF001
        _, project, _, instance, _, name = location.database.split("/")
        credentials = federated_credentials(location) if federated else None
        with _calling():
            client = Client(project, credentials, disable_builtin_metrics=True)
            self._open = partial(
                client.instance(instance).database, name, database_role=location.database_role
            )
            self._database = self._open()
        self._table = location.table
        self._timeout_seconds = timeout_seconds

    def now(self) -> int:
        """The database's time, in microseconds."""
        return int(self.read("now")[0][0])

    def read(self, name: str, **values: object) -> Rows:
        return self.read_built(name, {}, values)

    def read_built(self, name: str, parts: Mapping[str, str], values: Values) -> Rows:
        """`parts` complete the statement. They are SQL, so they must hold nobody's own text."""
        sql = statement(name, self._table, **parts)

        def query(database: SpannerDatabase) -> Rows:
            with database.snapshot() as snapshot:
                return list(snapshot.execute_sql(sql, *bound(values), retry=_RETRY))

        return self._within_deadline(query)

    def write_returning(self, name: str, **values: object) -> Rows:
        sql = statement(name, self._table)
        return self._transact(
            lambda each: list(each.execute_sql(sql, *bound(values), retry=_RETRY))
        )

    def write_each(self, name: str, values: Sequence[Values]) -> list[int]:
        """Run the statement for each set of values, in one transaction. Returns the row counts."""
        statements = [(statement(name, self._table), *bound(each)) for each in values]

        def update(transaction: Transaction) -> list[int]:
            status, counts = transaction.batch_update(statements)
            if status.code:  # A batch returns its failure instead of raising it, even for an abort.
                raise from_grpc_status(status.code, "The batch failed.", errors=[status])
            return list(counts)

        return self._transact(update) if statements else []

    def _transact(self, work: Callable[[Transaction], T]) -> T:
        result: T = self._within_deadline(lambda database: database.run_in_transaction(work))
        return result

    def _within_deadline(self, call: Callable[[SpannerDatabase], T]) -> T:
        """Run the call in a thread, and abandon it at the deadline.

        The client takes no timeout for a commit, a rollback or a new session, and waits an hour for
        a commit. An abandoned commit may still take effect, as after any lost reply.
        """
        database = self._database
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(call(database))
            except Exception as error:  # noqa: BLE001 (raised again in the caller's thread)
                outcome.set_exception(error)

        with _calling():
            connection = database.spanner_api.transport
            threading.Thread(target=run, daemon=True).start()
            if wait([outcome], self._timeout_seconds).done:
                return outcome.result()
            # Closing the connection ends the thread's call, and the next call gets a fresh one.
            connection.close()
            self._database = self._open()
        raise SpannerError(f"no answer in {self._timeout_seconds:g} seconds")


def bound(values: Values) -> tuple[dict[str, object], dict[str, object]]:
    """Parameters and their types."""
    return dict(values), {name: _TYPES[type(value)] for name, value in values.items()}


@contextmanager
def _calling() -> Iterator[None]:
    try:
        yield
    except (GoogleAPIError, GoogleAuthError) as error:
        raise SpannerError(type(error).__name__) from None


class _RoleCredentials(aws.AwsSecurityCredentialsSupplier):
    """Takes AWS credentials from boto3, so that google-auth never tries EC2's metadata service."""

    @override
    def get_aws_security_credentials(
        self, context: object, request: object
    ) -> aws.AwsSecurityCredentials:
        found = boto3.Session().get_credentials()
        if found is None:
            raise SpannerError("NoAwsCredentials")
        keys = found.get_frozen_credentials()
        return aws.AwsSecurityCredentials(keys.access_key or "", keys.secret_key or "", keys.token)

    @override
    def get_aws_region(self, context: object, request: object) -> str:
        return os.environ["AWS_REGION"]


def federated_credentials(location: OutboxLocation) -> aws.Credentials | None:
    # Google's client reads this variable too. The emulator needs no credentials.
    if "SPANNER_EMULATOR_HOST" in os.environ:
        return None
    if not location.workload_identity_provider:
        raise ConfigError("spanner.workload_identity_provider: is missing. Set it, and deploy.")
    account = location.service_account
    accounts = "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts"
    return aws.Credentials(
        audience=f"//iam.googleapis.com/{location.workload_identity_provider}",
        subject_token_type="urn:ietf:params:aws:token-type:aws4_request",  # noqa: S106
        aws_security_credentials_supplier=_RoleCredentials(),
        service_account_impersonation_url=account and f"{accounts}/{account}:generateAccessToken",
        scopes=["https://www.googleapis.com/auth/cloud-platform"],
    )
