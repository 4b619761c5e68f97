"""Environment variables that keep a process away from real accounts and from telemetry."""

import os
from pathlib import Path

REGION = "us-east-1"
DUMMY_KEY = "testing"
JOURNAL_VARIABLE = "RIG_JOURNAL"

SAFE_VARIABLES = {
    "AWS_ACCESS_KEY_ID": DUMMY_KEY,
    "AWS_SECRET_ACCESS_KEY": DUMMY_KEY,
    "AWS_REGION": REGION,
    "AWS_DEFAULT_REGION": REGION,
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "CDK_DISABLE_CLI_TELEMETRY": "true",
    "CDK_DISABLE_VERSION_CHECK": "true",
    "JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION": "20",
    "JSII_SILENCE_WARNING_DEPRECATED_NODE_VERSION": "1",
    "JSII_SILENCE_WARNING_UNTESTED_NODE_VERSION": "1",
    "AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "SCARF_ANALYTICS": "false",
}

_PREFIXES_OF_REAL_SETTINGS = ("AWS_", "AMAZON_", "CDK_", "AIRFLOW", "PG", "OTEL_")


def isolated_environment() -> dict[str, str]:
    """Our own environment, without whatever could name a real account or server."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_PREFIXES_OF_REAL_SETTINGS)
    }
    # Container images often set this, and each synthesis would then compile CDK afresh.
    kept.pop("PYTHONDONTWRITEBYTECODE", None)
    # A proxy stays, as package installs may need it, but it could not reach our services.
    inherited = kept.get("no_proxy") or kept.get("NO_PROXY")
    no_proxy = ",".join(filter(None, [inherited, "127.0.0.1", "localhost"]))
    return {**kept, **SAFE_VARIABLES, "no_proxy": no_proxy, "NO_PROXY": no_proxy}


def journal_variables() -> dict[str, str]:
    """With these, a process writes down its AWS calls. Only the tests ask for such a journal."""
    if not (journal := os.environ.get(JOURNAL_VARIABLE)):
        return {}
    return {
        JOURNAL_VARIABLE: journal,
        "BOTOCORE_EXPERIMENTAL__PLUGINS": "journal=journal",
        "PYTHONPATH": str(Path(__file__).resolve().with_name("launchers")),
    }


def search_path(*folders: os.PathLike[str]) -> str:
    """A value for PATH with these folders first."""
    return os.pathsep.join([*map(os.fspath, folders), os.environ.get("PATH", os.defpath)])
