"""One throw-away deployment: its names, its configuration, and ways to call it."""

import json
import os
import re
import secrets
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import boto3

from dagbell.config import Config
from dagbell.config.values import is_loopback
from dagbell.contract.names import WorkflowNames
from dagbell.core.errors import ConfigError

Json = dict[str, Any]
# The operator has no policy of its own. The outsider has broad ones, which a Deny must overrule.
Role = Literal["operator", "outsider"]

WORKFLOW, GATHERED, PACKED = "check", "gathered", "packed"
JOIN = ["verify_window_1", "verify_window_2"]
CONFIGURATION_FILE = "trial.json"

_PREFIX = "dagbell-verify-"
_NAME = re.compile(_PREFIX + "[0-9a-f]{8}")
# What the account may demand of any stack. Nothing else is copied, so nobody is paged.
_COPIED_KEYS = {"tags", "network", "permissions_boundary", "logs"}
_SECONDS_FOR_A_COMMAND = 300


@dataclass(frozen=True)
class Trial:
    """Everything that it makes has a name that starts with `name`."""

    name: str
    session: boto3.Session
    caller: str
    is_emulated: bool

    @classmethod
    def of(cls, session: boto3.Session, name: str | None = None) -> Self:
        if name is not None and not _NAME.fullmatch(name):
            raise ConfigError(
                f"--remove takes only the name of a trial: {_PREFIX} and 8 characters."
            )
        if not session.region_name:
            raise ConfigError("No AWS region is set. Set AWS_REGION, or region in the file.")
        sts = session.client("sts")
        return cls(
            name or _PREFIX + secrets.token_hex(4),
            session,
            sts.get_caller_identity()["Arn"],
            is_loopback(sts.meta.endpoint_url),
        )

    @property
    def account(self) -> str:
        return self.caller.split(":")[4]

    @property
    def region(self) -> str:
        return self.session.region_name

    @property
    def names(self) -> WorkflowNames:
        return WorkflowNames(self.name, WORKFLOW)

    @property
    def bucket(self) -> str:
        return bucket_name(self.name)

    def role_arn(self, role: Role) -> str:
        partition = self.caller.split(":")[1]
        return f"arn:{partition}:iam::{self.account}:role/{role_name(self.name, role)}"

    def configuration(self, given: Config) -> Json:
        """The trial's own configuration, with the Airflow and DAG of the given file's workflow."""
        keys = list(given.workflows)
        if len(keys) != 1 or not given.workflows[keys[0]].dag_id:
            raise ConfigError(
                "The file must have exactly one workflow, with the dag_id of a DAG that is safe to "
                "run with made-up record IDs."
            )
        airflow = given.airflow_of(keys[0]).model_dump(exclude_unset=True)
        if "ca_bundle" in airflow:  # The trial is deployed from another folder.
            airflow["ca_bundle"] = str(Path(airflow["ca_bundle"]).resolve())
        dag = {"dag_id": given.workflows[keys[0]].dag_id}
        # With quiet_seconds, only a delayed wake-up can close the window.
        gather = {"until": JOIN, "quiet_seconds": 5, "max_wait_seconds": 100}
        workflows = {
            WORKFLOW: {**dag, "sources": [{"bucket": self.bucket}]},
            GATHERED: {**dag, "watch_minutes": 0, "gather": gather},
            PACKED: {**dag, "watch_minutes": 0, "pack": True, "pack_window_seconds": 5},
        }
        # Operators bring a function URL, and an emulator's URL names a host on the internet.
        operators = (
            {} if self.is_emulated else {"operators": {"roles": [self.role_arn("operator")]}}
        )
        return {
            **given.model_dump(include=_COPIED_KEYS, exclude_unset=True),
            **operators,
            "name": self.name,
            "account": self.account,
            "region": self.region,
            "airflow": airflow,
            "workflows": workflows,
        }

    def client(self, service: str, role: Role | None = None) -> Any:  # noqa: ANN401 (by the name)
        create: Any = self.session.client
        return create(service, **self._keys_of(role))

    def dagbell(self, *arguments: str, role: Role | None = None) -> tuple[Json, str]:
        """Run the real command. Returns its JSON (empty if it gave none) and its errors."""
        result = self.run(*arguments, "--json", role=role)
        return json.loads(result.stdout or "{}"), result.stderr.strip()

    def run(self, *arguments: str, role: Role | None = None) -> subprocess.CompletedProcess[str]:
        keys = {name.upper(): value for name, value in self._keys_of(role).items()}
        return subprocess.run(
            [sys.executable, "-m", "dagbell_cli", *arguments, "--name", self.name],
            env={**os.environ, **keys, "AWS_REGION": self.region},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_SECONDS_FOR_A_COMMAND,
            check=False,
        )

    def _keys_of(self, role: Role | None) -> dict[str, str]:
        if role is None:
            return {}
        keys = self.session.client("sts").assume_role(
            RoleArn=self.role_arn(role), RoleSessionName=role
        )["Credentials"]
        return {
            "aws_access_key_id": keys["AccessKeyId"],
            "aws_secret_access_key": keys["SecretAccessKey"],
            "aws_session_token": keys["SessionToken"],
        }


def bucket_name(name: str) -> str:
    return f"{name}-landing"


def role_name(name: str, role: Role) -> str:
    return f"{name}-{role}"
