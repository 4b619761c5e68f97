import uuid

import pytest

from dagbell import ConfigError
from dagbell.testing import FakePublisher, PublishedEvent


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "dagbell.toml"
    path.write_text(
        'name = "acme"\n[airflow]\nurl = "https://airflow.example.com"\nsecret = "s"\n'
        '[workflows.orders]\ndag_id = "d"\nid_pattern = "ord_.+"\nscreen = true\n'
    )
    return path


def test_it_records_events_as_the_real_one_would_send_them():
    publisher = FakePublisher()

    event_id = publisher.publish([7, uuid.UUID(int=1)], group="g")
    count = publisher.publish_many([("a b", "e1"), (["c"], "e2")])

    assert publisher.events[:2] == [
        PublishedEvent(["7", str(uuid.UUID(int=1))], event_id, "g"),
        PublishedEvent(["a b"], "e1"),
    ]
    assert (count, publisher.record_ids[2:]) == (2, ["a b", "c"])


@pytest.mark.parametrize(
    ("record_ids", "event_id", "words"),
    [
        (["ord_1", "inv_1"], None, "Record ID 2 .* invalid_id: the ID does not match id_pattern"),
        ("ord_ann@example.com", None, "personal_data"),
        ([], None, "at least one"),
        (1.5, None, "invalid float"),
        ("ord_1", "", "Each event ID"),
    ],
)
def test_it_refuses_what_the_function_or_the_real_one_would(config, record_ids, event_id, words):
    publisher = FakePublisher("orders", config=config)

    with pytest.raises(ConfigError, match=words):
        publisher.publish_many([("ord_0", None), (record_ids, event_id)])

    assert publisher.record_ids == ["ord_0"]


def test_an_unknown_workflow_is_named(config):
    with pytest.raises(ConfigError, match=r"no workflow order\. It has orders"):
        FakePublisher("order", config=config)
