"""Reads a configuration, and reports all its mistakes at once."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dagbell.config.checks import mistakes
from dagbell.config.explaining import explain
from dagbell.config.files import File, holder_of, read_table, with_bases
from dagbell.config.schema import (
    KEYS_OF_OUR_QUEUE,
    KEYS_THAT_DO_NOT_APPLY,
    Config,
    Table,
    WorkflowConfig,
)
from dagbell.contract.settings import laid_over
from dagbell.core.errors import ConfigError

DEFAULT_PATH = Path("dagbell.toml")


def load_config(path: Path) -> Config:
    return parse_config(read_table(path), path)


def parse_config(table: Mapping[str, object], path: Path | None = None) -> Config:
    """Check a configuration. Relative paths in it are resolved from the folder of `path`."""
    files = with_bases(File(path, table))
    config = _with_defaults(_validated(files))
    if problems := list(mistakes(config)):
        raise _needs_fixing(files, problems)
    return config


def parse_tables(**tables: object) -> Config:
    """Check only these top-level keys, for a construct that needs no whole configuration."""
    given = {key: value for key, value in tables.items() if value is not None}
    return _validated([File(None, {"name": "any"} | given)])


def _validated(files: Sequence[File]) -> Config:
    table: dict[str, Any] = {}
    for file in reversed(files):
        table = laid_over(table, file.table)
    path = files[0].path
    try:
        return Config.model_validate(table, context=path and path.parent)
    except ValidationError as error:
        raise _needs_fixing(files, map(explain, error.errors())) from None


def _with_defaults(config: Config) -> Config:
    """Gives each workflow the keys of [defaults] that it does not set itself."""
    workflows = {key: _completed(each, config.defaults) for key, each in config.workflows.items()}
    return config.model_copy(update={"workflows": workflows})


def _completed(own: WorkflowConfig, defaults: WorkflowConfig) -> WorkflowConfig:
    """A default that cannot apply to this kind of workflow is left out, and is no mistake."""
    whole = defaults.model_copy(update=_given(own))
    unfit = KEYS_THAT_DO_NOT_APPLY[whole.mode]
    if whole.queue_arn:
        unfit |= KEYS_OF_OUR_QUEUE
    if not whole.id_format:
        unfit |= {"if_other_format"}
    if not whole.logical_date:
        unfit |= {"data_interval"}
    inherited = {key: value for key, value in _given(defaults).items() if key not in unfit}
    tables = {
        "airflow": defaults.airflow.model_copy(update=_given(own.airflow)),
        "tags": defaults.tags | own.tags,
    }
    merged = {key: table for key, table in tables.items() if key in inherited}
    return own.model_copy(update=inherited | _given(own) | merged)


def _given(table: Table) -> dict[str, Any]:
    return {key: getattr(table, key) for key in table.model_fields_set}


def _needs_fixing(files: Sequence[File], problems: Iterable[str]) -> ConfigError:
    """Each problem starts with its key, and is listed under the file that sets that key."""
    by_path: defaultdict[Path | None, list[str]] = defaultdict(list)
    for problem in problems:
        place, _, fix = problem.partition(": ")
        file, place = holder_of(place, files)
        by_path[file.path].append(f"{place}: {fix}")
    lists = (
        "\n  ".join([f"{path or 'The configuration'} needs fixing:", *dict.fromkeys(lines)])
        for path, lines in by_path.items()
    )
    return ConfigError("\n".join(lists))
