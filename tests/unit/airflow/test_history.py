"""Reading a DAG's runs, on both versions of the fake Airflow."""

from datetime import UTC, datetime

import pytest

from dagbell.airflow.auth import SignIn, password_session
from dagbell.airflow.client import Airflow
from dagbell.airflow.history import History, RunsUnreadableError
from dagbell.airflow.transport import Transport
from dagbell.core.runs import ENDED
from dagbell.core.timing import Deadline
from fakes.airflow import running_fake_airflow
from tests.support.harness import MAY_START, Clock


class Past:
    def __init__(self, airflow):
        self.airflow, self.clock = airflow, Clock()
        self.clock.now = float(int(self.clock.now))
        airflow.keep_time_by(self.clock)
        self.dag = airflow.dags["process_orders"]
        self.history = self.history_for("admin")

    def history_for(self, user):
        deadline = Deadline(self.clock)
        deadline.set(10**9)
        transport, secret = Transport(deadline), {"username": user, "password": user}
        sign_in = SignIn(
            lambda: secret, lambda s: password_session(transport, self.airflow.url, s), self.clock
        )
        return History(Airflow(transport, sign_in, "process_orders", self.clock))

    def add(self, state, count=1, *, prefix="dagbell__", seconds=1, date=None, **conf):
        for number in range(len(self.dag.runs), len(self.dag.runs) + count):
            self.dag.add_run(f"{prefix}{number}", {"record_ids": [str(number)], **conf}, date)
            self.dag.set_state(f"{prefix}{number}", state)
            self.clock.sleep(seconds)

    def listed(self, *arguments):
        return [int(r.record_ids[0]) for page in self.history.pages(*arguments) for r in page.runs]


@pytest.fixture(params=[3, 2])
def past(request):
    with running_fake_airflow(request.param) as airflow:
        yield Past(airflow)


@pytest.mark.parametrize("seconds", [1, 0])
@pytest.mark.parametrize("cap", [100, 7])
def test_every_run_is_listed_once_whatever_the_page_cap_and_however_many_end_together(
    past, cap, seconds
):
    past.airflow.page_cap = cap
    past.add("failed", 130, seconds=seconds)
    past.add("success", 120, seconds=seconds)
    past.add("failed", 120, prefix="manual__")
    past.add("queued", 3)

    assert past.listed(ENDED) == list(range(250))[::-1]
    assert past.listed(["queued"]) == [372, 371, 370]


@pytest.mark.parametrize("state", ["queued", "running", "failed"])
def test_no_run_is_skipped_when_listed_ones_change_their_state(past, state):
    past.add(state, 250)
    seen = []
    for page in past.history.pages([state]):
        seen += [run.id for run in page.runs]
        for run in page.runs:
            past.dag.set_state(run.id, "success")

    assert sorted(seen) == sorted(past.dag.runs)


def test_large_confs_make_pages_smaller_and_an_unreadable_run_of_anothers_is_passed(past):
    past.add("success", 30, padding="x" * 390_000)
    past.add("success", prefix="manual__", padding="x" * 5_000_000)
    past.add("success", 2)

    assert past.listed(ENDED) == [32, 31, *range(29, -1, -1)]


def test_neighbouring_periods_count_each_of_dagbells_runs_once(past):
    start = past.clock.now
    past.add("failed", 10)
    past.add("failed", 3, prefix="scheduled__")
    past.add("running", 2)

    assert past.history.count_ended("failed", start, start + 4) == 4
    assert past.history.count_ended("failed", start + 4) == 6
    assert past.listed(["failed"], start + 2, start + 4) == [3, 2]


def test_a_large_count_takes_few_requests(past):
    past.add("success", 900)

    assert past.history.count_ended("success", 0) == 900
    assert sum(each.path.endswith("/dagRuns") for each in past.airflow.requests) <= 5


def test_a_wait_is_counted_from_when_the_run_was_queued_and_due(past):
    past.add("queued", date=datetime(2100, 1, 1, tzinfo=UTC), seconds=9000)
    assert past.history.longest_wait(past.clock.now) == 0

    past.add("queued", date=datetime(2020, 1, 1, tzinfo=UTC), seconds=1000)
    past.add("queued", seconds=200)
    now = past.clock.now

    assert 1150 <= past.history.longest_wait(now) <= 1200
    assert past.history.count_queued(now) == 2
    assert past.history.count_queued(now - 900, unchanged=True) == 1


def test_a_user_who_may_not_read_runs_is_told_apart(past):
    past.airflow.create_user("starter", "starter", MAY_START)

    with pytest.raises(RunsUnreadableError):
        past.history_for("starter").count_ended("failed", 0)
