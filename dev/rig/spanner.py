"""Google's Spanner emulator, with a new outbox database for whoever asks."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from dagbell.contract.tables import DEFAULT_OUTBOX_TABLE
from dagbell.outbox.sql import statement
from rig.errors import Unavailable
from rig.isolation import isolated_environment
from rig.processes import Service, scratch_folder, wait_for_start
from rig.waiting import LOOPBACK, free_port, is_listening

_IN_THE_SDK = "bin/cloud_spanner_emulator/emulator_main"


class Spanner:
    def __init__(self, env: dict[str, str], emulator: Service) -> None:
        from google.cloud.spanner_v1 import Client, _helpers  # noqa: PLC0415 (slow to import)

        self.env = env
        self.stop = emulator.stop
        _helpers._cloud_region = "global"  # noqa: SLF001 (or it asks Google's metadata server)
        client: Any = Client("local", disable_builtin_metrics=True)
        self._instance = client.instance("local", "emulator-config")
        self._instance.create().result(30)

    def create_outbox(self, *more_ddl: str) -> Any:  # noqa: ANN401 (the client has few types)
        return self.create_database(
            ";".join([statement("schema", DEFAULT_OUTBOX_TABLE), *more_ddl])
        )

    def create_database(self, ddl: str) -> Any:  # noqa: ANN401 (the client has few types)
        statements = [each.strip() for each in ddl.split(";") if each.strip()]
        database = self._instance.database(f"d{uuid.uuid4().hex[:12]}", ddl_statements=statements)
        database.create().result(30)
        return database


@contextmanager
def running_spanner() -> Iterator[Spanner]:
    """While it runs, this process's environment points Google's client at it."""
    port = free_port()
    env = {
        "SPANNER_EMULATOR_HOST": f"{LOOPBACK}:{port}",
        "SPANNER_DISABLE_BUILTIN_METRICS": "true",
        # The emulator loses track of transactions that share a session.
        "GOOGLE_CLOUD_SPANNER_MULTIPLEXED_SESSIONS": "false",
        "GOOGLE_CLOUD_SPANNER_MULTIPLEXED_SESSIONS_FOR_RW": "false",
    }
    with (
        scratch_folder("spanner") as folder,
        Service(
            name="the Spanner emulator",
            command=[_emulator(), "--host_port", env["SPANNER_EMULATOR_HOST"]],
            env=isolated_environment(),
            log=folder / "spanner.log",
        ) as emulator,
        mock.patch.dict(os.environ, env),
    ):
        wait_for_start([emulator], lambda: is_listening(port), what="the emulator to listen")
        yield Spanner(env, emulator)


def _emulator() -> Path:
    sdks = [Path("/usr/lib/google-cloud-sdk")]
    if gcloud := shutil.which("gcloud"):
        sdks.append(Path(gcloud).resolve().parents[1])
    for sdk in sdks:
        if (sdk / _IN_THE_SDK).exists():
            return sdk / _IN_THE_SDK
    raise Unavailable(
        "The Spanner emulator is not installed. Add the package google-cloud-cli-spanner-emulator."
    )
