"""The commands that need no AWS, as whole processes, against one that only imports boto3."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import rig
from bench.comparison import Comparison, round_medians, take_turns

_CONFIG = """\
name = "acme"
admin_roles = ["arn:aws:iam::123456789012:role/Admin"]
alarms.emails = ["data-platform@example.com"]
airflow.url = "https://airflow.example.com"

[workflows.orders]
dag_id = "process_orders"
airflow.secret = "acme/orders/airflow"
id_path = "order.id"

[workflows.sales]
dag_id = "load_sales"
airflow.secret = "acme/sales/airflow"
sources = [{ bucket = "landing", prefix = "sales/", suffix = "_SUCCESS" }]
id_format = "s3://landing/sales/dt={day:%Y-%m-%d}/_SUCCESS"
logical_date = "{day}"
data_interval = "1d"
"""
_DAGBELL = str(Path(sys.executable).with_name("dagbell"))
_COMMANDS = {
    "dagbell --help": [_DAGBELL, "--help"],
    "dagbell check": [_DAGBELL, "check"],
    "dagbell try": [_DAGBELL, "try", "orders", '{"order": {"id": "ord_1"}}'],
}
_REFERENCE = "importing boto3"


def measure(rounds: int) -> Iterator[Comparison]:
    commands = _COMMANDS | {_REFERENCE: [sys.executable, "-c", "import boto3"]}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "dagbell.toml").write_text(_CONFIG)
        contenders = {name: partial(_milliseconds, each, folder) for name, each in commands.items()}
        take_turns(contenders, 1)  # This caches the bytecode.
        figures = round_medians(contenders, rounds, samples=5)
    for name in _COMMANDS:
        yield Comparison(
            title=f"Running `{name}`",
            unit="ms",
            ours=figures[name],
            against=_REFERENCE,
            theirs=figures[_REFERENCE],
            at_most=1.2,
        )


def _milliseconds(command: Sequence[str], folder: str) -> float:
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    began = time.perf_counter()
    ran = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    if ran.returncode:
        raise rig.RigError(f"{' '.join(command)} failed: {ran.stderr or ran.stdout}")
    return (time.perf_counter() - began) * 1000
