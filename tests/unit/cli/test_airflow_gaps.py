"""`dagbell airflow` never gives an all-clear for what it did not read. Airflow is a fake here."""

import pytest

from fakes.server import Response
from tests.support import airflow_store

store, report = airflow_store.store, airflow_store.report

PERSONAL = {"email": "ann@example.com"}
MESSAGE = {"ReceiptHandle": "r", "Body": "ann@example.com"}
SCRUB = ("scrub", "--older-than", "1d", "--yes")


@pytest.fixture(autouse=True)
def runs_are_listed_once(store):
    """From Airflow 3.3, the scan lists them again for their tasks' state."""
    store.airflow.release = "3.2.0"


def found(scan):
    return {each["place"]: each["count"] for each in scan["findings"]}


def logins(store):
    return sum(each.path == "/auth/token" for each in store.airflow.requests)


def test_a_complete_scan_gives_the_all_clear(store, dagbell):
    store.add_runs({"record_ids": ["ord_1"]})

    result = dagbell("airflow", "scan")

    assert (result.exit_code, result.stderr) == (0, "")
    assert "No personal data was found" in result.stdout


def test_packed_runs_are_read_in_smaller_pages(store, report):
    store.add_runs(*[PERSONAL | {"padding": " " * 70_000}] * 130)

    code, scan = report("scan")

    assert (code, scan["unread"], found(scan)) == (0, {}, {"run conf": 130})


@pytest.mark.parametrize("position", [0, 1, 2])
def test_a_run_too_large_for_any_page_is_counted_and_the_rest_are_read(store, report, position):
    store.add_runs(PERSONAL, PERSONAL, PERSONAL)
    store.rows["dag_runs"][position]["conf"] = {"padding": " " * 4_000_000}

    code, scan = report("scan")

    assert (code, scan["unread_counts"], found(scan)) == (1, {"run conf": 1}, {"run conf": 2})


@pytest.mark.parametrize(("good_rows", "unread"), [(0, None), (100, 9900)])
def test_a_listing_that_stays_too_large_is_given_up(store, report, good_rows, unread):
    store.add_runs(*[{}] * 10_000)
    huge = Response(200, b" " * 4_000_001)
    store.interfere = lambda path, query: (
        huge if path.endswith("/dagRuns") and int(query["offset"]) >= good_rows else None
    )

    assert report("scan")[1]["unread_counts"] == {"run conf": unread}
    assert len(store.airflow.requests) < 30


@pytest.mark.parametrize(
    "answer",
    [
        Response(500),
        Response(200, "Sign in"),
        Response(200, {"dag_runs": [], "total_entries": 250}),
    ],
)
def test_a_listing_that_breaks_off_counts_the_rest(store, report, dagbell, answer):
    store.add_runs(*[{}] * 250)
    store.interfere = lambda _, query: answer if query.get("offset") == "100" else None

    assert report("scan")[1]["unread_counts"] == {"run conf": 150}
    result = dagbell("airflow", "scan")
    assert result.exit_code == 1
    assert "No personal data" not in result.stdout
    assert "150 unread" in result.stderr


def test_rows_that_are_deleted_meanwhile_hide_no_others(store, report):
    store.add_runs(*[{}] * 100, PERSONAL, *[{}] * 49)

    def delete_ten(_, query):
        if query.get("offset") == "100":
            del store.rows["dag_runs"][:-140]

    store.interfere = delete_ten

    assert found(report("scan")[1]) == {"run conf": 1}


@pytest.mark.parametrize("version", [2, 3])
def test_a_key_that_airflow_cannot_route_is_counted(store, report, version):
    store.airflow.version, store.airflow.release = version, None
    store.add_xcom("in/messages", [MESSAGE])

    code, scan = report("scan")
    assert (code, scan["unread_counts"]) == (1, {"XCom": 1})
    code, scrub = report(*SCRUB)
    assert (code, scrub["kept"]) == (1, {"they could not be read": 1})


def test_an_entry_that_is_deleted_after_it_was_listed_is_no_gap(store, report):
    store.add_xcom("messages", [MESSAGE])
    store.interfere = lambda path, _: (
        store.rows["xcom_entries"].clear() if path.endswith("/messages") else None
    )

    assert report("scan")[1]["unread"] == {}


