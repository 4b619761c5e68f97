import os
import sys

import pytest

import rig
from dagbell_cdk.bundling.bundle import add_bytecode, bundle_folder
from rig.tools import lambda_python

UNCHECKED_HASH = b"\x01\x00\x00\x00"


def test_bytecode_depends_on_neither_place_nor_time(tmp_path):
    compiled = []
    for folder in (tmp_path / "one", tmp_path / "another"):
        folder.mkdir()
        (folder / "module.py").write_text("def f(x):\n    return x in {'a', 'b', 'c'}\n")
        add_bytecode(folder, sys.executable)
        compiled += [file.read_bytes() for file in folder.rglob("*.pyc")]

    first, second = compiled
    assert first == second
    assert first[4:8] == UNCHECKED_HASH


def test_any_python_ships_bytecode_if_lambdas_is_on_the_path(monkeypatch):
    if not (python := lambda_python()):
        raise rig.Unavailable("Python 3.14 is not installed.")
    monkeypatch.setenv("PATH", str(python.parent), prepend=os.pathsep)

    bundle = bundle_folder.__wrapped__()

    assert (bundle / "dagbell/trigger/__pycache__/handler.cpython-314.pyc").exists()


@pytest.mark.skipif(sys.version_info[:2] == (3, 14), reason="It needs no other interpreter.")
def test_a_shim_that_does_not_work_leaves_the_bundle_without_bytecode(monkeypatch, tmp_path):
    (tmp_path / "python3.14").write_text("#!/bin/sh\nexit 127\n")
    (tmp_path / "python3.14").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    assert list(bundle_folder.__wrapped__().rglob("*.pyc")) == []
