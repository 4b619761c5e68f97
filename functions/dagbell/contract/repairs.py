"""The words, limits and refusals that the CLI and the gateway share in a repair."""

from collections.abc import Mapping

from dagbell.core.errors import DagbellError
from dagbell.core.reasons import Reason, Reject, Unsent
from dagbell.core.runs import digest

DLQ, OUTBOX = "dlq", "outbox"
REDRIVE, RELEASE, UPDATE, DELETE = "redrive", "release", "update", "delete"
SQL = "sql"  # Stands for a plan's action, whichever its statement has.
ACTIONS = {DLQ: (REDRIVE, DELETE), OUTBOX: (RELEASE, DELETE)}
IN_PLACE = {RELEASE, UPDATE}  # After these, an item is still in its target.
NOUNS = {DLQ: "dead letter", OUTBOX: "outbox row"}
ALL_WORKFLOWS = "*"  # Used for the outbox, whose rows can name a workflow that does not exist.

GATEWAY_TIMEOUT_SECONDS = 60

ROW_REASONS: Mapping[str, Reason] = {each.value: each for each in (*Unsent, *Reject)}


def row_id(workflow: str, event_id: str) -> str:
    """A name for an outbox row. It is a hash, because an event ID could hold personal data."""
    return digest(workflow, event_id)[:20]


class RefusedError(DagbellError):
    """Its message goes to the caller and into the audit trail."""

    code = "refused"


class BadRequestError(RefusedError):
    code = "bad_request"


class PlanEndedError(RefusedError):
    """The plan is done, denied, expired or gone, so nothing can carry it on."""

    code = "plan_ended"


class BusyError(RefusedError):
    """Asking again a little later will work."""

    code = "busy"
