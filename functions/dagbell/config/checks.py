"""Mistakes that show only when keys are read together."""

import re
from collections.abc import Iterator

from dagbell.config.regions import REGIONS_WITHOUT_OPERATORS, no_operators_in, region_of
from dagbell.config.schema import (
    KEYS_OF_OUR_QUEUE,
    KEYS_THAT_DO_NOT_APPLY,
    MAX_TAGS,
    Config,
    WorkflowConfig,
)
from dagbell.config.shaping_checks import shaping_mistakes
from dagbell.config.values import is_deferred, is_loopback
from dagbell.contract.names import MAX_NAME_LENGTH, gateway_name

MAX_WORKFLOWS = 100

_MAX_NAME_WITH_SPANNER = 40
_SOURCE_KEYS = {
    "bucket": ("prefix", "suffix", "account"),
    "topic_arn": (),
    "event_pattern": ("event_bus",),
}


def mistakes(config: Config) -> Iterator[str]:
    if not config.workflows:
        yield "workflows: there are none. Add a table such as [workflows.orders], with a dag_id."
    if len(config.workflows) > MAX_WORKFLOWS:
        yield (
            f"workflows: one file holds {MAX_WORKFLOWS}, and there are {len(config.workflows)}. "
            "Move the rest to a second file that sets a different name."
        )
    if config.network and not (config.network.vpc_id or config.network.security_group_ids):
        yield "network.vpc_id: is missing. Set it, or name your own security_group_ids."
    if config.operators and not any(config.operators_of(key) for key in config.workflows):
        yield "operators.roles: is missing. Name at least one role."
    if len(gateway_name(config.name)) > MAX_NAME_LENGTH:
        yield f"name: {gateway_name(config.name)} is over {MAX_NAME_LENGTH} characters. Shorten it."
    if config.has_operators and config.region in REGIONS_WITHOUT_OPERATORS:
        yield f"region: {no_operators_in(config.region)}"
    yield from _alarm_mistakes(config)
    yield from _key_mistakes(config)
    for key in config.workflows:
        yield from _workflow_mistakes(config, key)
    if config.spanner:
        yield from relay_mistakes(config)


def _workflow_mistakes(config: Config, key: str) -> Iterator[str]:
    yield from _name_mistakes(config, key)
    if config.workflows[key].mode == "trigger":
        yield from _trigger_mistakes(config, key)
    else:
        yield from _sensor_mistakes(config, key)
    if config.workflows[key].mode != "sensor":
        yield from (f"workflows.{key}.{each}" for each in _watch_mistakes(config.workflows[key]))
    yield from _source_mistakes(config, key)
    yield from _existing_queue_mistakes(config, key)
    if len(config.tags | config.workflows[key].tags) > MAX_TAGS:
        yield f"workflows.{key}.tags: with the stack's, there may be at most {MAX_TAGS}."


def relay_mistakes(config: Config) -> Iterator[str]:
    if len(config.name) > _MAX_NAME_WITH_SPANNER:
        yield f"name: with [spanner], shorten it to {_MAX_NAME_WITH_SPANNER} characters."
    for key, workflow in config.workflows.items():
        if re.search(r"\b(record_ids|event_id)\b", workflow.match or ""):
            yield (
                f"workflows.{key}.match: would be applied again to what the relay sends, as it "
                "names record_ids or event_id. Match on other fields."
            )


def _key_mistakes(config: Config) -> Iterator[str]:
    for table, key in (("alarms", config.alarms.kms_key), ("logs", config.logs.kms_key)):
        if key and config.region and region_of(key) not in {None, config.region}:
            yield f"{table}.kms_key: must be a key in the stack's region, {config.region}."


def _existing_queue_mistakes(config: Config, key: str) -> Iterator[str]:
    workflow, place = config.workflows[key], f"workflows.{key}"
    if not (arn := workflow.queue_arn):
        return
    for stray in sorted(workflow.model_fields_set & KEYS_OF_OUR_QUEUE):
        yield (
            f"{place}.{stray}: does not go with queue_arn, because dagbell leaves an existing "
            "queue's settings and policy alone. Set it up where the queue is managed."
        )
    if is_deferred(arn):
        return
    _, _, _, region, account, name = arn.split(":")
    if config.region not in {None, region} or config.account not in {None, account}:
        yield f"{place}.queue_arn: must be a queue in the stack's account and region."
    if name.endswith(".fifo") != workflow.fifo:
        fix = "a standard queue. Set fifo = false" if workflow.fifo else "FIFO. Set fifo = true"
        yield f"{place}.queue_arn: {name} is {fix} beside it."
    for other in config.workflows:
        names = config.names_of(other)
        if name in names.dead_letter_queues or (other != key and name == names.queue):
            yield f"{place}.queue_arn: {name} is already used by workflows.{other}. Name another."


def _alarm_mistakes(config: Config) -> Iterator[str]:
    topic = config.alarms.topic_arn
    if topic and topic.endswith(".fifo"):
        yield "alarms.topic_arn: CloudWatch cannot publish to a FIFO topic. Name a standard one."
    if topic and config.region and topic.split(":")[3] != config.region:
        yield f"alarms.topic_arn: CloudWatch needs a topic in the stack's region, {config.region}."


