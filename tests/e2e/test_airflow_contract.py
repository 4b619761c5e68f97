"""The Airflow client against four real Airflows and both fakes, so that the fakes cannot drift."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import boto3
import pytest

import rig
from dagbell.airflow.auth import SignIn, client_session, token_session
from dagbell.airflow.client import Airflow
from dagbell.airflow.history import Cursor, History
from dagbell.airflow.mwaa import mwaa_session
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.reasons import Reject, RejectError
from dagbell.core.runs import Event, runs_for
from dagbell.trigger.answering.doctor import examine
from dagbell_cli.airflow import xcoms
from dagbell_cli.airflow.api import Api, RefusedError, UnavailableError
from fakes.airflow import FakeAirflow, running_fake_airflow
from fakes.mwaa import ENVIRONMENT, boto_variables, running_fake_mwaa
from rig.tools import NEWEST_AIRFLOW
from tests.support.airflow_client import client, transport

DAG = "contract_orders"
LEAST = [("can_edit", f"DAG:{DAG}"), ("can_create", f"DAG Run:{DAG}")]

AIRFLOW_2 = pytest.param("airflow2", marks=pytest.mark.slow)
REAL_3 = [
    "airflow3",
    pytest.param("oldest_airflow3", marks=pytest.mark.slow),
    pytest.param("newest_airflow", marks=pytest.mark.slow),
]


def accepting_runs(environment):
    settings = {"dag_processor.min_file_process_interval": "3600"}
    return rig.running_airflow(environment, path_prefix="/air", scheduler=False, settings=settings)


@pytest.fixture(scope="module")
def oldest_airflow3():
    with accepting_runs("mwaa-3.0.6") as airflow:
        yield airflow


@pytest.fixture(scope="module")
def newest_airflow():
    with accepting_runs(NEWEST_AIRFLOW) as airflow:
        yield airflow


@pytest.fixture(params=[*REAL_3, AIRFLOW_2, "fake3", "fake2"])
def server(request):
    if request.param.startswith("fake"):
        with running_fake_airflow(int(request.param[-1]), "/air") as fake:
            yield fake
    else:
        yield request.getfixturevalue(request.param)


def client_holding(server, permissions, dag_id=DAG):
    login = {"username": f"user-{uuid.uuid4().hex[:8]}", "password": "pässword: 1"}
    server.create_user(*login.values(), permissions)
    return client(server, dag_id, **login)


def new_run(*record_ids):
    event = Event(str(uuid.uuid4()), record_ids or ("ord_1",))
    return runs_for(event, name="acme", workflow="orders", max_ids_per_run=1000)[0]


def confs(server, run, dag_id=DAG):
    return [each["conf"] for each in server.runs(dag_id) if each["dag_run_id"] == run.id]


def deferral(call, *arguments):
    with pytest.raises(DeferError) as raised:
        call(*arguments)
    return raised.value.reason


def test_a_run_is_created_once_with_exactly_its_ids(server):
    airflow, run = client(server), new_run("ord_2", "007", "s3://bucket/é 1.csv")

    assert airflow.has_run(run.id) is False
    assert [airflow.create_run(run), airflow.create_run(run)] == [True, False]
    assert airflow.has_run(run.id) is True
    assert airflow.record_ids_of(run.id) == list(run.record_ids)
    assert confs(server, run) == [{"record_ids": ["ord_2", "007", "s3://bucket/é 1.csv"]}]


def test_the_least_permissions_still_tell_a_repeat(server):
    airflow, run = client_holding(server, LEAST), new_run()

    assert [airflow.create_run(run), airflow.create_run(run)] == [True, False]
    assert airflow.has_run(run.id) is None
    assert airflow.dag() is None
    assert airflow.queued_runs() is None


def test_a_user_of_one_dag_cannot_start_another(server):
    airflow = client_holding(server, LEAST, "process_orders")

    assert deferral(airflow.create_run, new_run()) == Defer.FORBIDDEN


def test_a_wrong_password_defers(server):
    expected = Defer.CREDENTIALS_REFUSED if server.version == 3 else Defer.FORBIDDEN

    assert deferral(client(server, password="wrong").create_run, new_run()) == expected


def test_a_wrong_token_defers(server):
    http = transport()
    sign_in = SignIn(
        lambda: {"token": "wrong"}, partial(token_session, http, server.url), time.time
    )

    expected = Defer.CREDENTIALS_REFUSED if server.version == 3 else Defer.FORBIDDEN

    assert deferral(Airflow(http, sign_in, DAG).create_run, new_run()) == expected


def test_client_credentials_without_keycloak_defer(server):
    login = {"client_id": "airflow", "client_secret": "secret"}

    assert deferral(client_session, transport(), server.url, login) == Defer.NO_CLIENT_LOGIN


@pytest.mark.parametrize("server", [*REAL_3, "fake3"], indirect=True)
def test_a_token_is_sent_without_a_login(server):
    http, run = transport(), new_run()
    login = {"username": server.username, "password": server.password}
    token = http.request("POST", f"{server.url}/auth/token", body=login).fields["access_token"]
    sign_in = SignIn(lambda: {"token": token}, partial(token_session, http, server.url), time.time)

    assert Airflow(http, sign_in, DAG).create_run(run) is True


def test_an_unknown_dag_defers(server):
    airflow = client(server, "no_such_dag")

    assert deferral(airflow.create_run, new_run()) == Defer.DAG_NOT_FOUND
    assert deferral(airflow.dag) == Defer.DAG_NOT_FOUND


def test_a_wrong_path_prefix_is_never_a_success(server):
    airflow = client(server, url=server.url.removesuffix("/air") + "/wrong")

    assert deferral(airflow.create_run, new_run()) == Defer.NOT_AIRFLOW


def test_ids_that_the_params_schema_refuses_are_rejected(server):
    with pytest.raises(RejectError) as raised:
        client(server, "strict_orders").create_run(new_run("ord_1", "inv_1"))

    assert raised.value.reason == Reject.PARAMS_REFUSED


def test_a_paused_dag_accepts_runs_and_stays_paused(server):
    airflow = client(server, "paused_orders")

    queued = airflow.queued_runs()

    assert airflow.create_run(new_run()) is True
    assert airflow.queued_runs().count == queued.count + 1
    assert airflow.queued_runs().oldest_id == server.runs("paused_orders")[0]["dag_run_id"]
    assert airflow.dag()["is_paused"] is True
    assert client(server).dag()["is_paused"] is False


def test_mwaas_login_leads_to_a_run(server, tmp_path, monkeypatch):
    """The login is a stand-in. The Airflow behind it is the one under test."""
    with running_fake_mwaa(server, tmp_path / "ca.pem") as mwaa:
        for name, value in boto_variables(mwaa).items():
            monkeypatch.setenv(name, value)
        http, api, run = transport(tmp_path / "ca.pem"), boto3.Session().client("mwaa"), new_run()
        airflow = Airflow(
            http, SignIn(dict, lambda _: mwaa_session(http, api, ENVIRONMENT), time.time), DAG
        )

        assert [airflow.create_run(run), airflow.create_run(run)] == [True, False]
        assert len(confs(server, run)) == 1


READS = [("can_read", f"DAG:{DAG}"), ("can_read", f"DAG Run:{DAG}")]


@pytest.mark.parametrize(
    ("connect", "expected"),
    [
        (lambda server: client_holding(server, LEAST + READS), []),
        (lambda server: client_holding(server, LEAST), [("permissions", "warning")]),
        (lambda server: client_holding(server, READS), [("permissions", "failed")]),
        (lambda server: client(server, password="wrong"), [("login", "failed")]),
        (
            lambda server: client(server, url=server.url.removesuffix("/air") + "/wrong"),
            [("airflow", "failed")],
        ),
        (lambda server: client(server, "no_such_dag"), [("dag", "failed")]),
        (lambda server: client(server, "paused_orders"), [("unpaused", "failed")]),
    ],
    ids=["healthy", "cannot read", "cannot start", "password", "prefix", "unknown DAG", "paused"],
)
def test_the_doctor_names_each_fault_and_starts_no_run(server, connect, expected):
    runs_before = len(server.runs(DAG))

    checks = list(examine(connect(server), time.time()))

    # Other tests leave runs queued, which the check of the scheduler would rightly report.
    faults = [(c.name, c.result) for c in checks if c.result != "ok" and c.name != "scheduler"]
    assert faults == expected
    assert len(server.runs(DAG)) == runs_before


def test_runs_are_paged_counted_and_timed(server):
    airflow, start = client(server, "paused_orders"), time.time()
    history, runs = History(airflow), [new_run(f"ord_{number}") for number in range(7)]
    for run in runs:
        airflow.create_run(run)
    for run in runs[:5]:
        if isinstance(server, FakeAirflow):
            server.dags["paused_orders"].set_state(run.id, "failed")
        else:
            server.api("PATCH", f"/dags/paused_orders/dagRuns/{run.id}", {"state": "failed"})

    def listed(state):
        pages = history.pages([state], start, cursor=Cursor(size=2))
        return [run.record_ids[0] for page in pages for run in page.runs]

    assert listed("failed") == ["ord_4", "ord_3", "ord_2", "ord_1", "ord_0"]
    assert (listed("queued"), listed("running")) == (["ord_6", "ord_5"], [])
    assert [history.count_ended(state, start) for state in ("failed", "success")] == [5, 0]
    assert [run.id for run in history.latest_ended(2)] == [runs[4].id, runs[3].id]
    now, earlier = time.time(), history.count_queued(start, unchanged=True)
    assert history.count_queued(now, unchanged=True) == earlier + 2
    assert history.longest_wait(now + 1000) >= 960


def until_settled(airflow, run):
    """Airflow 2 can answer a race with 409 or 500. The queue would then deliver again."""
    for _ in range(5):
        try:
            return airflow.create_run(run)
        except DeferError as error:
            assert error.reason in {Defer.CONFLICT, Defer.SERVER_ERROR}  # noqa: PT017
    pytest.fail("The run never settled.")


def test_four_functions_racing_on_one_run_create_it_once(server):
    run = new_run()
    with ThreadPoolExecutor(4) as pool:
        created = list(pool.map(lambda _: until_settled(client(server), run), range(4)))

    assert sorted(created) == [False, False, False, True]
    assert len(confs(server, run)) == 1


def test_fifty_events_at_once_are_fifty_runs(server):
    runs = [new_run() for _ in range(50)]

    def create(some):
        airflow = client(server)
        return [until_settled(airflow, run) for run in some]

    with ThreadPoolExecutor(4) as pool:
        created = [
            each for some in pool.map(create, [runs[i::4] for i in range(4)]) for each in some
        ]

    assert created == [True] * 50
    assert {run.id for run in runs} <= {each["dag_run_id"] for each in server.runs(DAG)}


def as_person(server, monkeypatch, username="admin", password="admin"):
    monkeypatch.setenv("DAGBELL_AIRFLOW_PASSWORD", password)
    return Api(server.url, username, None)


def test_a_user_of_one_dag_is_told_from_a_user_of_all(server, monkeypatch):
    username = f"user-{uuid.uuid4().hex[:8]}"
    server.create_user(username, "password", READS)

    as_person(server, monkeypatch).require_every_dag()
    with pytest.raises(RefusedError, match="every DAG"):
        as_person(server, monkeypatch, username, "password").require_every_dag()


@pytest.mark.parametrize("server", [*REAL_3, AIRFLOW_2], indirect=True)
def test_an_xcom_entry_that_has_gone_is_told_from_one_out_of_reach(server, monkeypatch):
    api = as_person(server, monkeypatch)
    entry = {"dag_id": DAG, "run_id": "gone", "task_id": "task", "key": "a/b", "map_index": -1}

    assert xcoms.value_of(api, entry) is None
    with pytest.raises(UnavailableError, match="slash"):
        xcoms.value_of(api, entry | {"run_id": "manual/1"})


@pytest.mark.parametrize("real", [*REAL_3, AIRFLOW_2])
def test_the_question_about_a_runs_tasks_is_answered_or_needs_a_permission(real, request):
    """test_ordinary_dags.py asks it about a run that has executed."""
    server, run, time = request.getfixturevalue(real), new_run(), "2999-01-01T00:00:00+00:00"
    client(server).create_run(run)

    assert client(server).has_tasks_that_ended_by(run.id, time) is False
    assert client_holding(server, LEAST).has_tasks_that_ended_by(run.id, time) is None
