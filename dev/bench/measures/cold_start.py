"""From starting the runtime's process to its first reply."""

import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial

import rig
from bench.comparison import Comparison, round_medians
from bench.load import new_bodies, seconds_to_settle
from bench.stage import PAUSED_DAG, PEERS, Stage
from rig.processes import run, scratch_folder
from rig.tools import tool_environment

_SAMPLES = 3


def measure(stage: Stage, rounds: int) -> Iterator[Comparison]:
    stage.forget_runs(PAUSED_DAG)
    deployed = stage.deployment.bundle_folder("paused")
    with scratch_folder("compiled") as compiled:
        shutil.copytree(deployed, compiled, dirs_exist_ok=True)
        python = tool_environment("lambda") / "bin/python"  # Bytecode suits one version only.
        options = ["-q", "--invalidation-mode=unchecked-hash"]
        run([python, "-m", "compileall", *options, compiled], env={})
        cases = {
            "Cold start, to the first reply": (deployed, 1),
            "Cold start, with bytecode": (compiled, 1),
            "Cold start, empty batch": (deployed, 0),
            "Cold start, empty batch, with bytecode": (compiled, 0),
        }

        def ours(title: str) -> float:
            bundle, messages = cases[title]
            return _milliseconds(stage.deployment.running_function("paused", bundle), messages)

        contenders = {title: partial(ours, title) for title in cases}
        figures = round_medians({**contenders, "boto3": _only_boto3}, rounds, _SAMPLES)
    for title, (bundle, messages) in cases.items():
        yield Comparison(
            title=title,
            unit="ms",
            ours=figures[title],
            against="only a boto3 client",
            theirs=figures["boto3"],
            at_most=1.5 if bundle == deployed and messages else None,
        )


def _milliseconds(starting: AbstractContextManager[rig.Function], messages: int) -> float:
    began = time.perf_counter()
    with starting as function:
        seconds_to_settle(function, new_bodies(messages))
        return (time.perf_counter() - began) * 1000


def _only_boto3() -> float:
    began = time.perf_counter()
    with rig.running_function(PEERS, "only_boto3.handler") as function:
        function.invoke({})
        return (time.perf_counter() - began) * 1000
