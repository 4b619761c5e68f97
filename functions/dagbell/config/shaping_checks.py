"""Mistakes and risks in `id_format`, `conf`, `logical_date`, `if_date_taken` and `gather`."""

import json
import re
from collections.abc import Iterator

from dagbell.config.gathering_checks import (
    gathering_mistakes,
    gathering_risks,
    window_template_mistakes,
)
from dagbell.config.schema import WorkflowConfig
from dagbell.core.reasons import RejectError
from dagbell.reading.shaping import S3_URI, Shaping, instant_in
from dagbell.reading.templates import Template, parse_template

_CDK_TOKEN = re.compile(r"\$\{Token\[.*?\]\}")  # CloudFormation puts text in its place.
_MAX_CONF_BYTES = 2000  # It shares Lambda's 4 KB of environment with the other settings.


def shaping_mistakes(workflow: WorkflowConfig) -> Iterator[str]:
    """Each starts with the key's name."""
    texts = {f"conf.{key}": each for key, each in workflow.conf.items() if isinstance(each, str)}
    texts |= {
        key: each for key in ("id_format", "logical_date") if (each := getattr(workflow, key))
    }
    if gather := workflow.gather:
        yield from gathering_mistakes(workflow, gather)
        texts["gather.key"] = gather.key
        texts |= {f"gather.until[{index}]": each for index, each in enumerate(gather.until)}
    templates = {}
    for place, text in texts.items():
        try:
            templates[place] = parse_template(_CDK_TOKEN.sub("token", text))
        except ValueError as error:
            yield f"{place}: {error}."
    if len(templates) == len(texts):
        id_format = templates.pop("id_format", None)
        broken = [*(_format_mistakes(id_format) if id_format else ())]
        broken += _unknown_pieces(templates, id_format)
        yield from broken
        if gather and not broken:
            yield from window_template_mistakes(workflow, templates, id_format)
        yield from _date_mistakes(workflow, templates.get("logical_date"))
    if "record_ids" in workflow.conf:
        yield 'conf.record_ids: dagbell sets this key itself. Use another, as in order = "{id}".'
    try:
        if len(json.dumps(workflow.conf, allow_nan=False)) > _MAX_CONF_BYTES:
            yield f"conf: is over {_MAX_CONF_BYTES} bytes. Keep large values in the DAG."
    except ValueError:
        yield "conf: holds nan or inf, which JSON cannot carry to Airflow."


def _format_mistakes(id_format: Template) -> Iterator[str]:
    if "id" in id_format.names:
        yield "id_format: {id} is always the whole ID. Give this piece another name."
    if not id_format.names:
        yield "id_format: names no piece, so only one ID fits. Name one, as in in/{date}/{file}."
    if "" in id_format.literals[1:-1]:
        yield (
            "id_format: two pieces touch, so nothing shows where the first ends, and every way to "
            "divide them would have to be tried. Put the text that separates them between them."
        )


def _unknown_pieces(templates: dict[str, Template], id_format: Template | None) -> Iterator[str]:
    start = id_format.literals[0] if id_format else ""
    may_be_s3 = start.startswith("s3://") or "s3://".startswith(start)
    own = id_format.names if id_format else ()
    known = dict.fromkeys(["id", *(S3_URI.names if may_be_s3 else ()), *own])
    for place, template in templates.items():
        for name in dict.fromkeys(template.names):
            if name not in known:
                listed = ", ".join(f"{{{each}}}" for each in known)
                yield f"{place}: {{{name}}} is not a piece. Name it in id_format, or use {listed}."


def _date_mistakes(workflow: WorkflowConfig, date: Template | None) -> Iterator[str]:
    if date is None:
        if "if_date_taken" in workflow.model_fields_set:
            yield "if_date_taken: has no effect without logical_date. Set that, or remove this."
        return
    if workflow.pack:
        yield "logical_date: does not go with pack, as a date has only one run. Use gather."
    if date.literals[0].startswith("{"):
        yield "logical_date: is not Jinja. Name a piece of the ID in single braces, as in {date}."
    elif not date.names:
        try:
            instant_in(date.literals[0])
        except RejectError:
            yield "logical_date: must give an ISO date. Name a piece of the ID, as in {date}."


def shaping_risks(workflow: WorkflowConfig) -> Iterator[str]:
    for key, value in workflow.conf.items():
        if isinstance(value, str) and re.search(r"\{\{.*\}\}", value):
            yield f"conf.{key}: is not Jinja. Double braces stand for single ones, and stay text."
        elif not isinstance(value, str) and re.search(r"\{[A-Za-z_]\w*\}", json.dumps(value)):
            yield f"conf.{key}: text inside a list or a table is no template, and is sent as it is."
    if workflow.gather:
        yield from gathering_risks(workflow, workflow.gather)
    templates = workflow.shaping.templates.values()
    if workflow.pack and any({"id", "key"} & set(each.names) for each in templates):
        yield "pack: has no effect, because conf differs for each ID and so each gets its own run."
    if workflow.logical_date and not parse_template(workflow.logical_date).names:
        yield "logical_date: is the same for every event, so only the first gets a run of its own."
    if workflow.if_date_taken == "rerun":
        for key in _differing_within_a_date(workflow.shaping):
            yield (
                f"conf.{key}: can differ between the IDs of one date, but a rerun keeps the run's "
                "old conf. The DAG would get the first ID's value again, and never the later ones."
            )


def _differing_within_a_date(shaping: Shaping) -> list[str]:
    """The keys of conf whose values the date does not decide."""
    in_date = set(parse_template(shaping.logical_date or "").names)
    in_id = parse_template(shaping.id_format).names if shaping.id_format else ["key"]
    if "id" in in_date or in_date.issuperset(in_id):
        return []
    differing = {"id", "key", *in_id} - in_date
    return [key for key, each in shaping.templates.items() if differing.intersection(each.names)]
