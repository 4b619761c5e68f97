"""How the gateway's answers read on a terminal. They are masked before they get here."""

import json
from collections.abc import Callable
from datetime import UTC, datetime

from dagbell.contract.repairs import ALL_WORKFLOWS, NOUNS
from dagbell_cli.common.output import counted, say, show_table, warn
from dagbell_cli.repair.client import Json

_BODY_WIDTH = 70
_UNITS = (("d", 86_400), ("h", 3600), ("m", 60))


def age(seconds: int) -> str:
    return next(
        (f"{seconds // size}{unit}" for unit, size in _UNITS if seconds >= size), f"{seconds}s"
    )


def instant(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M} UTC"


def _short_body(item: Json) -> str:
    body = as_text(item["body"])
    return body if len(body) <= _BODY_WIDTH else f"{body[: _BODY_WIDTH - 3]}..."


COLUMNS: dict[str, Callable[[Json], str]] = {
    "ID": lambda item: item["id"],
    "Age": lambda item: age(item["age_seconds"]),
    "Reason": lambda item: item["reason"],
    "Masked body": _short_body,
}


def show_reasons(answer: Json) -> None:
    by_count = sorted(answer["reasons"].items(), key=lambda entry: -entry[1])
    show_table(["Reason", "Count"], [(reason, f"{count:,}") for reason, count in by_count])


def show_message(message: Json) -> None:
    say(f"\n{message['id']}, {age(message['age_seconds'])} old", "cyan")
    say(f"{message['reason']}: {message['advice']}")
    if detail := message.get("detail"):
        say(f"Here, {detail}.")
    if message["record_ids"]:
        say(f"Valid IDs: {', '.join(message['record_ids'])}")
    if message.get("event_ids"):
        say(f"Event IDs: {', '.join(message['event_ids'])}")
    say(f"Body: {as_text(message['body'], indent=2)}")
    if message.get("attributes"):
        say(f"Attributes: {as_text(message['attributes'])}")


def as_text(masked: object, indent: int | None = None) -> str:
    return (
        masked if isinstance(masked, str) else json.dumps(masked, indent=indent, ensure_ascii=False)
    )


def show_plan(plan: Json) -> None:
    count = counted(plan["count"], NOUNS[plan["target"]])
    whose = "any workflow" if plan["workflow"] == ALL_WORKFLOWS else plan["workflow"]
    say(f"Plan {plan['id']}: {plan['action']} {count} of {whose}")
    filters = ", ".join(
        f"{key} = {' or '.join(value) if isinstance(value, list) else value}"
        for key, value in plan["selection"].items()
        if value
    )
    say(f"Selected by: {plan['selection'].get('statement') or filters or 'no filter'}\n")
    show_reasons(plan)
    for message in plan["samples"]:
        show_message(message)
    say("")
    if plan["why"]:
        say(f"{plan['requester']} says: {plan['why']}")
    for risk in plan["risks"]:
        say(risk, "yellow")


def explain_hidden_ids(wanted: Json) -> None:
    if wanted.get("records") or wanted.get("events"):
        say(
            "If masking hides that ID, it selects nothing. Try another ID that `dagbell trace` "
            "shows, or --reason with --newer-than.",
            to_stderr=True,
        )


def warn_of_unseen(answer: Json) -> None:
    if answer["unseen"]:
        warn(
            f"About {answer['unseen']:,} more could not be reached this time: they are held by "
            "another reader for up to 15 minutes, or wait behind ten others of their FIFO group."
        )
