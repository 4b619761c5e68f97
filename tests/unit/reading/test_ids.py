import random
import uuid

import pytest

from dagbell.core.reasons import Reject, RejectError
from dagbell.reading.ids import loggable_event_id, record_id


def refusal(value, id_pattern=None):
    with pytest.raises(RejectError) as raised:
        record_id(value, id_pattern)
    return raised.value.reason


@pytest.mark.parametrize(
    "text",
    [
        "ord_1",
        "007",
        "a" * 256,
        "01ARZ3NDEKTSV4RRFFQ69G5FAV",
        "2026-03-01T10:00:00.123456+01:00",
        "tenant/7/dt=2026-03-01/part-0001.parquet",
        "9223372036854775807",
        "4111111111111112",  # Not Luhn.
        "1234567812345670",  # Luhn, but no issuer's.
        "123456789",
        "2026-123-45-6789-01",
        "DE00370400440532013000",  # Wrong check digits.
        "s3://bucket/img/logo@2x.png",
        "s3://bucket/logo@1.5x.min.svg",
        "s3://bucket/report@final.pdf",
        "s3://bucket/lib@3.6.0.js",
        "s3://bucket/Résumé (1).pdf",
        "s3://bucket/" + "k" * 1024,
    ],
)
def test_machine_ids_pass(text):
    assert record_id(text) == text


@pytest.mark.parametrize(
    "value",
    [
        "ann@example.com",
        "s3://bucket/users/ann@example.co.uk.csv",
        "s3://bucket/ann%40163.com/1.json",
        "4111111111111111",
        4111111111111111,
        "card:5555-5555-5555-4444",
        "2026-4111-1111-1111-1111",
        "378282246310005",
        "s3://bucket/3782 822463 10005.pdf",
        "DE89370400440532013000",
        "acct_gb82west12345698765432",
        "s3://bucket/GB82 WEST 1234 5698 7654 32",
        "123-45-6789",
        "ssn:123-45-6789",
        "+14155550123",
        "tel:+44-20-7946-0958",
    ],
)
def test_evident_personal_data_is_refused(value):
    assert refusal(value) == Reject.PERSONAL_DATA


@pytest.mark.parametrize(
    "value",
    [
        "",
        " a",
        "a b",
        "a\n",
        "-1",
        "_a",
        "é",
        "a;b",
        "a" * 257,
        "s3://b/\x1b[2J",
        1.0,
        True,
        None,
        ["a"],
        {},
    ],
)
def test_anything_else_is_invalid(value):
    assert refusal(value) == Reject.INVALID_ID


def test_thousands_of_uuids_keys_and_timestamps_pass():
    seeded = random.Random(7)
    for _ in range(1000):
        seconds = seeded.randrange(1_000_000_000, 2_000_000_000)
        for value in (
            str(uuid.UUID(int=seeded.getrandbits(128), version=4)),
            f"{seeded.getrandbits(128):032x}",
            seeded.getrandbits(63),
            *(seconds * scale + seeded.randrange(scale) for scale in (10**3, 10**6, 10**9)),
        ):
            assert record_id(value) == str(value)


def test_a_pattern_replaces_the_rule_and_the_screen():
    assert record_id("4111111111111111", r"\d{16}") == "4111111111111111"
    assert refusal("41111111111111110", r"\d{16}") == Reject.INVALID_ID
    assert refusal("s3://bucket/key", r"\d+") == Reject.INVALID_ID


@pytest.mark.parametrize("text", ["a\x00", "a\ud800", "a\x9b", "a" * 1101])
def test_no_pattern_admits_what_airflow_cannot_store(text):
    assert refusal(text, "(?s).*") == Reject.INVALID_ID


def test_an_event_id_is_logged_only_if_it_could_be_a_record_id():
    assert loggable_event_id("checkout-7f3a") == "checkout-7f3a"
    assert loggable_event_id("Ann Smith").startswith("sha256:")
