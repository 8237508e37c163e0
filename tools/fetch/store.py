"""Puts entries into the models folder, so that each appears whole or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import mobilenet, mtcnn, retry
from .catalogue import Entry, FetchError
from .onnx_writer import with_metadata
from .torch_weights import TorchWeights

MODELS = "apunn/models"


def user_folder() -> Path:
    """The XDG specification has relative paths ignored, here and in XDG_DATA_DIRS."""
    data = os.environ.get("XDG_DATA_HOME", "")
    return Path(data if os.path.isabs(data) else os.path.expanduser("~/.local/share"), MODELS)


def system_folders() -> list[Path]:
    listed = os.environ.get("XDG_DATA_DIRS") or "/usr/local/share:/usr/share"
    return [Path(data, MODELS) for data in listed.split(":") if os.path.isabs(data)]


def default_folder(entry: Entry, force: bool) -> Path:
    """The first folder in which the library looks, or a system folder that has the entry."""
    if chosen := os.environ.get("APUNN_MODELS"):
        return Path(chosen)

    # The library takes the first copy that it meets, so only that one can save a download.
    folders = [] if force else [user_folder(), *system_folders()]
    first = next((folder for folder in folders if os.path.exists(folder / entry.saved_as)), None)
    with contextlib.suppress(FetchError, OSError):
        if first and is_present(entry, first):
            return first
    return user_folder()


def saved_files(entry: Entry) -> list[Path]:
    """Relative to the models folder. MTCNN is a folder, with one for each downloaded file."""
    if entry.convert != "mtcnn":
        return [Path(entry.saved_as)]
    return [Path(entry.saved_as, Path(file.path).stem + ".onnx") for file in entry.files]


def is_present(entry: Entry, folder: Path) -> bool:
    """Raises FetchError if fetching would overwrite something that may be the user's own."""
    paths = [folder / path for path in saved_files(entry)]
    if not any(path.exists() for path in paths):
        return False

    if entry.convert and all(path.is_file() for path in paths):
        return True
    if not entry.convert:
        added = with_metadata(b"", entry.metadata)
        data = paths[0].read_bytes()
        if data.endswith(added) and entry.files[0].matches(data.removesuffix(added)):
            return True
    raise FetchError(f"{folder / entry.saved_as} is not the catalogue's; --force replaces it")


def convert(entry: Entry, downloads: list[bytes]) -> list[bytes]:
    if not entry.convert:
        return [with_metadata(data, entry.metadata) for data in downloads]
    if entry.convert == "mobilenetv3":
        model, labels = mobilenet.convert(downloads)
        return [with_metadata(model, {"labels": labels, **entry.metadata})]
    if entry.convert != "mtcnn":
        raise FetchError(f"no conversion is called {entry.convert}")

    names = [path.stem for path in saved_files(entry)]
    if not set(names) <= set(mtcnn.STAGES):
        raise FetchError(f"MTCNN's files must be named for {', '.join(mtcnn.STAGES)}")

    stages = [mtcnn.STAGES[name] for name in names]
    return [stage(TorchWeights(data)) for stage, data in zip(stages, downloads, strict=True)]


def write_durably(path: Path, data: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def save(entry: Entry, contents: list[bytes], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    paths = saved_files(entry)

    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as staging:
        for path, data in zip(paths, contents, strict=True):
            write_durably(staging / path, data)

        # An existing folder may hold other files, so only ours are replaced in it.
        for path in paths if (folder / entry.saved_as).is_dir() else [Path(entry.saved_as)]:
            os.replace(staging / path, folder / path)


def fetch(
    name: str, entry: Entry, chosen: Path | None, force: bool, say: Callable[[str], None]
) -> Path:
    """Downloads an entry unless it is there, and gives its path."""
    folder = chosen or default_folder(entry, force)
    if force or not is_present(entry, folder):
        say(f"fetching {name} ({entry.licence}) from {entry.origin}")
        downloads = [
            data
            for wanted in (entry, *entry.extras)
            for data in retry.download(wanted, lambda news: say(f"{name}: {news}"))
        ]
        save(entry, convert(entry, downloads), folder)
    return folder / entry.saved_as
