"""Installs dagbell outside the checkout: as it is now, or as it was released."""

import sys

import rig
from rig.processes import run
from rig.releases import unpack_release
from rig.tools import CHECKOUT


def uv(*arguments):
    command = [sys.executable, "-m", "uv", "--quiet", "--no-python-downloads", *arguments]
    return run(command, env=rig.isolated_environment(), timeout=600)


def install(requirement, folder, checkout=CHECKOUT):
    """Makes a virtual environment that holds the requirement, and returns its bin folder."""
    uv("venv", "--python", sys.executable, folder)
    # The versions are pinned, so that somebody else's release cannot fail a test.
    pins = checkout / "requirements-dev.txt"
    uv("pip", "install", "--python", folder, "--constraints", pins, requirement)
    return folder / "bin"


def install_release(version, folder):
    """Takes the release from git's history, and returns the bin folder of its environment."""
    source = unpack_release(version, folder)
    return install(f"dagbell[cdk,spanner] @ {source.as_uri()}", folder / "venv", source)
