"""The catalogue: what can be fetched, from where, and with which checksums."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# A reader refuses fields that it does not know, so each new one needs a new version, and every
# older version stays readable.
VERSION = 2
SINCE_VERSION_2 = ("mirrors", "url", "extras", "metadata")


class FetchError(Exception):
    """A failure that the user gets as one line."""


@dataclass(frozen=True)
class File:
    path: str
    size: int
    sha256: str

    def matches(self, data: bytes) -> bool:
        return hashlib.sha256(data).hexdigest() == self.sha256


@dataclass(frozen=True, kw_only=True)
class Source:
    """A repository on the Hugging Face `hub`, the wheel of a `package`, or a `url`.

    A URL that ends in a slash is a folder that holds the files' paths, and any other is the file.
    """

    hub: str = ""
    package: str = ""
    url: str = ""

    @property
    def origin(self) -> str:
        if self.hub:
            return f"{self.hub} on Hugging Face"
        return f"the package {self.package}" if self.package else self.url


@dataclass(frozen=True, kw_only=True)
class Download(Source):
    """A download is its own first source, and its mirrors have the same bytes."""

    files: list[File]
    mirrors: list[Source]

    @property
    def sources(self) -> list[Source]:
        return [self, *self.mirrors]


@dataclass(frozen=True, kw_only=True)
class Entry(Download):
    """The conversion gets the files of `extras` too. `metadata` is added to an ONNX file."""

    description: str
    licence: str
    saved_as: str
    extras: list[Download]
    metadata: dict[str, str]
    convert: str = ""


def system_text(text: str) -> str:
    """What reaches the system as the UTF-8 of `text`, in any locale."""
    return os.fsdecode(text.encode())


def read_download(fields: dict[str, Any]) -> dict[str, Any]:
    files = [File(**file) for file in fields["files"]]
    mirrors = [Source(**mirror) for mirror in fields.get("mirrors", [])]
    return fields | {"files": files, "mirrors": mirrors}


def read_entry(fields: dict[str, Any]) -> Entry:
    # A list stands for a text with a line for each item.
    metadata = fields.get("metadata", {}).items()
    converted: dict[str, Any] = {
        "saved_as": system_text(fields["saved_as"]),
        "extras": [Download(**read_download(extra)) for extra in fields.get("extras", [])],
        "metadata": {key: text if type(text) is str else "\n".join(text) for key, text in metadata},
    }
    return Entry(**(read_download(fields) | converted))


def load(path: Path) -> dict[str, Entry]:
    try:
        catalogue = json.loads(path.read_bytes())
        version = catalogue["version"]
        if version not in range(1, VERSION + 1):
            raise FetchError(
                f"{path}: catalogue version {version} is not supported: "
                f"this apunn-fetch reads versions 1 to {VERSION}"
            )

        entries = {name: read_entry(fields) for name, fields in catalogue["entries"].items()}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise FetchError(f"{path}: not a catalogue ({error!r})") from error

    for key in SINCE_VERSION_2:
        if version == 1 and any(getattr(entry, key) for entry in entries.values()):
            raise FetchError(f'{path}: a catalogue with "{key}" must say "version": 2')
    return entries


def check_names(entries: dict[str, Entry], names: list[str]) -> None:
    if unknown := [name for name in names if name not in entries]:
        raise FetchError(f"the catalogue has no {', '.join(unknown)}; it has {', '.join(entries)}")
