"""Troubles that last for a while, as opposed to the faults that strike single calls."""

import math
import zlib
from dataclasses import dataclass
from enum import StrEnum

from dagbell.contract.names import PAUSED_TAG
from fakes.server import Request, Response
from simulation.world import World
from soak.traffic import FAILING

_LONG_RUN_SECONDS = 4 * 3600
_LONG_LAG_SECONDS = 1200
_ONE_ITEM_IN = 10


class Trouble(StrEnum):
    OUTAGE = "Airflow answering 503"
    REFUSING = "Airflow refusing connections"
    READ_ONLY = "Airflow failing every change"
    REPLIES_LOST = "Airflow losing its reply to every change"
    SLOW_AIRFLOW = "a slow Airflow"
    FAILING_IDS = "Airflow answering 500 for some IDs"
    DAG_PAUSED = "a paused DAG"
    LONG_RUNS = "runs that take hours"
    SLOW_DYNAMODB = "a slow DynamoDB"
    DYNAMODB_DOWN = "DynamoDB being down"
    WRITES_THROTTLED = "every write being throttled"
    ITEMS_THROTTLED = "some items being throttled"
    LAGGING_INDEX = "a lagging index"
    LETTERS_REFUSED = "the dead-letter queue refusing letters"
    PAUSE = "a pause"
    PAUSE_AND_DEPLOYMENT = "a pause, with polling enabled again by a deployment"


PAUSES = {Trouble.PAUSE, Trouble.PAUSE_AND_DEPLOYMENT}


@dataclass(frozen=True, slots=True)
class Spell:
    trouble: Trouble
    at: float = 0  # Seconds after the start.
    seconds: float = math.inf  # Without an end, it lasts until the soak has looked for stuck work.
    seconds_a_call: float = 0  # If the trouble is slowness.


class Weather:
    """Keeps a world as troubled as the spells that are under way say."""

    def __init__(self, world: World, seconds_to_run: float) -> None:
        self.seconds_to_run = seconds_to_run
        self._world = world
        self._spells: list[Spell] = []
        self._usual = world.pool.seconds_a_call, world.dynamodb.seconds_a_call
        self._usual_lag = world.windows.index_lag_seconds
        world.airflow.interfere = self._interfere
        world.airflow.lose_reply = lambda r: Trouble.REPLIES_LOST in self and _is_change(r)
        world.executor.seconds_to_run = lambda _: (
            _LONG_RUN_SECONDS if Trouble.LONG_RUNS in self else self.seconds_to_run
        )
        world.dynamodb.throttles_read = self._is_throttled
        world.dynamodb.throttles_write = lambda key: (
            Trouble.WRITES_THROTTLED in self or self._is_throttled(key)
        )
        world.sqs.fails_entry = lambda queue: (
            Trouble.LETTERS_REFUSED in self and queue is world.dead_letters
        )

    def __contains__(self, trouble: Trouble) -> bool:
        return any(each.trouble is trouble for each in self._spells)

    @property
    def troubles(self) -> set[Trouble]:
        return {each.trouble for each in self._spells}

    def begin(self, spell: Spell) -> None:
        self._spells.append(spell)
        self._world.faults.counts[f"spells of {spell.trouble}"] += 1
        self._apply()
        if spell.seconds < math.inf:
            self._world.scheduler.call_later(spell.seconds, lambda: self._end(spell))

    def clear_up(self) -> None:
        self._spells.clear()
        self._apply()

    def _end(self, spell: Spell) -> None:
        self._spells = [each for each in self._spells if each is not spell]
        self._apply()

    def _apply(self) -> None:
        world, (of_airflow, of_dynamodb) = self._world, self._usual
        world.pool.is_refusing = Trouble.REFUSING in self
        world.pool.seconds_a_call = self._slowness(Trouble.SLOW_AIRFLOW) or of_airflow
        world.dag.paused = Trouble.DAG_PAUSED in self
        world.dynamodb.is_down = Trouble.DYNAMODB_DOWN in self
        world.dynamodb.seconds_a_call = self._slowness(Trouble.SLOW_DYNAMODB) or of_dynamodb
        is_lagging = Trouble.LAGGING_INDEX in self
        world.windows.index_lag_seconds = _LONG_LAG_SECONDS if is_lagging else self._usual_lag
        world.dead_letters.tags = {PAUSED_TAG: "a while"} if PAUSES & self.troubles else {}
        world.set_polling(is_on=Trouble.PAUSE not in self)

    def _slowness(self, trouble: Trouble) -> float:
        return max((s.seconds_a_call for s in self._spells if s.trouble is trouble), default=0)

    def _is_throttled(self, key: str) -> bool:
        return Trouble.ITEMS_THROTTLED in self and zlib.crc32(key.encode()) % _ONE_ITEM_IN == 0

    def _interfere(self, request: Request) -> Response | None:
        if Trouble.OUTAGE in self:
            return Response(503, "Service Unavailable")
        is_failing = Trouble.FAILING_IDS in self and FAILING.encode() in request.body
        if is_failing or (Trouble.READ_ONLY in self and _is_change(request)):
            return Response(500, {"detail": "Internal Server Error"})
        return None


def _is_change(request: Request) -> bool:
    return request.method == "POST" and "/dagRuns" in request.path