def test_a_user_of_some_dags_gets_no_all_clear(store, report):
    store.airflow.create_user("admin", "admin", [("can_read", "DAG:process_orders")])

    code, scan = report("scan")
    assert (code, scan["unread_counts"]) == (1, {"DAGs": None})
    code, scrub = report(*SCRUB)
    assert code == 1
    assert "every DAG" in scrub["unread"]


def test_access_says_when_roles_went_unread(store, report):
    reads = [{"action": {"name": "can_read"}, "resource": {"name": "XComs"}}]
    store.rows["roles"] = [{"name": f"role{n}", "actions": reads} for n in range(101)]
    store.rows["users"] = [
        {"username": f"user{n}", "active": True, "roles": [{"name": f"role{n}"}]} for n in (0, 100)
    ]
    store.interfere = lambda _, query: Response(500) if query.get("offset") == "100" else None

    code, access = report("access")

    assert (code, len(access["users"])) == (1, 1)
    assert "1 unread" in access["unread"]


@pytest.mark.parametrize(("version", "release"), [(2, "2.11.2"), (3, "3.0.6"), (3, "3.1.8")])
def test_scrub_says_first_which_version_it_needs(store, dagbell, version, release):
    store.airflow.version, store.airflow.release = version, release
    store.add_xcom("messages", [MESSAGE])

    result = dagbell("airflow", *SCRUB)

    assert result.exit_code == 1
    assert "needs Airflow 3.2" in result.output.splitlines()[0]
    assert "messages" in result.stdout
    assert "DELETE" not in {each.method for each in store.airflow.requests}


def test_scrub_deletes_from_3_2(store, report):
    store.airflow.release = "3.2.0"
    store.add_xcom("messages", [MESSAGE])

    code, scrub = report(*SCRUB)

    assert (code, scrub["deleted"], store.rows["xcom_entries"]) == (0, 1, [])


def test_a_dry_run_of_scrub_says_what_it_would_delete(store, dagbell):
    store.add_xcom("messages", [MESSAGE])

    result = dagbell("airflow", *SCRUB, "--dry-run")

    assert "Would delete 1 message payload." in result.stdout
    assert len(store.rows["xcom_entries"]) == 1


def test_an_old_airflow_is_named_first_and_still_read(store, dagbell, report):
    store.airflow.version, store.airflow.release = 2, "2.9.3"
    store.add_xcom("messages", [MESSAGE])

    assert "older than 2.10" in dagbell("airflow", "scan").output.splitlines()[0]
    assert found(report("scan")[1]) == {"XCom": 1}
    assert len(report(*SCRUB, "--dry-run")[1]["plan"]) == 1


def test_a_keycloak_client_outlasts_its_inner_token(store, report, monkeypatch):
    monkeypatch.delenv("DAGBELL_AIRFLOW_USERNAME")
    monkeypatch.setenv("DAGBELL_AIRFLOW_CLIENT_ID", "admin")
    monkeypatch.setenv("DAGBELL_AIRFLOW_CLIENT_SECRET", "admin")
    store.airflow.sign_on = "keycloak"
    store.add_runs(*[PERSONAL] * 150)
    store.interfere = lambda _, query: (
        store.airflow.expire_inner_tokens() if query.get("offset") == "100" else None
    )

    code, scan = report("scan")

    assert (code, found(scan), logins(store)) == (0, {"run conf": 150}, 2)


def test_a_lasting_refusal_costs_one_login_and_is_counted(store, report):
    for n in range(30):
        store.add_xcom(f"key{n}", n)
    refusal = Response(403, {"detail": "Forbidden"})
    store.interfere = lambda path, _: refusal if "/xcomEntries/" in path else None

    assert (report("scan")[1]["unread_counts"], logins(store)) == ({"XCom": 30}, 2)


def test_mismatched_signing_keys_and_single_sign_on_are_named(store, dagbell):
    refusal = Response(403, {"detail": "Invalid JWT token"})
    store.interfere = lambda path, _: refusal if "/dags" in path else None
    assert "jwt_secret" in dagbell("airflow", "scan").stderr

    store.airflow.sign_on = "oauth"
    assert "single sign-on" in dagbell("airflow", "scan").stderr
