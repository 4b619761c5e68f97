"""The gateway's refusals. Their messages go to the caller and into the audit trail."""

from dagbell.core.errors import DagbellError


class RefusedError(DagbellError):
    code = "refused"


class BadRequestError(RefusedError):
    code = "bad_request"


class BusyError(RefusedError):
    """Asking again a little later will work."""

    code = "busy"
