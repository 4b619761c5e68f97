"""A contest at a backlog of single-ID messages. A turn lasts until tasks have returned every ID."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from statistics import median

import rig
from bench.comparison import Comparison, take_turns
from bench.cpu import cpu_seconds, watching_cores
from bench.load import body_of, new_ids
from bench.stage import Stage

OURS, SENSOR, PLAIN = FAMILIES = ("dagbell", "SqsSensor", "plain Lambda")


@dataclass(frozen=True)
class Contender:
    dag_ids: Sequence[str]
    # It queues these bodies and starts to consume them, and yields the time of the first receive.
    consuming: Callable[[Iterable[str]], AbstractContextManager[float]]
    functions: Sequence[rig.Function] = ()


@dataclass(frozen=True)
class Turn:
    messages: int
    seconds: float
    busy_seconds: Sequence[float]  # Of each core.
    function_seconds: float

    @property
    def rate(self) -> float:
        return self.messages / self.seconds


Turns = Mapping[str, Sequence[Turn]]  # By the shape's name, which starts with that of its family.


def contest(stage: Stage, contenders: Mapping[str, Contender], messages: int, rounds: int) -> Turns:
    """Every shape has a turn in the first round, and each family's two fastest in the others."""
    turn_of = {name: partial(_race, stage, each, messages) for name, each in contenders.items()}
    turns = take_turns(turn_of, 1)
    finalists = []
    for family in FAMILIES:
        rates = {name: own[0].rate for name, own in turns.items() if name.startswith(family)}
        finalists += sorted(rates, key=rates.__getitem__)[-2:]  # One turn is too noisy for one.
    for name, later in take_turns({name: turn_of[name] for name in finalists}, rounds - 1).items():
        turns[name] += later
    _show(turns)
    return turns


def rates(title: str, turns: Turns, rival: str, at_least: float | None = None) -> Comparison:
    (ours, our_rates), (theirs, their_rates) = (
        best_of(family, turns, lambda turn: turn.rate, max) for family in (OURS, rival)
    )
    return Comparison(
        title=f"{title}: {ours}",
        unit="messages/s",
        ours=our_rates,
        against=theirs,
        theirs=their_rates,
        at_least=at_least,
    )


def best_of(
    family: str, turns: Turns, figure: Callable[[Turn], float], pick: Callable[..., str]
) -> tuple[str, list[float]]:
    """The shape with the best median, and its figures. A rival's counts even after one turn."""
    own = {name: list(map(figure, each)) for name, each in turns.items() if name.startswith(family)}
    most = max(map(len, own.values()))
    eligible = [name for name in own if family != OURS or len(own[name]) == most]
    name = pick(eligible, key=lambda each: median(own[each]))
    return name, own[name]


def _race(stage: Stage, contender: Contender, messages: int) -> Turn:
    record_ids, pids = new_ids(messages), [each.pid for each in contender.functions]
    results = (
        f"xcom WHERE key = 'return_value' AND dag_id IN ({str(list(contender.dag_ids))[1:-1]})"
    )
    before = cpu_seconds(pids)
    with watching_cores() as busy_seconds, contender.consuming(map(body_of, record_ids)) as began:
        ((ended,),) = rig.wait_until(
            lambda: stage.airflow.query(
                f"SELECT extract(epoch FROM max(timestamp)) FROM {results} "
                f"HAVING sum(jsonb_array_length(value)) >= {messages}"
            ),
            what=f"the tasks of {contender.dag_ids} to see every ID",
            timeout=600,
            interval=1,  # Asking takes some of the database's time.
        )
        busy = busy_seconds(began, float(ended))
        returned = stage.airflow.query(f"SELECT jsonb_array_elements_text(value) FROM {results}")
    if sorted(each for (each,) in returned) != sorted(record_ids):
        raise rig.RigError(f"The tasks of {contender.dag_ids} did not see each ID once.")
    for dag_id in contender.dag_ids:
        stage.wait_until_idle(dag_id)
        stage.forget_runs(dag_id)
    return Turn(messages, float(ended) - began, busy, cpu_seconds(pids) - before)


def _show(turns: Turns) -> None:
    print(f"  {'':<32}a second  turns  first core  second core  functions' CPU")
    for name, own in turns.items():
        first, second = (median(t.busy_seconds[core] / t.seconds for t in own) for core in (0, 1))
        rate, spent = median(t.rate for t in own), median(t.function_seconds for t in own)
        row = f"{rate:8,.0f}{len(own):7}{first:12.0%}{second:13.0%}{spent:14.1f} s"
        print(f"  {name:<32}{row}", flush=True)
