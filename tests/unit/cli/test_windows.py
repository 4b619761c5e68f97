"""What `windows` and `try` show of a gathering workflow."""

import json
import time
from dataclasses import asdict
from pathlib import Path

import pytest

from dagbell.contract.answers import ListedWindow
from dagbell_cli.common.asking import Function
from dagbell_cli.common.windows import sentence_about

CONFIG = """
name = "acme"
airflow = { url = "https://airflow.example.com", secret = "s" }
[workflows.daily]
dag_id = "build_daily"
id_format = "in/{date}/{file}"
logical_date = "{date}"
id_pattern = '.+[.]csv'
gather = { key = "{date}", until = ["in/{date}/a.csv", "in/{date}/done"], max_wait_seconds = 60 }
"""


def window(key="k", seconds_left=60, **fields):
    usual = {"state": "open", "record_ids": ["a"], "missing": [], "is_behind_another": False}
    return ListedWindow(name="n", key=key, closes_at=time.time() + seconds_left, **usual | fields)


@pytest.fixture
def project(dagbell, mocked_aws):
    Path("dagbell.toml").write_text(CONFIG)


def test_try_shows_the_window_and_an_awaited_id_that_could_never_come(dagbell, project):
    shown = dagbell("try", "daily", '{"record_id": "in/2026-12-24/a.csv"}').stdout

    assert "would join a window of build_daily" in shown
    assert "Window      2026-12-24\n  Waits for   in/2026-12-24/done\n" in shown
    assert "The ID rule would refuse in/2026-12-24/done." in shown


def test_windows_shows_the_first_to_close_and_counts_the_rest(dagbell, project, monkeypatch):
    pages = {
        None: {
            "windows": [asdict(window("late", 900)), asdict(window("later", 999))],
            "start": "2",
        },
        "2": {"windows": [asdict(window("soon\x1b[2J", missing=["b.csv"]))], "start": None},
    }
    monkeypatch.setattr(Function, "ask", lambda *_, start: pages[start])

    _, _, first, second, rest = dagbell("windows", "daily", "--limit", "2").stdout.splitlines()

    assert first.split()[:5] == ["soon\\x1b[2J", "1", "b.csv", "closes", "by"]
    assert second.split()[:4] == ["late", "1", "closes", "at"]
    assert rest.startswith("Not shown: 1 more window.")
    assert len(json.loads(dagbell("windows", "daily", "--json").stdout)["windows"]) == 3


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"missing": list("abcdefg")}, "waits for a, b, c, d, e and 2 more, and closes by"),
        ({"state": "closed"}, "Airflow has not taken its run yet"),
        ({"state": "refused"}, "about to become a dead letter"),
        ({"seconds_left": -60}, "has not been woken"),
        ({"seconds_left": -60, "is_behind_another": True}, "its key's last run has ended"),
    ],
)
def test_a_windows_state_is_put_into_words(fields, words):
    assert words in sentence_about(window(**fields))
