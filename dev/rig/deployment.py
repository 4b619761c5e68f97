"""A dagbell project in a folder, deployed to the emulator with the real CDK CLI."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

from dagbell.config import DEFAULT_PATH, Config, load_config
from rig.aws import Aws
from rig.errors import CommandFailed
from rig.isolation import journal_variables
from rig.lambda_runtime import Function, running_function
from rig.tools import CHECKOUT
from rig.workflow import Workflow

_OUR_PROGRAMS = Path(sys.executable).parent


class Deployment:
    """`programs` is the bin folder of the environment in which dagbell is installed."""

    def __init__(self, aws: Aws, folder: Path, programs: Path = _OUR_PROGRAMS) -> None:
        self.folder = folder
        self.config_path = folder / DEFAULT_PATH
        self.program = programs / "dagbell"
        self.aws = aws
        self._env = aws.env | {
            "PATH": os.pathsep.join([str(programs), aws.env["PATH"]]),
            "PYTHONPATH": "",  # Only what is installed may be found.
        }

    @cached_property
    def config(self) -> Config:
        return load_config(self.config_path)

    def workflow(self, key: str) -> Workflow:
        return Workflow(self.aws, self.config.names_of(key), self.config.workflows[key].dag_id)

    def dagbell(
        self,
        *arguments: str | Path,
        cwd: Path | None = None,
        check: bool = True,
        env: Mapping[str, str] | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Run the real command, in the project's folder unless given another."""
        # The page that the calls are judged by is today's, so an old release's are left out.
        judged = journal_variables() if self.program.parent == _OUR_PROGRAMS else {}
        named = {"RIG_COMMAND": json.dumps(arguments, default=str)}
        result = subprocess.run(
            [self.program, *arguments],
            env={**self._env, **judged, **named, **(env or {})},
            cwd=cwd or self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        if check and result.returncode:
            command = " ".join(["dagbell", *map(str, arguments)])
            raise CommandFailed(
                f"`{command}` exited with {result.returncode}:\n{result.stdout}{result.stderr}"
            )
        return result

    def cdk(self, *arguments: str | Path) -> str:
        return self.aws.cdk(*arguments, cwd=self.folder, env=self._env)

    def deploy(self) -> None:
        self.cdk("deploy", "--all", "--require-approval", "never")

    def template(self) -> dict[str, Any]:
        path = self.folder / "cdk.out" / f"{self.config.name}.template.json"
        return dict(json.loads(path.read_text(encoding="utf-8")))

    def function_properties(self, key: str) -> dict[str, Any]:
        """What the template says about a workflow's function."""
        name = self.config.names_of(key).base
        (properties,) = (
            resource["Properties"]
            for resource in self.template()["Resources"].values()
            if resource["Type"] == "AWS::Lambda::Function"
            and resource["Properties"].get("FunctionName") == name
        )
        return dict(properties)

    def mapping_properties(self, key: str) -> dict[str, Any]:
        """What the template says about the mapping of a workflow's main queue."""
        resources, function = self.template()["Resources"], self.function_properties(key)
        (properties,) = (
            resource["Properties"]
            for resource in resources.values()
            if resource["Type"] == "AWS::Lambda::EventSourceMapping"
            and "WakeUps" not in json.dumps(resource["Properties"]["EventSourceArn"])
            and resources[resource["Properties"]["FunctionName"]["Ref"]]["Properties"] == function
        )
        return dict(properties)

    def running_function(
        self, key: str, bundle: Path | None = None, **variables: str
    ) -> AbstractContextManager[Function]:
        """A workflow's function as deployed, or with other code, outside the emulator."""
        properties = self.function_properties(key)
        return running_function(
            bundle or self.bundle_folder(key),
            properties["Handler"],
            self.workflow(key).environment() | {"AWS_ENDPOINT_URL": self.aws.endpoint, **variables},
            timeout_seconds=properties["Timeout"],
        )

    def bundle_folder(self, key: str) -> Path:
        """The code of a workflow's function, exactly as it was zipped and uploaded."""
        asset_hash = Path(self.function_properties(key)["Code"]["S3Key"]).stem
        return self.folder / "cdk.out" / f"asset.{asset_hash}"


def deploy(aws: Aws, config_text: str, folder: Path) -> Deployment:
    """Deploy the text of a dagbell.toml. Doing so again under the same name updates the stack."""
    deployment = Deployment(aws, folder)
    deployment.config_path.write_text(config_text, encoding="utf-8")
    shutil.copy(CHECKOUT / "cdk.json", folder)
    deployment.deploy()
    return deployment
