"""A pack of four events, at each step. All four messages are yet to be deleted."""

from tests.released.stages import TriggerStage

RECORD_IDS = ["ord_1", "ord_2", "ord_3", "new_4"]


def _packed(stage):
    stage.waiting = stage.send(*RECORD_IDS)
    return stage.saved()


def _creates_run(request):
    return request.method == "POST" and request.path.endswith("/dagRuns")


def pack_claimed(make_trigger):
    def fail(**_):
        raise RuntimeError("The function stops before it seals the pack.")

    stage = TriggerStage(make_trigger, pack=True)
    stage.trigger.on_aws("before-call.dynamodb.PutItem", fail)
    return _packed(stage)


def pack_unconfirmed(make_trigger):
    stage = TriggerStage(make_trigger, pack=True)
    stage.airflow.lose_reply = _creates_run
    return _packed(stage)


def pack_delivered(make_trigger):
    return _packed(TriggerStage(make_trigger, pack=True))


def pack_halved(make_trigger):
    """Airflow refused the whole, and its reply about the first half was lost."""
    stage = TriggerStage(make_trigger, pack=True)
    stage.dag.id_pattern = "^ord_"
    stage.airflow.lose_reply = lambda request: _creates_run(request) and stage.dag.runs
    return _packed(stage)


def pack_partly_refused(make_trigger):
    stage = TriggerStage(make_trigger, pack=True)
    stage.dag.id_pattern = "^ord_"
    return _packed(stage)
