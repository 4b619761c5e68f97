"""Lays one set of nested settings over another."""

from collections.abc import Mapping
from typing import Any


def laid_over(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key. Any other value in `top`, even a list, replaces the base's."""
    merged = dict(base)
    for key, value in top.items():
        both_are_tables = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = laid_over(base[key], value) if both_are_tables else value
    return merged
