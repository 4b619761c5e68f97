"""Every key of dagbell.toml, with its default and its limits."""

import re
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from dagbell.config import values
from dagbell.config.wildcards import expected_id, until_entry
from dagbell.contract.names import Mode, WorkflowNames
from dagbell.contract.settings import Delivery
from dagbell.contract.shared_settings import OutboxLocation, RelaySettings, Route
from dagbell.contract.tables import DEFAULT_OUTBOX_TABLE
from dagbell.core.errors import ConfigError
from dagbell.reading.rules import Expecting, ReadingRules
from dagbell.reading.screen import KINDS, screened_kinds
from dagbell.reading.shaping import Gathering, Shaping

# AWS advises this ratio, so that Lambda has time to retry a throttled invocation.
TIMEOUTS_PER_VISIBILITY = 6
MAX_TAGS = 45  # AWS allows a resource 50, and dagbell adds some of its own.

KEYS_OF_RUNS = frozenset(
    {
        "id_format",
        "if_other_format",
        "conf",
        "logical_date",
        "data_interval",
        "if_date_taken",
        "pack",
        "pack_window_seconds",
        "gather",
        "max_ids_per_run",
        "max_queued_runs",
        "alarm_on_failed_runs",
        "failed_runs_percent",
        "alarm_on_run_minutes",
    }
)
KEYS_OF_THE_FUNCTION = KEYS_OF_RUNS | {
    "timezone",
    "watch_minutes",
    "expect",
    "max_concurrency",
    "timeout_seconds",
    "retry_hours",
    "expect_every_minutes",
}
KEYS_THAT_DO_NOT_APPLY = {
    "trigger": frozenset({"readers"}),
    "sensor": KEYS_OF_THE_FUNCTION,
    "arrivals": KEYS_OF_RUNS,
}
# These change a queue's settings or its policy, which dagbell never does to an existing queue.
KEYS_OF_OUR_QUEUE = frozenset({"producers", "sources", "visibility_timeout_seconds"})
_READS_AN_S3_EVENTS_TYPE = re.compile(
    r"envelope\(\)\.type|\beventName|(?<![.\w])reason|deletion-type"
)


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, hide_input_in_errors=True)


class AirflowConfig(Table):
    auth: Literal["password", "token", "client_credentials", "mwaa"] = "password"
    url: values.BaseUrl | None = None
    secret: values.SecretId | None = None
    secret_kms_key: values.KeyArn | None = None
    allow_http: bool = False
    ca_bundle: values.CaBundle | None = None
    environment: values.MwaaEnvironment | None = None
    role: values.AirflowRole = "User"


class NetworkConfig(Table):
    vpc_id: values.VpcId | None = None
    subnet_ids: list[values.SubnetId] = Field(min_length=1, max_length=16)
    security_group_ids: list[values.SecurityGroupId] = Field(default=[], max_length=5)


class SourceConfig(Table):
    bucket: values.BucketName | None = None
    prefix: str = ""
    suffix: str = ""
    account: values.AccountId | None = None
    topic_arn: values.TopicArn | None = None
    event_pattern: dict[str, JsonValue] | None = Field(default=None, min_length=1)
    event_bus: values.EventBusName | None = None

    @property
    def start(self) -> str:
        """How the URIs of a bucket's objects start."""
        return f"s3://{self.bucket}/{self.prefix}"

    @property
    def gives_uris(self) -> bool:
        """Whether it is a bucket whose name and filters are known before the deployment."""
        return bool(self.bucket) and not values.is_deferred(self.start + self.suffix)

    def sends(self, uri: str) -> bool:
        return uri.startswith(self.start) and uri.removeprefix(self.start).endswith(self.suffix)

    @property
    def selects_other_s3_events(self) -> bool:
        pattern = self.event_pattern or {}
        types = str(pattern.get("detail-type", "")).replace("'Object Created'", "")
        return "'Object " in types or "'reason'" in str(pattern.get("detail"))


class AlarmsConfig(Table):
    emails: list[values.EmailAddress] = []
    topic_arn: values.TopicArn | None = None
    kms_key: values.KeyArn | None = None


class LogsConfig(Table):
    retention_days: values.RetentionDays = 30
    kms_key: values.KeyArn | None = None


class OperatorsConfig(Table):
    roles: list[values.RoleArn] = []
    approvers: list[values.RoleArn] = []
    approval_above: int = Field(default=100, ge=0)


class SpannerConfig(Table):
    database: values.SpannerDatabase
    table: values.SpannerTable = DEFAULT_OUTBOX_TABLE
    workload_identity_provider: values.IdentityProvider | None = None
    service_account: values.ServiceAccount | None = None
    database_roles: bool = False
    lease_seconds: int = Field(default=60, ge=5, le=3600)

    def location_for(self, role: str) -> OutboxLocation:
        return OutboxLocation(
            database=self.database,
            table=self.table,
            database_role=self.table + role if self.database_roles else None,
            workload_identity_provider=self.workload_identity_provider,
            service_account=self.service_account,
        )


