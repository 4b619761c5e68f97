"""Before anything is sent, the conf and the date can be seen, and an unfit ID is refused."""

import json
from pathlib import Path

import pytest

from tests.unit.config.test_config import VALID

SHAPED = 'id_format = "dt={day}"\nlogical_date = "{day}"\nconf = { env = "prod", day = "{day}" }'
MARKER = "dt=2026-12-01"
PREVIEW = {
    "conf": {"record_ids": [MARKER], "env": "prod", "day": "2026-12-01"},
    "logical_date": "2026-12-01T00:00:00+00:00",
}


@pytest.fixture(autouse=True)
def shaped(dagbell):
    Path("dagbell.toml").write_text(VALID + SHAPED)


def test_try_shows_the_conf_and_the_date(dagbell):
    text = dagbell("try", "orders", "-", input=MARKER).stdout
    (event,) = json.loads(dagbell("try", "orders", "-", "--json", input=MARKER).stdout)["events"]

    assert json.dumps(PREVIEW["conf"]) in text
    assert PREVIEW["logical_date"] in text
    assert event["runs"][0].items() >= PREVIEW.items()


def test_a_dry_run_shows_the_conf_and_the_date(dagbell):
    text = dagbell("publish", "orders", MARKER, "--dry-run").stdout
    report = json.loads(dagbell("publish", "orders", MARKER, "--dry-run", "--json").stdout)

    assert text.splitlines()[0].split("\t") == [
        MARKER,
        '{"env": "prod", "day": "2026-12-01"}',
        PREVIEW["logical_date"],
    ]
    assert report == {"record_ids": [MARKER], "previews": [PREVIEW]}


@pytest.mark.parametrize(
    ("record_id", "reason"), [("ord_1", "wrong_id_format"), ("dt=2026-13-01", "invalid_date")]
)
def test_an_id_that_gives_no_run_is_refused_by_both(dagbell, record_id, reason):
    tried = dagbell("try", "orders", "-", input=record_id)
    published = dagbell("publish", "orders", MARKER, record_id)

    assert (tried.exit_code, reason in tried.stdout) == (1, True)
    assert published.exit_code == 2
    assert f"{record_id}: " in published.stderr
    assert "Nothing was sent." in published.stderr
