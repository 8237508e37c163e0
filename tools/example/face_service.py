"""A service that finds the faces in photos of every size, in place of facenet-pytorch's MTCNN.

    python face_service.py 8000
    curl --data-binary @photo.jpg localhost:8000

A new size costs nothing here, so photos need no padding to a few fixed ones.
"""

import io
import json
import queue
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from PIL import Image, ImageOps

import apunn

MOST_BYTES = 64 << 20

# Was: mtcnn = MTCNN(keep_all=True, min_face_size=20). A detector's calls take turns, so there are
# two. They share their threads.
apunn.fetch("mtcnn")
detectors: queue.Queue[apunn.Detector] = queue.Queue()
for _ in range(2):
    detectors.put(apunn.Detector("mtcnn", min_face=20))


def find_faces(photo: Image.Image) -> dict[str, Any]:
    """Was: boxes, probabilities, points = mtcnn.detect(photo, landmarks=True)."""
    detector = detectors.get()
    try:
        faces = detector.detect(photo)
    finally:
        detectors.put(detector)

    return {
        "boxes": [(x, y, x + width, y + height) for (x, y, width, height), *_ in faces],
        "probabilities": [face.score for face in faces],
        "points": [face.landmarks for face in faces],
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        try:
            length = int(self.headers.get("Content-Length", 0))
            if not 0 < length <= MOST_BYTES:
                raise ValueError(f"send a photo of at most {MOST_BYTES} bytes")
            photo = ImageOps.exif_transpose(Image.open(io.BytesIO(self.rfile.read(length))))
            status, answer = 200, find_faces(photo)
        except (OSError, ValueError, Image.DecompressionBombError, apunn.Error) as error:
            status, answer = 400, {"error": str(error)}

        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode() + b"\n")


with ThreadingHTTPServer(
    ("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000), Handler
) as server:
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