class GatherConfig(Table):
    key: str = Field(default="", max_length=200)
    max_wait_seconds: int = Field(ge=0)
    quiet_seconds: int | None = Field(default=None, ge=1)
    until: list[str] = Field(default=[], min_length=1)
    min_ids: int | None = Field(default=None, ge=1)
    if_incomplete: Literal["reject", "run"] = "reject"
    remember_days: int = Field(default=0, ge=0, le=28)
    one_at_a_time: bool = False


class ExpectConfig(Table):
    ids: list[str] = Field(min_length=1, max_length=200)
    by: str
    except_on: list[values.Day] = Field(default=[], alias="except", max_length=1000)


class WorkflowConfig(Table):
    mode: Mode = "trigger"
    dag_id: values.DagId = ""
    stack: values.FurtherStack | None = None
    readers: list[values.RoleArn] = Field(default=[], max_length=15)
    airflow: AirflowConfig = AirflowConfig()
    # A role's trust policy holds 2048 characters.
    producers: list[values.Principal] = Field(default=[], max_length=15)
    # One alarm watches all the sources, and an alarm can read at most ten metrics.
    sources: list[SourceConfig] = Field(default=[], max_length=9)
    operators: list[values.RoleArn] = []
    id_path: values.JmesPath | None = None
    event_id_path: values.JmesPath | None = None
    match: values.JmesPath | None = None
    queue_arn: values.QueueArn | None = None
    fifo: bool = False
    kms_key: values.KeyArn | None = None
    previous_kms_key: values.KeyArn | None = None
    tags: dict[values.TagKey, values.TagValue] = {}
    id_pattern: values.RegularExpression | None = None
    screen: values.Screen | None = None
    id_format: str | None = Field(default=None, min_length=1, max_length=4000)
    if_other_format: Literal["reject", "ignore"] = "reject"
    conf: dict[str, JsonValue] = {}
    timezone: values.Timezone = "UTC"
    logical_date: str | None = Field(default=None, min_length=1, max_length=100)
    data_interval: values.Interval | None = None
    if_date_taken: Literal["reject", "skip", "rerun"] = "reject"
    pack: bool = False
    pack_window_seconds: int = Field(default=1, ge=1, le=300)
    gather: GatherConfig | None = None
    max_queued_runs: int = Field(default=500, ge=1)
    max_ids_per_run: int = Field(default=1000, ge=1, le=10_000)
    # The default is below five, because Airflow locks an address out after five failed logins.
    max_concurrency: int = Field(default=4, ge=2, le=1000)
    timeout_seconds: int = Field(default=60, ge=20, le=900)
    visibility_timeout_seconds: int | None = Field(default=None, ge=1, le=43_200)
    # The limit leaves the rest of SQS's 14 days of retention for repairing a dead letter.
    retry_hours: float = Field(default=96, gt=0, le=120)
    alarm_after_minutes: int = Field(default=30, ge=1)
    watch_minutes: int = Field(default=5, ge=0, le=60)
    alarm_on_failed_runs: bool = True
    failed_runs_percent: float | None = Field(default=None, gt=0, lt=100)
    alarm_on_run_minutes: int = Field(default=1440, ge=0, le=525_600)
    max_events_per_hour: int | None = Field(default=None, ge=1)
    # An alarm can look back over seven days at most.
    expect_every_minutes: int | None = Field(default=None, ge=1, le=7 * 24 * 60)
    expect: ExpectConfig | None = None

    @property
    def expecting(self) -> Expecting | None:
        if not self.expect:
            return None
        return Expecting(
            ids=[expected_id(each, self.id_format) for each in self.expect.ids],
            by=self.expect.by,
            except_on=[day.isoformat() for day in self.expect.except_on],
            batching_seconds=self.window_seconds,
        )

    @property
    def has_watch(self) -> bool:
        """Without runs, it has only deadlines and buckets to look at."""
        has_work = self.mode == "trigger" or self.expect or any(s.bucket for s in self.sources)
        return bool(self.mode != "sensor" and self.watch_minutes and has_work)

    @property
    def reading_rules(self) -> ReadingRules:
        return ReadingRules(
            id_pattern=self.id_pattern,
            id_path=self.id_path,
            event_id_path=self.event_id_path,
            match=self.match,
            screen=self.screen,
        )

    @property
    def shaping(self) -> Shaping:
        return Shaping(
            id_format=self.id_format,
            if_other_format=self.if_other_format,
            conf=self.conf,
            screened_kinds=tuple(
                screened_kinds(self.id_pattern, self.screen) if self.conf else KINDS
            ),
            timezone=self.timezone,
            logical_date=self.logical_date,
            data_interval=self.data_interval,
            if_date_taken=self.if_date_taken,
            gathering=self._gathering,
            wants_new_objects=self._wants_new_objects,
        )

    @property
    def _gathering(self) -> Gathering | None:
        if not (gather := self.gather):
            return None
        until = tuple(until_entry(each, gather.key, self.id_format) for each in gather.until)
        return Gathering(**gather.model_dump(exclude_none=True, exclude={"until"}), until=until)

    @property
    def _wants_new_objects(self) -> bool:
        """A delete must not complete a join or rerun a date, unless the workflow asks for it."""
        is_join = self.gather and (self.gather.until or self.gather.min_ids)
        selects_by_type = any(each.selects_other_s3_events for each in self.sources) or bool(
            self.match and _READS_AN_S3_EVENTS_TYPE.search(self.match)
        )
        return bool(self.logical_date or is_join) and not selects_by_type

    @property
    def has_only_buckets(self) -> bool:
        """Whether each ID that a source sends is the URI of an object."""
        return bool(self.sources) and all(s.gives_uris for s in self.sources) and not self.id_path

    @property
    def delivery(self) -> Delivery:
        if self.mode == "arrivals":
            return "arrivals"
        if self.gather:
            return "gathered"
        return "packed" if self.pack else "direct"

    @property
    def needs_ledger(self) -> bool:
        return self.pack or self.if_date_taken == "rerun"

    @property
    def window_seconds(self) -> int:
        """How long Lambda waits to fill a batch. FIFO queues do not support such a wait."""
        if self.gather:
            return 1
        return self.pack_window_seconds if self.pack and not self.fifo else 0

    @property
    def advised_visibility_seconds(self) -> int:
        return TIMEOUTS_PER_VISIBILITY * self.timeout_seconds + self.window_seconds

    @property
    def min_visibility_seconds(self) -> int:
        """With a shorter timeout, SQS could deliver a message again while it is being handled."""
        return self.timeout_seconds + self.window_seconds

    @property
    def visibility_seconds(self) -> int:
        return self.visibility_timeout_seconds or self.advised_visibility_seconds


