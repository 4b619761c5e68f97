"""Who is calling, what they may do, and who counts as another person."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from dagbell.contract.repairs import ALL_WORKFLOWS, BadRequestError, RefusedError
from dagbell.contract.shared_settings import GatewaySettings, GatewayWorkflow

_ARN = re.compile(
    r"arn:[\w-]+:(?:iam|sts)::(?P<account>\d{12}):(?P<path>[\w+=,.@/-]{1,600})", re.ASCII
)


@dataclass(frozen=True, slots=True)
class Person:
    arn: str

    def __post_init__(self) -> None:
        if not _ARN.fullmatch(self.arn):
            raise BadRequestError("The request does not say who sent it.")

    @property
    def role(self) -> tuple[str, str] | None:
        """The role's account and name. The path is ignored, because a session's ARN omits it."""
        _, _, _, _, account, path = self.arn.split(":")
        match path.split("/"):
            case ["assumed-role", name, _] | ["role", *_, name]:
                return account, name
        return None

    @property
    def session(self) -> str:
        return self.arn.rpartition("/")[2].casefold()

    def holds(self, role_arns: Iterable[str]) -> bool:
        return self.role is not None and any(Person(arn).role == self.role for arn in role_arns)

    def may_be(self, other: "Person") -> bool:
        """Whether the two callers could be the same person.

        Callers choose their own session names, so two sessions of one role may be one person. So
        may two roles with one session name, which is what single sign-on gives a person.
        """
        return self.role == other.role or self.session == other.session


@dataclass(frozen=True, slots=True)
class Access:
    person: Person
    settings: GatewaySettings

    def may_operate(self, workflow: str) -> bool:
        named = self._named(workflow)
        return bool(named) and (
            not self.settings.enforced or all(self.person.holds(each.operators) for each in named)
        )

    def may_approve(self, workflow: str) -> bool:
        named = self._named(workflow)
        return bool(named) and all(self.person.holds(each.approvers) for each in named)

    def may_see(self, workflow: str) -> bool:
        return self.may_operate(workflow) or self.may_approve(workflow)

    def _named(self, workflow: str) -> list[GatewayWorkflow]:
        return [
            each
            for key, each in self.settings.workflows.items()
            if workflow in {key, ALL_WORKFLOWS}
        ]

    def require_some(self) -> None:
        if not any(map(self.may_see, self.settings.workflows)):
            raise RefusedError(
                "Your role is not an operator or an approver. Add it to [operators]."
            )
