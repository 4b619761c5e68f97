"""No encoded document is an ID, and random or opaque IDs are not taken for documents."""

import base64
import bz2
import gzip
import json
import lzma
import pickle
import random
import string
import zlib
from urllib.parse import quote, quote_plus, urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dagbell.core.reasons import Reject, RejectError
from dagbell.reading.bodies import read_body
from dagbell.reading.ids import loggable_event_id, record_id
from dagbell.reading.rules import ReadingRules
from tests.support import events as e

ORDER = {"id": "ord_1", "name": "Ann Smith", "city": "Leeds"}

LAYOUTS = [
    json.dumps,
    lambda value: json.dumps(value, separators=(",", ":"), ensure_ascii=False),
    lambda value: json.dumps(value, indent="\t").replace("\n", "\r\n"),
    lambda value: f"\ufeff \n{json.dumps(value, indent=1)}\n",
    lambda value: json.dumps(json.dumps(value)),
    lambda value: json.dumps([value]),
]
PACKINGS = [
    str.encode,
    lambda text: text.encode("utf-16"),
    lambda text: text.encode("utf-16-be"),
    lambda text: gzip.compress(text.encode(), mtime=0),
    lambda text: zlib.compress(text.encode()),
    lambda text: zlib.compress(text.encode(), wbits=-15),
    lambda text: bz2.compress(text.encode()),
    lambda text: lzma.compress(text.encode(), preset=0),
]
ENCODINGS = [
    e.in_base64,
    lambda data: e.in_base64(data).rstrip("="),
    lambda data: base64.urlsafe_b64encode(data).decode().rstrip("="),
    lambda data: base64.encodebytes(data).decode(),
    lambda data: e.in_base64(e.in_base64(data)),
    lambda data: "base64:" + e.in_base64(data),
    lambda data: "msg_" + e.in_base64(data),
    lambda data: "my_order_" + e.in_base64(data),
    lambda data: "orders/2026/12/" + data.hex(),
    lambda data: quote(e.in_base64(data), safe=""),
    lambda data: base64.b32encode(data).decode(),
    lambda data: data.hex(),
    lambda data: "0x" + data.hex().upper(),
    quote_plus,
]

documents = st.dictionaries(
    st.text(min_size=1, max_size=8),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.text(max_size=12),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("k"), inner),
        max_leaves=3,
    ),
    min_size=1,
    max_size=4,
)
encoded_documents = st.builds(
    lambda value, layout, pack, encode: encode(pack(layout(value))),
    documents,
    *map(st.sampled_from, (LAYOUTS, PACKINGS, ENCODINGS)),
)


@settings(derandomize=True, deadline=None, max_examples=500, database=None)
@given(encoded_documents, st.sampled_from([None, "(?s).+"]))
def test_no_document_is_an_id_by_any_route(text, id_pattern):
    routes = [
        (text, None),
        (json.dumps({"record_ids": [text]}), None),
        (json.dumps(e.sns(text)), None),
        (json.dumps({"blob": text}), "blob"),
        (json.dumps(e.cloud_event(subject=text)), "envelope().subject"),
        (json.dumps(e.kafka({}, key=text)), "key"),
        (json.dumps(e.dynamodb(id={"B": text})), None),
    ]
    for body, id_path in routes:
        (reading,) = read_body(body, "m1", ReadingRules(id_path=id_path, id_pattern=id_pattern))
        assert isinstance(reading.skip, Reject)
        assert reading.event.record_ids == ()
    assert loggable_event_id(text).startswith("sha256:")


def test_no_document_gets_into_a_run_or_a_log(trigger):
    packed = [pack(json.dumps(ORDER)) for pack in (PACKINGS[0], PACKINGS[3])]
    texts = sorted({encode(data) for data in packed for encode in ENCODINGS})

    for text in texts:
        bodies = [text, {"record_id": text}, {"record_id": "ord_1", "event_id": text}]
        trigger.invoke(*map(trigger.message, bodies))

    assert trigger.runs() == [["ord_1"]] * len(texts)
    seen = trigger.output() + repr(trigger.airflow.requests)
    assert [text for text in texts if text[:40] in seen] == []


