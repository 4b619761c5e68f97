"""A sensor for SQS that keeps only record IDs.

Guarantee: a message is deleted only after the task's success is stored, as a retry clears XCom.
"""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from airflow.providers.amazon.aws.hooks.sqs import SqsHook

from dagbell.core.errors import ConfigError
from dagbell.reading.rules import Screen
from dagbell_airflow.compat import (
    AirflowSensorTimeout,
    AirflowSkipException,
    BaseSensorOperator,
    PokeReturnValue,
    is_success_stored,
)
from dagbell_airflow.inbox import Held, Inbox, record_ids_of
from dagbell_airflow.rules import RULE_NAMES, checked_rules
from dagbell_airflow.trigger import MessagesWaiting

Context = Mapping[str, Any]

# The messages must be deleted in the 20 seconds that Airflow gives a finished task.
_MAX_MESSAGES = 1000


class RecordIdSensor(BaseSensorOperator):
    """Waits for messages, and returns their record IDs as a list.

    The connection that the stack outputs names the queue and its rules. `queue_url` and the five
    rules override it. The sensor defers, unless you give a `mode` or `deferrable=False`.
    """

    template_fields = ("queue_url", "aws_conn_id")

    def __init__(  # noqa: PLR0913 (flat options are Airflow's convention)
        self,
        *,
        aws_conn_id: str | None = "aws_default",
        queue_url: str | None = None,
        max_messages: int = 10,
        deferrable: bool | None = None,
        id_path: str | None = None,
        event_id_path: str | None = None,
        match: str | None = None,
        id_pattern: str | None = None,
        screen: Screen = None,
        mode: str | None = None,
        **kwargs: Any,  # noqa: ANN401
    ) -> None:
        if not 1 <= max_messages <= _MAX_MESSAGES:
            raise ConfigError(f"max_messages must be from 1 to {_MAX_MESSAGES}.")
        super().__init__(mode=mode or "poke", **kwargs)
        # Override default_args, because without XCom the IDs would be lost.
        self.do_xcom_push = True
        self.aws_conn_id = aws_conn_id
        self.queue_url = queue_url
        self.max_messages = max_messages
        self.deferrable = mode is None if deferrable is None else deferrable
        self.id_path = id_path
        self.event_id_path = event_id_path
        self.match = match
        self.id_pattern = id_pattern
        self.screen = screen
        checked_rules(self._own_rules, f"Sensor {self.task_id}")

    def execute(self, context: Context) -> Any:  # noqa: ANN401
        if self.deferrable:
            return self.look_or_defer(context, until=time.time() + self.timeout)
        return super().execute(context)

    def look_or_defer(self, context: Context, until: float, event: object = None) -> list[str]:  # noqa: ARG002
        if record_ids := self._take():
            return record_ids
        if time.time() >= until:
            gave_up = AirflowSkipException if self.soft_fail else AirflowSensorTimeout
            raise gave_up(f"No record ID came within {self.timeout:g} seconds.")
        trigger = MessagesWaiting(
            aws_conn_id=self.aws_conn_id,
            queue_url=self._url,
            interval=self.poke_interval,
            until=until,
        )
        self.defer(trigger=trigger, method_name="look_or_defer", kwargs={"until": until})
        raise AssertionError("defer() always raises.")

    def poke(self, context: Context) -> PokeReturnValue:  # noqa: ARG002
        record_ids = self._take()
        return PokeReturnValue(is_done=bool(record_ids), xcom_value=record_ids)

    def _take(self) -> list[str]:
        if held := self._inbox.take():
            self._settle_after_success(held)
        return record_ids_of(held)

    def _settle_after_success(self, held: Sequence[Held]) -> None:
        def settle(context: Context) -> None:
            if is_success_stored(context["ti"]):
                self._inbox.settle(held)

        # Ours goes first, so that a slow callback cannot outlast the visibility timeout.
        theirs: Any = self.on_success_callback or []  # type: ignore[has-type]
        self.on_success_callback = [settle, *([theirs] if callable(theirs) else theirs)]

    @cached_property
    def _hook(self) -> SqsHook:
        return SqsHook(self.aws_conn_id)

    @property
    def _from_stack(self) -> Mapping[str, Any]:
        return dict(self._hook.conn_config.extra_config.get("dagbell", {}))

    @property
    def _url(self) -> str:
        if url := self.queue_url or self._from_stack.get("queue_url"):
            return str(url)
        if "arrivals_table" in self._from_stack:
            raise ConfigError(
                f'Connection {self.aws_conn_id} is that of a workflow with mode = "arrivals", '
                'which RecordArrivalSensor reads. RecordIdSensor needs one with mode = "sensor".'
            )
        raise ConfigError("Give queue_url, or the aws_conn_id of the connection from the stack.")

    @property
    def _own_rules(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in RULE_NAMES}
        return {name: value for name, value in values.items() if value not in (None, "")}

    @cached_property
    def _inbox(self) -> Inbox:
        rules = checked_rules(
            self._from_stack.get("rules", {}) | self._own_rules,
            f"Sensor {self.task_id} with connection {self.aws_conn_id}",
        )
        return Inbox(self._hook.conn, self._url, rules, self.max_messages)
