"""Reads a configuration, and reports all its mistakes at once."""

import json
import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from dagbell.config.checks import mistakes
from dagbell.config.explaining import explain
from dagbell.config.schema import Config
from dagbell.core.errors import ConfigError

DEFAULT_PATH = Path("dagbell.toml")


def load_config(path: Path) -> Config:
    text = _read(path)
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.{_hint(text)}") from None
    return parse_config(table, path)


def _read(path: Path) -> str:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        raise ConfigError(f"{path} does not exist. Run `dagbell init` to write one.") from None
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path} is not UTF-8 at line {line}. Save it as UTF-8.") from None
    return re.sub(r"\r+\n?", "\n", text)


def _hint(text: str) -> str:
    """Point out invisible spaces and curly quotes, which come with text pasted from documents."""
    for number, line in enumerate(text.split("\n"), start=1):
        if found := re.search(
            "[\u00a0\u200b\ufeff\u2018\u2019\u201c\u201d]", line.partition("#")[0]
        ):
            name = unicodedata.name(found[0]).lower()
            return f" Line {number} has a {name}. Type it again with plain spaces and quotes."
    return ""


def parse_config(table: Mapping[str, object], path: Path | None = None) -> Config:
    """Check a configuration. Relative paths in it are resolved from the folder of `path`."""
    config = _validated(table, path)
    if problems := list(dict.fromkeys(mistakes(config))):
        raise _needs_fixing(path, problems)
    return config


def parse_tables(**tables: Mapping[str, object] | None) -> Config:
    """Check only these top-level tables, for a construct that needs no whole configuration."""
    return _validated(
        {"name": "any"} | {k: dict(v) for k, v in tables.items() if v is not None}, None
    )


def _validated(table: Mapping[str, object], path: Path | None) -> Config:
    try:
        return Config.model_validate(table, context=path and path.parent)
    except ValidationError as error:
        raise _needs_fixing(path, [explain(finding) for finding in error.errors()]) from None


def _needs_fixing(path: Path | None, problems: list[str]) -> ConfigError:
    return ConfigError("\n  ".join([f"{path or 'The configuration'} needs fixing:", *problems]))
