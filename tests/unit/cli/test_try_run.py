"""`dagbell try --run`, against the fake Airflow. The command starts moto itself."""

import json
import os
import socket
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from fakes.airflow import running_fake_airflow
from fakes.mwaa import private_tls
from fakes.server import HANG_UP, Response, serving
from tests.support.harness import MAY_READ, MAY_START, creating_runs

DAG = "process_orders"
DATED = 'id_format = "day/{date}/{file}"\nlogical_date = "{date}"\n'
JOIN = f"""{DATED}gather.key = "{{date}}"
gather.until = ["day/{{date}}/a.csv", "day/{{date}}/b.csv"]
gather.max_wait_seconds = 604800
"""
A, B = "day/2025-12-02/a.csv", "day/2025-12-02/b.csv"
NAMED = {"event_id": "first", "record_id": "ord_1"}


class Scene:
    """Each time that the command waits, `meanwhile` happens. At first, that ends every run."""

    def __init__(self, dagbell, airflow):
        self.airflow, self.dag = airflow, airflow.dags[DAG]
        self.meanwhile = self.end_runs
        self._dagbell = dagbell
        self._seconds_waited = 0
        self.time = SimpleNamespace(
            time=lambda: time.time() + self._seconds_waited,
            monotonic=lambda: self._seconds_waited,
            sleep=self._wait,
        )
        airflow.heartbeat = (datetime.now(UTC) + timedelta(hours=1)).isoformat()

    def end_runs(self, state="success"):
        for run in self.airflow.runs(DAG):
            if run["state"] == "queued":
                self.dag.set_state(run["dag_run_id"], state)

    def write(self, messages, settings="", airflow=None):
        airflow = airflow or f'url = "{self.airflow.url}"\nsecret = "s"'
        dag_id = "" if "mode" in settings or "dag_id" in settings else f'dag_id = "{DAG}"\n'
        Path("dagbell.toml").write_text(
            f'name = "acme"\n[airflow]\n{airflow}\n[workflows.orders]\n{dag_id}{settings}'
        )
        bodies = ({"record_id": each} if isinstance(each, str) else each for each in messages)
        Path("messages.jsonl").write_text("\n".join(map(json.dumps, bodies)))

    def run(self, messages, settings="", *options, airflow=None, **more):
        self.write(messages, settings, airflow)
        arguments = ("orders", "messages.jsonl", "--run", "--timeout", "50", *options)
        return self._dagbell("try", *arguments, **more)

    def ran(self):
        return [run["conf"]["record_ids"] for run in self.airflow.runs(DAG)]

    def _wait(self, seconds):
        self._seconds_waited += seconds
        self.meanwhile()


@pytest.fixture
def scene(request, dagbell, aws_models, monkeypatch):
    monkeypatch.setattr("botocore.session.create_loader", lambda *_: aws_models)
    monkeypatch.setenv("DAGBELL_AIRFLOW_USERNAME", "admin")
    monkeypatch.setenv("DAGBELL_AIRFLOW_PASSWORD", "admin")
    with running_fake_airflow(getattr(request, "param", 3), "/air") as airflow:
        made = Scene(dagbell, airflow)
        monkeypatch.setattr("dagbell_cli.trying.running.time", made.time)
        monkeypatch.setattr("dagbell_cli.trying.in_memory.time", made.time)
        yield made


both_versions = pytest.mark.parametrize("scene", [2, 3], indirect=True)


@both_versions
def test_it_names_the_airflow_first_then_links_to_the_run_and_waits_for_its_end(scene):
    result = scene.run(["ord_1"])

    (run_id,) = scene.dag.runs
    first, started, *states = result.output.splitlines()
    assert (result.exit_code, scene.ran()) == (0, [["ord_1"]])
    assert first == f"This starts real runs of {DAG} in the Airflow at {scene.airflow.url}."
    assert started.startswith(f"Started {scene.airflow.url}/dags/{DAG}/")
    assert started.endswith(run_id)
    assert states == [f"{run_id}: queued", f"{run_id}: success"]


def test_a_failed_run_fails_the_command(scene):
    scene.meanwhile = lambda: scene.end_runs("failed")

    result = scene.run(["ord_1"])

    assert (result.exit_code, result.stdout.split()[-1]) == (1, "failed")


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_a_dead_letter_fails_the_command_and_no_body_is_shown_or_sent(scene, options):
    bodies = [{"note": "Jane Doe"}, {"record_id": "ord_1", "note": "Jane Doe"}]

    result = scene.run(bodies, "", *options)

    assert (result.exit_code, scene.ran()) == (1, [["ord_1"]])
    assert "Message 1 became a dead letter: no_id" in result.output
    assert "Jane" not in result.output
    assert not any(b"Jane" in request.body for request in scene.airflow.requests)


