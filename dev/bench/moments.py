"""Times one message until a moment that Airflow's database records."""

import time

import rig
from bench.load import new_bodies
from bench.stage import Stage
from rig.queues import Queue

_UNDISTURBED_SECONDS = 0.15  # Asking at once would take CPU from what is being timed.


def milliseconds_until(stage: Stage, queue: Queue, moments: str) -> float:
    """`moments` is a query with a column `at`. The first of them after the sending counts."""
    (body,) = new_bodies(1)
    sent_at = time.time()
    queue.send(body)
    time.sleep(_UNDISTURBED_SECONDS)
    ((moment,),) = rig.wait_until(
        lambda: stage.airflow.query(
            f"SELECT extract(epoch FROM at) FROM ({moments}) AS moments "
            f"WHERE at > to_timestamp({sent_at}) ORDER BY at LIMIT 1"
        ),
        what=f"a row of `{moments}`",
        interval=0.5,
    )
    return (float(moment) - sent_at) * 1000
