"""Compares a workflow's conf with its DAG's params, for `dagbell doctor`.

This is done here and not in the function, whose bundle has no JSON Schema library.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import SchemaError, best_match
from jsonschema.validators import validator_for
from pydantic import JsonValue
from referencing import Registry
from referencing.exceptions import Unresolvable

from dagbell.contract.answers import Check, DagParam
from dagbell.reading.shaping import Shaping
from dagbell.reading.templates import Template
from dagbell_cli.common.output import as_toml

_LIKELY_TEMPLATES = {"bucket": "{bucket}", "key": "{key}", "id": "{id}"}


def param_checks(params: Sequence[DagParam], conf: Mapping[str, Any]) -> Iterator[Check]:
    shaping = Shaping(conf=conf)
    unset = [each for each in params if each.name not in {"record_ids", *conf}]
    required = [each for each in unset if not each.has_default and _objection(each, None)]
    found = [*_refusals(params, shaping)]
    if required:
        finding = f"The DAG requires {_names(required)}, which conf does not set."
        found.append(Check("params", "failed", finding, f"Set {_conf_line(conf, required)}"))
    # Airflow describes a param that has no default exactly as one whose default is None.
    if unsure := [each for each in unset if not each.has_default and each not in required]:
        finding = (
            f"The DAG's default for {_names(unsure)} is None or missing, and Airflow does not show "
            "which. If it is missing, every run will be refused."
        )
        fix = f"Unless None is meant, set {_conf_line(conf, [*required, *unsure])}"
        found.append(Check("params", "warning", finding, fix))
    if optional := [each for each in unset if each.has_default]:
        finding = f"Every run will use the DAG's default for {_names(optional)}."
        fix = f"If that is not meant, set {_conf_line(conf, [*required, *optional])}"
        found.append(Check("params", "warning", finding, fix))
    yield from found or [Check("params", "ok", "The conf gives the DAG's params what they need.")]


def _refusals(params: Sequence[DagParam], shaping: Shaping) -> Iterator[Check]:
    constants = shaping.constants
    for param in params:
        name = param.name
        if name in constants and (objection := _objection(param, constants[name])):
            finding = f"The DAG refuses conf.{name}: {objection}."
            yield Check("params", "failed", finding, f"Change conf.{name}, and deploy.")
        elif template := shaping.templates.get(name):
            yield from _type_refusal(param, template)


def _type_refusal(param: DagParam, template: Template) -> Iterator[Check]:
    name, piece, kinds = param.name, template.only_piece, param.schema.get("type")
    takes_numbers = not kinds or "integer" in kinds or "number" in kinds
    if piece and piece.kind == "int":
        if not takes_numbers:
            finding = f"conf.{name} gives a number, which the DAG's param refuses."
            yield Check("params", "failed", finding, f'Set conf.{name} = "{{{piece.name}}}".')
    elif kinds and "string" not in kinds:
        finding = f"conf.{name} is a template and so gives text, which the DAG's param refuses."
        fix = f"Let the param {name} take a string."
        if piece and takes_numbers:
            fix = f'Set conf.{name} = "{{{piece.name}:int}}".'
        yield Check("params", "failed", finding, fix)


def _objection(param: DagParam, value: JsonValue) -> str | None:
    draft = validator_for(param.schema, default=Draft202012Validator)
    try:
        draft.check_schema(param.schema)
        # An empty registry keeps the library from fetching a $ref over the network.
        validator = draft(param.schema, format_checker=draft.FORMAT_CHECKER, registry=Registry())
        error = best_match(validator.iter_errors(value))
    except SchemaError as mistake:
        return f"the param's own schema is wrong, as {mistake.message}"
    except Unresolvable:
        return None
    return error.message if error else None


def _names(params: Sequence[DagParam]) -> str:
    return ", ".join(each.name for each in params)


def _conf_line(conf: Mapping[str, Any], missing: Sequence[DagParam]) -> str:
    return f"conf = {as_toml({**conf, **{each.name: _example(each) for each in missing}})}"


def _example(param: DagParam) -> object:
    """A value to start from, which the person has to check."""
    if choices := [each for each in param.schema.get("enum", []) if each is not None]:
        return choices[0]
    by_type = {"integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}
    last_word = param.name.rpartition("_")[2]
    if last_word == "id" and param.schema.get("type") == "integer":
        return "{id:int}"
    return by_type.get(str(param.schema.get("type")), _LIKELY_TEMPLATES.get(last_word, "..."))
