"""The scanner's rules, and paging. The end-to-end tests run the commands on real Airflow."""

import json
import tracemalloc
from urllib.parse import parse_qs

import pytest

from dagbell_cli.airflow.api import Api
from dagbell_cli.airflow.detection import kinds_in
from dagbell_cli.airflow.listings import Reader
from dagbell_cli.airflow.xcoms import is_payload
from fakes.airflow import running_fake_airflow
from fakes.server import Response

MESSAGE = {"MessageId": "m", "ReceiptHandle": "r", "Body": '{"email": "ann@example.com"}'}


@pytest.mark.parametrize(
    ("value", "kinds"),
    [
        (json.dumps([MESSAGE]), {"e-mail address"}),
        ({"ann@example.com": 4111111111111111}, {"e-mail address", "card number"}),
        ('{"note": "ann\\u0040example.com"}', {"e-mail address"}),
        ("Cards 30569309025904 and 5018 are on file.", {"card number"}),
        ("Pay DE89370400440532013000, SSN 123-45-6789", {"IBAN", "social security number"}),
        ("Call (415) 555-2671", {"phone number"}),
        ({"record_ids": ["ord_1"], "host": "192.168.100.200", "score": 0.4111111111111111}, set()),
    ],
)
def test_findings(value, kinds):
    assert kinds_in(value) == kinds


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([MESSAGE], True),
        (json.dumps({"message_batch": [MESSAGE]}), True),
        ({"MessageId": "ses-1", "Body": "Your invoice"}, False),
        ({"Records": [{"body": "x", "receiptHandle": "r"}]}, True),
        ({"MessageId": "m", "MD5OfBody": "x"}, False),
        (["ord_1"], False),
    ],
)
def test_only_sqs_messages_count_as_payloads(value, expected):
    assert is_payload(value) is expected


def test_a_hundred_thousand_entries_are_paged_in_flat_memory(monkeypatch):
    def audit_log(request):
        airflow.requests.clear()
        if request.path.endswith("/eventLogs"):
            query = parse_qs(request.target.partition("?")[2])
            total, offset = int(query["total"][0]), int(query["offset"][0])
            return Response(
                200,
                {
                    "event_logs": [{"n": n} for n in range(offset, offset + 100)],
                    "total_entries": total,
                },
            )
        return None

    def peak(total):
        tracemalloc.start()
        assert sum(
            each["n"] for each in Reader(api).items("", "/eventLogs", "event_logs", total=total)
        ) == sum(range(total))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    monkeypatch.setenv("DAGBELL_AIRFLOW_PASSWORD", "admin")
    with running_fake_airflow() as airflow:
        airflow.interfere = audit_log
        api = Api(airflow.url, "admin", None)
        peak(100)  # The first listing imports its progress bar.
        assert peak(100_000) < 3 * peak(10_000) + 500_000


def test_missing_credentials_are_a_sentence(dagbell):
    result = dagbell("airflow", "scan", "--url", "http://127.0.0.1:1")

    assert result.exit_code == 2
    assert "DAGBELL_AIRFLOW_PASSWORD" in result.stderr
