"""A sensor's reading rules, held to the same checks as those in `dagbell.toml`."""

import logging
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from dagbell.core.errors import ConfigError
from dagbell.reading.rule_checks import rule_mistakes, rule_warnings
from dagbell.reading.rules import ReadingRules

_log = logging.getLogger(__name__)

RULE_NAMES = tuple(each.name for each in fields(ReadingRules))


def checked_rules(values: Mapping[str, Any], source: str) -> ReadingRules:
    """Raises `ConfigError` for rules that cannot work, and logs those that look mistaken."""
    given = {name: value for name, value in values.items() if value is not None}
    for name, value in given.items():
        if name not in RULE_NAMES:
            raise ConfigError(
                f"{source}: {name} is not a rule that this version of dagbell knows. "
                "Correct it, or upgrade dagbell in Airflow."
            )
        if name != "screen" and not isinstance(value, str):
            raise ConfigError(f"{source}: {name}: must be a string.")
    rules = ReadingRules(**{name: value for name, value in given.items() if value != ""})
    if mistakes := " ".join(rule_mistakes(rules)):
        raise ConfigError(f"{source}: {mistakes}")
    for warning in rule_warnings(rules):
        _log.warning("%s: %s", source, warning)
    return rules
