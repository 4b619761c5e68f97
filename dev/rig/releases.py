"""The source of an earlier release, out of git's history."""

import shutil
import tarfile
from pathlib import Path

from rig.errors import CommandFailed, Unavailable
from rig.isolation import isolated_environment
from rig.processes import run
from rig.tools import CHECKOUT

RELEASES = {"0.1.0": "923f9c3", "0.2.0": "62466e6"}  # Oldest first.
NEWEST = list(RELEASES)[-1]


def unpack_release(version: str, folder: Path) -> Path:
    """Returns a new folder, inside the given one, with the release's files."""
    if not shutil.which("git"):
        raise Unavailable("git is not installed. Add it with apt or Homebrew.")
    archive, source = folder / "source.tar", folder / "source"
    try:
        command: list[str | Path] = ["git", "archive", "--output", archive, RELEASES[version]]
        run(command, env=isolated_environment(), cwd=CHECKOUT)
    except CommandFailed:
        raise Unavailable(f"This clone lacks {version}. Run `git fetch --unshallow`.") from None
    with tarfile.open(archive) as files:
        files.extractall(source, filter="data")
    return source
