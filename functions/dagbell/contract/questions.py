"""What the CLI asks a workflow's function by invoking it, and what the function answers."""

from dataclasses import dataclass
from typing import Any, Literal

DOCTOR_EVENT = {"dagbell": "doctor"}


@dataclass(frozen=True, slots=True)
class Check:
    """One line of `dagbell doctor`."""

    name: str
    result: Literal["ok", "warning", "failed"]
    finding: str
    fix: str = ""


@dataclass(frozen=True, slots=True)
class DagParam:
    """One of a DAG's params. Its default's value stays in the function, as it could be private."""

    name: str
    schema: dict[str, Any]
    has_default: bool
