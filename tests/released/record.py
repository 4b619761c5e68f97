"""Records a release in tests/released/VERSION, by running that release's own code.

Add its commit to dev/rig/releases.py, and write a tests/released/VERSION/dagbell.toml that uses
every feature. Give anything new that it stores a scene in tests/released/scenes. Then run:

    PYTHONPATH=dev .venv/bin/python -m tests.released.record VERSION
"""

import shutil
import sys

import rig
from rig.processes import run, scratch_folder
from rig.tools import CHECKOUT
from tests.support.installing import install_release, uv


def record(version):
    with scratch_folder("release") as folder:
        python, source = install_release(version, folder) / "python", folder / "source"
        uv("pip", "install", "--python", python, "-r", source / "requirements-dev.txt")
        # Only the questions are today's. The product and its test harness are the release's.
        shutil.copytree(CHECKOUT / "tests/released", source / "tests/released", dirs_exist_ok=True)
        shutil.copy(CHECKOUT / "tests/support/interface.py", source / "tests/support")
        env = rig.isolated_environment() | {
            "PYTHONPATH": "",
            "RECORDS": str(CHECKOUT / "tests/released" / version),
        }
        command = [python, "-m", "pytest", "-q", "tests/released/recording.py"]
        return run(command, env=env, cwd=source, timeout=900)


if __name__ == "__main__":
    sys.stdout.write(record(sys.argv[1]))
