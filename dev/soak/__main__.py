"""Plays trials and the pass on real servers, and fails unless every event ended as it should."""

import argparse
import gc
import json
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest.mock import patch

import rig
from soak.hard_trials import HARD_TRIALS
from soak.playing import play
from soak.real import soak_for_real
from soak.tally import Tally
from soak.trials import draw_trial

_INTERRUPTED = 130


def main() -> int:
    options, tallies = _parse_options(), []
    try:
        for name, tally in _passes(options):
            _show(name, tally)
            tallies.append(tally)
    except rig.RigError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    faults = sum((Counter(each.faults) for each in tallies), Counter[str]())
    print("", *(f"{count:11,} {fault}" for fault, count in sorted(faults.items())), sep="\n")
    events, failed = sum(each.events for each in tallies), sum(bool(t.failures) for t in tallies)
    print(f"\n{events:,} events in {len(tallies):,} trials, of which {failed:,} failed.")
    return 1 if failed else 0


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make soak ARGS=", allow_abbrev=False)
    parser.add_argument("--seed", type=int, default=1, help="of the first trial")
    parser.add_argument("--trials", type=int, default=40, help="each draws its own settings")
    parser.add_argument("--events", type=int, default=1500, help="in each simulated trial")
    parser.add_argument("--only", choices=["simulated", "real"])
    options = parser.parse_args()
    if min(options.events, options.trials) < 1:
        parser.error("--events and --trials must be at least 1")
    return options


def _passes(options: argparse.Namespace) -> Iterator[tuple[str, Tally]]:
    if options.only != "real":
        print("The real handler, with Airflow, AWS and time simulated.", flush=True)
        seeds, combinations = range(options.seed, options.seed + options.trials), set()
        with ProcessPoolExecutor(initializer=_economise) as pool:
            yield from zip(HARD_TRIALS, pool.map(play, HARD_TRIALS.values()), strict=True)
            played = pool.map(partial(_play_drawn, events=options.events), seeds)
            for seed, (settings, tally) in zip(seeds, played, strict=True):
                combinations.add(settings)
                yield f"seed {seed}, {settings}", tally
        print(f"Those were {len(combinations):,} combinations of settings.")
    if options.only != "simulated":
        print("\nThe deployed bundle, with a real Airflow and an emulated AWS.", flush=True)
        yield from soak_for_real(options.seed)


def _economise() -> None:
    """The collector and the metrics, which no judge reads, would take much of the time."""
    gc.freeze()
    gc.set_threshold(50_000)
    patch("dagbell.trigger.common.telemetry.Telemetry._emit", lambda *_: None).start()


def _play_drawn(seed: int, events: int) -> tuple[str, Tally]:
    trial = draw_trial(seed, events)
    return json.dumps(trial.settings), play(trial)


def _show(name: str, tally: Tally) -> None:
    print(f"  {name}: {tally.events:,} events in {tally.runs:,} runs", flush=True)
    for kind, failed in tally.failures.items():
        print(f"    FAILED: {len(failed):,} {kind}, such as {failed[0]}", flush=True)


if __name__ == "__main__":
    sys.exit(main())
