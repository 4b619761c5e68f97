"""What a release exported, and its commands and keys, are there in every later one."""

import json
from importlib import import_module
from pathlib import Path

import pytest

from rig.releases import RELEASES
from tests.support.interface import PACKAGES, REQUIRED, interface

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture(params=RELEASES)
def released(request):
    return set(json.loads((RELEASED / request.param / "interface.json").read_text()))


@pytest.fixture(scope="module")
def today():
    return set(interface())


def test_nothing_that_was_released_is_gone(released, today):
    assert sorted(line for line in released - today if not line.startswith(REQUIRED)) == []


def test_nothing_that_was_released_asks_for_more(released, today):
    newly_required = (line for line in today - released if line.startswith(REQUIRED))

    assert [line for line in newly_required if line.partition(" of ")[2] in released] == []


def test_the_public_names_are_exactly_these():
    """A new name has to be kept for good, so adding one should be a decision."""
    assert {name: sorted(import_module(name).__all__) for name in PACKAGES} == {
        "dagbell": ["ConfigError", "DagbellError", "PublishError", "Publisher"],
        "dagbell.outbox": ["enqueue"],
        "dagbell.testing": ["FakePublisher", "PublishedEvent"],
        "dagbell_cdk": ["Gateway", "Relay", "Workflow"],
        "dagbell_airflow": [
            "RecordArrivalSensor",
            "RecordIdSensor",
            "record_ids",
            "record_ids_params",
        ],
    }
