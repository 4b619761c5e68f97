"""A backlog against every rival. Each tries its shapes once, and its best go into the rounds."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from statistics import median

from bench.comparison import Comparison, take_turns
from bench.race import MESSAGES, Contender, Turn, lambdas, race, sensors
from bench.rivals import first_release, idle_lambda, plain_lambda
from bench.sensors import SENSOR_SHAPES
from bench.stage import Stage

_FAMILIES = ("dagbell", "SqsSensor", "plain Lambda")
_USUAL = "packed"
_WORKFLOWS = {"1,000 a run": _USUAL, "2,500 a run": "packed-2500", "5,000 a run": "packed-5000"}
_DEFAULT, _RELEASED, _CEILING = "dagbell, 1,000 a run", "0.1.0", "the ceiling"


def measure(stage: Stage, rounds: int) -> Iterator[Comparison]:
    with ExitStack() as stack:
        contenders = _contenders(stage, stack)
        turn_of = {name: partial(race, stage, each) for name, each in contenders.items()}
        trials = take_turns({name: turn_of[name] for name in turn_of if ", " in name}, 1)
        _show("Each shape, tried once", trials)
        finalists = [_DEFAULT, _RELEASED, _CEILING]
        for family in _FAMILIES:  # One trial is too noisy to find the fastest shape for certain.
            finalists += [*_by_speed(trials, family)[:2], _lightest(trials, family)]
        turns = take_turns({name: turn_of[name] for name in finalists}, rounds)
    _show("The rounds", turns)
    ours, sensor, plain = (_by_speed(turns, family)[0] for family in _FAMILIES)
    our_lightest, sensors_lightest, _ = (_lightest(turns, family) for family in _FAMILIES)

    def rates(title: str, name: str, rival: str, at_least: float | None = None) -> Comparison:
        return Comparison(
            title=f"{title}: {name}",
            unit="messages/s",
            ours=[each.rate for each in turns[name]],
            against=rival,
            theirs=[each.rate for each in turns[rival]],
            at_least=at_least,
        )

    def cpu(whose: str, name: str, rival: str, at_most: float | None = None) -> Comparison:
        return Comparison(
            title=f"CPU of the {whose}: {name}".replace("the Airflow", "Airflow"),
            unit=f"s for {MESSAGES:,}",
            ours=[each.cpu[whose] for each in turns[name]],
            against=rival,
            theirs=[each.cpu[whose] for each in turns[rival]],
            at_most=at_most,
        )

    yield rates("Packed burst", ours, sensor, at_least=1.5)
    yield rates("Packed burst", ours, plain, at_least=0.8)
    yield rates("Packed burst", ours, _CEILING)
    yield cpu("Airflow", our_lightest, sensors_lightest, at_most=0.3)
    yield cpu("function", _DEFAULT, _RELEASED, at_most=0.5)


def _contenders(stage: Stage, stack: ExitStack) -> dict[str, Contender]:
    """A name has a comma if its contender has several shapes."""
    found = {f"SqsSensor, {shape}": sensors(stage, shape.dag_ids) for shape in SENSOR_SHAPES}
    for shape, key in _WORKFLOWS.items():
        found[f"dagbell, {shape}"] = stack.enter_context(lambdas(stage, key))
        plain = lambdas(stage, key, partial(plain_lambda, stage, key))
        found[f"plain Lambda, {shape}"] = stack.enter_context(plain)
    released = lambdas(stage, _USUAL, partial(first_release, stage, _USUAL))
    found[_RELEASED] = stack.enter_context(released)
    found[_CEILING] = replace(stack.enter_context(lambdas(stage, _USUAL, idle_lambda)), dag_ids=())
    return found


def _by_speed(turns: Mapping[str, Sequence[Turn]], family: str) -> list[str]:
    names = (each for each in turns if each.startswith(family))
    return sorted(names, key=lambda name: -median(each.rate for each in turns[name]))


def _lightest(turns: Mapping[str, Sequence[Turn]], family: str) -> str:
    names = (each for each in turns if each.startswith(family))
    return min(names, key=lambda name: median(each.cpu["Airflow"] for each in turns[name]))


def _show(title: str, turns: Mapping[str, Sequence[Turn]]) -> None:
    """Where the two cores' time went, which explains the rates."""
    print(f"\n{title}:")
    for name, own in turns.items():
        spent = (f"{who} {median(each.cpu[who] for each in own):.1f}" for who in own[0].cpu)
        rate = median(each.rate for each in own)
        print(f"  {name:<30}{rate:5.0f} a second. CPU seconds: {', '.join(spent)}", flush=True)
