"""Puts entries into the models folder, so that each appears whole or not at all."""

import os
import tempfile
from pathlib import Path

from . import mtcnn
from .catalogue import Entry, FetchError
from .torch_weights import TorchWeights


def default_folder() -> Path:
    """The first place where the library looks for a model."""
    if chosen := os.environ.get("APUNN_MODELS"):
        return Path(chosen)

    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return Path(data, "apunn", "models")


def saved_files(entry: Entry) -> list[Path]:
    """One for each downloaded file, relative to the models folder."""
    if not entry.convert:
        return [Path(entry.saved_as)]
    return [Path(entry.saved_as, Path(file.path).stem + ".onnx") for file in entry.files]


def is_present(entry: Entry, folder: Path) -> bool:
    """Raises FetchError if fetching would overwrite something that may be the user's own."""
    paths = [folder / path for path in saved_files(entry)]
    if not any(path.exists() for path in paths):
        return False

    if entry.convert and all(path.is_file() for path in paths):
        return True
    if not entry.convert and entry.files[0].matches(paths[0].read_bytes()):
        return True
    raise FetchError(f"{folder / entry.saved_as} is not the catalogue's; --force replaces it")


def convert(entry: Entry, downloads: list[bytes]) -> list[bytes]:
    if not entry.convert:
        return downloads
    if entry.convert != "mtcnn":
        raise FetchError(f"no conversion is called {entry.convert}")

    stages = [mtcnn.STAGES[path.stem] for path in saved_files(entry)]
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
