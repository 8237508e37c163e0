"""YuNet's decoding in numpy, and comparisons between lists of faces."""

import json

import numpy as np

from apunn import Face, overlap

PHOTOS = (
    *("apollo11_crew.jpg", "astronaut.png", "cameraman.png", "grace_hopper.jpg", "jockey.jpg"),
    *("noface_cat.png", "noface_plane.jpg", "solvay_1927.jpg", "woman_dog.jpg", "women_phones.jpg"),
)


def expected_faces(corpus, family, photo):
    lines = (corpus / "expected" / f"{family}.jsonl").read_text().splitlines()
    (record,) = (record for record in map(json.loads, lines) if record["image"] == photo)
    return [Face(**face) for face in record["faces"]]


def greedy(faces, most_overlap, outline=tuple):
    most_overlap = float(np.float32(most_overlap))
    kept = []
    for face in sorted(faces, key=lambda face: -face.score):
        if all(overlap(outline(face.box), outline(other.box)) <= most_overlap for other in kept):
            kept.append(face)
    return kept


def yunet_reference(reference, rgb, threshold=0.7):
    """The faces of a native pass, from a support.reference.Reference."""
    padded = np.pad(rgb[..., ::-1], [(0, -side % 32) for side in rgb.shape[:2]] + [(0, 0)])
    values = reference.run(padded.transpose(2, 0, 1)[None].astype(np.float32))
    names = [output.name for output in reference.session.get_outputs()]
    outputs = {name: value[0] for name, value in zip(names, values, strict=True)}
    faces = []

    for stride in (8, 16, 32):
        scores = np.sqrt(outputs[f"cls_{stride}"] * outputs[f"obj_{stride}"])[:, 0]
        for cell in np.flatnonzero(scores >= threshold):
            corner = np.array(divmod(cell, padded.shape[1] // stride)[::-1])
            offset, log_size = outputs[f"bbox_{stride}"][cell].reshape(2, 2)
            size = np.exp(log_size) * stride
            points = (corner + outputs[f"kps_{stride}"][cell].reshape(5, 2)) * stride
            faces.append(
                Face((*((corner + offset) * stride - size / 2), *size), scores[cell], points)
            )

    return greedy(faces, 0.3, np.trunc)


def best_match(face, faces):
    return max(faces, key=lambda other: overlap(face.box, other.box))


def best_overlap(face, faces):
    return max((overlap(face.box, other.box) for other in faces), default=0)


def assert_same_faces(found, expected, pixels=1.0, score=0.01):
    assert len(found) == len(expected)
    for face in expected:
        match = best_match(face, found)
        np.testing.assert_allclose(match.box, face.box, rtol=0, atol=pixels)
        np.testing.assert_allclose(match.landmarks, face.landmarks, rtol=0, atol=pixels)
        assert abs(match.score - face.score) <= score


def assert_overlapping_faces(found, expected, least):
    assert len(found) == len(expected)
    assert all(best_overlap(face, found) >= least for face in expected)


def moved(faces, transform):
    """Through a 2×3 transform that keeps boxes square to the axes."""

    def points(*pairs):
        return np.array([np.asarray(transform) @ [x, y, 1] for x, y in pairs])

    def box(x, y, width, height):
        corners = points((x, y), (x + width, y + height))
        return (*corners.min(axis=0), *np.ptp(corners, axis=0))

    return [Face(box(*face.box), face.score, points(*face.landmarks)) for face in faces]
