"""What only an outbox needs, as pinned wheels for Lambda's arm64, fetched once without Docker."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from dagbell.core.errors import ConfigError

_PLATFORMS = ("manylinux2014_aarch64", "manylinux_2_28_aarch64", "manylinux_2_34_aarch64")


def pinned_packages(name: str, python_version: str) -> Path:
    """A folder with the packages that the named file of requirements beside this one lists."""
    pins = Path(__file__).with_name(f"{name}-requirements.txt")
    key = hashlib.sha256(pins.read_bytes() + python_version.encode()).hexdigest()[:16]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dagbell"
    folder = cache / f"{name}-{key}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        # Moved into place only when whole, so that an interrupted download is never used.
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            _install(pins, Path(scratch) / "packages", python_version)
            if not folder.exists():
                (Path(scratch) / "packages").rename(folder)
    return folder


def _install(pins: Path, folder: Path, python_version: str) -> None:
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    command += ["--ignore-requires-python"]  # pip would check this Python, not Lambda's.
    command += ["--only-binary=:all:", f"--python-version={python_version}", f"--target={folder}"]
    command += [f"--requirement={pins}", *(f"--platform={each}" for each in _PLATFORMS)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)  # noqa: S603
    if result.returncode:
        raise ConfigError(f"spanner: pip could not fetch the outbox's packages.\n{result.stderr}")
    # These name this machine's interpreter and folders, and would make each bundle differ.
    shutil.rmtree(folder / "bin", ignore_errors=True)
    for record in folder.glob("*.dist-info/RECORD"):
        record.unlink()
