"""Runs iam-simulate, which decides what policies allow. It is not AWS's own evaluator."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import rig
from rig.tools import CHECKOUT

ALLOWED, NOT_GRANTED, DENIED = "Allowed", "ImplicitlyDenied", "ExplicitlyDenied"

_SCRIPT = Path(__file__).with_name("simulate.mjs")


@contextmanager
def running_simulator():
    """Yields a function from a simulation to its verdict, which it remembers."""
    if not shutil.which("node") or not (CHECKOUT / "node_modules").exists():
        raise rig.Unavailable("iam-simulate is not installed. Install Node, then run `make setup`.")
    with subprocess.Popen(
        ["node", _SCRIPT], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:

        @cache
        def ask(line):
            print(line, file=node.stdin, flush=True)
            verdict = json.loads(node.stdout.readline())
            assert verdict in (ALLOWED, NOT_GRANTED, DENIED), (verdict, line)
            return verdict

        yield lambda simulation: ask(json.dumps(simulation))
