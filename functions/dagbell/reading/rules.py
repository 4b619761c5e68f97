"""A workflow's rules for reading its messages, and the checks that each rule must pass."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadingRules:
    id_pattern: str | None = None
    id_path: str | None = None
    event_id_path: str | None = None
    match: str | None = None


def checked_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise ValueError(f"must be a regular expression ({error})") from None
    return pattern


def checked_expression(expression: str) -> str:
    """Raises `ValueError` with the end of a sentence, such as "must be a JMESPath expression"."""
    try:
        tree = jmespath.compile(expression).parsed
    except JMESPathError:
        raise ValueError("must be a JMESPath expression such as after.id or op == 'c'") from None
    if unknown := set(_function_names(tree)) - vars(Functions)["FUNCTION_TABLE"].keys():
        raise ValueError(f"must use JMESPath's own functions, and {min(unknown)} is not one")
    # JMESPath reads "c" and true as field names. The comparison would be valid, but would never
    # match, so every event would be ignored.
    if re.search(r"""[=!]=\s*("[^"]*"|true|false)\s*($|[&|)\]])""", expression):
        raise ValueError("must have text in single quotes ('c') and booleans in backticks (`true`)")
    return expression


def _function_names(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        if node["type"] == "function_expression":
            yield node["value"]
        for child in node["children"]:
            yield from _function_names(child)
