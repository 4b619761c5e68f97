"""Whether an existing queue's policy keeps others out, as the policy of dagbell's own does.

Only a plain Deny counts as a guard. A policy that guards the queue in another way draws a warning,
which is better than a promise that nobody has checked.
"""

import json
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from dagbell.contract.answers import Check
from dagbell.contract.queue_policy import (
    ADMINISTERING,
    DENY_ADMINISTERING_SID,
    DENY_READING_SID,
    READER_SID,
    READING,
)

Statement = dict[str, Any]

_EXCEPT = {"ArnNotEquals", "ArnNotLike", "StringNotEquals", "StringNotLike"}


def guard_checks(arn: str, policy: str | None, dead_letter_policy: str | None) -> Iterator[Check]:
    """The dead-letter queue's policy names the workflow's reader and its admins."""
    ours = {each.get("Sid"): each for each in _statements(dead_letter_policy)}
    if READER_SID not in ours:
        finding = "The policy was not checked, as the role that will read does not exist yet."
        yield Check("policy", "warning", finding, "Deploy, and run `dagbell doctor` again.")
        return
    reader = ours[READER_SID]["Principal"]["AWS"]
    admins = _exempt(ours[DENY_ADMINISTERING_SID]) or []
    denials = [each for each in _statements(policy) if _denies_everyone(each, arn)]

    if any(not _is_among(reader, each) for a in READING for each in _exempt_from(a, denials)):
        fix = f"Add {reader} to the roles that its Deny statements exempt."
        yield Check("reading", "failed", "The queue's policy denies dagbell's own role.", fix)
    elif _is_guarded(READING, denials, [reader, *admins]):
        yield Check("reading", "ok", "Only dagbell and the admin roles can read messages.")
    else:
        yield Check(
            "reading",
            "warning",
            "Other roles may be able to read or delete messages, unmasked and unrecorded.",
            _to_add(DENY_READING_SID, READING, arn, [reader, *admins]),
        )
    if _is_guarded(ADMINISTERING, denials, None):
        yield Check(
            "changing", "ok", "Only the roles that its policy names can purge or change it."
        )
    else:
        yield Check(
            "changing",
            "warning",
            "Other roles may be able to purge the queue, or change its policy.",
            "Put the role that manages the queue into this list first, or it is locked out. "
            + _to_add(DENY_ADMINISTERING_SID, ADMINISTERING, arn, admins),
        )


def _is_guarded(
    actions: Sequence[str], denials: Sequence[Statement], trusted: Sequence[str] | None
) -> bool:
    """With no list of trusted roles, any roles will do that are named without a wildcard."""

    def is_narrow(exempt: list[str]) -> bool:
        return all(role in trusted if trusted else "*" not in role for role in exempt)

    return all(any(map(is_narrow, _exempt_from(action, denials))) for action in actions)


def _exempt_from(action: str, denials: Sequence[Statement]) -> Iterator[list[str]]:
    for each in denials:
        patterns = [pattern.lower() for pattern in _listed(each.get("Action"))]
        if _is_among(action.lower(), patterns) and (exempt := _exempt(each)) is not None:
            yield exempt


def _exempt(statement: Statement) -> list[str] | None:
    """The roles that a Deny spares. None if it depends on anything else."""
    match list(statement.get("Condition", {}).items()):
        case []:
            return []
        case [(operator, {"aws:PrincipalArn": roles, **more})] if operator in _EXCEPT and not more:
            return _listed(roles)
    return None


def _denies_everyone(statement: Statement, arn: str) -> bool:
    return (
        statement.get("Effect") == "Deny"
        and statement.get("Principal") in ("*", {"AWS": "*"}, {"AWS": ["*"]})
        and _is_among(arn, _listed(statement.get("Resource")))
    )


def _to_add(sid: str, actions: Sequence[str], arn: str, exempt: Sequence[str]) -> str:
    statement = {
        "Sid": sid,
        "Effect": "Deny",
        "Principal": {"AWS": "*"},
        "Action": actions,
        "Resource": arn,
        "Condition": {"ArnNotEquals": {"aws:PrincipalArn": exempt}},
    }
    return f"Add this to the queue's policy: {json.dumps(statement)}"


def _statements(policy: str | None) -> list[Statement]:
    return _listed(json.loads(policy or "{}").get("Statement"))


def _is_among(text: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(text, pattern) for pattern in patterns)


def _listed(value: object) -> list[Any]:
    """A policy may give one value without the list around it."""
    return value if isinstance(value, list) else [value] if value else []
