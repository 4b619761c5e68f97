"""The order in which CloudFormation makes a stack, and what it keeps when a deployment fails."""

import json
import re
from functools import cache

import pytest

from dagbell_cdk.common import limits
from tests.support.templates import ACCOUNT, MINIMAL, REGION, synthesise

THEIRS = f"arn:aws:sqs:{REGION}:{ACCOUNT}:their"
READERS = f'readers = ["arn:aws:iam::{ACCOUNT}:role/Worker"]'
KINDS = {
    "plain": 'dag_id = "d"',
    "packed": 'dag_id = "d"\npack = true',
    "gathered": 'dag_id = "d"\ngather.max_wait_seconds = 60',
    "arrivals": f'mode = "arrivals"\n{READERS}',
}
WORKFLOWS = f"""{MINIMAL}sources = [{{ bucket = "landing" }}]
[workflows.sensor]
mode = "sensor"
queue_arn = "{THEIRS}-sensor"
{READERS}
""" + "".join(f'[workflows.{k}]\nqueue_arn = "{THEIRS}-{k}"\n{v}\n' for k, v in KINDS.items())
FILES = {
    "with a relay": f'spanner.database = "projects/p/instances/i/databases/d"{WORKFLOWS}',
    "with no dashboard": f'dashboards = "none"{WORKFLOWS}',
}


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    return cache(lambda name: synthesise(FILES[name], tmp_path_factory.mktemp("rollbacks")))


def made_before(template, logical_id):
    """All that CloudFormation has finished when it starts on this. It deletes them after it."""
    resources, found, unread = template.own_resources, set(), [logical_id]
    while unread:
        named = set(re.findall(r"\w+", json.dumps(resources[unread.pop()]))) & resources.keys()
        unread += named - found
        found |= named
    return found


@pytest.mark.parametrize("file", FILES)
def test_no_existing_queue_is_read_until_all_else_stands(templates, file):
    template = templates(file)
    mappings = [template.logical_id(f"Workflows{kind}Mapping") for kind in KINDS]
    starts_the_relay = {key for key in template.resources if "RelayScheduleAllow" in key}

    later = template.own_resources.keys() - made_before(template, mappings[0])

    assert later == {*mappings, *starts_the_relay}
    assert all(mappings[0] in made_before(template, each) for each in mappings[1:])


def test_the_relay_takes_no_row_until_all_else_stands(templates):
    template = templates("with a relay")
    resources = template.own_resources.keys()
    (permission,) = (key for key in resources if "RelayScheduleAllow" in key)

    after_new_routes = resources - made_before(template, template.logical_id("RelayFunction"))

    assert resources - made_before(template, permission) == {permission}
    assert all(
        re.match(r"Relay(Function|Schedule)|Workflows\w+Mapping", k) for k in after_new_routes
    )


def test_a_rollback_keeps_all_that_can_hold_what_was_read_from_an_existing_queue(templates):
    template = templates("with a relay")
    holders = [f"{kind}DeadLetterQueue" for kind in KINDS]
    holders += ["gatheredWindowsTable", "arrivalsArrivals"]

    kept = {
        key for key, each in template.resources.items() if each.get("DeletionPolicy") == "Retain"
    }

    assert kept == {template.logical_id(f"Workflows{each}") for each in holders}


def test_polling_stops_before_the_windows_are_made_dead_letters(templates):
    template = templates("with a relay")
    removal = template.logical_id("WorkflowsgatheredWindowsRemoval")

    for mapping in ("WorkflowsgatheredMapping", "WorkflowsgatheredWindowsMapping"):
        assert removal in made_before(template, template.logical_id(mapping))
    assert template.logical_id("WorkflowsgatheredDeadLetterQueue") in made_before(template, removal)


def test_a_file_that_fits_only_without_the_order_deploys_with_a_warning(
    templates, tmp_path, monkeypatch
):
    ordered = templates("with no dashboard")
    monkeypatch.setattr(limits, "_TEMPLATE", limits.Limit("", ordered.path.stat().st_size - 1, ""))

    template = synthesise(FILES["with no dashboard"], tmp_path)

    assert "has no room" in str(template.warnings)
    assert "has no room" not in str(ordered.warnings)
    mapping, grants = (
        template.logical_id(f"Workflowsgathered{each}") for each in ("Mapping", "WindowsGrants")
    )
    assert template.resources[mapping]["DependsOn"] == [grants]
