"""Describes the installed dagbell's public interface, so that a release can be pinned.

Every release's Python must be able to run this file. See tests/released/record.py.
"""

import ast
import inspect
import pkgutil
from enum import Enum
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from typer.main import get_command

import dagbell
from dagbell.config.schema import Table
from dagbell_cli.main import app

PACKAGES = ("dagbell", "dagbell.outbox", "dagbell.testing", "dagbell_cdk", "dagbell_airflow")
REQUIRED = "required "


def interface():
    """One line for each thing that a user's program or script can depend on.

    A line that starts with `REQUIRED` names something that the user must give. After " of "
    comes the line of the function, command or table that needs it.
    """
    return sorted({*_exports(), *_commands("dagbell", get_command(app)), *_keys(), *_codes()})


def _keys():
    for table in Table.__subclasses__():
        yield f"table {table.__name__}"
        for key, field in table.model_fields.items():
            yield f"key {table.__name__}.{key}"
            if field.is_required():
                yield f"{REQUIRED}{key} of table {table.__name__}"


def _codes():
    for module in pkgutil.walk_packages(dagbell.__path__, "dagbell."):
        if module.name.endswith((".reasons", ".deferrals", ".metrics")):
            for name, kind in vars(import_module(module.name)).items():
                if inspect.isclass(kind) and issubclass(kind, Enum):
                    word = "metric" if name.endswith("Metric") else "reason"
                    yield from (f"{word} {each.value}" for each in kind)


def _exports():
    for package in map(import_module, filter(find_spec, PACKAGES)):
        for name in package.__all__:
            yield f"export {package.__name__}.{name}"
            is_provider = package.__name__ == "dagbell_airflow"
            value = _outline(package, name) if is_provider else getattr(package, name)
            yield from _members(f"{package.__name__}.{name}", value)


def _outline(package, name):
    """A class or function with only its signatures, as the real one loads only in Airflow."""
    files = Path(package.__file__).parent.rglob("*.py")
    nodes = (node for file in files for node in ast.parse(file.read_text()).body)
    (found,) = (node for node in nodes if getattr(node, "name", None) == name)
    is_class = isinstance(found, ast.ClassDef)
    function = (
        next(n for n in found.body if getattr(n, "name", "") == "__init__") if is_class else found
    )
    for each in ast.walk(function.args):
        if isinstance(each, ast.arg):
            each.annotation = None
    scope = {}
    exec(f"def outline({ast.unparse(function.args)}): ...", scope)
    return type(name, (), {"__init__": scope["outline"]}) if is_class else scope["outline"]


def _members(path, value):
    if inspect.isclass(value):
        yield from (f"attribute {path}.{name}" for name in inspect.get_annotations(value))
        for name, member in vars(value).items():
            if inspect.isfunction(member) and (name == "__init__" or not name.startswith("_")):
                yield from _members(f"{path}.{name}", member)
            elif isinstance(member, property) and not name.startswith("_"):
                yield f"attribute {path}.{name}"
        return
    yield f"function {path}"
    for position, each in enumerate(inspect.signature(value).parameters.values()):
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"argument {path}({each.name}) at {position}"
        elif each.kind is each.KEYWORD_ONLY:
            yield f"argument {path}({each.name})"
        else:
            continue
        if each.default is each.empty:
            yield f"{REQUIRED}{each.name} of function {path}"
        elif isinstance(each.default, str | int | float):
            yield f"default {path}({each.name}) is {each.default!r}"


def _commands(path, command):
    yield f"command {path}"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        names = [f"argument {arguments.index(each) + 1}"] if each in arguments else each.opts
        yield from (f"command {path} {name}" for name in [*names, *each.secondary_opts])
        if each.required:
            yield f"{REQUIRED}{names[0]} of command {path}"
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{path} {name}", inner)
