"""An emulated AWS account (ministack), bootstrapped for the real CDK CLI."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import botocore.session
from botocore.config import Config

from rig.errors import Unavailable
from rig.isolation import DUMMY_KEY, REGION, isolated_environment, journal_variables, search_path
from rig.processes import Service, run, scratch_folder, wait_for_start
from rig.tools import CHECKOUT, RIG, tool_environment
from rig.waiting import LOOPBACK, free_port, is_listening

_CDK = CHECKOUT / "node_modules/.bin/cdk"
_BOOTSTRAP_TEMPLATE = CHECKOUT / "node_modules/aws-cdk/lib/api/bootstrap/bootstrap-template.yaml"


class Aws:
    account = "000000000000"
    region = REGION

    def __init__(self, *, port: int, folder: Path) -> None:
        self.endpoint = f"http://{LOOPBACK}:{port}"
        self.log = folder / "ministack.log"
        self.pid: int | None = None
        self.env = isolated_environment() | {
            "AWS_ENDPOINT_URL": self.endpoint,
            # CDK remembers accounts by access key, and every emulator has the same key.
            "CDK_HOME": str(folder / "cdk"),
            "PATH": search_path(Path(sys.executable).parent, _CDK.parent),
        }
        # The variables' names are blanked, so that the caller's profile and files are not read.
        self._session = botocore.session.Session(
            session_vars={
                "profile": (None, None, None, None),
                "config_file": (None, None, os.devnull, None),
                "credentials_file": (None, None, os.devnull, None),
                # An inherited "auto" would ask the metadata service.
                "defaults_mode": (None, None, "legacy", None),
            }
        )

    def client(self, service: str) -> Any:  # noqa: ANN401 - the type depends on the name.
        return self._session.create_client(
            service,
            endpoint_url=self.endpoint,
            region_name=self.region,
            aws_access_key_id=DUMMY_KEY,
            aws_secret_access_key=DUMMY_KEY,
            config=Config(
                proxies={},
                use_fips_endpoint=False,
                use_dualstack_endpoint=False,
            ),
        )

    def cdk(
        self,
        *arguments: str | Path,
        cwd: Path = CHECKOUT,
        env: Mapping[str, str] | None = None,
        timeout: float = 600,
    ) -> str:
        """Run the CDK CLI, with `env` laid over `self.env`, and return all that it printed."""
        command = [_CDK, "--no-notices", "--no-color", *arguments]
        return run(command, env={**self.env, **(env or {})}, cwd=cwd, timeout=timeout)

    def log_lines(self, log_group: str) -> list[str]:
        """The group's lines, oldest first. A group that does not exist yet has none."""
        logs = self.client("logs")
        try:
            pages = logs.get_paginator("filter_log_events").paginate(logGroupName=log_group)
            events = [event for page in pages for event in page["events"]]
        except logs.exceptions.ResourceNotFoundException:
            return []
        return [line for event in events for line in event["message"].splitlines()]


@contextmanager
def running_aws(*, quick_sqs: bool = False) -> Iterator[Aws]:
    """For `quick_sqs`, see launchers/quick_sqs.py."""
    if not shutil.which("node") or not _CDK.exists():
        raise Unavailable("The CDK CLI is not installed. Install Node, then run `make setup`.")
    python = tool_environment("ministack") / "bin/python"
    port = free_port()
    with scratch_folder("aws") as folder:
        aws = Aws(port=port, folder=folder)
        with Service(
            name="ministack",
            command=[python, RIG / "launchers/start_ministack.py"],
            env=aws.env
            | _emulator_settings(port, folder)
            | {"RIG_QUICK_SQS": "1" if quick_sqs else ""},
            log=aws.log,
            cwd=folder,
        ) as emulator:
            aws.pid = emulator.pid
            wait_for_start([emulator], lambda: is_listening(port), what="ministack to listen")
            _bootstrap(aws)
            yield aws


def _bootstrap(aws: Aws) -> None:
    """Makes the stack that `cdk bootstrap` would, without the seconds that the CLI takes."""
    cloudformation = aws.client("cloudformation")
    cloudformation.create_stack(
        StackName="CDKToolkit",
        TemplateBody=_BOOTSTRAP_TEMPLATE.read_text(encoding="utf-8"),
        Parameters=[
            {"ParameterKey": "FileAssetsBucketKmsKeyId", "ParameterValue": "AWS_MANAGED_KEY"}
        ],
        Capabilities=["CAPABILITY_NAMED_IAM"],
    )
    cloudformation.get_waiter("stack_create_complete").wait(
        StackName="CDKToolkit", WaiterConfig={"Delay": 0.1, "MaxAttempts": 1200}
    )


def _emulator_settings(port: int, folder: Path) -> dict[str, str]:
    return {
        # It runs uploaded code without asking who sent it, so it gets one port, on loopback.
        "BIND_HOST": LOOPBACK,
        "MINISTACK_HOST": LOOPBACK,
        "GATEWAY_PORT": str(port),
        "SFTP_ENABLED": "0",
        "IOT_MTLS_ENABLED": "0",
        # Given a Docker daemon, it would remove every container that carries its label.
        "DOCKER_HOST": f"unix://{folder}/no-docker.sock",
        "PYTHONPATH": "",  # Functions must find their code in their bundle.
        "PYTHONUNBUFFERED": "1",
        "TMPDIR": str(folder),
        **journal_variables(),
    }
