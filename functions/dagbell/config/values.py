"""The shapes of single values. Each refusal says what the value should be."""

import difflib
import ipaddress
import re
from collections.abc import Callable
from datetime import date
from importlib import resources
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from dagbell.contract.tables import OUTBOX_TABLE_PATTERN
from dagbell.reading.rule_checks import checked_expression, checked_pattern, checked_screen

_ROLE_ARN = r"arn:aws[a-z-]*:iam::\d{12}:role/[\w+=,.@/-]+"
_MAX_EXPRESSION_LENGTH = 600  # Expressions must fit in Lambda's 4 KB of environment.
_RETENTION_DAYS = (
    *(1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180),
    *(365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653),
)


def is_deferred(value: str) -> bool:
    """In a CDK app, a value can be a token that only CloudFormation resolves."""
    return "${Token[" in value


def _checked(check: Callable[[str], str]) -> AfterValidator:
    return AfterValidator(lambda value: value if is_deferred(value) else check(value))


def shaped(pattern: str, expectation: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"must be {expectation}")
        return value

    return _checked(check)


def _base_url(url: str) -> str:
    """Reduce the URL of Airflow's API or home page to its base URL."""
    if re.match(r"[\w-]+(\.[\w-]+)+(/|$)", url):  # Astronomer's CLI prints no scheme.
        url = f"https://{url}"
    try:
        parts = urlsplit(url)
        valid = parts.scheme in {"http", "https"} and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not re.fullmatch(r"[!-~]+", url):
        raise ValueError("must be a URL such as https://airflow.example.com")
    if "@" in parts.netloc:
        raise ValueError("must not hold credentials. Put them in the secret")
    if (parts.query and not parts.query.startswith("orgId=")) or parts.fragment:
        raise ValueError("must be Airflow's base URL, with nothing after ? or #")
    path = re.sub(r"(/api/v[12]|/home)?/*$", "", parts.path, count=1)
    return f"{parts.scheme}://{parts.netloc}{path}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _certificates(path: str) -> str:
    import ssl  # noqa: PLC0415 (slow to import)

    try:
        ssl.create_default_context(cafile=path)
    except ssl.SSLError:
        raise ValueError("must be a file of PEM certificates") from None
    except OSError as error:
        raise ValueError(f"must be a readable file ({path}: {error.strerror})") from None
    if b"PRIVATE KEY" in Path(path).read_bytes():
        raise ValueError("must not hold a private key, as the file is uploaded with the function")
    return path


def _retention(days: int) -> int:
    if days not in _RETENTION_DAYS:
        allowed = ", ".join(map(str, _RETENTION_DAYS))
        raise ValueError(f"must be one of the periods that CloudWatch Logs offers: {allowed}")
    return days


def _timezone(name: str) -> str:
    """The bundle gets the zones of tzdata, so one that only this machine knows would not do."""
    zones = resources.files("tzdata").joinpath("zones").read_text(encoding="utf-8").split()
    if name not in zones:
        wanted = name.lower().replace(" ", "_")
        alike = [each for each in zones if wanted in {each.lower(), each.lower().split("/")[-1]}]
        example = [*alike, *difflib.get_close_matches(name, zones, cutoff=0.8), "Europe/London"][0]
        raise ValueError(f'must be a zone\'s IANA name, such as "{example}"')
    return name


