"""`dagbell runs`, through the real function to a fake Airflow."""

import pytest

from dagbell_cli.common.times import written
from fakes.server import Response
from tests.support.harness import MAY_START
from tests.support.on_call import failing


def add_runs(on_call, count, ids_each=1, padding=""):
    for run in range(count):
        record_ids = [f"ord_{run}_{each}{padding}" for each in range(ids_each)]
        on_call.dag.add_run(f"dagbell__{run}", {"record_ids": record_ids})
    on_call.execute()


@pytest.mark.parametrize("version", [3, 2])
def test_runs_are_chosen_by_state_and_time_and_show_only_their_ids(make_on_call, version):
    on_call = make_on_call(version)
    on_call.dag.add_run("manual__1", {"record_ids": ["ann@example.com"]})
    on_call.receive("ord_1", "ord_2", "ord_3")
    on_call.execute(failing=["ord_2", "ann@example.com"])
    on_call.clock.sleep(60)
    middle = written(on_call.clock.now)
    on_call.receive("ord_4")
    on_call.execute(failing=["ord_4"])
    on_call.receive("ord_5")
    for run in on_call.dag.runs.values():
        run["conf"]["note"] = "ann@example.com"

    def ids(*options):
        return on_call("runs", "orders", "--ids", *options).stdout.split()

    assert ids() == ["ord_5", "ord_4", "ord_3", "ord_2", "ord_1"]
    assert ids("--state", "failed") == ["ord_4", "ord_2"]
    assert ids("--since", middle) == ["ord_5", "ord_4"]
    assert ids("--until", middle, "--state", "failed", "--state", "queued") == ["ord_2"]
    assert "5 runs: 1 queued, 2 failed, 2 success." in on_call("runs", "orders").stderr
    assert "example.com" not in on_call("runs", "orders", "--json").output


@pytest.mark.parametrize("padding", ["x" * 240, "é" * 55], ids=["long", "longer when escaped"])
def test_more_ids_than_fit_a_reply_of_airflow_or_of_lambda_are_all_listed(on_call, padding):
    add_runs(on_call, 30, 1000, padding)

    listed = on_call("runs", "orders", "--ids").stdout.split()

    assert len(listed) == len(set(listed)) == 30_000
    assert len(on_call.trigger.calls("POST", "/auth/token")) == 1


def test_a_run_that_ends_during_the_listing_is_listed_once(on_call):
    on_call.receive("ord_1")
    on_call.before_call = lambda *_: len(on_call.questions) == 1 and on_call.execute()

    assert on_call("runs", "orders", "--ids").stdout == "ord_1\n"


@pytest.mark.parametrize(("failures", "code"), [(2, 0), (99, 1)])
def test_a_listing_outlasts_a_bad_moment_and_says_if_it_broke_off(on_call, failures, code):
    add_runs(on_call, 150)
    left = iter(range(failures))

    def interfere(request):
        on_call.clock.sleep(4)  # Each answer then holds one page.
        is_later_page = "end_date_lte" in request.target
        return Response(503) if is_later_page and next(left, None) is not None else None

    on_call.airflow.interfere = interfere
    result = on_call("runs", "orders", "--ids")

    assert (result.exit_code, len(result.stdout.split())) == (code, 99 if code else 150)
    assert ("The list is incomplete" in result.stderr) == bool(code)


@pytest.mark.parametrize("version", [3, 2])
def test_a_wrong_password_names_the_secret(make_on_call, version):
    on_call = make_on_call(version)
    on_call.trigger.set_secret(username="admin", password="wrong")

    for command in ("runs", "doctor"):
        result = on_call(command, "orders")
        assert (result.exit_code, "acme/airflow" in result.output) == (1, True)


def test_a_user_who_may_not_read_runs_is_told_what_to_grant(on_call):
    on_call.airflow.create_user("admin", "admin", MAY_START)

    assert "can_read on DAG:process_orders" in on_call("runs", "orders").stderr


@pytest.mark.parametrize("command", ["runs", "doctor"])
def test_throttling_is_explained(on_call, command):
    on_call.before_call = failing("Invoke", "TooManyRequestsException")

    result = on_call(command, "orders")

    assert (result.exit_code, "reserved concurrency" in result.output) == (1, True)


def test_a_function_from_before_these_commands_is_not_crashed(on_call):
    def as_released(event):
        return {"batchItemFailures": event["Records"]}

    on_call.trigger.call = as_released

    assert "is older than this command. Run `cdk deploy`" in on_call("runs", "orders").stderr


@pytest.mark.parametrize("mode", ["sensor", "arrivals"])
@pytest.mark.parametrize(
    "command", [["runs"], ["replay", "--failed", "--as", "a"], ["reconcile", "--file", "-"]]
)
def test_a_workflow_that_starts_no_runs_is_refused(make_on_call, mode, command):
    result = make_on_call(tags={"dagbell:mode": mode})(*command, "orders")

    assert (result.exit_code, "dagbell starts no runs for it" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "options",
    [["--since", "soon"], ["--since", "1h", "--until", "2h"], ["--since", "2999-01-01"]],
)
def test_a_bad_period_is_refused(dagbell, options):
    result = dagbell("runs", "orders", *options)

    assert (result.exit_code, result.stderr.startswith("--since must be")) == (2, True)
