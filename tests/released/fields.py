"""Reduces stored data to its named fields, which stay the same when IDs and times do not."""

import json
import re
from collections import defaultdict
from contextlib import suppress

_RANDOM = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{12,}")


def fields_in(value, path=""):
    """The path and the type of each value, also in JSON that is stored as text."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            return fields_in(json.loads(value), f"{path} as JSON")
    own = {f"{path}: {'number' if type(value) in {int, float} else type(value).__name__}"}
    if isinstance(value, dict):
        return own.union(*(fields_in(each, f"{path}/{_plain(k)}") for k, each in value.items()))
    if isinstance(value, list):
        return own.union(*(fields_in(each, f"{path}[]") for each in value))
    return own


def stored_fields(saved):
    """A scene's fields by kind. An item's kind is the form of its key."""
    parts = [
        *(
            (f"{each['table']} {each['item']['key']['S']}", each["item"])
            for each in saved.get("items", [])
        ),
        *((f"trail {each['action']} {each['outcome']}", each) for each in saved.get("trail", [])),
        *(("waiting", each["body"]) for each in saved.get("waiting", [])),
        *(("conf", each["conf"]) for each in saved.get("runs", [])),
        *((name, saved.get(name)) for name in ("queued", "dead_letters", "tags", "rows")),
    ]
    by_kind = defaultdict(set)
    for name, value in parts:
        by_kind[_plain(name)] |= fields_in(value)
    return dict(by_kind)


def _plain(name):
    return _RANDOM.sub("*", name)
