"""Runs the passes, and fails unless every event ended as it should."""

import argparse
import sys
from collections.abc import Iterator

import rig
from soak.real import soak_for_real
from soak.tally import Tally

_INTERRUPTED = 130


def main() -> int:
    is_clean = True
    try:
        for name, result in _passes(_parse_options()):
            _show(name, result)
            is_clean &= result.is_clean
    except rig.RigError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    print("\nEvery event ended as it should." if is_clean else "\nSome events did not end well.")
    return 0 if is_clean else 1


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make soak ARGS=", allow_abbrev=False)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--events", type=int, default=20_000, help="for each simulated pass")
    parser.add_argument("--only", choices=["simulated", "real"])
    options = parser.parse_args()
    if options.events < 1:
        parser.error("--events must be at least 1")
    return options


def _passes(options: argparse.Namespace) -> Iterator[tuple[str, Tally]]:
    if options.only != "simulated":
        print("\nThe deployed bundle, with a real Airflow and an emulated AWS.", flush=True)
        yield from soak_for_real(options.seed)


def _show(name: str, result: Tally) -> None:
    failures = ", ".join(f"{count:,} {kind}" for kind, count in result.failures.items())
    print(f"\n  {name}: {result.events:,} events in {result.runs:,} runs\n  {failures}")
    for fault, count in sorted(result.faults.items()):
        print(f"    {count:9,} {fault}", flush=True)


if __name__ == "__main__":
    sys.exit(main())
