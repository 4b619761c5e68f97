"""What a fake Airflow has stored, for the tests of `dagbell airflow`."""

import json
from urllib.parse import parse_qsl, unquote

import pytest

from fakes.airflow import running_fake_airflow
from fakes.server import Response

LISTINGS = {
    "/dagRuns": "dag_runs",
    "/xcomEntries": "xcom_entries",
    "/assets/events": "asset_events",
    "/datasets/events": "dataset_events",
    "/eventLogs": "event_logs",
    "/taskInstances": "task_instances",
    "/t/state-store": "task_state_store",
    "/assets": "assets",
    "/1/state-store": "asset_state_store",
    "/dags": "dags",
    "/roles": "roles",
    "/users": "users",
}


class Store:
    """Serves listings and XCom to whoever the fake Airflow lets read process_orders."""

    def __init__(self, airflow):
        self.airflow = airflow
        self.rows = {key: [] for key in LISTINGS.values()}
        self.interfere = lambda _path, _query: None
        airflow.interfere = self.answer

    def add_runs(self, *confs):
        run = {"dag_id": "process_orders", "dag_run_id": "r", "state": "success"}
        self.rows["dag_runs"] += [run | {"conf": conf} for conf in confs]

    def add_xcom(self, key, value):
        self.rows["dag_runs"] or self.add_runs({})
        place = {"dag_id": "process_orders", "run_id": "r", "task_id": "t", "map_index": -1}
        entry = {"key": key, "value": value, "timestamp": "2020-01-01T00:00:00+00:00"}
        self.rows["xcom_entries"].append(place | entry)

    def answer(self, request):
        path, query = unquote(request.path), dict(parse_qsl(request.target.partition("?")[2]))
        user = self.airflow.tokens.get(request.headers.get("Authorization", "").partition(" ")[2])
        if user and not user.may(("can_read", "DAG:process_orders")):
            return None if "/auth/token" in path else Response(403, {"detail": "Forbidden"})
        if interference := self.interfere(path, query):
            return interference
        if key := next((key for end, key in LISTINGS.items() if path.endswith(end)), None):
            rows = [
                row for row in self.rows[key] if query.get("xcom_key") in {None, row.get("key")}
            ]
            page = rows[int(query.get("offset", 0)) :][: int(query.get("limit", 100))]
            return Response(200, {key: page, "total_entries": len(rows)})
        if path.endswith("/dagRuns/r"):
            return Response(200, self.rows["dag_runs"][0])
        return self.xcom(request.method, path, query) if "/xcomEntries/" in path else None

    def xcom(self, method, path, query):
        """Like 3.1.3 and earlier, it cannot route a key that has a slash."""
        rows, key = self.rows["xcom_entries"], path.partition("/xcomEntries/")[2]
        row = next((row for row in rows if row["key"] == key and "/" not in key), None)
        if row is None:
            return Response(404, {"detail": "Not found"})
        if method == "DELETE":
            rows.remove(row)
            return Response(204, b"")
        if self.airflow.release == "2.9.3":
            return Response(400 if "stringify" in query else 200, {"value": str(row["value"])})
        return Response(200, row)


@pytest.fixture
def store(monkeypatch):
    with running_fake_airflow() as airflow:
        for name, value in {"URL": airflow.url, "USERNAME": "admin", "PASSWORD": "admin"}.items():
            monkeypatch.setenv(f"DAGBELL_AIRFLOW_{name}", value)
        yield Store(airflow)


@pytest.fixture
def report(dagbell, store):
    def run(*arguments):
        result = dagbell("airflow", *arguments, "--json")
        return result.exit_code, json.loads(result.stdout)

    return run
