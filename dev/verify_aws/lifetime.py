"""Deploys a trial, and removes all that it made."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from botocore.exceptions import ClientError, WaiterError

from dagbell.contract.names import log_group_of
from dagbell.core.errors import AWS_ERRORS, error_code
from rig import WaitTimeout, wait_until
from rig.processes import run
from rig.tools import CHECKOUT
from verify_aws.trial import CONFIGURATION_FILE, WORKFLOW, Json, Trial

# Lambda can take 40 minutes to release the network interfaces of a function in a VPC.
_SECONDS_FOR_THE_STACK = 3600
_SECONDS_BETWEEN_LOOKS = 3


def deploy(trial: Trial, configuration: Json) -> None:
    app = shlex.join([sys.executable, "-m", "verify_aws.app"])
    command = [str(CHECKOUT / "node_modules/.bin/cdk"), "deploy", "--app", app]
    env = {**os.environ, "PYTHONPATH": str(CHECKOUT / "dev"), "AWS_REGION": trial.region}
    folder = _folder_of(trial)
    folder.mkdir(parents=True, exist_ok=True)
    # Each deployment keeps its own list of what CDK uploaded.
    command += ["--output", f"cdk.out{len(list(folder.glob('cdk.out*')))}"]
    (folder / CONFIGURATION_FILE).write_text(json.dumps(configuration), encoding="utf-8")
    run(
        [*command, "--require-approval", "never", "--no-notices", "--no-color"],
        env=env,
        cwd=folder,
        timeout=_SECONDS_FOR_THE_STACK,
    )


def deploy_again(trial: Trial, **changes: object) -> None:
    """With these changes to the keys of its first workflow."""
    configuration = json.loads((_folder_of(trial) / CONFIGURATION_FILE).read_bytes())
    configuration["workflows"][WORKFLOW] |= changes
    deploy(trial, configuration)


def remove(trial: Trial) -> list[str]:
    """Returns what could not be removed. It is safe to repeat, at any stage of a deployment."""
    steps: dict[str, Callable[[], None]] = {
        f"the objects in {trial.bucket}": lambda: _delete_objects(trial, trial.bucket, ""),
        f"the stack {trial.name}": lambda: _delete_stack(trial),
        f"the log groups of {trial.name}": lambda: _delete_log_groups(trial),
        "its code and template in CDK's bucket": lambda: _delete_assets(trial),
    }
    left = list(_failures_of(steps))
    if not left:
        shutil.rmtree(_folder_of(trial), ignore_errors=True)
    return left


def _folder_of(trial: Trial) -> Path:
    """It outlives a killed trial, because it holds the list of what CDK uploaded."""
    return CHECKOUT / ".rig" / trial.name


def _failures_of(steps: dict[str, Callable[[], None]]) -> Iterator[str]:
    for what, step in steps.items():
        try:
            step()
        except WaiterError:
            yield f"{what} (see its events in CloudFormation)"
        except AWS_ERRORS as error:
            yield f"{what} ({error_code(error)})"


def _delete_stack(trial: Trial) -> None:
    cloudformation = trial.client("cloudformation")

    def is_at_rest() -> bool:
        (stack,) = cloudformation.describe_stacks(StackName=trial.name)["Stacks"]
        status = stack["StackStatus"]
        return status == "REVIEW_IN_PROGRESS" or not status.endswith("_IN_PROGRESS")

    # An interrupted deployment goes on in AWS, and a stack cannot be deleted during an update.
    with suppress(ClientError, WaitTimeout):  # There may be no stack.
        wait_until(
            is_at_rest,
            what="the deployment to end",
            timeout=_SECONDS_FOR_THE_STACK,
            interval=_SECONDS_BETWEEN_LOOKS,
        )
    cloudformation.delete_stack(StackName=trial.name)
    cloudformation.get_waiter("stack_delete_complete").wait(
        StackName=trial.name,
        WaiterConfig={
            "Delay": _SECONDS_BETWEEN_LOOKS,
            "MaxAttempts": _SECONDS_FOR_THE_STACK // _SECONDS_BETWEEN_LOOKS,
        },
    )


def _delete_assets(trial: Trial) -> None:
    for manifest in _folder_of(trial).glob("cdk.out*/*.assets.json"):
        for asset in json.loads(manifest.read_text(encoding="utf-8"))["files"].values():
            for each in asset["destinations"].values():
                _delete_objects(trial, each["bucketName"], each["objectKey"])


def _delete_objects(trial: Trial, bucket: str, prefix: str) -> None:
    """Delete every version, as CDK's bucket keeps them. The bucket must be the account's own."""
    s3 = trial.client("s3")
    own = {"Bucket": bucket, "ExpectedBucketOwner": trial.account}
    with suppress(s3.exceptions.NoSuchBucket):
        for page in s3.get_paginator("list_object_versions").paginate(Prefix=prefix, **own):
            for each in (*page.get("Versions", []), *page.get("DeleteMarkers", [])):
                s3.delete_object(Key=each["Key"], VersionId=each["VersionId"], **own)


def _delete_log_groups(trial: Trial) -> None:
    """A function's last lines can bring its group back after the stack has deleted it."""
    logs = trial.client("logs")
    pages = logs.get_paginator("describe_log_groups").paginate(
        logGroupNamePrefix=log_group_of(trial.name)
    )
    for name in pages.search("logGroups[].logGroupName"):
        with suppress(logs.exceptions.ResourceNotFoundException):
            logs.delete_log_group(logGroupName=name)
