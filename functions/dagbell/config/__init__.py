"""dagbell.toml: its keys, defaults and limits. The trigger function never imports this."""

from dagbell.config.loading import DEFAULT_PATH, load_config, parse_config, parse_tables
from dagbell.config.schema import (
    AirflowConfig,
    Config,
    LogsConfig,
    NetworkConfig,
    OperatorsConfig,
    SourceConfig,
    WorkflowConfig,
)

__all__ = [
    "DEFAULT_PATH",
    "AirflowConfig",
    "Config",
    "LogsConfig",
    "NetworkConfig",
    "OperatorsConfig",
    "SourceConfig",
    "WorkflowConfig",
    "load_config",
    "parse_config",
    "parse_tables",
]
