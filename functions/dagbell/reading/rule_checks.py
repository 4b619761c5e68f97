"""The checks of a workflow's reading rules, which the file and the sensor both apply."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions

from dagbell.reading.rules import ReadingRules

_SCREEN_KINDS = ("email", "card", "iban", "ssn", "phone")


def rule_mistakes(rules: ReadingRules) -> Iterator[str]:
    """A sentence for each rule that cannot work. It starts with the rule's name."""
    checks: dict[str, Callable[[Any], object]] = {
        "id_pattern": checked_pattern,
        "id_path": checked_expression,
        "event_id_path": checked_expression,
        "match": checked_expression,
        "screen": checked_screen,
    }
    for name, check in checks.items():
        try:
            if (value := getattr(rules, name)) is not None:
                check(value)
        except ValueError as error:
            yield f"{name}: {error}."


def rule_warnings(rules: ReadingRules) -> Iterator[str]:
    """A sentence for each rule that works, but probably not as it was meant to."""
    if rules.id_pattern and re.fullmatch(rules.id_pattern, "someone@example.com"):
        yield (
            "id_pattern: admits e-mail addresses, and setting it turns off the check for personal "
            "data. Narrow it to match only your IDs."
        )


def checked_screen(value: object) -> object:
    if isinstance(value, bool) or (
        isinstance(value, list | tuple) and all(each in _SCREEN_KINDS for each in value)
    ):
        return value
    raise ValueError(f"must be true, false or a list out of {', '.join(_SCREEN_KINDS)}")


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
