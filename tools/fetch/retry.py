"""Goes round a download's sources until one gives the files, or each has had its tries."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from . import sources
from .catalogue import Download, FetchError, Source

MOST_TRIES = 5
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 120


@dataclass
class Turn:
    """A source that is still worth asking, from the time `due` on."""

    source: Source
    tries: int = 0
    due: float = 0

    def postpone(self, error: FetchError) -> None:
        """Raises FetchError if the source is not worth another try."""
        self.tries += 1
        if not isinstance(error, sources.TransientError):
            raise error
        if self.tries == MOST_TRIES:
            raise FetchError(f"{error}, after {MOST_TRIES} tries")
        if error.retry_after > LONGEST_PAUSE_SECONDS:
            raise FetchError(f"{error}, and asks to be left for {error.retry_after:.0f} seconds")

        pause = max(error.retry_after, FIRST_PAUSE_SECONDS * 2 ** (self.tries - 1))
        self.due = time.monotonic() + pause


def download(wanted: Download, report: Callable[[str], None]) -> list[bytes]:
    """Every source is asked once before any is waited for. `report` hears of each setback."""
    turns = [Turn(source) for source in wanted.sources]
    causes = []
    setback = ""

    while turns:
        turn = min(turns, key=lambda turn: turn.due)
        pause = max(turn.due - time.monotonic(), 0)
        if setback:
            when = f" again in {pause:.1f} s" if turn.tries else ""
            report(f"{setback}; trying {turn.source.origin}{when}")
        time.sleep(pause)

        try:
            return sources.download(turn.source, wanted.files)
        except FetchError as error:
            setback = str(error)
            try:
                turn.postpone(error)
            except FetchError as cause:
                causes.append(str(cause))
                turns.remove(turn)

    raise FetchError("; ".join(causes))
