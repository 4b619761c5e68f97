"""From starting the runtime's process to its first reply."""

import json
import shutil
import time
from collections.abc import Iterator
from functools import partial
from statistics import median

from bench.comparison import Comparison, round_medians
from bench.load import new_bodies, seconds_to_settle
from bench.rivals import idle_lambda, plain_lambda
from bench.stage import PAUSED_DAG, Stage
from dagbell.contract.metrics import Metric
from dagbell_cli.inspection.log_search import lines_in
from rig.poller import StartFunction
from rig.processes import run, scratch_folder
from rig.tools import tool_environment

_KEY = "paused"
_SAMPLES = 5
_BARE, _PLAIN = "only a boto3 client", "plain Lambda"


def measure(stage: Stage, rounds: int) -> Iterator[Comparison]:
    stage.forget_runs(PAUSED_DAG)
    airflow_calls: list[list[float]] = []

    def milliseconds(start: StartFunction) -> float:
        starting, began = start(), time.perf_counter()
        with starting as function:
            seconds_to_settle(function, new_bodies(1))
            taken = (time.perf_counter() - began) * 1000
            lines = lines_in(function.output())
            airflow_calls.extend(filter(None, (x.get(Metric.AIRFLOW_LATENCY) for x in lines)))
            return taken

    with scratch_folder("bundles") as folder:
        deployed = stage.deployment.bundle_folder(_KEY)
        only_source = shutil.ignore_patterns("__pycache__")
        source = shutil.copytree(deployed, folder / "source", ignore=only_source)
        compiled = shutil.copytree(source, folder / "compiled")
        python = tool_environment("lambda") / "bin/python"  # Bytecode suits one version only.
        run(
            [python, "-m", "compileall", "-q", "--invalidation-mode=unchecked-hash", compiled],
            env={},
        )
        starts: dict[str, StartFunction] = {
            "Cold start": partial(stage.deployment.running_function, _KEY, compiled),
            "Cold start, deployed with no Python 3.14 at hand": partial(
                stage.deployment.running_function, _KEY, source
            ),
            _BARE: idle_lambda,
            _PLAIN: partial(plain_lambda, stage, _KEY),
        }
        contenders = {name: partial(milliseconds, start) for name, start in starts.items()}
        figures = round_medians(contenders, rounds, _SAMPLES)
    each_call = json.dumps([median(each) for each in zip(*airflow_calls, strict=True)])
    print(f"A cold start's calls for the version, a login, the backlog and the run: {each_call} ms")
    with_bytecode, without, *_ = starts
    for title, rival, at_most in (
        (with_bytecode, _BARE, 1.5),
        (without, _BARE, 1.5),
        (with_bytecode, _PLAIN, None),
    ):
        yield Comparison(
            title=title,
            unit="ms",
            ours=figures[title],
            against=rival,
            theirs=figures[rival],
            at_most=at_most,
        )
