"""Reads a configuration file, and the files that it extends."""

import json
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dagbell.core.errors import ConfigError


@dataclass(frozen=True)
class File:
    path: Path | None  # None for a configuration that was given in code.
    table: Mapping[str, Any]

    def sets(self, place: str) -> bool:
        """Whether the file has a value at a place such as `workflows.orders.dag_id`."""
        return place in _places(self.table)


def read_table(path: Path) -> dict[str, Any]:
    text = _read(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.{_hint(text)}") from None


def with_bases(file: File) -> list[File]:
    """The file, then the one that it extends, and so on."""
    files = [file]
    # A value of `extends` that is not a path is left for the schema to report.
    while isinstance(name := files[-1].table.get("extends"), str) and name:
        child = files[-1].path
        path = (child.parent if child else Path()) / name.replace("\\", "/")
        if not os.path.isfile(path):  # noqa: PTH113 (Path raises if it may not look)
            raise ConfigError(f"{child} extends {path}, which is not a file. Correct the path.")
        if any(each.path and each.path.resolve() == path.resolve() for each in files):
            loop = " extends ".join(str(each) for each in (*(f.path for f in files), path))
            raise ConfigError(f"{loop}, which is a loop. Remove extends from the base file.")
        files.append(File(path, _anchored(read_table(path), path.parent.absolute())))
    return files


def holder_of(place: str, files: Sequence[File]) -> tuple[File, str]:
    """The file whose value is in force at a place, and the place's name in that file.

    A key that no file sets belongs to the nearest file that has its table.
    """
    key = place.partition("[")[0]
    as_default = re.sub(r"^workflows\.[^.]+\.", "defaults.", place)
    for candidate in (place, as_default):
        for file in files:
            if file.sets(candidate.partition("[")[0]):
                return file, candidate
    while key := key.rpartition(".")[0]:
        for file in files:
            if file.sets(key):
                return file, place
    return files[0], place


def _places(table: Mapping[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        yield key
        if isinstance(value, Mapping):
            yield from (f"{key}.{inner}" for inner in _places(value))


def _anchored(table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Keep a base file's paths relative to that file, wherever the file that extends it is."""
    anchored = {k: _anchored(v, folder) if isinstance(v, dict) else v for k, v in table.items()}
    match anchored:
        case {"airflow": {"ca_bundle": str(path)} as airflow}:
            airflow["ca_bundle"] = str(folder / path)
    return anchored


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