def test_a_crash_of_the_function_does_not_quote_the_body(scene, monkeypatch):
    def crash(body, *_, **__):
        raise ValueError(body)

    monkeypatch.setattr("dagbell.trigger.consuming.verdicts.read_body", crash)

    result = scene.run([{"record_id": "ord_1", "note": "Jane Doe"}])

    assert (result.exit_code, "Jane" in result.output) == (1, False)
    assert "The function crashed: ValueError at" in result.stderr


def test_json_is_all_that_goes_to_standard_output(scene):
    report = json.loads(scene.run([NAMED, {}], "", "--json").stdout)

    (run,) = report["runs"]
    assert run["run_id"] == report["events"][0]["runs"][0]["run_id"]
    assert (run["state"], run["new"], report["stopped"]) == ("success", True, None)
    assert [(each["message"], each["reason"]) for each in report["dead_letters"]] == [(2, "no_id")]


def test_records_of_a_lambda_event_keep_their_ids_and_attributes_even_if_they_share_an_id(scene):
    records = [
        {"eventSource": "aws:sqs", "messageId": "m1", "body": json.dumps({"order": each})}
        for each in ("ord_1", "ord_2")
    ]
    settings = 'id_path = "order"\nmatch = "envelope().attributes.type == \'paid\'"'

    result = scene.run([{"Records": records}], settings, "--json", "--attribute", "type=paid")

    foreseen = [event["runs"][0]["run_id"] for event in json.loads(result.stdout)["events"]]
    assert sorted(scene.dag.runs) == sorted(foreseen)
    assert len(foreseen) == 2


def test_what_is_ignored_or_filtered_out_is_said_and_starts_nothing(scene):
    settings = """sources = [{ bucket = "landing", prefix = "in/" }]
id_format = "s3://landing/in/{name}.csv"
if_other_format = "ignore"
"""
    objects = ("in/a.txt", "out/a.csv")
    records = [{"eventSource": "aws:sqs", "body": f"s3://landing/{each}"} for each in objects]

    result = scene.run([{"Records": records}], settings)

    assert (result.exit_code, scene.ran()) == (0, [])
    assert "Message 1 has an event that was ignored: wrong_id_format" in result.stdout
    assert "Left out 1 message that no source would send" in result.stderr


@both_versions
def test_two_files_are_joined_in_one_dated_run(scene):
    result = scene.run([A, B], JOIN)

    assert (result.exit_code, scene.ran()) == (0, [[A, B]])
    assert list(scene.dag.dated_runs) == [datetime(2025, 12, 2, tzinfo=UTC)]
    assert "clock" not in result.output


def test_each_incomplete_join_becomes_a_dead_letter_that_names_what_is_missing(scene):
    result = scene.run([A, "day/2025-12-03/b.csv"], JOIN)

    assert (result.exit_code, scene.ran()) == (1, [])
    assert f"The window with {A} became a dead letter: incomplete (missing {B})" in result.stdout
    assert "missing day/2025-12-03/a.csv" in result.stdout


@pytest.mark.parametrize(
    "settings",
    [
        JOIN + 'gather.if_incomplete = "run"',
        "gather = { quiet_seconds = 3600, max_wait_seconds = 86400 }",
    ],
)
def test_a_long_wait_of_a_window_is_skipped(scene, settings):
    result = scene.run([A], settings)

    assert (result.exit_code, scene.ran()) == (0, [[A]])
    assert "the clock skips ahead" in result.stdout


def test_one_at_a_time_waits_for_the_last_run_and_says_so(scene):
    held = []
    scene.meanwhile = lambda: (held.append(len(scene.ran())), scene.end_runs())
    settings = "max_ids_per_run = 1\ngather = { max_wait_seconds = 600, one_at_a_time = true }"

    result = scene.run(["ord_1", "ord_2", "ord_3"], settings)

    assert (result.exit_code, scene.ran()) == (0, [["ord_1"], ["ord_2"], ["ord_3"]])
    assert list(dict.fromkeys(held)) == [1, 2, 3]
    assert result.stdout.count("Waiting: key_busy") == 1


