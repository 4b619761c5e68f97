"""`dagbell airflow access`: who can read the places where payloads sit."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Annotated

import typer

from dagbell.core.errors import ConfigError, DagbellError
from dagbell_cli.airflow.api import FAB_TOO_OLD, Api, Json
from dagbell_cli.airflow.listings import Gaps, Reader
from dagbell_cli.common.failures import FAILURE
from dagbell_cli.common.options import AsJson, CaBundle, Mwaa, Url, Username
from dagbell_cli.common.output import say, show_json, show_table, warn

_RESOURCES = {
    "XComs": "XCom",
    "DAG Runs": "run conf",
    "DAG Run": "run conf",
    "Assets": "asset events",
    "Datasets": "asset events",
    "Audit Logs": "audit log",
    "All Audit Logs": "audit log",
}
_TABLES = {
    **dict.fromkeys(("xcom", "xcom_v1", "xcom_v2", "_xcom_archive"), "XCom"),
    "dag_run": "run conf",
    "asset_event": "asset events",
    "dataset_event": "asset events",
    "log": "audit log",
}
# MEMBER covers both the rights that a login inherits and those that it can take with SET ROLE.
_READERS = """
SELECT DISTINCT login.rolname, login.rolsuper, held.rolname, stored.relname
FROM pg_roles AS login
JOIN pg_roles AS held ON held.oid = login.oid
  OR (NOT login.rolsuper AND pg_has_role(login.oid, held.oid, 'MEMBER'))
JOIN pg_class AS stored ON stored.relname = ANY(%s) AND stored.relkind IN ('r', 'p')
WHERE login.rolcanlogin AND has_any_column_privilege(held.oid, stored.oid, 'SELECT')
ORDER BY 1, 3
"""


def access(
    *,
    url: Url = None,
    username: Username = None,
    mwaa: Mwaa = None,
    ca_bundle: CaBundle = None,
    database_url: Annotated[
        str | None,
        typer.Option(
            envvar="DAGBELL_DATABASE_URL", help="Airflow's PostgreSQL, to list its logins."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the users, and the database logins, that can read what Airflow has stored."""
    api = Api(url, username, mwaa, ca_bundle)
    gaps = Gaps()
    users = list(_users(Reader(api, gaps)))
    if gaps and not users and not database_url:
        why = f"Listing users needs the FAB auth manager and an admin user. {gaps}"
        raise DagbellError(FAB_TOO_OLD if FAB_TOO_OLD in gaps.counts else why)
    logins = list(_logins(database_url)) if database_url else []
    if as_json:
        show_json({"users": users, "database_logins": logins, "unread": str(gaps) or None})
    else:
        _show(users, logins)
    if gaps:
        warn(f"Not all of Airflow's users could be listed. {gaps}")
        raise typer.Exit(FAILURE)


def _show(users: list[Json], logins: list[Json]) -> None:
    for heading, readers in (("Airflow user", users), ("Database login", logins)):
        if readers:
            rows = (
                [each["name"], ", ".join(each["through"]), ", ".join(each["reads"])]
                for each in readers
            )
            show_table([heading, "Through", "Can read"], rows)
            say("")


def _users(reader: Reader) -> Iterator[Json]:
    """The users who can read stored values. A role limited to some DAGs counts like any other."""
    reads = {
        role["name"]: {
            place
            for each in role["actions"]
            if each["action"]["name"] == "can_read"
            and (place := _RESOURCES.get(each["resource"]["name"].partition(":")[0]))
        }
        for role in reader.items("Roles", "/auth/fab/v1/roles", "roles")
    }
    for user in reader.items("Users", "/auth/fab/v1/users", "users"):
        roles = [role["name"] for role in user["roles"] if reads.get(role["name"])]
        if roles and user["active"] is not False:
            places = sorted({place for role in roles for place in reads[role]})
            yield {"name": user["username"], "through": roles, "reads": places}


def _logins(database_url: str) -> Iterator[Json]:
    if not find_spec("psycopg"):
        raise ConfigError("--database-url needs a driver: pip install 'psycopg[binary]'.")
    import psycopg  # noqa: PLC0415 (only this option needs it)

    scheme, _, rest = database_url.partition("://")
    try:  # Airflow's own setting names a driver, as in postgresql+psycopg2.
        with psycopg.connect(
            f"{scheme.partition('+')[0]}://{rest}", connect_timeout=10
        ) as connection:
            rows = connection.execute(_READERS, [list(_TABLES)]).fetchall()
    except psycopg.Error as error:  # Its text can quote the password.
        raise DagbellError(f"PostgreSQL failed ({type(error).__name__}). Check the URL.") from None
    if not rows:
        raise DagbellError("That database has none of Airflow's tables. Check its name in the URL.")
    for login in dict.fromkeys(row[0] for row in rows):
        own = [row for row in rows if row[0] == login]
        through = {"superuser" if is_super else held for _, is_super, held, _ in own}
        places = sorted({_TABLES[table] for *_, table in own})
        yield {
            "name": login,
            "through": sorted(through - {login}) or ["its own grants"],
            "reads": places,
        }
