"""Installs dagbell outside the checkout: as it is now, or as it was released."""

import shutil
import sys
import tarfile

import rig
from rig.processes import run
from rig.tools import CHECKOUT

RELEASES = {"0.1.0": "923f9c3"}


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
    if not shutil.which("git"):
        raise rig.Unavailable("git is not installed. Add it with apt or Homebrew.")
    archive, source = folder / "source.tar", folder / "source"
    try:
        command = ["git", "archive", "--output", archive, RELEASES[version]]
        run(command, env=rig.isolated_environment(), cwd=CHECKOUT)
    except rig.CommandFailed:
        raise rig.Unavailable(f"This clone lacks {version}. Run `git fetch --unshallow`.") from None
    with tarfile.open(archive) as files:
        files.extractall(source, filter="data")
    return install(f"dagbell[cdk,spanner] @ {source.as_uri()}", folder / "venv", source)
