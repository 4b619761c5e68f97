"""Ten times the work, packed. The DAG is paused, as starting tasks would hide dagbell's share."""

from collections.abc import Iterator

from bench.comparison import Comparison, take_turns
from bench.load import new_bodies, seconds_to_drain, seconds_to_settle, warm_up
from bench.stage import PAUSED_DAG, Stage
from rig.poller import poller_for


def measure(stage: Stage, rounds: int) -> Iterator[Comparison]:
    queue = stage.deployment.workflow("paused-packed").queue
    stage.forget_runs(PAUSED_DAG)
    with poller_for(stage.aws, stage.deployment, "paused-packed") as poller:
        warm_up(poller.functions)

        def batch(count: int) -> float:
            return seconds_to_settle(poller.functions[0], new_bodies(count))

        def backlog(count: int) -> float:
            stage.forget_runs(PAUSED_DAG)
            queue.send_all(new_bodies(count))
            return seconds_to_drain(poller, count)

        batches = take_turns({"small": lambda: batch(100), "large": lambda: batch(1000)}, rounds)
        backlogs = take_turns(
            {"small": lambda: backlog(1000), "large": lambda: backlog(10_000)}, rounds
        )
    for title, against, seconds in (
        ("A batch of 1,000", "one of 100", batches),
        ("A backlog of 10,000", "one of 1,000", backlogs),
    ):
        yield Comparison(
            title=title,
            unit="s",
            ours=seconds["large"],
            against=against,
            theirs=seconds["small"],
            at_most=12,
        )
