"""What people do to a workflow while it works."""

import io
import json
from contextlib import suppress
from enum import StrEnum
from types import SimpleNamespace
from unittest.mock import patch

from dagbell.core.errors import DagbellError
from dagbell.core.runs import ENDED
from dagbell_cli.publishing.replay import replay
from fakes.aws import Json
from simulation.world import World
from soak.diary import Diary

_SHARE_REDRIVEN = 0.7
_SHARE_DELETED = 0.2
_RECENT_RUNS = 10


class Action(StrEnum):
    REDRIVE = "redrives"
    DELETE = "deletions of dead letters"
    REPLAY = "replays"
    CLEAR_A_RUN = "runs cleared by a person"
    CLEAR_A_TASK = "single tasks cleared by a person"
    PURGE_WAKE_UPS = "purges of the wake-ups"


def act(action: Action, world: World, diary: Diary) -> None:
    world.faults.counts[action] += 1
    letters, chance = list(world.dead_letters.messages.values()), world.chance
    match action:
        case Action.REDRIVE:
            for letter in (each for each in letters if chance.random() < _SHARE_REDRIVEN):
                world.redrive(letter)
        case Action.DELETE:
            for letter in (each for each in letters if chance.random() < _SHARE_DELETED):
                world.dead_letters.remove(letter.id)
                diary.note_deletion(letter)
        case Action.REPLAY:
            _replay(world, f"replay-{world.faults.counts[action]}")
        case Action.CLEAR_A_RUN | Action.CLEAR_A_TASK:
            _clear(world, action)
        case Action.PURGE_WAKE_UPS:
            world.wake_ups.purge()


def _clear(world: World, action: Action) -> None:
    """It picks a recent run, as that is the likeliest to be wanted by dagbell too."""
    recent = (each.run_id for each in world.executor.executions[-_RECENT_RUNS:])
    if ended := [each for each in recent if world.dag.runs[each]["state"] in ENDED]:
        run_id = world.chance.choice(ended)
        with world.executor.caused_by(action, world.scheduler.now):
            if action is Action.CLEAR_A_TASK:
                world.dag.clear_one_task(run_id)
            else:
                world.dag.set_state(run_id, "queued")


def _replay(world: World, name: str) -> None:
    """The real command. It is given twice, as its advice after any failure is to repeat it."""

    def invoke(**request: str) -> Json:
        reply = world.function.invoke(json.loads(request["Payload"]), purpose=name)
        crash = {"FunctionError": "Unhandled"}
        return crash if reply is None else {"Payload": io.StringIO(json.dumps(reply))}

    never = SimpleNamespace(TooManyRequestsException=(), ResourceNotFoundException=())
    clients = {"sqs": world.sqs, "lambda": SimpleNamespace(invoke=invoke, exceptions=never)}
    session = SimpleNamespace(client=lambda service, **_: clients.get(service))
    with (
        patch("boto3.Session", lambda **_: session),
        patch("time.sleep", world.scheduler.sleep),
    ):
        for _ in range(2):
            with suppress(DagbellError):
                names = world.names
                replay(names.workflow, replay_name=name, failed=True, name=names.name, yes=True)
