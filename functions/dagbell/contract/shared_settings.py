"""The settings of the relay and the gateway, which a stack's workflows share. See settings.py."""

from collections.abc import Mapping
from dataclasses import dataclass

from dagbell.reading.rules import ReadingRules


@dataclass(frozen=True, slots=True, kw_only=True)
class OutboxLocation:
    database: str
    table: str
    database_role: str | None = None
    workload_identity_provider: str | None = None
    service_account: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Route:
    """Where the relay sends one workflow's rows, and how it reads them."""

    queue: str
    rules: ReadingRules


@dataclass(frozen=True, slots=True, kw_only=True)
class RelaySettings:
    name: str
    location: OutboxLocation
    lease_seconds: int
    routes: Mapping[str, Route]


@dataclass(frozen=True, slots=True, kw_only=True)
class GatewayWorkflow:
    """What the gateway knows of one workflow."""

    queue: str
    dead_letter_queues: list[str]
    rules: ReadingRules
    operators: list[str]
    approvers: list[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class GatewaySettings:
    name: str
    # This is False when there is no [operators] table. The gateway then trusts the identity that
    # callers state, and requires no approvals.
    enforced: bool
    approval_above: int
    workflows: Mapping[str, GatewayWorkflow]
    outbox: OutboxLocation | None = None
    # CloudFormation resolves these three, so they go in the variable.
    store_table: str
    trail_log_group: str
    topic_arn: str | None = None
