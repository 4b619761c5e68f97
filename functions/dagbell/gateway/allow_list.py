"""The only keys and values that masking lets through, beside valid IDs."""

import re

# A key is shown only if it is made of these words. Keys can be personal data too, so the list holds
# no first names.
_WORDS = frozenset(
    """
    account action address after agent amount approximate arn at attribute attributes aws base
    batch before birth body bucket by bytes card category cert channel city code comment company
    config configuration connector contact content count country created creation currency customer
    data datacontenttype dataschema date db deleted description detail details document domain
    dynamodb e elements email entity error etag event events field fields file first format from
    gtid header headers host iban id identity ids image index info invoice ip item items job key
    keys kind label last length level line lines link list location lsn mail message meta metadata
    method mobile ms name new note notes number object old op operation optional order orders owner
    parameters parent partition path payload payment phone pos postal principal product profile
    quantity query reason record records ref reference region request requester resource resources
    response result role row s schema sequence sequencer server service session signature signing
    size sku snapshot source specversion ssn state status stream street subject table tag tags
    tenant text thread time timestamp title to token topic total trace transaction ts tx type
    unsubscribe updated uri url user username uuid value values version view zip
    """.split()  # noqa: SIM905 (a list would take a line for each)
)
_SHORT_KEYS = frozenset({"S", "N", "B", "M", "L", "BOOL", "NULL", "s3", "Sns", "data_base64"})
_KEY_SHAPE = re.compile(r"_?[A-Za-z][A-Za-z_.-]{0,40}")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
# Any other capitalised word on its own could be a surname, a title or part of an address.
_CAPITALISED = frozenset(
    {
        "Bucket",
        "Event",
        "Id",
        "Keys",
        "Message",
        "Records",
        "Service",
        "Subject",
        "Time",
        "Timestamp",
        "Type",
        "Value",
    }
)

UUID = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_INSTANT = r"20\d\d-\d\d-\d\dT[\d:.]{8,18}(Z|[+-]\d\d:\d\d)"
_REGION = r"[a-z]{2}(-gov)?-(north|south|east|west|central){1,2}-\d"

# A producer can put anything under these names, so a value is shown only if it has the expected
# shape.
_ENVELOPE_VALUES = {
    "Type": "Notification|SubscriptionConfirmation|UnsubscribeConfirmation",
    "MessageId": UUID,
    "id": UUID,
    "TopicArn": rf"arn:aws[a-z-]*:sns:{_REGION}:\d{{12}}:[\w.-]{{1,256}}",
    "Timestamp": _INSTANT,
    "time": _INSTANT,
    "eventTime": _INSTANT,
    "region": _REGION,
    "awsRegion": _REGION,
    "source": r"aws\.[a-z0-9-]{2,30}",
    "eventSource": "aws:(s3|dynamodb|sqs|kinesis)",
    "EventSource": "aws:sns",
    "eventName": "Object(Created|Removed|Restore|Tagging):[A-Za-z]{1,30}|INSERT|MODIFY|REMOVE",
    "detail-type": "Object (Created|Deleted|Restore Completed|Tags Added|Tags Deleted)",
    "specversion": r"[01]\.\d",
    "op": "[cudrt]",
}


def is_known_key(key: str) -> bool:
    if key in _SHORT_KEYS | _CAPITALISED:
        return True
    if re.fullmatch(r"[A-Z][a-z]*\W*", key) or not _KEY_SHAPE.fullmatch(key):
        return False
    return all(word.lower() in _WORDS for word in _WORD.findall(key))


def is_envelope_value(key: str, value: str) -> bool:
    return key in _ENVELOPE_VALUES and bool(re.fullmatch(_ENVELOPE_VALUES[key], value, re.ASCII))
