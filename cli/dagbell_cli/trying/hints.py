"""Looks through a payload for what its workflow's paths were probably meant to find."""

import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice

from dagbell.core.reasons import RejectError
from dagbell.reading.ids import record_id, type_name
from dagbell.reading.path_scope import start_of
from dagbell.reading.paths import Node, is_envelope_call, search, tree_of
from dagbell.reading.payloads import ENVELOPE_FIELDS, Payload
from dagbell.reading.records import PIPED_NAMES
from dagbell.reading.rules import ReadingRules
from dagbell.reading.screen import personal_data_kind

_MAX_VALUES = 500
_MAX_SUGGESTIONS = 6
_MAX_SHOWN_LENGTH = 100
_MAX_SHOWN_ITEMS = 10
_MAX_DECODED_LENGTH = 100_000

_ID_NAME = re.compile(
    r"(?:^|[_ -])(?i:ids?|uuid|guid|key|pk|sku|ref|reference|number|no|arn|uri|oid)$"
    r"|[a-z](?:Ids?|IDs?|Uuid|Key|Ref|Number|Arn|Uri)$|\$oid$"
)
_ID_VALUE = re.compile(r"[a-z]+[_-]\w*\d\w*|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|s3://.+")
# The fields of a record or a change event that describe its journey, and not its subject.
_BOOKKEEPING = re.compile(
    r"(?:^|\.)(?:schema|source|transaction|attributes)[.\[]"
    r"|(?:^|\.)(?:event_?id|eventSource\w*|messageId|sequenceNumber)$",
    re.IGNORECASE,
)
_SECOND_BEST = re.compile(r"before\.|OldImage\.|partitionKey$")
_OPERATORS = {"comparator", "multi_select_list", "function_expression"}
_OPERATORS |= {"and_expression", "or_expression", "not_expression"}
_IN_ENVELOPE = ("envelope().subject", "envelope().resources[0]")
_DECODERS = (
    "powertools_json({})",
    "powertools_json(powertools_base64({}))",
    "powertools_json(powertools_base64_gzip({}))",
)


def likely_id_paths(payload: Payload, rules: ReadingRules) -> list[dict[str, str]]:
    """Paths that give a valid ID and look as if they were meant to, the likeliest first."""
    # With an id_path, a record from Pipes stays the payload.
    records = [each.document for each in payload.wrappers() if each.name in PIPED_NAMES]
    found = [
        (not _ID_NAME.search(name), path, value)
        for path, name, value in _leaves(records[-1] if records else payload.value)
        if (_ID_NAME.search(name) or _ID_VALUE.fullmatch(str(value)[:_MAX_SHOWN_LENGTH]))
        and not _BOOKKEEPING.search(path)
    ]
    found.sort(key=lambda each: (each[0], bool(_SECOND_BEST.search(each[1]))))
    found += [(True, path, search(path, None, payload.envelope)) for path in _IN_ENVELOPE]
    valid = {}
    for _, path, value in found:
        with suppress(RejectError):
            valid[path] = record_id(value, rules.id_pattern, rules.screen)
    return [{"id_path": k, "record_id": v} for k, v in islice(valid.items(), _MAX_SUGGESTIONS)]


def what_it_read(expression: str, payload: Payload) -> list[str]:
    """A clause for each field that the expression names, such as `op is "d"`."""
    value = start_of(expression, payload.value, payload)
    leaves = cache(lambda: [path for path, _, _ in _leaves(value)])
    clauses = []
    for path in dict.fromkeys(_paths_in(tree_of(expression))):
        found = search(path, value, payload.envelope)
        if isinstance(found, dict | list):
            clauses.append(f"{path} is {type_name(found)}")
            continue
        if found is not None:
            clauses.append(f"{path} is {json.dumps(_short(found), ensure_ascii=False)}")
            continue
        plain = re.compile(rf"(?:^|\.){re.escape(path)}$", re.IGNORECASE)
        nearby = (each for each in leaves() if plain.search(re.sub(r"\w+\(|\)", "", each)))
        other = next(nearby, None)
        if other == path:
            clauses.append(f"{path} is null")
        else:
            clauses.append(f"{path} is missing" + (f", but {other} exists" if other else ""))
    return clauses


def fields_of(payload: Payload) -> list[str]:
    """A clause that lists the payload's first paths, for when none looks like an ID."""
    paths = [str(_short(path)) for path, _, _ in islice(_leaves(payload.value), _MAX_SHOWN_ITEMS)]
    return [f"No field looks like an ID. The first are {', '.join(paths)}"] if paths else []


def envelope_shown(payload: Payload) -> dict[str, object]:
    """What `envelope()` gives, with long parts cut short."""
    shown: dict[str, object] = {}
    for field in ENVELOPE_FIELDS:
        match payload.envelope.get(field):
            case dict(items) if field == "attributes":
                shown[field] = {k: _short(v) for k, v in islice(items.items(), _MAX_SHOWN_ITEMS)}
            case list(values):
                shown[field] = [_short(each) for each in values[:_MAX_SHOWN_ITEMS]]
            case value if value is not None:
                shown[field] = _short(value)
    return shown


def _short(value: object) -> object:
    """Output gets pasted into tickets, so personal data is left out."""
    if isinstance(value, dict | list):
        return "<an object>" if isinstance(value, dict) else "<a list>"
    text = str(value)
    if kind := personal_data_kind(text[: _MAX_SHOWN_LENGTH * 2]):
        return f"<{kind}>"
    return value if len(text) <= _MAX_SHOWN_LENGTH else f"{text[:_MAX_SHOWN_LENGTH]}..."


def _paths_in(node: Node) -> Iterator[str]:
    parts = node["children"] if node["type"] == "subexpression" else [node]
    if all(each["type"] == "field" or is_envelope_call(each) for each in parts):
        yield ".".join(_name(e["value"]) if e["type"] == "field" else "envelope()" for e in parts)
    elif node["type"] in _OPERATORS:
        for child in node["children"]:
            yield from _paths_in(child)


def _name(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) else json.dumps(key)


def _leaves(root: object) -> Iterator[tuple[str, str, object]]:
    """The path, name and value of each plain value, the shallowest first."""
    waiting: deque[tuple[str, str, object]] = deque([("", "", root)])
    for _ in range(_MAX_VALUES):
        if not waiting:
            return
        path, name, value = waiting.popleft()
        if isinstance(value, dict):
            waiting += (
                # DynamoDB puts each value under the letter of its type.
                (f"{path}.{_name(key)}".lstrip("."), name if key in {"S", "N"} else key, each)
                for key, each in islice(value.items(), _MAX_VALUES)
            )
        elif isinstance(value, list):
            waiting += [(f"{path}[]", name if path else "ids", value[0])] if value else []
        elif inside := _document_in(value):
            waiting.append((inside[0].format(path or "@"), name, inside[1]))
        elif path:
            yield path, name, value


def _document_in(value: object) -> tuple[str, object] | None:
    """The call that opens a JSON document in this text, and that document."""
    if isinstance(value, str) and len(value) <= _MAX_DECODED_LENGTH:
        for decoder in _DECODERS:
            with suppress(RejectError):
                if isinstance(found := search(decoder.format("@"), value, {}), dict | list):
                    return decoder, found
    return None
