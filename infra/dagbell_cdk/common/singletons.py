"""Constructs that a stack has once, however many workflows need them."""

import json
from collections.abc import Callable
from typing import TypeVar, cast

from aws_cdk import Stack
from constructs import Construct

from dagbell.core.runs import digest

C = TypeVar("C", bound=Construct)


def once(scope: Construct, construct_id: str, make: Callable[[Construct, str], C]) -> C:
    return cast("C", scope.node.try_find_child(construct_id) or make(scope, construct_id))


def fingerprint(scope: Construct, value: object) -> str:
    """A short name for a value, the same at every synthesis even if it holds tokens."""
    return digest(json.dumps(Stack.of(scope).resolve(value), sort_keys=True))[:8]
