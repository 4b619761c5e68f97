"""The checks of `dagbell doctor` on what becomes of runs once they exist."""

from collections.abc import Iterator

from dagbell.airflow.client import Airflow
from dagbell.airflow.history import History
from dagbell.contract.answers import Check
from dagbell.contract.settings import TriggerSettings

_SECONDS_OF_SILENCE = 120  # A scheduler's heart beats every five seconds.
_SECONDS_OF_WAITING = 900
_RUNS_TO_JUDGE_BY = 5
_DAY = 86_400


def examine_runs(
    airflow: Airflow, workflow: str, now: float, *, is_paused: bool
) -> Iterator[Check]:
    history = History(airflow)
    if not is_paused:  # Otherwise the pause explains why runs wait.
        yield _scheduler(airflow, history, now)
    yield _endings(history, workflow, now)


def examine_hung_runs(airflow: Airflow, settings: TriggerSettings, now: float) -> Iterator[Check]:
    minutes = settings.alarm_on_run_minutes
    if minutes and (hung := History(airflow).count_running(now - minutes * 60)):
        yield Check(
            "hung runs",
            "failed",
            f"{hung:,} of its runs started over {minutes:,} minutes ago, and have not ended.",
            f"End them in Airflow, among the running runs of {settings.dag_id}. "
            "If that is normal, raise alarm_on_run_minutes.",
        )


def _scheduler(airflow: Airflow, history: History, now: float) -> Check:
    heartbeat = airflow.scheduler_heartbeat()
    if heartbeat and now - heartbeat >= _SECONDS_OF_SILENCE:
        finding = f"The scheduler has been silent for {(now - heartbeat) // 60:.0f} minutes."
        return Check("scheduler", "failed", finding, "Read its log, and restart it.")
    since, minutes = now - _SECONDS_OF_WAITING, _SECONDS_OF_WAITING // 60
    if not (waiting := history.count_queued(since, unchanged=True)):
        return Check("scheduler", "ok", f"No run has been queued for {minutes} minutes.")
    finding = f"{waiting:,} of its runs {'has' if waiting == 1 else 'have'} been queued for over "
    finding += f"{minutes} minutes"
    if history.count_started(since, now):
        fix = "Raise the DAG's max_active_runs, add workers, or set pack = true."
        return Check("scheduler", "warning", f"{finding}, though others start.", fix)
    fix = "Check that the scheduler works, and that no hung run uses up max_active_runs."
    return Check("scheduler", "failed", f"{finding}, and none has started in that time.", fix)


def _endings(history: History, workflow: str, now: float) -> Check:
    latest = history.latest_ended(_RUNS_TO_JUDGE_BY)
    if not latest:
        return Check("runs", "ok", "None of dagbell's runs has ended lately.")
    if succeeded := sum(run.state == "success" for run in latest):
        return Check("runs", "ok", f"Of the last {len(latest)} to end, {succeeded} succeeded.")
    is_recent = now - (latest[0].time or now) < _DAY
    return Check(
        "runs",
        "failed" if is_recent else "warning",
        "The last run failed." if len(latest) == 1 else f"The last {len(latest)} runs all failed.",
        f"Read the task logs of {latest[0].id}, fix the DAG, and run "
        f"`dagbell replay {workflow} --failed --as NAME`.",
    )
