"""Today's code does the right thing with the settings and the event that a release deployed.

CloudFormation changes a function's settings and its code one after the other, in a rollback too.
"""

import json
from dataclasses import asdict
from pathlib import Path

import pytest

from dagbell.contract.settings import TriggerSettings, load_settings
from dagbell.reading.shaping import Shaping
from rig.releases import RELEASES
from tests.released.fields import fields_in
from tests.released.stages import START, all_items
from tests.support.gathering import Gathers

RELEASED = Path(__file__).parents[1] / "released"
SINCE_0_2_0 = list(RELEASES)[1:]


def deployed(version, part):
    return json.loads((RELEASED / version / "deployed.json").read_text())[part]


def loaded(settings):
    return load_settings(TriggerSettings, {"DAGBELL_SETTINGS": json.dumps(settings)})


@pytest.mark.parametrize("version", RELEASES)
def test_every_setting_is_read(version):
    triggers = [each for each in deployed(version, "settings").values() if "workflow" in each]

    assert triggers
    for released in triggers:
        assert fields_in(released) <= fields_in(asdict(loaded({"delivery": "direct"} | released)))


def test_a_function_that_is_not_told_its_delivery_does_not_guess():
    """It fails to start, so its messages wait. Another delivery could run an event twice."""
    with pytest.raises(TypeError, match="delivery"):
        loaded(deployed("0.2.0", "settings")["acme-customers"])


@pytest.mark.parametrize("version", SINCE_0_2_0)
@pytest.mark.parametrize(
    ("workflow", "delivery", "runs", "tables"),
    [
        ("orders", "direct", [["ord_1"], ["ord_2"]], set()),
        ("ledger", "packed", [["ord_1", "ord_2"]], {"ledger"}),
        ("customers", "gathered", [], {"windows"}),
        ("uploads", "arrivals", [], {"ledger"}),
    ],
)
def test_the_settings_serve_their_delivery(version, workflow, delivery, runs, tables, make_trigger):
    trigger = Gathers(make_trigger, Shaping()).trigger
    released = {"delivery": delivery} | deployed(version, "settings")[f"acme-{workflow}"]
    here = asdict(trigger.settings) | {"ledger_table": "ledger", "arrivals_table": "ledger"}
    places = [key for key in released if key.endswith(("url", "_table", "secret", "dag_id"))]
    trigger.settings = loaded(released | {key: here[key] for key in places if released[key]})
    messages = [trigger.message(each, group="one") for each in ("ord_1", "ord_2")]

    assert trigger.invoke(*messages, function=trigger.another_function()) == []
    assert [run["conf"]["record_ids"] for run in trigger.airflow.runs("process_orders")] == runs
    assert {each["table"] for each in all_items()} == tables


@pytest.mark.parametrize("version", SINCE_0_2_0)
def test_the_schedules_event_starts_the_watch(version, trigger):
    trigger.clock.now = START - START % 900
    trigger.airflow.set_paused("process_orders", True)

    trigger.call(deployed(version, "events")["acme-orders"])

    assert trigger.total("DagPaused") == 1
