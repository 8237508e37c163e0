"""apunn-fetch, as a function and as the command that pip installs."""

import pathlib
from typing import TYPE_CHECKING

from ._library import Error, Status
from ._log import logger
from ._options import Path

CATALOGUE = pathlib.Path(__file__).with_name("catalogue.json")


def fetch(name: str, folder: Path | None = None, force: bool = False) -> pathlib.Path:
    """Downloads a model such as "yunet" unless it is there already, and gives its path.

    Without `folder` it goes where its name alone finds it. `force` replaces what is there.
    """
    # Imported late, since the network's modules take longer to load than all of this package.
    if TYPE_CHECKING:
        from tools.fetch import catalogue, store
    else:
        from ._fetch import catalogue, store

    try:
        entries = catalogue.load(CATALOGUE)
        catalogue.check_names(entries, [name])
        chosen = None if folder is None else pathlib.Path(folder)
        return store.fetch(name, entries[name], chosen, force, logger.info)
    except (catalogue.FetchError, OSError) as error:
        raise Error(Status.FILE, str(error)) from error


def main() -> int:
    if TYPE_CHECKING:
        from tools.fetch import command
    else:
        from ._fetch import command

    return command.main(CATALOGUE)
