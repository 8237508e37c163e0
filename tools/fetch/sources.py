"""Makes one try at downloading files, from a web server or out of a wheel, and checks them."""

import email.utils
import http.client
import os
import re
import ssl
import string
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
import zipfile
import zlib
from pathlib import Path

from .catalogue import FetchError, File, Source, system_text

TIMEOUT_SECONDS = 30

# A connection that was lost or fell silent. One that is refused, or a host that is unknown, usually
# means that there is no network, which waiting does not mend.
INTERRUPTIONS = (
    *(BrokenPipeError, ConnectionAbortedError, ConnectionResetError, TimeoutError, ssl.SSLEOFError),
    *(ssl.SSLZeroReturnError, http.client.BadStatusLine, http.client.IncompleteRead),
)

# Only data is taken from a wheel, so every machine asks for the same one. Refusing source
# archives keeps pip from running a package's build script.
PIP_DOWNLOAD = (
    *("download", "--no-deps", "--no-input", "--quiet", "--disable-pip-version-check"),
    *("--only-binary=:all:", "--python-version=3.11", "--platform=manylinux2014_x86_64"),
)

# pip retries only some failures, and tells of the others only in its log. A wheel that was cut
# short shows there as invalid, or by its hash.
PIP_INTERRUPTIONS = re.compile(
    r"(408|429) Client Error|5\d\d Server Error|too many (429|5\d\d) error|Read timed out"
    r"|Connection (aborted|broken|reset)|incomplete-download|Wheel .* is invalid|MATCH THE HASHES"
)


class TransientError(FetchError):
    """A failure that another try may not meet, at least `retry_after` seconds later."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def checked(data: bytes, file: File, place: str) -> bytes:
    if len(data) < file.size:
        raise FetchError(f"{place} ends after {len(data)} of {file.size} bytes")
    if not file.matches(data):
        raise FetchError(f"{place} does not have the catalogue's sha256")
    return data


def retry_after(header: str) -> float:
    """The header gives seconds or a date. Anything else asks for no pause."""
    if header.strip().isdecimal():
        return float(header)

    try:
        return email.utils.parsedate_to_datetime(header).timestamp() - time.time()
    except (OverflowError, ValueError):
        return 0


def from_server(url: str, file: File) -> bytes:
    try:
        address = urllib.parse.quote(url, safe=string.punctuation, errors="surrogateescape")
        with urllib.request.urlopen(address, timeout=TIMEOUT_SECONDS) as response:
            data = response.read(file.size + 1)
            is_whole = response.headers["Content-Length"] == str(len(data))
    except urllib.error.HTTPError as error:
        message = f"{url}: the server answered {error.code} {error.reason}"
        if error.code in (408, 429) or error.code >= 500:
            pause = retry_after(error.headers.get("Retry-After", ""))
            raise TransientError(message, pause) from error
        raise FetchError(message) from error
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        kind = TransientError if isinstance(cause, INTERRUPTIONS) else FetchError
        raise kind(f"{url}: {cause}") from error

    if len(data) < file.size and not is_whole:
        raise TransientError(f"{url}: the download ends after {len(data)} of {file.size} bytes")
    return checked(data, file, url)


def download_wheel(package: str, folder: str) -> Path:
    log = Path(folder, "pip.log")
    log.touch()
    command = [sys.executable, "-m", "pip", *PIP_DOWNLOAD, "--log", str(log), "--dest", folder]
    command += ["--", system_text(package)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", cwd=folder)

    if result.returncode:
        cause = result.stderr.strip().rpartition("\n")[2]
        interrupted = PIP_INTERRUPTIONS.search(log.read_text("utf-8", "replace"))
        kind = TransientError if interrupted else FetchError
        raise kind(f"pip could not download {package}: {cause}")
    return next(Path(folder).glob("*.whl"))


def from_package(package: str, files: list[File]) -> list[bytes]:
    with tempfile.TemporaryDirectory(prefix="apunn-fetch-") as folder:
        try:
            with zipfile.ZipFile(download_wheel(package, folder)) as wheel:
                return [
                    checked(wheel.open(file.path).read(file.size + 1), file, file.path)
                    for file in files
                ]
        except (KeyError, zipfile.BadZipFile, zlib.error) as error:
            raise FetchError(f"{package}: {error.args[0]}") from error


def file_url(source: Source, file: File) -> str:
    if source.hub:
        endpoint = os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
        return f"{endpoint.rstrip('/')}/{source.hub}/resolve/main/{file.path}"
    return source.url + file.path if source.url.endswith("/") else source.url


def download(source: Source, files: list[File]) -> list[bytes]:
    if source.hub or source.url:
        return [from_server(file_url(source, file), file) for file in files]
    if source.package:
        return from_package(source.package, files)
    raise FetchError('a source has none of "hub", "package" and "url"')
