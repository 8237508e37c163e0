"""Catalogues, wheels and loopback servers for tests of apunn-fetch."""

import contextlib
import hashlib
import http.server
import json
import sys
import threading
import zipfile

from support.programs import run
from tools.dev import BUILD

MODEL = b"the bytes of a model" * 100
WHEEL = "weights-1.0-py3-none-any.whl"


def described(path, data):
    return {"path": path, "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}


def write_wheel(folder, members):
    information = {
        "weights-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: weights\nVersion: 1.0\n",
        "weights-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(folder / WHEEL, "w") as wheel:
        for name, data in {**information, **members}.items():
            wheel.writestr(name, data)
    return folder / WHEEL


class QuietHandler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/"
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def run_fetch(folder, server, *arguments, entries=None, version=1, env=None, **options):
    """Runs the command with a catalogue that has "net", on the server, and any further entries."""
    net = {"hub": "maker/net", "saved_as": "net.onnx", "files": [described("net.onnx", MODEL)]}
    entries = {
        name: {"description": name, "licence": "MIT", **entry}
        for name, entry in {"net": net, **(entries or {})}.items()
    }
    path = folder / "catalogue.json"
    path.write_text(json.dumps({"version": version, "entries": entries}))

    env = {
        "APUNN_MODELS": folder / "models",
        "HF_ENDPOINT": server.url,
        "no_proxy": "127.0.0.1",
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": folder,
        **(env or {}),
    }
    command = (sys.executable, BUILD / "apunn-fetch", "--catalogue", path)
    return run(*command, *arguments, env=env, **options)