def _day(value: object) -> date:
    try:
        return value if type(value) is date else date.fromisoformat(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise ValueError("must be a date such as 2026-12-25") from None


def _beside_the_file(path: str, info: ValidationInfo) -> str:
    return str((info.context or Path()) / path)


# TOML makes it easy to leave the quotes off an account ID.
_digits_as_text = BeforeValidator(lambda value: str(value) if type(value) is int else value)
_expression_length = Field(min_length=1, max_length=_MAX_EXPRESSION_LENGTH)

StackName = Annotated[
    str, shaped(r"[A-Za-z][A-Za-z0-9-]*", "letters, digits and hyphens, starting with a letter")
]
FurtherStack = Annotated[
    str, shaped(r"[a-z0-9][a-z0-9-]{0,39}", "up to 40 small letters, digits and hyphens")
]
WorkflowKey = Annotated[
    str, shaped(r"[A-Za-z0-9][\w-]*", "named with letters, digits, hyphens and underscores")
]
AccountId = Annotated[str, _digits_as_text, shaped(r"\d{12}", "an AWS account ID of 12 digits")]
Region = Annotated[str, shaped(r"[a-z]{2,4}(-[a-z]+)+-\d+", "an AWS region such as eu-west-1")]
RoleArn = Annotated[
    str, shaped(_ROLE_ARN, "a role's ARN such as arn:aws:iam::123456789012:role/Admin")
]
Principal = Annotated[
    str,
    _digits_as_text,
    shaped(rf"\d{{12}}|{_ROLE_ARN}", "an AWS account ID of 12 digits, or a role's ARN"),
]
TopicArn = Annotated[
    str, shaped(r"arn:aws[a-z-]*:sns:[a-z0-9-]+:\d{12}:[\w-]+(\.fifo)?", "an SNS topic's ARN")
]
QueueArn = Annotated[
    str,
    shaped(
        r"arn:aws[a-z-]*:sqs:[a-z0-9-]+:\d{12}:[\w-]{1,80}(\.fifo)?",
        "a queue's ARN such as arn:aws:sqs:eu-west-1:123456789012:orders, not its name or URL",
    ),
]
PolicyNameOrArn = Annotated[
    str,
    shaped(
        r"(arn:aws[a-z-]*:iam::(\d{12}|aws):policy/)?([\w+=,.@-]+/)*[\w+=,.@-]{1,128}",
        "the name or ARN of a managed policy",
    ),
]
RetentionDays = Annotated[int, AfterValidator(_retention)]
BucketName = Annotated[
    str, shaped(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", "a bucket's name, without s3:// or a path")
]
EventBusName = Annotated[str, shaped(r"[\w./-]{1,256}", "the name of an event bus in this account")]
KeyArn = Annotated[
    str,
    shaped(
        r"arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[\w-]+",
        "the ARN of a customer managed KMS key. IAM cannot grant on an alias, and other services "
        "cannot use a key that AWS manages, such as alias/aws/sqs",
    ),
]
MwaaEnvironment = Annotated[
    str, shaped(r"[A-Za-z][\w-]{0,79}", "the name of an MWAA environment, not its ARN or URL")
]
AirflowRole = Annotated[str, shaped(r"[\w-]+", "the name of an Airflow role, such as User")]
VpcId = Annotated[str, shaped(r"vpc-[0-9a-f]+", "a VPC's ID such as vpc-0a1b2c3d")]
SubnetId = Annotated[str, shaped(r"subnet-[0-9a-f]+", "a subnet's ID such as subnet-0a1b2c3d")]
SecurityGroupId = Annotated[
    str, shaped(r"sg-[0-9a-f]+", "a security group's ID such as sg-0a1b2c3d")
]
SecretId = Annotated[
    str,
    shaped(
        r"(arn:aws[a-z-]*:secretsmanager:[a-z0-9-]+:\d{12}:secret:)?[\w/+=.@-]{1,512}",
        "the name or ARN of a Secrets Manager secret",
    ),
]
EmailAddress = Annotated[str, shaped(r"[^@\s]+@[^@\s]+\.[^@\s]+", "an e-mail address")]
DagId = Annotated[
    str,
    shaped(r"(?u:[\w.-]{1,250})", "a DAG's ID: letters, digits, dots, hyphens and underscores"),
]
TagKey = Annotated[
    str,
    shaped(
        r"(?!aws:|dagbell:)(?u:[\w .:/=+@-]{1,128})",
        "a tag's name of up to 128 letters, digits or _.:/=+-@, not starting with aws: or dagbell:",
    ),
]
TagValue = Annotated[
    str, shaped(r"(?u:[\w .:/=+@-]{1,256})", "1 to 256 letters, digits, spaces or _.:/=+-@")
]
Day = Annotated[date, BeforeValidator(_day)]
Timezone = Annotated[str, AfterValidator(_timezone)]
Interval = Annotated[
    str, shaped(r"[1-9]\d{0,3}(h|d|w|mo)", 'a count with h, d, w or mo, such as "1d" or "3mo"')
]
BaseUrl = Annotated[str, _checked(_base_url)]
RegularExpression = Annotated[str, _expression_length, AfterValidator(checked_pattern)]
JmesPath = Annotated[str, _expression_length, AfterValidator(checked_expression)]
Screen = Annotated[bool | list[str], BeforeValidator(checked_screen)]
CaBundle = Annotated[str, AfterValidator(_beside_the_file), AfterValidator(_certificates)]
SpannerDatabase = Annotated[
    str,
    shaped(
        r"projects/[\w.:-]+/instances/[\w-]+/databases/[\w-]+",
        "a full name such as projects/PROJECT/instances/INSTANCE/databases/DATABASE",
    ),
]
SpannerTable = Annotated[str, shaped(OUTBOX_TABLE_PATTERN, "letters, digits and underscores")]
IdentityProvider = Annotated[
    str,
    shaped(
        r"projects/\d+/locations/global/workloadIdentityPools/[\w-]{4,32}/providers/[\w-]{4,32}",
        "projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/PROVIDER, where "
        "Google requires 4 to 32 characters of POOL and of PROVIDER",
    ),
]
ServiceAccount = Annotated[
    str, shaped(r"[\w.-]+@[\w.-]+\.gserviceaccount\.com", "a service account's e-mail address")
]