def test_a_pack_is_one_run(scene):
    ids = [f"ord_{n}" for n in range(25)]

    result = scene.run(ids, "pack = true")

    assert (result.exit_code, [sorted(each) for each in scene.ran()]) == (0, [sorted(ids)])


def test_fifo_keeps_the_order_of_the_file_under_back_pressure(scene):
    ids = [f"ord_{n}" for n in range(12)]

    result = scene.run([{}, *ids], "fifo = true\nmax_queued_runs = 4")

    assert scene.ran() == [[each] for each in ids]
    assert "Waiting: backlog_full" in result.stdout
    assert "Message 1 became a dead letter" in result.stdout


def test_a_date_is_rerun_once_its_run_has_ended(scene):
    result = scene.run([A, B], DATED + 'if_date_taken = "rerun"')

    assert (result.exit_code, scene.dag.cleared) == (0, list(scene.dag.runs))
    assert "Waiting: date_busy" in result.stdout
    assert "Started again" in result.stdout
    assert [run["state"] for run in scene.airflow.runs(DAG)] == ["success"]


@pytest.mark.parametrize(
    ("messages", "settings", "code", "runs", "words"),
    [
        ([NAMED], "", 0, 1, "Started nothing, as it exists"),
        (["ord_1"], "", 0, 2, "Started http"),
        ([NAMED], "gather.max_wait_seconds = 60", 0, 2, "Started http"),
        ([A, B], JOIN, 1, 1, "dead letter: date_taken"),
        ([A, B], JOIN + 'if_date_taken = "rerun"', 0, 1, ": queued"),
    ],
)
def test_a_second_try_meets_only_what_airflow_remembers(
    scene, messages, settings, code, runs, words
):
    assert scene.run(messages, settings).exit_code == 0

    result = scene.run(messages, settings)

    assert (result.exit_code, len(scene.ran())) == (code, runs)
    assert words in result.stdout


@both_versions
@pytest.mark.parametrize(
    ("settings", "password", "words"),
    [
        ('dag_id = "paused_orders"', "admin", "paused_orders is paused"),
        ('dag_id = "nothing"', "admin", "Airflow has no active DAG nothing"),
        ("", "wrong", "Check the"),
    ],
)
def test_nothing_is_sent_to_a_paused_or_missing_dag_or_with_a_wrong_login(
    scene, settings, password, words
):
    result = scene.run(["ord_1"], settings, env={"DAGBELL_AIRFLOW_PASSWORD": password})

    posts = [each.path for each in scene.airflow.requests if each.method == "POST"]
    assert (result.exit_code, posts) in [(1, []), (1, ["/air/auth/token"])]
    assert words in result.stderr


@pytest.mark.parametrize("rights", [MAY_READ, [*MAY_START, MAY_READ[0]]])
def test_a_user_who_may_not_start_or_read_runs_is_told_so(scene, rights):
    scene.airflow.create_user("few", "admin", rights)

    result = scene.run(["ord_1"], "", "--username", "few")

    assert (result.exit_code, "Stopped: forbidden" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("interference", "reason"),
    [(lambda _: HANG_UP, "airflow_unreachable"), (creating_runs(Response(500)), "airflow_error")],
)
def test_an_airflow_that_is_down_or_fails_stops_it(scene, interference, reason):
    scene.airflow.interfere = interference

    result = scene.run(["ord_1"], "", "--json")

    assert result.exit_code == 1
    assert json.loads(result.stdout)["stopped"].startswith(reason)


def interrupt(_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("happening", "words"),
    [
        (lambda scene: scene.airflow.set_paused(DAG, paused=True), "is paused"),
        (lambda scene: scene.dag.runs.clear(), "has been deleted"),
        (lambda scene: setattr(scene.airflow, "interfere", lambda _: HANG_UP), "unreachable"),
        (lambda scene: setattr(scene.airflow, "heartbeat", None), "no sign of life"),
        (lambda _: None, "Raise --timeout"),
        (interrupt, "Interrupted"),
    ],
)
def test_a_wait_that_cannot_end_says_why_and_still_lists_the_run(scene, happening, words):
    scene.meanwhile = lambda: happening(scene)

    result = scene.run(["ord_1"], "", "--json")

    assert (result.exit_code, words in result.stderr) == (1, True)
    assert [run["state"] for run in json.loads(result.stdout)["runs"]] == ["queued"]


