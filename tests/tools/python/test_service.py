"""The example that takes the place of facenet-pytorch's MTCNN."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

from tools.dev import BUILD, ROOT

from apunn import overlap


def test_the_service_finds_facenet_pytorchs_faces_in_photos_of_several_sizes(corpus):
    settings = {"PYTHONPATH": str(BUILD / "python"), "APUNN_MODELS": str(corpus / "models")}
    command = [sys.executable, ROOT / "tools/example/face_service.py", "0"]
    records = map(json.loads, (corpus / "expected/mtcnn.jsonl").read_text().splitlines())
    expected = {os.path.basename(record["image"]): record["faces"] for record in records}
    post = urllib.request.build_opener(urllib.request.ProxyHandler({})).open

    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | settings) as service:
        try:
            address = service.stdout.readline().decode().strip()
            for name in ("grace_hopper.jpg", "apollo11_crew.jpg", "cameraman.png"):
                answer = json.load(post(address, (corpus / "images" / name).read_bytes()))
                boxes = [(x, y, right - x, bottom - y) for x, y, right, bottom in answer["boxes"]]
                assert len(boxes) == len(answer["points"]) == len(expected[name])
                for face in expected[name]:
                    assert max(overlap(face["box"], box) for box in boxes) > 0.95

            with pytest.raises(urllib.error.HTTPError, match="400"):
                post(address, b"no photo")
        finally:
            service.terminate()
