"""The fields under which a value is stored, named apart from the class that holds it in memory."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class StoredFields(Generic[T]):
    """What users have stored must open in every release, so a name given here never changes.

    A reader skips a field that it does not know, and uses the class's default for a missing one.
    """

    def __init__(self, kind: Callable[..., T], names: str) -> None:
        self._kind = kind
        self._names = names.split()

    def of(self, value: T) -> dict[str, Any]:
        return {name: getattr(value, name) for name in self._names}

    def read(self, fields: Mapping[str, Any]) -> T:
        return self._kind(**{name: fields[name] for name in self._names if name in fields})
