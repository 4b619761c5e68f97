"""Virtual environments for tools whose pins clash with ours, made on first use under .rig/."""

import fcntl
import shutil
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from rig.errors import CommandFailed, Unavailable
from rig.isolation import isolated_environment
from rig.processes import run

RIG = Path(__file__).resolve().parent
CHECKOUT = RIG.parents[1]

_NEWEST_PYTHON = {"airflow2": (3, 12), "airflow3": (3, 14)}
# These two execute the functions' bundles.
_ON_LAMBDAS_PYTHON = {"lambda", "ministack"}

LAMBDA_PYTHON_VERSION = "3.14"


@cache
def lambda_python() -> Path | None:
    """The Python version that Lambda runs, if .rig or the PATH has it."""
    name = f"python{LAMBDA_PYTHON_VERSION}"
    for place in (CHECKOUT / ".rig" / name / "bin" / name, name):
        # It has to be tried, as pyenv puts a shim on the PATH even for an inactive version.
        found = shutil.which(place)
        if (
            found
            and subprocess.run([found, "-V"], capture_output=True, check=False).returncode == 0
        ):
            return Path(found).resolve()
    return None


def tool_environment(name: str) -> Path:
    """The folder of an environment that holds exactly what environments/<name>.txt pins."""
    _require_supported_python(name)
    pins = RIG / "environments" / f"{name}.txt"
    folder = (CHECKOUT / ".rig").resolve() / name  # Checkouts may share one through a link.
    stamp = folder / "made-from"
    python = (lambda_python() if name in _ON_LAMBDAS_PYTHON else None) or Path(
        sys.executable
    ).resolve()
    # Scripts in a virtual environment hold its path, so a moved checkout needs a new one.
    recipe = f"{folder}\n{python}\n{sys.version}\n{pins.read_text()}"
    folder.parent.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another test run may be making it right now.
        if not stamp.exists() or stamp.read_text() != recipe:
            _install(folder, pins, python)
            stamp.write_text(recipe)
    return folder


def _require_supported_python(name: str) -> None:
    newest = _NEWEST_PYTHON.get(name)
    if newest and sys.version_info[:2] > newest:
        version = ".".join(map(str, newest))
        raise Unavailable(
            f"This Python is too new for {name}, which needs {version} or older. "
            f"Run `make clean`, then `make setup PYTHON=python{version}`."
        )


def _install(folder: Path, pins: Path, python: Path) -> None:
    if not find_spec("uv"):
        raise Unavailable("uv is not installed. Run `make setup`.")
    shutil.rmtree(folder, ignore_errors=True)
    uv = [sys.executable, "-m", "uv", "--quiet", "--no-python-downloads"]
    env = isolated_environment()
    try:
        run([*uv, "venv", "--python", python, folder], env=env)
        run(
            [*uv, "pip", "sync", "--compile-bytecode", "--python", folder, pins],
            env=env,
            timeout=900,
        )
    except CommandFailed as error:
        raise Unavailable(f"{folder.name} could not be installed. {error}") from None