def _name_mistakes(config: Config, key: str) -> Iterator[str]:
    base = config.names_of(key).base
    if (excess := len(base) - MAX_NAME_LENGTH) > 0:
        yield (
            f"workflows.{key}: {base} is over the {MAX_NAME_LENGTH} characters that AWS allows. "
            f"Shorten name or this key by {excess}."
        )
    if key == "Default":
        yield "workflows.Default: CDK reserves this name. Rename it."
    suffixes = ["dlq", "source", *(["wake-ups"] if config.workflows[key].gather else [])]
    for clash in config.workflows.keys() & {f"{key}-{suffix}" for suffix in suffixes}:
        yield (
            f"workflows.{clash}: its queues' names would clash with those of workflows.{key}. "
            "Rename it."
        )


def _sensor_mistakes(config: Config, key: str) -> Iterator[str]:
    workflow = config.workflows[key]
    if not workflow.readers:
        yield f"workflows.{key}.readers: is missing. Name the role that Airflow's workers run as."
    if workflow.mode == "sensor":
        why = "a sensor workflow has no function"
    else:
        why = "an arrivals workflow starts no runs"
        yield from _timeout_mistakes(config, key)
    for stray in sorted(workflow.model_fields_set & KEYS_THAT_DO_NOT_APPLY[workflow.mode]):
        yield f"workflows.{key}.{stray}: {why}. Remove it."


def _trigger_mistakes(config: Config, key: str) -> Iterator[str]:
    workflow = config.workflows[key]
    if not workflow.dag_id:
        yield f"workflows.{key}.dag_id: is missing. Add it."
    if workflow.failed_runs_percent and not (workflow.alarm_on_failed_runs and workflow.has_watch):
        yield f"workflows.{key}.failed_runs_percent: the alarm runs-failing is off. Remove this."
    if workflow.readers:
        yield f'workflows.{key}.readers: is for sensors. Set mode = "sensor", or remove it.'
    yield from _airflow_mistakes(config, key)
    yield from _timeout_mistakes(config, key)
    yield from (f"workflows.{key}.{mistake}" for mistake in shaping_mistakes(workflow))


def _watch_mistakes(workflow: WorkflowConfig) -> Iterator[str]:
    if workflow.watch_minutes and 60 % workflow.watch_minutes:
        yield "watch_minutes: must divide an hour, as 1, 5, 10, 15, 30 and 60 do."
    # The IDs are held against id_format, which must be sound for that.
    if workflow.expect and not any(shaping_mistakes(workflow)):
        from dagbell.config.expect_checks import expect_mistakes  # noqa: PLC0415 (croniter is slow)

        yield from expect_mistakes(workflow, workflow.expect)


def _airflow_mistakes(config: Config, key: str) -> Iterator[str]:
    airflow = config.airflow_of(key)
    if airflow.environment and "auth" not in airflow.model_fields_set:
        yield 'airflow.environment: is for MWAA. Set auth = "mwaa" beside it.'
        return
    for required in ("environment",) if airflow.auth == "mwaa" else ("url", "secret"):
        if getattr(airflow, required) is None:
            yield (
                f"airflow.{required}: is missing. "
                f"Set it under [airflow], or under [workflows.{key}.airflow]."
            )
    url = airflow.url or ""
    if url.startswith("http:") and not (airflow.allow_http or is_loopback(url)):
        table = f"workflows.{key}.airflow" if config.workflows[key].airflow.url else "airflow"
        yield (
            f"{table}.url: plain HTTP would expose the credentials. "
            "Use https, or set allow_http = true beside it."
        )


def _timeout_mistakes(config: Config, key: str) -> Iterator[str]:
    workflow = config.workflows[key]
    if workflow.visibility_seconds < workflow.min_visibility_seconds:
        yield (
            f"workflows.{key}.visibility_timeout_seconds: {workflow.visibility_seconds} is too "
            f"short for timeout_seconds = {workflow.timeout_seconds}. Leave it out, or set at "
            f"least {workflow.min_visibility_seconds}."
        )


def _source_mistakes(config: Config, key: str) -> Iterator[str]:
    workflow = config.workflows[key]
    for index, source in enumerate(workflow.sources):
        place = f"workflows.{key}.sources[{index}]"
        kinds = [kind for kind in _SOURCE_KEYS if getattr(source, kind)]
        if len(kinds) != 1:
            yield f"{place}: must have exactly one of {', '.join(_SOURCE_KEYS)}."
            continue
        for stray in sorted(source.model_fields_set - {*kinds, *_SOURCE_KEYS[kinds[0]]}):
            yield f"{place}.{stray}: does not go with {kinds[0]}. Remove it."
        if source in workflow.sources[:index]:
            yield f"{place}: repeats an earlier source. Remove it."
        if source.prefix.startswith("/") or "*" in source.prefix + source.suffix:
            yield f'{place}: prefix and suffix are plain text, such as "in/" and ".csv".'
        topic = source.topic_arn
        if workflow.fifo and topic and not (topic.endswith(".fifo") or is_deferred(topic)):
            yield f"{place}.topic_arn: only a FIFO topic can feed a FIFO queue. Remove fifo."
