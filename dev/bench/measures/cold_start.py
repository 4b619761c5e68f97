"""From starting the runtime's process to its first reply, and the handler's import alone."""

import json
import shutil
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from bench.comparison import Comparison, round_medians
from bench.load import new_bodies, seconds_to_settle
from bench.rivals import idle_lambda, plain_lambda
from bench.stage import PAUSED_DAG, Stage
from dagbell.contract.metrics import Metric
from dagbell_cli.inspection.log_search import lines_in
from rig.poller import StartFunction
from rig.processes import run, scratch_folder
from rig.releases import unpack_release
from rig.tools import tool_environment

_KEY = "paused"
_SAMPLES = 5
# boto3 comes first, as no function that talks to AWS can do without it.
_IMPORTING = """
import time, boto3
began = time.perf_counter()
import dagbell.trigger.handler
print((time.perf_counter() - began) * 1000)
"""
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
        released = shutil.copytree(source, folder / "released")
        shutil.rmtree(released / "dagbell")
        shutil.move(unpack_release("0.1.0", folder) / "functions/dagbell", released)
        python = tool_environment("lambda") / "bin/python"  # Bytecode suits one version only.
        for bundle in (compiled, released):
            add_bytecode = ["-m", "compileall", "-q", "--invalidation-mode=unchecked-hash"]
            run([python, *add_bytecode, bundle], env={})

        def importing(bundle: Path) -> float:
            return float(run([python, "-c", _IMPORTING], env={}, cwd=bundle))

        imports = round_medians(
            {"now": partial(importing, compiled), "0.1.0": partial(importing, released)},
            rounds,
            _SAMPLES,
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
    yield Comparison(
        title="Importing the handler, after boto3",
        unit="ms",
        ours=imports["now"],
        against="0.1.0",
        theirs=imports["0.1.0"],
        at_most=1,
    )
    with_bytecode, without, *_ = starts
    for title, rival, at_most in (
        (with_bytecode, _BARE, 1.4),
        (without, _BARE, 1.8),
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
