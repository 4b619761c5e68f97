"""Virtual environments for tools whose pins clash with ours, made on first use under .rig/."""

import fcntl
import filecmp
import shutil
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from rig.errors import CommandFailed, Unavailable
from rig.isolation import isolated_environment
from rig.processes import run, scratch_folder

RIG = Path(__file__).resolve().parent
CHECKOUT = RIG.parents[1]

MWAA_ENVIRONMENTS = ("mwaa-2.11.0", "mwaa-2.11.2", "mwaa-3.0.6", "mwaa-3.2.1", "mwaa-3.3.1")
NEWEST_AIRFLOW = "airflow-3.4.0"

_WITH_DAGBELL = dict.fromkeys(MWAA_ENVIRONMENTS, "dagbell[airflow]") | {NEWEST_AIRFLOW: "dagbell"}
_NEWEST_PYTHON = {
    **dict.fromkeys(("airflow2", "mwaa-2.11.0", "mwaa-2.11.2", "mwaa-3.0.6"), (3, 12)),
    **dict.fromkeys(("airflow3", "mwaa-3.2.1", "mwaa-3.3.1", NEWEST_AIRFLOW), (3, 14)),
}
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


def pins_of(name: str) -> Path:
    return RIG / "environments" / f"{name}.txt"


def tool_environment(name: str) -> Path:
    """The folder of an environment that holds exactly what its file pins.

    One that stands for a release of Airflow also holds dagbell, as the checkout has it now.
    """
    _require_supported_python(name)
    pins = pins_of(name)
    folder = (CHECKOUT / ".rig").resolve() / name  # Checkouts may share one through a link.
    stamp = folder / "made-from"
    python = (lambda_python() if name in _ON_LAMBDAS_PYTHON else None) or Path(
        sys.executable
    ).resolve()
    # Scripts in a virtual environment hold its path, so a moved checkout needs a new one.
    recipe = f"{folder}\n{python}\n{sys.version}\n{pins.read_text()}"
    folder.parent.mkdir(exist_ok=True)
    with folder.with_name(f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another test run may be making it right now.
        if not stamp.exists() or stamp.read_text() != recipe:
            _install(folder, pins, python)
            stamp.write_text(recipe)
        if name in _WITH_DAGBELL:
            _install_dagbell(_WITH_DAGBELL[name], folder, pins)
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
    # Airflow is large, and imports little of itself, so it is left to compile what it imports.
    options = ["--compile-bytecode"] if folder.name in _ON_LAMBDAS_PYTHON else []
    try:
        _uv("venv", "--python", python, folder)
        _uv("pip", "sync", *options, "--python", folder, pins)
    except CommandFailed as error:
        raise Unavailable(f"{folder.name} could not be installed. {error}") from None


def _install_dagbell(requirement: str, folder: Path, pins: Path) -> None:
    """Resolve it under the pins, as MWAA does with a user's requirements. A clash is a failure."""
    with scratch_folder("wheel") as built:
        _uv("build", "--wheel", "--python", sys.executable, "--out-dir", built, CHECKOUT)
        (wheel,) = built.glob("*.whl")
        installed = folder / "installed.whl"
        if not (installed.exists() and filecmp.cmp(wheel, installed, shallow=False)):
            options = ["--reinstall-package=dagbell", f"--constraints={pins}"]
            _uv("pip", "install", "--python", folder, *options, f"{requirement} @ {wheel.as_uri()}")
            shutil.copyfile(wheel, installed)


def _uv(*arguments: str | Path) -> None:
    command = [sys.executable, "-m", "uv", "--quiet", "--no-python-downloads", *arguments]
    run(command, env=isolated_environment(), timeout=900)
