"""Synthesises the stacks for the user's own bucket, and lays them out as a Terraform module."""

import io
import json
import os
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aws_cdk import App, CfnOutput, CliCredentialsStackSynthesizer, Stack, cx_api

from dagbell.config import Config
from dagbell_cdk.common.limits import MAX_TEMPLATE_BYTES
from dagbell_cdk.common.own_stack import DEPLOYER
from dagbell_cdk.stack import synthesise
from dagbell_cdk.workflow.construct import Workflow

_OUTPUTS = ("QueueUrl", "TriggerRoleArn", "ProducerRoleArn", "AirflowConnection")
_READABLE_FILE = 0o100644


@dataclass(frozen=True)
class Export:
    files: dict[str, bytes]  # By their paths.
    warnings: list[str]


def exported(config: Config, bucket: str, deployer: str) -> Export:
    # The CDK CLI would take these from its credentials. An export depends on its input alone.
    os.environ["CDK_DEFAULT_ACCOUNT"] = deployer.split(":")[4]
    os.environ.pop("CDK_DEFAULT_REGION", None)
    synthesizer = CliCredentialsStackSynthesizer(
        file_assets_bucket_name=bucket, bucket_prefix=f"{config.name}/"
    )
    with tempfile.TemporaryDirectory() as folder:
        app = App(outdir=folder, auto_synth=False, default_stack_synthesizer=synthesizer)
        app.node.set_context(DEPLOYER, deployer)
        quotas = synthesise(app, config)
        files = dict(each for stack in config.stacks for each in _files_of(stack, Path(folder)))
        warnings = [
            str(message.entry.data).partition(" [ack: ")[0]
            for stack in app.synth().stacks
            for message in stack.messages
            if message.level is cx_api.SynthesisMessageLevel.WARNING
            and "[ack: dagbell:" in str(message.entry.data)
        ]
    summary = {
        "name": config.name,
        "further_stacks": list(config.stacks)[1:],
        "region": config.region,
        "bucket": bucket,
        "deployer": deployer,
        "tags": config.tags,
        "assets": sorted(Path(each).name for each in files if each.startswith("assets/")),
        "outputs": _output_names(app),
    }
    files["export.json"] = _readable(summary)
    files["main.tf"] = Path(__file__).with_name("main.tf").read_bytes()
    return Export(files, [*warnings, *map(str, quotas)])


def _files_of(stack: str, assembly: Path) -> Iterator[tuple[str, bytes]]:
    for asset in json.loads((assembly / f"{stack}.assets.json").read_bytes())["files"].values():
        source = assembly / asset["source"]["path"]
        (destination,) = asset["destinations"].values()
        asset_path = f"assets/{Path(destination['objectKey']).name}"
        if source.is_dir():
            yield asset_path, _zipped(source)
        elif source.name.endswith(".nested.template.json"):
            yield asset_path, _template(source)
        else:  # main.tf says why it needs the parameter.
            parameter = {"TemplateHash": {"Type": "String", "Default": ""}}
            yield source.name, _template(source, Parameters=parameter)


def _template(path: Path, **more: object) -> bytes:
    """Indented for a reviewer, unless that would take it over CloudFormation's limit."""
    template = json.loads(path.read_bytes()) | more
    if len(indented := _readable(template)) <= MAX_TEMPLATE_BYTES:
        return indented
    return json.dumps(template, ensure_ascii=False, separators=(",", ":")).encode()


def _readable(value: object) -> bytes:
    return json.dumps(value, indent=1).encode() + b"\n"


def _zipped(folder: Path) -> bytes:
    """The order, dates and modes are fixed, so that the same files give the same bytes."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            entry = zipfile.ZipInfo(file.relative_to(folder).as_posix())
            entry.create_system, entry.external_attr = 3, _READABLE_FILE << 16  # 3 is Unix.
            archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED)
    return content.getvalue()


def _output_names(app: App) -> dict[str, dict[str, Any]]:
    """For each kind of output, its name in the template by the workflow's key."""
    workflows = [each for each in app.node.find_all() if isinstance(each, Workflow)]
    return {
        kind: {
            each.node.id: Stack.of(each).get_logical_id(output)
            for each in workflows
            if isinstance(output := each.node.try_find_child(kind), CfnOutput)
        }
        for kind in _OUTPUTS
    }
