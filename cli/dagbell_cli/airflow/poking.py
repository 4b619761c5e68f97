"""Finds sensors that hold a worker slot while they wait.

The API does not tell a task's mode, so this reads DAG files, without running them.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

_DEFER = "Set deferrable=True if it has that option, and otherwise mode='reschedule'."
_ADVICE = {
    "SqsSensor": "Let dagbell start the DAG, or use RecordArrivalSensor or RecordIdSensor.",
    "S3KeySensor": "Give a dagbell workflow the bucket as a source, or set deferrable=True.",
    "sensor": "Set mode='reschedule'.",
}


@dataclass(frozen=True)
class PokingSensor:
    line: int
    kind: str
    change: str


def poking_sensors(source: str) -> Iterator[PokingSensor]:
    nodes = list(ast.walk(ast.parse(source)))
    defaults = _default_args(nodes)
    bare_decorators = (
        ast.copy_location(ast.Call(each, [], []), each)
        for node in nodes
        for each in getattr(node, "decorator_list", [])
        if not isinstance(each, ast.Call)
    )
    for call in (*(node for node in nodes if isinstance(node, ast.Call)), *bare_decorators):
        name = ast.unparse(call.func).removesuffix(".partial")
        kind = name.rpartition(".")[2]
        if kind.isidentifier() and (kind.endswith("Sensor") or name == "task.sensor"):
            options = defaults | {each.arg: ast.unparse(each.value) for each in call.keywords}
            if _holds_a_slot(kind, options):
                yield PokingSensor(call.lineno, kind, _ADVICE.get(kind, _DEFER))


def _holds_a_slot(kind: str, options: dict[str | None, str]) -> bool:
    defers_anyway = kind in {"RecordIdSensor", "RecordArrivalSensor"} and "mode" not in options
    defers = options.get("deferrable", str(defers_anyway)) == "True"
    return not defers and options.get("mode") != "'reschedule'"


def _default_args(nodes: list[ast.AST]) -> dict[str | None, str]:
    """The file's default_args, or nothing unless it has exactly one such dictionary."""
    found = [
        node.value
        for node in nodes
        if isinstance(node, ast.keyword | ast.Assign) and isinstance(node.value, ast.Dict)
        if "default_args"
        in (
            node.arg or ""
            if isinstance(node, ast.keyword)
            else ast.unparse(node.targets[0]).lower()
        )
    ]
    if len(found) != 1 or not isinstance(found[0], ast.Dict):
        return {}
    pairs = zip(found[0].keys, found[0].values, strict=True)
    return {
        str(key.value): ast.unparse(value) for key, value in pairs if isinstance(key, ast.Constant)
    }
