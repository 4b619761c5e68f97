"""A throw-away PostgreSQL cluster."""

import os
import pwd
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rig.errors import CommandFailed, Unavailable
from rig.isolation import isolated_environment
from rig.processes import Service, run, scratch_folder, wait_for_start
from rig.waiting import LOOPBACK, free_port

_PROGRAMS = ("initdb", "postgres", "pg_isready", "psql", "pg_dump")
_PLACES_OFF_PATH = (
    "usr/lib/postgresql/*/bin",  # Debian
    "opt/homebrew/opt/postgresql*/bin",  # Homebrew on Apple silicon
    "usr/local/opt/postgresql*/bin",  # Homebrew on Intel
)
_SETTINGS = (
    f"listen_addresses={LOOPBACK}",
    "unix_socket_directories=",
    "fsync=off",
    "synchronous_commit=off",
    "full_page_writes=off",
)


@dataclass(frozen=True, kw_only=True)
class Postgres:
    programs: Path
    port: int
    major_version: str
    pid: int | None

    @property
    def url(self) -> str:
        return f"postgresql+psycopg2://postgres@{LOOPBACK}:{self.port}/postgres"

    @property
    def snapshot_name(self) -> str:
        return f"postgres-{self.major_version}.sql"

    def is_ready(self) -> bool:
        try:
            self._client("pg_isready")
        except CommandFailed:
            return False
        return True

    def query(self, sql: str) -> list[list[str]]:
        rows = self._psql("--no-align", "--tuples-only", "--field-separator=\t", "--command", sql)
        return [row.split("\t") for row in rows.split("\n") if row]

    def dump(self) -> str:
        return self._client("pg_dump")

    def restore(self, dump: Path) -> None:
        self._psql("--single-transaction", "--file", str(dump))

    def _psql(self, *arguments: str) -> str:
        return self._client("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", *arguments)

    def _client(self, program: str, *arguments: str) -> str:
        address = {"PGHOST": LOOPBACK, "PGPORT": str(self.port), "PGUSER": "postgres"}
        return run([self.programs / program, *arguments], env=_environment() | address)


def find_postgres() -> Path | None:
    """The folder with the server's programs, if it is installed."""
    on_path = shutil.which("initdb")
    folders = [Path(on_path).resolve().parent] if on_path else []
    for pattern in _PLACES_OFF_PATH:
        folders += sorted(Path("/").glob(pattern), reverse=True)
    complete = (folder for folder in folders if all((folder / p).exists() for p in _PROGRAMS))
    return next(complete, None)


@contextmanager
def running_postgres() -> Iterator[Postgres]:
    programs = find_postgres()
    if programs is None:
        raise Unavailable(
            "PostgreSQL is not installed. Add the `postgresql` package with apt or Homebrew."
        )
    user = _unprivileged_user()
    with scratch_folder("postgres") as folder:
        if user:
            os.chown(folder, *user)
        data, port, env = folder / "data", free_port(), _environment()
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync"]
        run([programs / "initdb", *options, data], env=env, cwd=folder, user=user)
        with Service(
            name="PostgreSQL",
            command=[
                programs / "postgres",
                "-D",
                data,
                f"-p{port}",
                *(f"-c{s}" for s in _SETTINGS),
            ],
            env=env,
            log=folder / "postgres.log",
            cwd=folder,
            user=user,
            stop_signal=signal.SIGQUIT,  # SIGTERM would wait for every client to leave.
        ) as server:
            major_version = (data / "PG_VERSION").read_text().strip()
            postgres = Postgres(
                programs=programs, port=port, major_version=major_version, pid=server.pid
            )
            wait_for_start([server], postgres.is_ready, what="PostgreSQL to accept connections")
            yield postgres


def _environment() -> dict[str, str]:
    return isolated_environment() | {"LC_ALL": "C", "PGCLIENTENCODING": "UTF8"}


def _unprivileged_user() -> tuple[int, int] | None:
    """Whom to run the server as when we are root, which it refuses to be."""
    if os.geteuid() != 0:
        return None
    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        raise Unavailable("PostgreSQL cannot run as root, and no postgres user exists.") from None
    return account.pw_uid, account.pw_gid
