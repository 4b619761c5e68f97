"""`dagbell replay` and `reconcile`, through the real function to a fake Airflow."""

from collections import Counter

import pytest

from dagbell.reading.shaping import Shaping
from fakes.server import HANG_UP
from tests.support.on_call import failing

ORDERS = [f"ord_{number}" for number in range(20)]
DAYS = ["2026-01-01", "2026-01-02", "2026-01-03"]
REPLAY = ("replay", "orders", "--failed", "--as", "fix", "--yes")


def repeats(on_call):
    return {key: count for key, count in Counter(on_call.trigger.ran()).items() if count > 1}


@pytest.fixture(params=[False, True], ids=["unpacked", "packed"])
def broken(request, make_on_call):
    """Twelve of twenty records are in failed runs."""
    on_call = make_on_call(pack=request.param, max_ids_per_run=4)
    for start in range(0, 20, 4):
        on_call.receive(*ORDERS[start : start + 4])
    on_call.execute(failing=ORDERS[:12])
    return on_call


def test_failed_records_run_once_more_however_often_the_command_is_repeated(broken):
    sends = iter([True])

    def interrupt_the_second_send(_, operation, __):
        if operation == "SendMessageBatch" and not next(sends, False):
            raise KeyboardInterrupt

    broken.before_call = interrupt_the_second_send
    assert "Run the same command again" in broken(*REPLAY).stderr
    broken.before_call = lambda *_: None
    for _ in range(3):
        assert broken(*REPLAY).exit_code == 0
        broken.deliver()
        broken.execute(failing=ORDERS)

    assert repeats(broken) == dict.fromkeys(ORDERS[:12], 2)


def test_a_new_name_runs_what_failed_again_and_not_what_has_since_succeeded(broken):
    broken(*REPLAY)
    broken.deliver()
    broken.execute(failing=["ord_0"])
    still_failed = next(run for run in broken.trigger.runs()[::-1] if "ord_0" in run)

    broken("replay", "orders", "--failed", "--as", "second-fix", "--yes")
    broken.deliver()

    assert {key for key, count in repeats(broken).items() if count == 3} == set(still_failed)


def test_a_period_is_replayed_once_though_it_comes_to_hold_the_replays_own_runs(broken):
    for _ in range(2):
        broken("replay", "orders", "--since", "2h", "--as", "again", "--yes")
        broken.deliver()
        broken.execute()

    assert repeats(broken) == dict.fromkeys(ORDERS, 2)


def test_only_the_ids_that_no_later_run_has_are_replayed(on_call):
    on_call.receive("ord_0")
    on_call.execute()
    on_call.receive({"record_ids": ORDERS[:4]})
    on_call.execute(failing=ORDERS)
    on_call.receive("ord_1")
    on_call.execute()
    on_call.receive("ord_2")

    assert on_call.json(*REPLAY) == {"runs": 1, "record_ids": 2, "left_out": 2, "events": 1}
    on_call.deliver()
    assert on_call.trigger.runs()[-1] == ["ord_0", "ord_3"]


def test_the_event_id_of_a_replay_never_changes(on_call):
    """Otherwise a replay that is repeated after an upgrade would run twice."""
    on_call.receive("ord_1")
    on_call.execute(failing=["ord_1"])
    on_call(*REPLAY)
    on_call.deliver()

    assert on_call.trigger.logs("started")[-1]["event_id"] == "replay-fix/5c146504d3510189"


@pytest.mark.parametrize(
    ("options", "code", "sentence"),
    [
        (["--failed", "--as", "fix", "--dry-run"], 0, "with 12 record IDs"),
        (["--failed", "--as", "fix"], 2, "add --yes"),
        (["--as", "fix", "--yes"], 2, "--failed or --since"),
        (["--failed", "--as", "a b", "--yes"], 2, "--as must be"),
    ],
)
def test_nothing_is_replayed_when_trying_or_refusing(broken, options, code, sentence):
    result = broken("replay", "orders", *options)
    broken.deliver()

    assert (result.exit_code, sentence in result.output, repeats(broken)) == (code, True, {})


