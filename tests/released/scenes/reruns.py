"""An event for a date that has its run, at each step of `if_date_taken = "rerun"`."""

from datetime import UTC, datetime

from fakes.server import HANG_UP, Response
from tests.released.stages import TriggerStage


def _stage(make_trigger):
    shaping = {"id_format": "dt={day}", "logical_date": "{day}", "if_date_taken": "rerun"}
    stage = TriggerStage(make_trigger, shaping=shaping, ledger_table="ledger")
    stage.dag.add_run("scheduled", {"record_ids": []}, datetime(2026, 6, 1, tzinfo=UTC))
    stage.dag.set_state("scheduled", "success")
    return stage


def _rerun(stage):
    stage.waiting = stage.send("dt=2026-06-01")
    return stage.saved()


def _clears(request):
    return request.path.endswith("/clear")


def rerun_noted(make_trigger):
    def fail(params, **_):
        if "claim#clearing#" in str(params):
            raise RuntimeError("The function stops before it takes the right to clear.")

    stage = _stage(make_trigger)
    stage.trigger.on_aws("provide-client-params.dynamodb", fail)
    return _rerun(stage)


def rerun_clearing(make_trigger):
    """The request to clear has not arrived, and still could."""
    stage = _stage(make_trigger)
    stage.airflow.interfere = lambda request: HANG_UP if _clears(request) else None
    return _rerun(stage)


def rerun_given_up(make_trigger):
    stage = _stage(make_trigger)
    forbidden = Response(403, {"detail": "Forbidden"})
    stage.airflow.interfere = lambda request: forbidden if _clears(request) else None
    return _rerun(stage)


def rerun_unconfirmed(make_trigger):
    stage = _stage(make_trigger)
    stage.airflow.lose_reply = _clears
    return _rerun(stage)


def rerun_done(make_trigger):
    return _rerun(_stage(make_trigger))
