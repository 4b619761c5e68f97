"""Airflow's REST API as its administrator, with the differences between 2 and 3 evened out."""

from collections.abc import Iterable
from functools import cached_property
from http import HTTPStatus
from typing import Any, Literal

import urllib3

from rig.errors import ApiError, RigError

Json = Any
Version = Literal[2, 3]

ADMIN_USERNAME = "admin"
ADMIN_PASSWORD = "admin"

_PAGE_SIZE = 100  # Airflow's default maximum.
_MAX_PAGES = 1000


class AirflowApi:
    username = ADMIN_USERNAME
    password = ADMIN_PASSWORD
    has_old_fab = False  # Before 3.2.0, the FAB provider takes no token on its API for users.

    def __init__(self, *, url: str, version: Version) -> None:
        self.url = url
        self.version = version
        self._is_legacy = version == 2  # noqa: PLR2004

    def api(self, method: str, path: str, json: Json = None) -> Json:
        """Call a path below /api/vN and return the decoded answer. Raises `ApiError`."""
        root = "/api/v1" if self._is_legacy else "/api/v2"
        return self._request_as_admin(method, f"{root}/{path.lstrip('/')}", json)

    def runs(self, dag_id: str) -> list[dict[str, Json]]:
        """Every run of the DAG, oldest first."""
        runs: list[dict[str, Json]] = []
        for _ in range(_MAX_PAGES):
            query = f"order_by=id&limit={_PAGE_SIZE}&offset={len(runs)}"
            page = self.api("GET", f"/dags/{dag_id}/dagRuns?{query}")
            runs += page["dag_runs"]
            if not page["dag_runs"] or len(runs) >= page["total_entries"]:
                return runs
        raise RigError(f"{dag_id} has more than {_MAX_PAGES} pages of runs.")

    def runs_with(self, dag_id: str, *record_ids: str) -> list[dict[str, Json]]:
        """The DAG's runs that were given any of these IDs, oldest first."""
        wanted = set(record_ids)
        return [run for run in self.runs(dag_id) if wanted & set(run["conf"].get("record_ids", ()))]

    def set_paused(self, dag_id: str, paused: bool) -> None:  # noqa: FBT001
        self.api("PATCH", f"/dags/{dag_id}?update_mask=is_paused", {"is_paused": paused})

    def create_user(
        self, username: str, password: str, permissions: Iterable[tuple[str, str]] = ()
    ) -> None:
        """Add a user whose one role holds these pairs, such as ("can_edit", "DAG:orders")."""
        root = "/auth/fab/v1"
        role = {"name": f"role-of-{username}"}
        actions = [
            {"action": {"name": action}, "resource": {"name": resource}}
            for action, resource in permissions
        ]
        user = {
            "username": username,
            "password": password,
            "email": f"{username}@rig.invalid",
            "first_name": username,
            "last_name": "Rig",
            "roles": [role],
        }
        for path, body in (("roles", role | {"actions": actions}), ("users", user)):
            if self.has_old_fab:
                self._request("POST", f"{root}/{path}", body, self._basic_login)
            else:
                self._request_as_admin("POST", f"{root}/{path}", body)

    def health(self) -> dict[str, Json]:
        """Each component's state, or nothing while the API does not answer."""
        path = "/api/v1/health" if self._is_legacy else "/api/v2/monitor/health"
        try:
            return dict(self._request("GET", path, None, {}))
        except (urllib3.exceptions.HTTPError, ApiError):
            return {}

    def _request_as_admin(self, method: str, path: str, json: Json) -> Json:
        try:
            return self._request(method, path, json, self._authorization)
        except ApiError as error:
            if error.status != HTTPStatus.UNAUTHORIZED:
                raise
        del self._authorization  # A test may have shortened the life of tokens.
        return self._request(method, path, json, self._authorization)

    @property
    def _basic_login(self) -> dict[str, str]:
        return urllib3.make_headers(basic_auth=f"{self.username}:{self.password}")

    @cached_property
    def _authorization(self) -> dict[str, str]:
        if self._is_legacy:
            return self._basic_login
        # The token lasts a day and survives restarts, so a test that trips the login throttle
        # does not lock the rig out.
        login = {"username": self.username, "password": self.password}
        token = self._request("POST", "/auth/token", login, {})["access_token"]
        return {"Authorization": f"Bearer {token}"}

    def _request(self, method: str, path: str, json: Json, headers: dict[str, str]) -> Json:
        # A new connection each time, because a kept one would be dead after an outage.
        with urllib3.PoolManager(retries=False, timeout=60) as pool:
            response = pool.request(
                method, self.url + path, json=json, headers=headers | {"Connection": "close"}
            )
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            body = response.data.decode(errors="replace")
            raise ApiError(f"{method} {path}", response.status, body)
        return response.json() if response.data else None