@pytest.mark.parametrize(
    "content",
    [
        '{ "id": "ord_1", "email": "ann@example.com" }',
        '{"id":42}',
        "{}",
        "[1,2,3]",
        '{"a":1}\n{"a":2}',
        zlib.compress(b"ord_1,Ann Smith,12 Harbour Road", wbits=-15),
        zlib.compress(b"<order><name>Ann Smith</name></order>", wbits=-15),
        json.dumps(ORDER)[:30],
        repr(ORDER),
        b'\0\0\0\0\7{"id":1}',  # As a schema registry frames it.
        "<order><id>1</id></order>",
        '<order id="1"/>',
        urlencode(ORDER),
        "id: ord_1\nname: Ann Smith\n",
        "ord_1,Ann Smith,12 Harbour Road",
        b"\x83\xa2id\xa5ord_1\xa4name\xa9Ann Smith\xa4city\xa5Leeds",  # MessagePack
        b"\x28\xb5\x2f\xfd\x04\x58\x49\x00\x00\x81\x93",  # Zstandard
        pickle.dumps(ORDER, protocol=0),
        gzip.compress(bytes(500_000), mtime=0),
        e.in_base64(e.in_base64(e.in_base64(e.in_base64(e.in_base64(ORDER))))),
    ],
    ids=lambda content: repr(content)[:20],
)
def test_other_documents_are_refused_too(content):
    with pytest.raises(RejectError) as raised:
        record_id(e.in_base64(content))

    assert raised.value.reason == Reject.ENCODED_DOCUMENT


@pytest.mark.parametrize("text", ["eyJhbGciOiJub25lIn0.eyJzdWIiOiJhbm4ifQ.c2ln", '{"name": "Ann"}'])
def test_a_token_or_plain_json_is_no_id_under_any_pattern(text):
    with pytest.raises(RejectError, match="encoded_document"):
        record_id(text, ".+")


@pytest.mark.parametrize(
    "text",
    [
        *map(e.in_base64, ["ord_1", "Order:42", "gid://shop/Product/108828309", "auth0|5f7c8ec7"]),
        e.in_base64("Order:6f1c2a9e-3b0d-4c57-9a41-7d2e8f50b1c3"),
        "e30",
        "eyJoeXPvq81Zk3LmN0pQrS7t",  # It only starts as JSON does.
        "s3://bucket/thumbnails/" + e.in_base64({"width": 100}),
    ],
)
def test_opaque_ids_pass(text):
    assert record_id(text) == text


@pytest.mark.parametrize("text", ["my%20report%20for%20the%20year.pdf", "{6F1C2A9E-3B0D}", "[1,2]"])
def test_a_pattern_still_admits_what_is_no_document(text):
    assert record_id(text, ".+") == text


NANOID = string.ascii_letters + string.digits + "_-"
RANDOM_IDS = {
    "nanoid": lambda seeded: "".join(seeded.choices(NANOID, k=21)),
    "base64": lambda seeded: e.in_base64(seeded.randbytes(seeded.choice([12, 16, 20, 32]))),
    "base64url": lambda seeded: base64.urlsafe_b64encode(seeded.randbytes(16)).decode()[:22],
    "signed": lambda seeded: seeded.getrandbits(64) - 2**63,
    "hexadecimal": lambda seeded: seeded.randbytes(12).hex(),
}


@pytest.mark.parametrize("kind", RANDOM_IDS)
def test_none_of_100_000_random_ids_is_refused(kind):
    seeded = random.Random(kind)
    for _ in range(100_000):
        value = RANDOM_IDS[kind](seeded)
        assert record_id(value, screen=False) == str(value)
