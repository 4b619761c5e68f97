"""Describes the installed dagbell's public interface, so that a release can be pinned.

Run with a release's Python, it prints that release's tests/released/VERSION/interface.json.
"""

import inspect
import json
from importlib import import_module

from typer.main import get_command

from dagbell.config.schema import Table
from dagbell_cli.main import app

PACKAGES = ("dagbell", "dagbell.outbox", "dagbell_cdk", "dagbell_airflow")


def interface():
    """One line for each thing that a user's program or script can depend on."""
    keys = (
        f"key {each.__name__}.{key}" for each in Table.__subclasses__() for key in each.model_fields
    )
    return sorted({*_exports(), *_commands("dagbell", get_command(app)), *keys})


def _exports():
    for package in map(import_module, PACKAGES):
        for name in package.__all__:
            yield f"export {package.__name__}.{name}"
            if package.__name__ != "dagbell_airflow":  # Its names can only be loaded in Airflow.
                yield from _members(f"{package.__name__}.{name}", getattr(package, name))


def _members(path, value):
    if inspect.isclass(value):
        yield from (f"attribute {path}.{name}" for name in inspect.get_annotations(value))
        for name, member in vars(value).items():
            if inspect.isfunction(member) and (name == "__init__" or not name.startswith("_")):
                yield from _members(f"{path}.{name}", member)
        return
    for position, each in enumerate(inspect.signature(value).parameters.values()):
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"argument {path}({each.name}) at {position}"
        elif each.kind is each.KEYWORD_ONLY:
            yield f"argument {path}({each.name})"


def _commands(path, command):
    yield f"command {path}"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    yield from (f"command {path} argument {n}" for n, _ in enumerate(arguments, start=1))
    for each in command.params:
        if each not in arguments:
            yield from (f"command {path} {flag}" for flag in each.opts)
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{path} {name}", inner)


if __name__ == "__main__":
    print(json.dumps(interface(), indent=0))  # noqa: T201