def test_a_date_in_the_future_is_given_as_the_reason_for_waiting(scene):
    result = scene.run([f"day/{datetime.now(UTC).year + 1}-06-01/a.csv"], DATED)

    assert "Waiting: Airflow runs nothing for" in result.stdout


def test_an_airflow_elsewhere_is_called_only_with_consent(scene, monkeypatch):
    monkeypatch.setattr("dagbell_cli.trying.running.is_loopback", lambda _: False)

    refused = scene.run(["ord_1"])
    assert (refused.exit_code, scene.airflow.requests) == (2, [])
    assert "add --yes" in refused.stderr

    assert (scene.run(["ord_1"], "", "--yes").exit_code, scene.ran()) == (0, [["ord_1"]])


def test_a_workflow_on_mwaa_needs_the_url_of_another_airflow(scene):
    mwaa = 'auth = "mwaa"\nenvironment = "prod"'

    refused = scene.run(["ord_1"], airflow=mwaa)
    result = scene.run(["ord_1"], "", "--url", scene.airflow.url, airflow=mwaa)

    assert (refused.exit_code, "MWAA's login needs AWS" in refused.stderr) == (2, True)
    assert (result.exit_code, scene.ran()) == (0, [["ord_1"]])


def test_a_private_authority_is_trusted_if_the_file_or_the_option_names_it(scene):
    with serving(scene.airflow.answer, private_tls(Path("ca.pem"))) as url:
        named = f'url = "{url}/air"\nsecret = "s"\nca_bundle = "ca.pem"'
        by_file = scene.run(["ord_1"], airflow=named)
        by_option = scene.run(["ord_2"], "", "--url", f"{url}/air", "--ca-bundle", "ca.pem")
        by_neither = scene.run(["ord_3"], "", "--url", f"{url}/air")

    assert (by_file.exit_code, by_option.exit_code, scene.ran()) == (0, 0, [["ord_1"], ["ord_2"]])
    assert "give --ca-bundle" in by_neither.stderr


def test_a_token_serves_as_the_login(scene):
    scene.airflow.tokens["t0ken"] = scene.airflow.users["admin"]
    env = {"DAGBELL_AIRFLOW_USERNAME": None, "DAGBELL_AIRFLOW_TOKEN": "t0ken"}

    assert (scene.run(["ord_1"], env=env).exit_code, scene.ran()) == (0, [["ord_1"]])


@pytest.mark.parametrize("mode", ["sensor", "arrivals"])
def test_a_mode_without_runs_is_refused(scene, mode):
    readers = 'readers = ["arn:aws:iam::123456789012:role/Worker"]'

    result = scene.run(["ord_1"], f'mode = "{mode}"\n{readers}')

    assert (result.exit_code, "starts no runs" in result.stderr) == (2, True)


def test_a_workflow_with_deadlines_and_an_existing_queue_runs(scene):
    settings = f"""{DATED}queue_arn = "arn:aws:sqs:eu-west-1:111122223333:theirs"
expect = {{ ids = ["day/{{due:%Y-%m-%d}}/a.csv"], by = "0 6 * * *" }}
"""

    result = scene.run([A], settings)

    assert (result.exit_code, scene.ran()) == (0, [[A]]), result.output


def test_the_missing_extra_is_named(scene, monkeypatch):
    monkeypatch.setitem(sys.modules, "moto", None)

    result = scene.run(["ord_1"])

    assert (result.exit_code, "dagbell[try]" in result.stderr) == (2, True)


def test_it_connects_to_nothing_but_airflow_whatever_the_aws_settings_say(scene, monkeypatch):
    ports, connect = set(), socket.socket.connect

    def noting(sock, address):
        ports.add(address[1])
        assert address[0] == "127.0.0.1"
        return connect(sock, address)

    monkeypatch.setattr(socket.socket, "connect", noting)
    with serving(lambda _: Response(500)) as aws:
        Path("aws.ini").write_text(f"[default]\nendpoint_url = {aws}\n")
        env = {
            "AWS_ENDPOINT_URL": aws,
            "AWS_ENDPOINT_URL_SQS": aws,
            "AWS_CONFIG_FILE": "aws.ini",
            "AWS_PROFILE": "missing",
            "POWERTOOLS_LOG_LEVEL": "CRITICAL",
        }
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        result = scene.run([A, B], JOIN)

    assert (result.exit_code, "success" in result.stdout) == (0, True)
    assert [f":{port}/" in scene.airflow.url for port in ports] == [True]
    assert env.items() <= os.environ.items()
