"""Deploys a small stack under a name of its own, checks it, and removes it."""

import argparse
import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import boto3

from dagbell.config import load_config, parse_config
from dagbell.core.errors import AWS_ERRORS, ConfigError
from dagbell_cli.common.failures import FAILURE, WRONG_USAGE
from dagbell_cli.common.output import complain, say
from rig.errors import RigError
from verify_aws.checks import CHECKS, Check, CheckError
from verify_aws.lifetime import deploy, remove
from verify_aws.trial import WORKFLOW, Json, Trial

_INTERRUPTED = 130
_STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_COLOURS = {"passed": "green", "skipped": "yellow", "failed": "red"}


def main() -> int:
    parser = argparse.ArgumentParser(prog="make verify-aws ARGS=", description=__doc__)
    parser.add_argument("file", type=Path, help="a dagbell.toml with one harmless workflow")
    parser.add_argument("--remove", metavar="NAME", help="only remove what a killed trial left")
    options = parser.parse_args()
    try:
        given = load_config(options.file)
        # CDK reads AWS_REGION but boto3 does not, so pass it on to make both use one region.
        session = boto3.Session(region_name=given.region or os.environ.get("AWS_REGION"))
        trial = Trial.of(session, options.remove)
        if given.account not in {None, trial.account}:
            raise ConfigError(  # noqa: TRY301 (it is reported like the other mistakes)
                f"account is {given.account}, but your credentials are for {trial.account}."
            )
        configuration = trial.configuration(given)
        parse_config(configuration)
    except (ConfigError, *AWS_ERRORS) as error:
        complain(str(error))
        return WRONG_USAGE
    if options.remove:
        return _remove(trial) if _agrees(trial, f"This deletes {trial.name}.") else WRONG_USAGE
    plan = (
        f"This deploys the stack {trial.name}, with IAM roles and a bucket, starts a few runs "
        f"of the DAG {configuration['workflows'][WORKFLOW]['dag_id']}, and removes the stack again."
    )
    return _verify(trial, configuration) if _agrees(trial, plan) else WRONG_USAGE


def _agrees(trial: Trial, plan: str) -> bool:
    say(f"Account {trial.account}{' (emulated)' if trial.is_emulated else ''} in {trial.region}")
    say(f"Signed in as {trial.caller}\n{plan}\nType the account's number to go ahead:")
    with suppress(EOFError, KeyboardInterrupt):
        if input().strip() == trial.account:
            return True
    complain("Nothing was changed.")
    return False


def _verify(trial: Trial, configuration: Json) -> int:
    for each in _STOPPING_SIGNALS:
        signal.signal(each, _interrupt_once)
    code = FAILURE
    try:
        say(f"Deploying {trial.name}...")
        deploy(trial, configuration)
        results = Counter(_report(check, trial) for check in CHECKS)
        say(", ".join(f"{results[each]} {each}" for each in _COLOURS) + ".")
        code = FAILURE if results["failed"] else 0
    except RigError as error:
        complain(f"The deployment failed. {error}")
    except KeyboardInterrupt:
        code = _INTERRUPTED
    finally:
        removal_code = _remove(trial)
    return removal_code or code


def _report(check: Check, trial: Trial) -> str:
    if trial.is_emulated and check.why_not_emulated:
        result, finding = "skipped", check.why_not_emulated
    else:
        try:
            result, finding = "passed", check.run(trial)
        except (CheckError, RigError, subprocess.TimeoutExpired, *AWS_ERRORS) as error:
            result, finding = "failed", str(error)
    say(f"  {result:<8} {check.name:<16} {finding}", _COLOURS[result])
    return result


def _remove(trial: Trial) -> int:
    _ignore_interruptions()
    with suppress(OSError):  # The terminal may have been closed.
        say(f"Removing {trial.name}. This cannot be interrupted...")
    if left := remove(trial):
        complain("\n  ".join(["These could not be removed:", *left]))
        complain(f"To try again, add `--remove {trial.name}` to ARGS.")
        return FAILURE
    say("All that it made in AWS is removed.")
    return 0


def _interrupt_once(*_: object) -> None:
    _ignore_interruptions()
    raise KeyboardInterrupt


def _ignore_interruptions() -> None:
    for each in _STOPPING_SIGNALS:
        signal.signal(each, signal.SIG_IGN)


if __name__ == "__main__":
    sys.exit(main())