class Config(Table):
    extends: str | None = Field(default=None, min_length=1)
    name: values.StackName
    account: values.AccountId | None = None
    region: values.Region | None = None
    tags: dict[values.TagKey, values.TagValue] = Field(default={}, max_length=MAX_TAGS)
    admin_roles: list[values.RoleArn] = []
    permissions_boundary: values.PolicyNameOrArn | None = None
    dashboards: Literal["all", "overview", "none"] = "all"
    airflow: AirflowConfig = AirflowConfig()
    network: NetworkConfig | None = None
    operators: OperatorsConfig | None = None
    spanner: SpannerConfig | None = None
    alarms: AlarmsConfig = AlarmsConfig()
    logs: LogsConfig = LogsConfig()
    workflows: dict[values.WorkflowKey, WorkflowConfig] = {}
    defaults: WorkflowConfig = WorkflowConfig()

    @property
    def has_operators(self) -> bool:
        return bool(self.operators) or any(each.operators for each in self.workflows.values())

    def airflow_of(self, workflow: str) -> AirflowConfig:
        """The [airflow] table, overridden by the keys of the workflow's own airflow table."""
        own = self.workflows[workflow].airflow
        return self.airflow.model_copy(update=own.model_dump(exclude_unset=True))

    @property
    def stacks(self) -> dict[str, list[str]]:
        """The keys of the workflows in each CloudFormation stack. The first is the main one."""
        stacks: dict[str, list[str]] = {self.name: []}
        for key, workflow in self.workflows.items():
            name = f"{self.name}-{workflow.stack}" if workflow.stack else self.name
            stacks.setdefault(name, []).append(key)
        return stacks

    def operators_of(self, workflow: str) -> set[str]:
        shared = self.operators.roles if self.operators else []
        return {*shared, *self.workflows[workflow].operators}

    def names_of(self, workflow: str) -> WorkflowNames:
        settings = self.workflows[workflow]
        uses_eventbridge = any(not source.topic_arn for source in settings.sources)
        return WorkflowNames(
            self.name,
            workflow,
            fifo=settings.fifo,
            mode=settings.mode,
            has_source_dead_letter_queue=settings.fifo and uses_eventbridge,
            existing_queue=settings.queue_arn and settings.queue_arn.rpartition(":")[2],
        )

    def relay_settings(self) -> RelaySettings:
        if self.spanner is None:
            raise ConfigError("spanner.database: is missing. Set it under [spanner].")
        return RelaySettings(
            name=self.name,
            location=self.spanner.location_for("Relay"),
            lease_seconds=self.spanner.lease_seconds,
            routes={
                key: Route(queue=self.names_of(key).queue, rules=each.reading_rules)
                for key, each in self.workflows.items()
            },
        )
