"""Writes the records. record.py has a release's pytest run this, among that release's files."""

import json
import os
from importlib import metadata
from pathlib import Path

import pytest

from tests.released.deployed import deployed, logical_ids
from tests.released.scenes import scenes_of
from tests.support.interface import interface

RECORDS = Path(os.environ["RECORDS"])
SCENES = scenes_of(RECORDS.name)


@pytest.fixture(autouse=True)
def only_a_release():
    assert metadata.distribution("dagbell").locate_file("dagbell/__init__.py").exists()


def write(name, text):
    (RECORDS / name).parent.mkdir(exist_ok=True)
    (RECORDS / name).write_text(text + "\n")


def line_each(parts):
    """JSON with a line for each item, message or setting."""

    def lines(part):
        if isinstance(part, list) and part:
            return "[\n" + ",\n".join(f"  {json.dumps(each)}" for each in part) + "\n]"
        if isinstance(part, dict) and part:
            pairs = (f"  {json.dumps(key)}: {json.dumps(each)}" for key, each in part.items())
            return "{\n" + ",\n".join(pairs) + "\n}"
        return json.dumps(part)

    return "{\n" + ",\n".join(f'"{name}": {lines(part)}' for name, part in parts.items()) + "\n}"


def test_interface():
    write("interface.json", json.dumps(interface(), indent=0))


def test_stack(tmp_path):
    from tests.support.templates import synthesise  # noqa: PLC0415 (CDK is slow to load)

    template = synthesise((RECORDS / "dagbell.toml").read_text(), tmp_path)
    write("logical-ids.json", json.dumps(logical_ids(template), indent=0, sort_keys=True))
    write("deployed.json", line_each(deployed(template)))


@pytest.mark.parametrize("name", SCENES)
def test_scene(name, make_trigger):
    write(f"stored/{name}.json", line_each(SCENES[name](make_trigger)))
