"""What the same Airflow can take. It and its database have one core, and all else the other."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import rig
from bench.comparison import Comparison
from bench.cpu import watching_cores, with_a_core_of_their_own
from bench.gate import Gate
from bench.light_aws import feed
from bench.load import warm_up
from bench.race import OURS, PLAIN, SENSOR, Contender, Turn, best_of, contest, rates
from bench.rivals import plain_lambda, sensing
from bench.sensors import SHAPES_ON_ONE_CORE
from bench.stage import PACKED, Stage
from dagbell.contract.settings import SETTINGS_VARIABLE
from fakes.server import serving

_MESSAGES = 40_000
_SECONDS_OF_IDLING = 10


def measure(stage: Stage, rounds: int) -> Iterator[Comparison]:
    sensors = {
        f"{SENSOR}, {shape}": Contender(shape.dag_ids, partial(_sensing, stage, shape.dag_ids))
        for shape in SHAPES_ON_ONE_CORE
    }
    with ExitStack() as stack:
        timed, ahead = _lambdas(stage, stack)
        stack.enter_context(with_a_core_of_their_own(stage.airflow.pids))
        idling = _load_while_idle()
        print(f"\n{_MESSAGES:,} messages. Airflow has the first core, and idles at {idling:.0%}.")
        print("With the functions' own work on the clock:")
        turns = contest(stage, sensors | timed, _MESSAGES, rounds)
        print("With that work done first, so that Airflow is the limit:")
        gated = {**contest(stage, ahead, _MESSAGES, rounds), **{n: turns[n] for n in sensors}}
    yield rates("Capacity", gated, SENSOR, at_least=2.5)
    yield rates("Capacity", gated, PLAIN, at_least=0.9)
    yield from (rates("With the functions' work", turns, rival) for rival in (SENSOR, PLAIN))
    for title, without in (("Airflow's CPU", 0.0), ("Less its idling", idling)):
        lightest = partial(best_of, turns=turns, figure=partial(_cpu_seconds, without), pick=min)
        name, ours = lightest(OURS)
        for rival, theirs in map(lightest, (SENSOR, PLAIN)):
            yield Comparison(
                title=f"{title}: {name}", unit="s", ours=ours, against=rival, theirs=theirs
            )


def _cpu_seconds(idling: float, turn: Turn) -> float:
    return turn.busy_seconds[0] - idling * turn.seconds


def _lambdas(stage: Stage, stack: ExitStack) -> tuple[dict[str, Contender], dict[str, Contender]]:
    """Every shape, and again those that have a function for each batch, with the gate closed."""
    gate = Gate(stage.airflow.url, connections=10)
    url = stack.enter_context(serving(gate.answer))
    timed, ahead = {}, {}
    for size, key in PACKED.items():
        workflow, mapping = stage.deployment.workflow(key), stage.deployment.mapping_properties(key)
        settings = json.loads(workflow.environment()[SETTINGS_VARIABLE]) | {"url": url}
        ours = {
            SETTINGS_VARIABLE: json.dumps(settings),
            "AWS_ENDPOINT_URL_DYNAMODB": stage.light_url,
        }
        at_once = mapping["ScalingConfig"]["MaximumConcurrency"]
        for family, start in (
            (OURS, partial(stage.deployment.running_function, key, None, **ours)),
            (PLAIN, partial(plain_lambda, stage, key, url)),
        ):
            functions = [stack.enter_context(start()) for _ in range(at_once)]
            warm_up(functions)
            name = f"{family}, {size:,} a batch"
            feeding = partial(_feeding, stage, functions, mapping["BatchSize"])
            timed[name] = Contender([workflow.dag_id], partial(feeding, None), functions)
            if size * at_once >= _MESSAGES:
                ahead[name] = Contender([workflow.dag_id], partial(feeding, gate), functions)
    stage.wait_until_idle(workflow.dag_id)
    stage.forget_runs(workflow.dag_id)
    return timed, ahead


def _load_while_idle() -> float:
    with watching_cores() as busy_seconds:
        began = time.time()
        time.sleep(_SECONDS_OF_IDLING)
        return busy_seconds(began, began + _SECONDS_OF_IDLING)[0] / _SECONDS_OF_IDLING


@contextmanager
def _sensing(stage: Stage, dag_ids: Sequence[str], bodies: Iterable[str]) -> Iterator[float]:
    """The clock waits for the first receive, so that a sensor's start-up does not count."""
    stage.light.fill(bodies)
    with sensing(stage, dag_ids):
        yield rig.wait_until(lambda: stage.light.first_taken_at, what="the first receive")


@contextmanager
def _feeding(
    stage: Stage,
    functions: Sequence[rig.Function],
    batch_size: int,
    gate: Gate | None,
    bodies: Iterable[str],
) -> Iterator[float]:
    stage.light.fill(bodies)
    invocations = stage.light.invocations(batch_size)
    if gate:
        gate.close_until(len(invocations))
    began = time.time()
    feed(functions, invocations)
    yield gate.opened_at if gate else began
