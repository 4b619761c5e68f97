"""What a release exported, and its commands and keys, are there in every later one."""

import json
from importlib import import_module
from pathlib import Path

import pytest

from rig.releases import RELEASES
from tests.support.interface import PACKAGES, interface

RELEASED = Path(__file__).parents[1] / "released"


@pytest.mark.parametrize("version", RELEASES)
def test_nothing_that_was_released_is_gone(version):
    released = json.loads((RELEASED / version / "interface.json").read_text())

    assert sorted(set(released) - set(interface())) == []


def test_the_public_names_are_exactly_these():
    """A new name has to be kept for good, so adding one should be a decision."""
    assert {name: sorted(import_module(name).__all__) for name in PACKAGES} == {
        "dagbell": ["ConfigError", "DagbellError", "PublishError", "Publisher"],
        "dagbell.outbox": ["enqueue"],
        "dagbell_cdk": ["Gateway", "Relay", "Workflow"],
        "dagbell_airflow": [
            "RecordArrivalSensor",
            "RecordIdSensor",
            "record_ids",
            "record_ids_params",
        ],
    }
