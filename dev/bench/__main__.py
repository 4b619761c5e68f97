"""Runs the chosen measures, prints their table and draws their chart."""

import argparse
import os
import platform
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import rig
from bench.chart import draw
from bench.comparison import Comparison
from bench.measures import (
    back_pressure,
    burst,
    capacity,
    cold_start,
    commands,
    first_task,
    fitting,
    gathered,
    latency,
    listing,
    memory,
    packed,
    price,
    relay,
    scaling,
    sensors,
    status,
)
from bench.stage import set_stage
from bench.table import table
from rig.tools import CHECKOUT

_MEASURES = {
    "capacity": capacity.measure,
    "packed": packed.measure,
    "latency": latency.measure,
    "first-task": first_task.measure,
    "cold-start": cold_start.measure,
    "burst": burst.measure,
    "gathered": gathered.measure,
    "memory": memory.measure,
    "scaling": scaling.measure,
    "listing": listing.measure,
    "relay": relay.measure,
    "status": status.measure,
}
# These need no Airflow and no emulator.
_UNSTAGED = {
    "price": price.measure,
    "commands": commands.measure,
    "back-pressure": back_pressure.measure,
    "fitting": fitting.measure,
    "sensors": sensors.measure,
}
_NAMES = (*_MEASURES, *_UNSTAGED)
# What users pay for, and what the README quotes. The others show how dagbell scales.
_USUAL = ("capacity", "packed", "latency", "first-task", "cold-start", "price", "commands")
_INTERRUPTED = 130


def main() -> int:
    """A missed target is a result. Only a measure that could not be taken is a failure."""
    options = _parse_options()
    results: list[Comparison] = []
    exit_code = 0
    try:
        for comparison in _measure(options):
            results.append(comparison)  # noqa: PERF402 (a failure keeps the results before it)
    except rig.RigError as error:
        print(error, file=sys.stderr)
        exit_code = 1
    except KeyboardInterrupt:
        exit_code = _INTERRUPTED
    if results:
        machine = f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"
        print(f"\nMedians and ranges of {options.rounds} round(s), on {machine}.\n")
        print(table(results))
        draw(results, options.chart)
        print(f"\nThe chart is in {options.chart}.")
    return exit_code


def _measure(options: argparse.Namespace) -> Iterator[Comparison]:
    chosen = options.measures or _USUAL
    if staged := [name for name in chosen if name in _MEASURES]:
        print("Starting Airflow on PostgreSQL and the emulated AWS, and deploying.", flush=True)
        with set_stage(quick_sqs=not options.stock_sqs) as stage:
            for name in staged:
                began = time.monotonic()
                yield from _MEASURES[name](stage, options.rounds)
                print(f"Measured {name} in {time.monotonic() - began:.0f} s.", flush=True)
    for name in (each for each in chosen if each in _UNSTAGED):
        yield from _UNSTAGED[name](options.rounds)


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", allow_abbrev=False)
    parser.add_argument(
        "measures", nargs="*", help=f"any of {', '.join(_NAMES)} (default: {', '.join(_USUAL)})"
    )
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 21), metavar="1..20")
    parser.add_argument(
        "--chart",
        type=Path,
        default=CHECKOUT / ".rig/performance.svg",
        help="where to draw it, such as docs/explanation/performance.svg",
    )
    parser.add_argument(
        "--stock-sqs", action="store_true", help="leave the emulator's SQS as slow as it comes"
    )
    options = parser.parse_args()
    if unknown := set(options.measures) - set(_NAMES):
        parser.error(f"there is no measure named {', '.join(sorted(unknown))}")
    return options


if __name__ == "__main__":
    sys.exit(main())
