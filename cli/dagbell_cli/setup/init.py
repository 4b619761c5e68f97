"""`dagbell init`: the two files that a deployment needs."""

import json
import shutil
import sys
from importlib import resources
from pathlib import Path
from string import Template
from typing import Annotated, Any

import typer
from pydantic import TypeAdapter, ValidationError

from dagbell.config import DEFAULT_PATH, parse_config, values
from dagbell.core.errors import ConfigError
from dagbell_cli.common.options import ConfigPath, DryRun
from dagbell_cli.common.output import say, warn

_CDK_JSON = Path("cdk.json")
_APP_MODULE = "dagbell_cdk"


def init(
    *,
    name: Annotated[str | None, typer.Option(help="The name of the stack.")] = None,
    url: Annotated[str | None, typer.Option(help="Airflow's base URL.")] = None,
    workflow: Annotated[str | None, typer.Option(help="The first workflow's key.")] = None,
    dag_id: Annotated[str | None, typer.Option(help="The DAG that it starts.")] = None,
    config: ConfigPath = None,
    dry_run: DryRun = False,
) -> None:
    """Write a dagbell.toml and a cdk.json. On a terminal, ask for what is not given."""
    path = config or DEFAULT_PATH
    if path.exists():
        raise ConfigError(f"{path} already exists. Edit it, or name another with --config.")
    name = name or _ask("Name of the stack", "dagbell", values.StackName)
    url = url or _ask("Airflow's URL", "https://airflow.example.com", values.BaseUrl)
    workflow = workflow or _ask("First workflow", "orders", values.WorkflowKey)
    dag_id = dag_id or _ask("Its DAG", f"process_{workflow}", values.DagId)
    secret = f"{name}/{workflow}/airflow"
    workflows = {workflow: {"dag_id": dag_id, "airflow": {"secret": secret}}}
    parse_config(
        {"name": name, "airflow": {"url": url, "allow_http": True}, "workflows": workflows}
    )
    if url.startswith("http:") and not values.is_loopback(url):
        warn(f"Plain HTTP exposes the credentials. To allow it, set allow_http = true in {path}.")

    template = Template(resources.files("dagbell_cli.setup").joinpath("starter.toml").read_text())
    quoted = {"name": name, "url": url, "dag_id": dag_id, "secret": secret}
    files = {
        path: template.substitute(
            {key: json.dumps(value, ensure_ascii=False) for key, value in quoted.items()},
            workflow=workflow,
        )
    }
    if not _CDK_JSON.exists():
        files[_CDK_JSON] = json.dumps({"app": f"{_python()} -m {_APP_MODULE}"}, indent=2) + "\n"
    elif _APP_MODULE.encode() not in _CDK_JSON.read_bytes():
        warn(f"{_CDK_JSON} starts another app. Deploy with --app '{_python()} -m {_APP_MODULE}'.")

    for target, text in files.items():
        if dry_run:
            say(f"Would write {target}:\n{text}")
        else:
            _write(target, text)
    if not dry_run:
        context = "" if path == DEFAULT_PATH else f" -c config={path}"
        say(
            f"Next, check {path}. Make an Airflow user with can_read and can_edit on "
            f"DAG:{dag_id},\nand can_read and can_create on DAG Run:{dag_id}. Then:\n"
            f"  aws secretsmanager create-secret --name {secret} \\\n"
            """    --secret-string '{"username": "...", "password": "..."}'\n"""
            f"  cdk deploy{context}\n"
            f"  dagbell doctor{context.replace('-c config=', '--config ')}"
        )


def _ask(question: str, default: str, shape: Any) -> str:  # noqa: ANN401
    def checked(answer: str) -> str:
        try:
            return str(TypeAdapter(shape).validate_python(answer.strip()))
        except ValidationError as error:
            raise typer.BadParameter(f"It {error.errors()[0]['ctx']['error']}.") from None

    return (
        str(typer.prompt(question, default, value_proc=checked)) if sys.stdin.isatty() else default
    )


def _python() -> str:
    """The command for this interpreter: python3 or python if the PATH finds it, or its path.

    A plain name is preferred, because it also works on other machines.
    """
    here = Path(sys.executable)
    for command in ("python3", "python"):
        if (found := shutil.which(command)) and Path(found).parent == here.parent:
            return command
    return f'"{here.relative_to(Path.cwd()) if here.is_relative_to(Path.cwd()) else here}"'


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}.") from None
    say(f"Wrote {path}.")
