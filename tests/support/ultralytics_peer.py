"""Exports seeded models with the Ultralytics package, and records what it finds with them.

    python ultralytics_peer.py FOLDER NAME...

For each NAME it writes NAME_whole.onnx, and NAME_whole.npz with its results on small.png.
NAME_frozen.onnx gives that run's outputs for any picture, and NAME_frozen.npz has the results for
large.png, so that the way back from a scaled picture is compared on the same outputs too.
"""

import os
import sys
from pathlib import Path

os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
os.environ["YOLO_CONFIG_DIR"] = sys.argv[1]

import numpy as np
import onnx
import onnxruntime
import torch
from PIL import Image
from ultralytics import YOLO, settings

SIDE = 160
THRESHOLD = 0.25


def seeded(name, picture):
    """Random weights, with statistics and scores set so that some cells of the picture count."""
    torch.manual_seed(0)
    yolo = YOLO(name.removesuffix("+nms") + ".yaml")

    for path, module in yolo.model.named_modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            torch.nn.init.constant_(module.weight, 0.5)
        elif isinstance(module, torch.nn.Conv2d) and "cv3" in path and module.bias is not None:
            torch.nn.init.normal_(module.weight, std=0.35)
            torch.nn.init.constant_(module.bias, -3.5 if module.out_channels > 1 else -2)

    with torch.no_grad():
        yolo.model.train()(torch.cat([picture, picture.flip(3)]))
    yolo.model.eval()
    return yolo


def freeze(model, picture):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    values = session.run(None, {"images": picture.numpy()})
    graph = model.graph

    for field in ("node", "initializer", "value_info"):
        graph.ClearField(field)
    for output, array in zip(graph.output, values, strict=True):
        tensor = onnx.numpy_helper.from_array(array)
        graph.node.append(onnx.helper.make_node("Constant", [], [output.name], value=tensor))
    return model


def record(path, task, photo):
    (result,) = YOLO(path, task=task).predict(photo, conf=THRESHOLD, retina_masks=True)
    parts = {"boxes": result.boxes, "keypoints": result.keypoints, "masks": result.masks}
    arrays = {key: part.data.numpy() for key, part in parts.items() if part is not None}
    np.savez_compressed(path.with_suffix(".npz"), **arrays)


def main(folder, names):
    settings.update(sync=False)
    torch.set_num_threads(1)
    os.chdir(folder)

    small = Image.open("small.png")
    square = Image.new("RGB", (SIDE, SIDE), (114, 114, 114))
    square.paste(small, ((SIDE - small.width) // 2, (SIDE - small.height) // 2))
    picture = torch.tensor(np.array(square)).permute(2, 0, 1)[None] / 255

    for name in names:
        yolo = seeded(name, picture)
        nms = {"nms": True} if name.endswith("+nms") else {}
        exported = yolo.export(format="onnx", imgsz=SIDE, simplify=False, **nms)
        path, frozen = Path(exported).rename(f"{name}_whole.onnx"), Path(f"{name}_frozen.onnx")

        onnx.save(freeze(onnx.load(path), picture), frozen)
        record(path, yolo.task, "small.png")
        record(frozen, yolo.task, "large.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
