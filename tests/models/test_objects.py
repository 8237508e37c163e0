"""Each family of object detectors: on models that give known outputs, and on trained ones."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from onnx import helper

from support.frames import ORIENTATIONS, frame_of, load
from support.task_models import (
    NAMES,
    cells,
    giving,
    graph_model,
    halves,
    instance_model,
    table,
    ultralytics,
)

from apunn import Context, Error, Frame, Model, ObjectDetector, describe, overlap

# Twice the input's size, so that every place is doubled.
PICTURE = np.zeros((128, 192, 3), np.uint8)

# What every model below has seen: a box in the input's pixels, a score and a class.
SEEN = [((24, 8, 48, 32), 0.9, 2), ((6, 16, 12, 40), 0.6, 0)]
SIZE = np.array([96, 64, 96, 64])
BOXES = np.array([box for box, _, _ in SEEN], "f4")
CENTRES = np.hstack([BOXES[:, :2] + BOXES[:, 2:] / 2, BOXES[:, 2:]])
CORNERS = np.hstack([BOXES[:, :2], BOXES[:, :2] + BOXES[:, 2:]])
SCORES = np.array([score for _, score, _ in SEEN], "f4")
CLASSES = np.array([index for _, _, index in SEEN])


@pytest.fixture(scope="module")
def context():
    return Context(backend="cpu", threads=1)


def dense(rows, boxes=CENTRES, objectness=False, classes=3, extras=((), ())):
    """Both objects, a weaker twin of the first that suppression removes, and a hopeless one."""

    def row(i, score):
        scores = np.eye(classes)[CLASSES[i]]
        middle = [0.95, *scores * score / 0.95] if objectness else scores * score
        return [*boxes[i], *middle, *extras[i]]

    filled = {1: row(1, SCORES[1]), 2: row(0, 0.5), 3: row(1, 0.1), rows - 1: row(0, SCORES[0])}
    return table(rows, len(filled[1]), filled)


def listed(boxes=CORNERS, extras=((), ()), rows=300):
    filled = {i: [*boxes[i], SCORES[i], CLASSES[i], *extras[i]] for i in range(2)}
    return table(rows, len(filled[0]), filled)


def columns_first(values):
    return values.transpose(0, 2, 1)


def yolo(values, **more):
    return giving({"output0": values}, **{**ultralytics(), **more})


def yolox_offsets():
    """The first object in the last cell of stride 32, and the second in cell (1, 1) of 16."""
    rows = {}
    for i, (index, column, row, stride) in enumerate([(125, 2, 1, 32), (96 + 7, 1, 1, 16)]):
        x, y, width, height = CENTRES[i] / stride
        scores = np.eye(3)[CLASSES[i]] * SCORES[i] / 0.95
        rows[index] = [x - column, y - row, np.log(width), np.log(height), 0.95, *scores]
    return table(cells(), 8, rows)


def ssd(names, order, first_class=0, **metadata):
    """The third entry is past the length, and holds rubbish."""
    boxes = np.vstack([(CORNERS / SIZE)[:, [1, 0, 3, 2]], [0, 0, 1, 1]])
    lists = [boxes[None], [[*CLASSES + first_class, 1.0]], [[*SCORES, 0.8]], [2.0]]
    outputs = {names[i]: np.array(lists[i], "f4") for i in order}
    return giving(outputs, picture=(1, 64, 96, 3), **metadata)


LITE = ["TFLite_Detection_PostProcess" + ending for ending in ("", ":1", ":2", ":3")]
TENSORFLOW = ["detection_boxes:0", "detection_classes:0", "detection_scores:0", "num_detections:0"]
OPEN = {"picture": ("batch", 3, "height", "width")}


def detr():
    """Scales its boxes by its second input, as the real ones do."""
    nodes = [
        helper.make_node("Cast", ["orig_target_sizes"], ["size"], to=1),
        helper.make_node("Concat", ["size", "size"], ["both"], axis=1),
        helper.make_node("Mul", ["shares", "both"], ["boxes"]),
        helper.make_node("Identity", ["classes"], ["labels"]),
        helper.make_node("Identity", ["values"], ["scores"]),
    ]
    inputs = {"images": ("f4", (1, 3, 64, 96)), "orig_target_sizes": ("i8", ("n", 2))}
    outputs = {"labels": ("i8", (1, 2)), "boxes": ("f4", (1, 2, 4)), "scores": ("f4", (1, 2))}
    shares = (CORNERS / SIZE)[None].astype("f4")
    constants = {"shares": shares, "classes": CLASSES[None], "values": SCORES[None]}
    return graph_model(nodes, inputs, outputs, constants)


def torchvision(picture):
    outputs = {"2": CORNERS, "7": CLASSES + 1, "5": SCORES}
    return giving(outputs, picture, shapes={"2": ("n", 4), "7": ("n",), "5": ("n",)})


# Each with its family, and the index of its first class.
MODELS = {
    "v8": ("yolo", 0, lambda: yolo(columns_first(dense(cells())))),
    "v8, rows first": ("yolo", 0, lambda: yolo(dense(cells()))),
    "v8 in shares": ("yolo", 0, lambda: yolo(columns_first(dense(cells(), CENTRES / SIZE)))),
    "v8 in halves": ("yolo", 0, lambda: yolo(columns_first(dense(cells())).astype("f2"))),
    "v8, no metadata": ("yolo", 0, lambda: giving({"y": columns_first(dense(cells()))})),
    "v8, open": (
        "yolo",
        0,
        lambda: yolo(columns_first(dense(cells())), shapes={"output0": "abc"}, **OPEN),
    ),
    "v8, a few rows": ("yolo", 0, lambda: yolo(columns_first(dense(5)))),
    "v5": ("yolo", 0, lambda: yolo(dense(3 * cells(), objectness=True))),
    "v5, columns first": ("yolo", 0, lambda: yolo(columns_first(dense(378, objectness=True)))),
    "v5, no metadata": ("yolo", 0, lambda: giving({"y": dense(3 * cells(), objectness=True)})),
    "v5 with its grids": (
        "yolo",
        0,
        lambda: giving({"grid": np.zeros((1, 3, 8, 12, 8)), "y": dense(378, objectness=True)}),
    ),
    "v10": ("yolo", 0, lambda: yolo(listed())),
    "v10, no metadata": ("yolo", 0, lambda: giving({"y": listed()})),
    "26 in shares": ("yolo", 0, lambda: yolo(listed(CORNERS / SIZE), end2end=True)),
    "nms=True": ("yolo", 0, lambda: yolo(listed(rows=cells()), args={"nms": True})),
    "yolox": ("yolox", 0, lambda: giving({"output": yolox_offsets()})),
    "yolox, decoded": ("yolox", 0, lambda: giving({"output": dense(cells(), objectness=True)})),
    "rtdetr": (
        "rtdetr",
        0,
        lambda: yolo(listed(CENTRES / SIZE), head="RTDETRDecoder"),
    ),
    "rtdetr, older": (
        "rtdetr",
        0,
        lambda: yolo(dense(300, CENTRES / SIZE)[:, [1, 3, -1]], description="rtdetr-l model"),
    ),
    "ssd of TensorFlow 1": ("ssd", 0, lambda: ssd(LITE, (0, 1, 2, 3))),
    "ssd of TensorFlow 2": ("ssd", 0, lambda: ssd("abcd", (2, 0, 3, 1))),
    "ssd, shuffled": ("ssd", 0, lambda: ssd("abcd", (3, 1, 2, 0))),
    "ssd of tf2onnx": ("ssd", 1, lambda: ssd(TENSORFLOW, (0, 1, 2, 3), first_class=1)),
    "detr": ("detr", 0, detr),
    "torchvision": ("torchvision", 1, lambda: torchvision((1, 3, 64, 96))),
    "torchvision, no batch": ("torchvision", 1, lambda: torchvision((3, 64, 96))),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_form_gives_the_same_objects(context, name):
    family, first_class, make = MODELS[name]
    assert (describe(make()).task, describe(make()).family) == ("objects", family)

    found = ObjectDetector(make(), context, labels=NAMES).detect(PICTURE)
    np.testing.assert_allclose([each.box for each in found], 2 * BOXES, atol=0.01)
    np.testing.assert_allclose([each.score for each in found], SCORES, atol=1e-3)
    assert [each.index - first_class for each in found] == list(CLASSES)
    assert [each.label for each in found] == [NAMES[index] for index in CLASSES]


def test_a_quantised_table_is_read_by_its_scale(context):
    model = yolo(columns_first(dense(cells(), CENTRES / SIZE)), steps={"output0": 1 / 240})
    found = ObjectDetector(model, context).detect(PICTURE)

    np.testing.assert_allclose([each.box for each in found], 2 * BOXES, atol=0.6)
    assert [each.label for each in found] == [NAMES[2], NAMES[0]]


@pytest.mark.parametrize("classes", [1, 2])
@pytest.mark.parametrize("objectness", [False, True])
@pytest.mark.parametrize("named", [False, True])
def test_six_columns_are_not_taken_for_a_list(context, classes, objectness, named):
    row = [*CENTRES[0], *[1] * objectness, *np.eye(classes)[-1] * 0.9]
    values = table(378 if objectness else 126, len(row), {7: row})
    metadata = ultralytics(names=NAMES[:classes]) if named else {}
    model = giving({"y": values if objectness else columns_first(values)}, **metadata)

    (found,) = ObjectDetector(model, context).detect(PICTURE)
    assert (found.index, tuple(found.box)) == (classes - 1, tuple(2 * BOXES[0]))


def test_the_options_thin_the_objects(context):
    detector = ObjectDetector(MODELS["v8"][2](), context)

    def scores(**options):
        return [round(each.score, 3) for each in detector.detect(PICTURE, **options)]

    assert scores(threshold=0.7) == scores(max_objects=1) == [0.9]
    assert scores(nms=1) == [0.9, 0.6, 0.5]
    assert scores(nms=1, threshold=0) == [0.9, 0.6, 0.5, 0.1]
    with pytest.raises(Error, match="threshold"):
        scores(threshold=2)


def test_objects_of_two_classes_do_not_suppress_each_other(context):
    values = table(cells(), 7, {0: [*CENTRES[0], 0.9, 0, 0], 1: [*CENTRES[0], 0, 0.8, 0]})
    found = ObjectDetector(yolo(columns_first(values)), context).detect(PICTURE)
    assert [each.index for each in found] == [0, 1]


def test_rows_that_are_not_numbers_are_left_out(context):
    rows = [[np.nan, 0, 9, 9, 0.9, 0], [0, 0, 9, 9, np.nan, 0], [0, 0, 9, 9, 0.9, np.inf]]
    rows += [[0, 0, 9, 9, 0.9, -1], [0, 0, 9, 9, 0.8, 7]]
    (found,) = ObjectDetector(yolo(table(300, 6, dict(enumerate(rows)))), context).detect(PICTURE)
    assert (found.index, found.label) == (7, None)


@pytest.mark.parametrize(
    ("name", "box"),
    [
        ("v8", (48, 0, 96, 48)),  # centred, 16 of the input's rows down, and clipped
        ("yolox", (48, 16, 96, 48)),  # at the top, and clipped
        ("ssd of TensorFlow 1", (48, 8, 96, 32)),  # stretched
    ],
)
def test_each_family_has_its_own_fit(context, name, box):
    found = ObjectDetector(MODELS[name][2](), context).detect(PICTURE[:64])
    np.testing.assert_allclose(found[0].box, box, atol=0.01)


@pytest.mark.parametrize(("dtype", "picture"), [("f4", (3, 4, 6)), ("u1", (4, 6, 3))])
def test_a_picture_without_a_batch_axis_is_fed_in_order(context, dtype, picture):
    """The model's one box is its input's last four values."""
    nodes = [
        helper.make_node("Cast", ["images"], ["floats"], to=1),
        helper.make_node("Reshape", ["floats", "fours"], ["rows"]),
        helper.make_node("Gather", ["rows", "last"], ["row"]),
        helper.make_node("Sigmoid", ["half"], ["scores"]),
        helper.make_node("Abs", ["last"], ["labels"]),
        helper.make_node("Div", ["row", "unit"], ["boxes"]),
    ]
    constants = {"fours": [-1, 4], "last": [-1], "half": np.zeros(1, "f4")}
    constants["unit"] = np.float32(255 if dtype == "u1" else 1)
    outputs = {"boxes": ("f4", (1, 4)), "labels": ("i8", (1,)), "scores": ("f4", (1,))}
    model = graph_model(nodes, {"images": (dtype, picture)}, outputs, constants)

    rgb = np.arange(0, 216, 3, dtype=np.uint8).reshape(4, 6, 3)
    left, top, right, bottom = (rgb if dtype == "u1" else rgb[..., 2]).ravel()[-4:] / 255
    (found,) = ObjectDetector(model, context).detect(rgb)
    expected = np.array([left, top, right - left, bottom - top]) * [6, 4, 6, 4]
    np.testing.assert_allclose(found.box, expected, atol=1e-4)


POINTS = np.array([[[30, 10, 0.8], [60, 38, 0.1]], [[7, 20, 0.5], [200, -9, 1]]])


@pytest.mark.parametrize("form", ["dense", "listed"])
@pytest.mark.parametrize("values", [2, 3])
@pytest.mark.parametrize("unit", [(1, 1), (96, 64)])
def test_keypoints_follow_their_boxes(context, form, values, unit):
    extras = (POINTS / [*unit, 1])[..., :values].reshape(2, -1)
    rows = {
        "dense": columns_first(dense(cells(), CENTRES / (2 * unit), extras=extras)),
        "listed": listed(CORNERS / (2 * unit), extras),
    }
    model = yolo(rows[form], task="pose", kpt_shape=[2, values])
    found = ObjectDetector(model, context).detect(PICTURE)

    expected = np.clip(POINTS * [2, 2, 1], 0, [192, 128, 1])
    expected[..., values:] = 1
    np.testing.assert_allclose([each.keypoints for each in found], expected, atol=0.01)


@pytest.mark.parametrize("several", [False, True])
def test_movenet(context, several):
    points = np.random.default_rng(0).uniform(0.3, 0.7, (17, 3))
    points[:3] = [0.25, 0.125, 0.5], [0.75, 0.875, 0.5], [0, 0, 0.1]
    row = [*points.ravel(), 0.25, 0.125, 0.75, 0.875, points[:, 2].mean()]
    values = table(6, 56, {4: row}) if several else points[None, None]

    (found,) = ObjectDetector(giving({"y": values}, (1, 64, 96, 3)), context).detect(PICTURE)
    assert (found.label, found.score) == ("person", pytest.approx(points[:, 2].mean()))
    np.testing.assert_allclose(found.box, (24, 32, 144, 64), atol=0.01)
    np.testing.assert_allclose(found.keypoints, points[:, [1, 0, 2]] * [192, 128, 1], atol=0.01)


def spread(mask, shape):
    whole = np.zeros(shape, np.uint8)
    height, width = mask.pixels.shape
    whole[mask.y : mask.y + height, mask.x : mask.x + width] = mask.pixels
    return whole


def rectangle(left, top, right, bottom):
    whole = np.zeros((128, 192), np.uint8)
    whole[top:bottom, left:right] = 255
    return whole


@pytest.mark.parametrize(("rotation", "mirror"), ORIENTATIONS)
def test_masks_are_cut_at_zero_and_at_the_box_in_stored_pixels(context, rotation, mirror):
    frame = frame_of(PICTURE, rotation=rotation, mirror=mirror)
    found = ObjectDetector(instance_model(), context).detect(frame, masks=True)
    upright = [rectangle(48, 32, 96, 96), rectangle(16, 16, 112, 64)]

    for each, expected in zip(found, upright, strict=True):
        stored = np.rot90(expected[:, ::-1] if mirror else expected, rotation // 90)
        np.testing.assert_array_equal(spread(each.mask, stored.shape), stored)


def test_prototypes_may_come_first_and_have_their_channels_last(context):
    outputs = {"a": halves().transpose(0, 2, 3, 1), "b": listed(extras=[(1, 0), (-1, 0)])}
    model = giving(outputs, (1, 64, 96, 3), **ultralytics("segment"))
    frame = Frame(np.zeros((200, 300, 3), np.uint8), region=(10, 20, 192, 128))
    first, second = ObjectDetector(model, context).detect(frame, masks=True)

    whole = spread(first.mask, (200, 300))
    np.testing.assert_array_equal(whole[20:148, 10:202], rectangle(48, 16, 96, 80))
    assert second.mask.pixels.shape == (80, 24)
    assert not second.mask.pixels.any()


def test_a_list_of_labels_may_have_a_background_or_not(context):
    def labels(name, given):
        detector = ObjectDetector(MODELS[name][2](), context, labels=given)
        return [each.label for each in detector.detect(PICTURE)]

    assert labels("torchvision", ["__background__", *"abc"]) == ["c", "a"]
    assert labels("ssd of TensorFlow 1", ["???", *"abc"]) == ["c", "a"]
    with pytest.raises(Error, match="4 labels, but the model has 3 classes"):
        labels("v8", ["background", *"abc"])


def test_a_background_that_an_ssd_scores_keeps_its_label():
    given = ["background", "a", "b"]
    assert describe(ssd(LITE, range(4), num_classes=3), labels=given).labels == given
    assert describe(ssd(LITE, range(4), num_classes=2), labels=given).labels == given[1:]


@pytest.mark.parametrize("background", [[], ["__background__"]])
@pytest.mark.parametrize("given", [80, 90])
@pytest.mark.parametrize(
    ("make", "counted", "first"),
    [
        (lambda: ssd(LITE, range(4), num_classes=90), 90, 0),
        (lambda: ssd(LITE, range(4), num_classes=80), 80, 0),
        (MODELS["ssd of tf2onnx"][2], 90, 1),
        (MODELS["torchvision"][2], 90, 1),
        (MODELS["v10, no metadata"][2], 80, 0),
        (detr, 80, 0),
    ],
)
def test_either_list_of_coco_serves_a_model_that_hides_its_classes(
    corpus, make, counted, first, given, background
):
    lists = {n: (corpus / f"labels/coco_{n}.txt").read_text().splitlines() for n in (80, 90)}
    labels = describe(make(), labels=background + lists[given]).labels[first:]

    assert len(labels) == counted
    for name in ("person", "stop sign", "dog", "tie", "toilet", "toothbrush"):
        assert labels.index(name) == lists[counted].index(name)


def test_tokens_are_not_taken_for_cells():
    outputs = {"tokens": np.ones((1, 261, 384)), "pooled": np.ones((1, 384))}
    assert describe(giving(outputs, (1, 3, 224, 224))).task == "unknown"


def test_what_cannot_be_decoded_is_refused(context):
    with pytest.raises(Error, match="is for a batch"):
        ObjectDetector(yolo(columns_first(dense(cells())).repeat(2, 0)), context).detect(PICTURE)
    with pytest.raises(Error, match="oriented boxes"):
        ObjectDetector(yolo(columns_first(dense(cells(), extras=[[0], [0]])), task="obb"), context)
    with pytest.raises(Error, match='takes "prompt"'):
        ObjectDetector(yolo(listed(), inputs={"prompt": ("f4", (1, 512))}), context)
    with pytest.raises(Error, match="not a known object detector: the outputs are not"):
        ObjectDetector(giving({"tokens": np.zeros((1, 197, 384))}, (1, 3, 224, 224)), context)
    with pytest.raises(Error, match="gives no masks"):
        ObjectDetector(yolo(listed()), context).detect(PICTURE, masks=True)


# Model-labelled by YOLOv8n, and checked by eye.
PHOTOS = {
    "jockey.jpg": {"horse": (162, 65, 309, 319), "person": (224, 14, 153, 171)},
    "noface_plane.jpg": {"airplane": (518, 359, 199, 122)},
    "woman_dog.jpg": {"person": (71, 125, 341, 709)},
}


@pytest.mark.parametrize(
    "name",
    [
        "objects/yolov5n_fp16.onnx",
        "objects/yolox_nano.onnx",
        "objects/deimv2_atto.onnx",
        "tflite/yolov8n_int8.tflite",
        "tflite/yolox_nano_dynamic_range.tflite",
    ],
)
def test_trained_models_name_what_is_in_the_photos(context, corpus, name):
    labels = (corpus / "labels/coco_80.txt").read_text().splitlines()
    given = {} if "yolov" in name else {"labels": labels}
    detector = ObjectDetector(corpus / name, context, **given)

    for photo, expected in PHOTOS.items():
        found = detector.detect(load(corpus / "images" / photo))
        for label, box in expected.items():
            assert max(overlap(each.box, box) for each in found if each.label == label) > 0.45


def test_trained_movenet_puts_the_nose_on_the_face(context, corpus):
    detector = ObjectDetector(corpus / "tflite/movenet_int8.tflite", context)
    (person,) = detector.detect(load(corpus / "images/woman_dog.jpg"))
    x, y, _ = np.array(person.keypoints).T

    assert 190 < x[0] < 235 and 160 < y[0] < 225
    assert y[0] < y[5] < y[11] < y[13] < y[15]
    assert not detector.detect(load(corpus / "images/noface_plane.jpg"))


def test_a_recurrent_ssd_gives_litert_s_boxes_from_an_empty_state(context, corpus):
    path = corpus / "tflite/traffic_ssd_uint8.tflite"
    rgb = load(corpus / "images/noface_plane.jpg", (256, 256))
    reference = Interpreter(str(path))
    reference.allocate_tensors()
    for index, details in enumerate(reference.get_input_details()):
        values = np.zeros(details["shape"], "u1") if index else rgb[None]
        reference.set_tensor(details["index"], values)
    reference.invoke()
    boxes, classes, scores = (
        reference.get_tensor(details["index"])[0] for details in reference.get_output_details()[:3]
    )

    detector = ObjectDetector(path, context, threshold=0.01)
    found = detector.detect(rgb)
    top, left, bottom, right = boxes[0].clip(0, 1) * 256
    best = max(found, key=lambda each: overlap(each.box, (left, top, right - left, bottom - top)))

    assert overlap(best.box, (left, top, right - left, bottom - top)) > 0.9
    assert (best.index, best.score) == (classes[0], pytest.approx(scores[0], abs=0.03))
    assert detector.detect(rgb) == found
    assert classes.max() < int(Model(path).metadata["num_classes"])
