"""The short pass: the deployed bundle against a real Airflow, with processes really killed."""

import json
import random
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import rig
from dagbell.core.batching import batches
from dagbell_cli.inspection.log_search import about_one_event_each, lines_in
from rig.poller import Poller, poller_for
from rig.processes import scratch_folder
from soak.tally import Tally

# By key: the DAG, and how many events it gets.
_WORKFLOWS = {"packed": ("process_orders", 5000), "unpacked": ("process_invoices", 100)}
_SHARE_REPEATED = 0.05
_WAVES = 12
_WAVES_PER_PAUSE = 3
_LATEST_KILL_SECONDS = 0.8  # About the length of a wave's invocation, so that any step can be hit.
_PATIENCE_SECONDS = 180


def soak_for_real(seed: int) -> Iterator[tuple[str, Tally]]:
    with (
        rig.running_aws() as aws,
        rig.running_airflow(database="postgres") as airflow,
        scratch_folder("soak") as folder,
    ):
        for dag_id, _ in _WORKFLOWS.values():
            rig.create_login(aws, airflow, dag_id=dag_id, secret=dag_id)
        deployment = rig.deploy(aws, _config(airflow.url), folder)
        for key, (_, count) in _WORKFLOWS.items():
            with poller_for(aws, deployment, key) as poller:
                yield key, _soak(airflow, deployment.workflow(key), poller, count, seed)


def _soak(
    airflow: rig.Airflow, workflow: rig.Workflow, poller: Poller, count: int, seed: int
) -> Tally:
    chance, dag_id = random.Random(seed), workflow.dag_id
    sent = [f"ord_{number}" for number in range(count)]
    repeats = chance.sample(sent, round(count * _SHARE_REPEATED))
    bodies = [json.dumps({"event_id": each, "record_id": each}) for each in sent + repeats]
    chance.shuffle(bodies)
    faults = Counter({"repeats by the producer": len(repeats)})
    with poller.polling():
        for number, wave in enumerate(batches(bodies, max_count=len(bodies) / _WAVES)):
            if number % _WAVES_PER_PAUSE == 0:
                is_pausing = number // _WAVES_PER_PAUSE % 2 == 0
                airflow.set_paused(dag_id, paused=is_pausing)
                faults["pauses of the DAG"] += is_pausing
            for function in poller.functions:  # Or most kills would land in an import.
                function.invoke({"Records": []})
            workflow.queue.send_all(wave)
            _kill_one_at_work(poller, chance)
        airflow.set_paused(dag_id, paused=False)
        unfinished = f"SELECT 1 FROM dag_run WHERE dag_id = '{dag_id}' AND end_date IS NULL"
        with suppress(rig.WaitTimeout):  # What is still missing then counts as lost.
            rig.wait_until(
                lambda: not workflow.queue.depth() and not airflow.query(unfinished),
                what="every run to end",
                timeout=_PATIENCE_SECONDS,
                interval=1,
            )
    faults["functions killed in an invocation"] = len(poller.errors)
    output = "".join(function.output() for function in poller.functions)
    said = [line.get("message") for line in about_one_event_each(lines_in(output))]
    faults["repeats that the function recognised"] = said.count("duplicate")
    runs = airflow.received_ids(dag_id).values()
    seen = Counter(each for record_ids in runs for each in record_ids)
    found = {"lost": [i for i in sent if not seen[i]], "doubled": [i for i in sent if seen[i] > 1]}
    failures = {kind: failed for kind, failed in found.items() if failed}
    return Tally(events=count, runs=len(runs), failures=failures, faults=faults)


def _kill_one_at_work(poller: Poller, chance: random.Random) -> None:
    with suppress(rig.WaitTimeout):  # The wave was over too soon. The tally counts real kills.
        busy = rig.wait_until(
            lambda: list(poller.busy), what="an invocation", timeout=3, interval=0.005
        )
        time.sleep(chance.uniform(0, _LATEST_KILL_SECONDS))
        victim = chance.choice(list(poller.busy) or busy)
        victim.kill()
        rig.wait_until(lambda: victim not in poller.busy, what="the invocation to fail")


def _config(airflow_url: str) -> str:
    """Short timeouts bring a killed function's messages back soon, and back-pressure sets in."""
    tables = (
        f"""\
[workflows.{key}]
dag_id = "{dag_id}"
airflow.secret = "{dag_id}"
pack = {str(key == "packed").lower()}
timeout_seconds = 20
visibility_timeout_seconds = 21
max_queued_runs = 20
"""
        for key, (dag_id, _) in _WORKFLOWS.items()
    )
    return "\n".join(['name = "soak"', "[airflow]", f'url = "{airflow_url}"', *tables])
