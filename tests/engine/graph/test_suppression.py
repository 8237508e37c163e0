"""NonMaxSuppression where so many boxes survive that it searches a tree, against onnxruntime."""

import numpy as np
import pytest

from support.reference import Reference
from support.spellings import Spelling

from apunn import Context, Model, Runner

IMAGES, CLASSES, BOXES = 2, 3, 1500


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize(("most", "overlap"), [(BOXES, 0.0), (BOXES, 0.3), (400, 0.6)])
def test_a_crowd_of_boxes_gives_onnxruntimes_survivors(centred, most, overlap):
    random = np.random.default_rng(0)
    places = random.uniform(0, 400, (IMAGES, BOXES, 2))
    sizes = random.uniform(2, 20, places.shape)
    boxes = np.concatenate([places, sizes if centred else places - sizes], axis=2).astype("f4")
    scores = random.permutation(IMAGES * CLASSES * BOXES).reshape(IMAGES, CLASSES, BOXES)

    g = Spelling()
    settings = ([most], [overlap], [99.0])
    kept = g.NonMaxSuppression("x", scores.astype("f4"), *settings, center_point_box=centred)
    model = g.model(kept, boxes.shape, gives="i8").SerializeToString()

    (expected,) = Reference(model).run(boxes)
    assert len(expected) > 300 * IMAGES * CLASSES
    (found,) = Runner(Model(model), Context(backend="cpu", threads=1)).run(boxes)
    np.testing.assert_array_equal(found, expected)