class TestDated:
    @pytest.fixture(params=[3, 2])
    def dated(self, request, make_on_call):
        on_call = make_on_call(request.param, shaping=Shaping(logical_date="{id}"))
        on_call.receive(*DAYS)
        on_call.execute(failing=DAYS[:2])
        return on_call

    def test_each_failed_date_is_rerun_once_for_each_name(self, dated):
        failed = list(dated.dag.runs)[:2]
        for _ in range(2):
            assert dated(*REPLAY).exit_code == 0
            dated.execute(failing=DAYS)
        assert dated.dag.cleared == failed

        dated("replay", "orders", "--failed", "--as", "second-fix", "--yes")
        assert dated.dag.cleared == failed * 2

    @pytest.mark.parametrize("is_reply_lost", [False, True])
    def test_a_clearing_that_got_no_answer_happens_once(self, dated, is_reply_lost):
        if is_reply_lost:
            dated.airflow.lose_reply = lambda each: each.path.endswith("/clear")
        else:
            dated.airflow.interfere = lambda each: HANG_UP if "/clear" in each.path else None
        assert "Run the same command again" in dated(*REPLAY).stderr
        dated.airflow.lose_reply = dated.airflow.interfere = lambda _: None
        dated.execute(failing=DAYS)

        assert ("again in 15 minutes" in dated(*REPLAY).stderr) is not is_reply_lost
        dated.clock.sleep(900)
        assert dated(*REPLAY).exit_code == 0

        assert sorted(dated.dag.cleared) == sorted(list(dated.dag.runs)[:2])

    def test_a_clearing_that_arrives_late_is_not_joined_by_a_second(self, dated):
        dated.airflow.interfere = lambda each: HANG_UP if "/clear" in each.path else None
        dated(*REPLAY)
        (late,) = dated.trigger.calls("POST", "/clear")
        dated.airflow.interfere = lambda _: None

        dated(*REPLAY)
        dated.airflow.answer(late)

        assert sorted(dated.dag.cleared) == sorted(list(dated.dag.runs)[:2])

    def test_nothing_is_cleared_that_could_not_be_noted(self, dated):
        dated.before_call = failing("PutItem", "InternalServerError")

        assert (dated(*REPLAY).exit_code, dated.dag.cleared) == (1, [])

    def test_nothing_is_cleared_during_a_pause(self, dated):
        dated("pause", "orders", "--yes")

        assert ("is paused" in dated(*REPLAY).stderr, dated.dag.cleared) == (True, [])


def test_reconcile_goes_by_the_last_run_of_each_id(on_call):
    on_call.receive("ord_1", "ord_2", "ord_3")
    on_call.execute(failing=["ord_1", "ord_3"])
    on_call.receive("ord_1", "ord_2")
    on_call.execute(failing=["ord_2"])
    on_call.receive("ord_3")
    file = "\ufefforder_id,total\r\n" + "".join(f"ord_{n},9\r\n" for n in (1, 2, 3, 4, 4))
    command = ("reconcile", "orders", "--file", "-", "--column", "order_id")

    result = on_call(*command, input=file)

    assert [line.split("\t")[:2] for line in result.stdout.splitlines()] == [
        ["ord_1", "succeeded"],
        ["ord_2", "failed"],
        ["ord_3", "under_way"],
        ["ord_4", "never_ran"],
    ]
    assert result.stderr == "4 IDs: 1 succeeded, 1 failed, 1 under way, 1 never ran.\n"
    assert on_call(*command, "--missing", input=file).stdout == "ord_2\nord_4\n"


def test_reconcile_warns_that_a_missing_id_may_be_on_its_way(on_call):
    on_call("publish", "orders", "ord_1")

    result = on_call("reconcile", "orders", "--file", "-", "--missing", input="ord_1\n")

    assert "The queue holds 1 message" in result.stderr


def test_reconcile_calls_nothing_missing_if_it_could_not_read_every_run(on_call):
    on_call.airflow.interfere = lambda each: HANG_UP if "end_date" in each.target else None

    result = on_call("reconcile", "orders", "--file", "-", "--missing", input="ord_1\n")

    assert (result.exit_code, result.stdout) == (1, "")
