"""The catalogue: what can be fetched, from where, and with which checksums."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

VERSION = 1

# An installation keeps tools/ and models/ side by side, as the checkout does.
DEFAULT_PATH = Path(__file__).resolve().parents[2] / "models" / "catalogue.json"


class FetchError(Exception):
    """A failure that the user gets as one line."""


@dataclass(frozen=True)
class File:
    path: str
    size: int
    sha256: str

    def matches(self, data: bytes) -> bool:
        return hashlib.sha256(data).hexdigest() == self.sha256


@dataclass(frozen=True)
class Entry:
    """Comes from a repository on the Hugging Face `hub`, or from the wheel of a `package`."""

    description: str
    licence: str
    saved_as: str
    files: list[File]
    hub: str = ""
    package: str = ""
    convert: str = ""

    @property
    def source(self) -> str:
        return f"{self.hub} on Hugging Face" if self.hub else f"the package {self.package}"


def load(path: Path) -> dict[str, Entry]:
    try:
        catalogue = json.loads(path.read_bytes())
        if catalogue["version"] != VERSION:
            raise FetchError(f"{path}: catalogue version {catalogue['version']} is not supported")

        return {
            name: Entry(**{**entry, "files": [File(**file) for file in entry["files"]]})
            for name, entry in catalogue["entries"].items()
        }
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise FetchError(f"{path}: not a catalogue ({error!r})") from error
