"""What the Python package adds to the library: arrays, options, errors, threads and lifetimes."""

import copy
import ctypes
import gc
import inspect
import logging
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from support.application import SEEDED_THRESHOLD
from support.frames import encode
from support.nets import Net

import apunn
from apunn import Context, Detector, Error, Frame, Model, Runner, Status
from apunn._frames import lend

RGB = np.random.default_rng(0).integers(0, 256, (40, 70, 3), np.uint8)
FORMATS = ("rgb", "bgr", "rgba", "bgra", "grey", "yuyv", "uyvy", "nv12", "nv21", "i420", "i422")


@pytest.fixture
def detector(network_file):
    return Detector(network_file("yunet"), native=True, threshold=SEEDED_THRESHOLD)


def difference():
    net = Net()
    return Runner(net.model(net.Sub(net.tensor(2, 3), net.tensor(2, 3))))


def test_results_are_plain_objects_with_names(detector):
    faces = detector.detect(RGB)
    face = faces[0]

    assert (face.box.x, face.box.y, face.box.width, face.box.height) == face.box
    assert face.score > faces[-1].score and len(face.landmarks) == 5
    assert (face.landmarks[0].x, face.pose.yaw) == (face.landmarks[0][0], face.pose[0])
    assert pickle.loads(pickle.dumps(faces)) == faces


def test_a_calls_options_hold_for_that_call_alone(detector):
    assert len(detector.detect(RGB, max_faces=1)) == 1 < len(detector.detect(RGB))


@pytest.mark.parametrize(
    "view",
    [
        lambda rgb: np.pad(rgb, ((1, 2), (3, 4), (0, 0)))[1:-2, 3:-4],
        lambda rgb: rgb[::-1].copy()[::-1],
        lambda rgb: rgb.repeat(2, 0)[::2],
        lambda rgb: rgb[..., ::-1].copy()[..., ::-1],
    ],
    ids=["cropped", "bottom-up", "every other row", "reversed from BGR"],
)
def test_any_row_stride_is_read_in_place(detector, view):
    array = view(RGB)
    frame, _ = lend(array)
    assert abs(frame.plane[0] - array.ctypes.data) <= 2
    assert detector.detect(array) == detector.detect(RGB)


@pytest.mark.parametrize(
    "image",
    [
        np.asfortranarray(RGB),
        RGB.repeat(2, 1)[:, ::2],
        np.dstack([RGB, RGB[..., 0]]),
        Image.fromarray(RGB),
        Image.fromarray(RGB).convert("CMYK"),
        Frame(RGB[..., ::-1], "bgr"),
        Frame(RGB.tobytes(), "rgb", 70, 40),
    ],
    ids=["columns", "spread", "alpha", "Pillow", "CMYK", "BGR", "bytes"],
)
def test_other_pictures_mean_the_same(detector, image):
    assert detector.detect(image) == detector.detect(RGB)


@pytest.mark.parametrize("format", ["nv12", "i420", "i422"])
def test_planes_may_lie_under_each_other_as_in_opencv(format):
    planes = encode(RGB, format)
    stacked = np.concatenate([plane.ravel() for plane in planes]).reshape(-1, 70)
    expected, _ = Frame(planes, format).render(70, 40)
    np.testing.assert_array_equal(Frame(stacked, format).render(70, 40)[0], expected)


@pytest.mark.parametrize("format", FORMATS)
def test_a_frame_that_is_one_byte_or_one_row_short_is_refused(format):
    planes = encode(RGB[:7, :9], format)
    whole = b"".join(plane.tobytes() for plane in planes)
    Frame(whole, format, 9, 7).render(2, 2)
    with pytest.raises(ValueError, match="too few bytes"):
        Frame(whole[:-1], format, 9, 7)

    for index, plane in enumerate(planes):
        for short in (plane[:-1], plane[:, :-1], plane[:-1][::-1]):
            with pytest.raises(ValueError, match="too few bytes"):
                Frame([*planes[:index], short, *planes[index + 1 :]], format, 9, 7)


@pytest.mark.parametrize(
    ("call", "kind", "cause"),
    [
        (lambda d: d.detect(RGB / 255), TypeError, "uint8, not float64"),
        (lambda d: d.detect("photo.jpg"), TypeError, "not a file"),
        (lambda d: d.detect(None), TypeError, "uint8"),
        (lambda d: d.detect(RGB.transpose(2, 0, 1)), ValueError, r"\(3, 40, 70\) is not height"),
        (lambda d: d.detect(RGB[:0]), Error, "no pixels"),
        (lambda d: d.detect(RGB, size=4096), TypeError, "no option is called size"),
        (lambda d: d.detect(RGB, max_faces=2**32), OverflowError, "max_faces"),
        (lambda d: d.detect(RGB, threshold=2), Error, "threshold"),
        (lambda d: Frame(RGB, plane=(8, 8, 8)), TypeError, "no option is called plane"),
        (lambda d: Frame(RGB, "rgba"), ValueError, "× 4"),
        (lambda d: Frame(RGB, "hsv"), ValueError, "hsv"),
        (lambda d: Frame(RGB, "rgb", 70, 2**32 + 40), ValueError, "cannot be"),
        (lambda d: Frame(RGB).render(0, 0), ValueError, "cannot be 0×0"),
        (lambda d: apunn.align(RGB, np.eye(5, 2), 0), ValueError, "cannot be 0×0"),
        (lambda d: apunn.align(RGB, np.eye(4, 2)), ValueError, "five landmarks"),
        (lambda d: apunn.nms(np.ones((9, 4)), [1], 0.5), ValueError, "do not fit"),
        (lambda d: apunn.nms(np.ones((1, 4)), [1] * 9, 0.5), ValueError, "do not fit"),
        (lambda d: apunn.Gallery(np.eye(3), "ab"), ValueError, "2 people"),
        (lambda d: Context(log=8), TypeError, "no option is called log"),
        (lambda d: Context(backend="npu"), ValueError, "one of auto, cpu, gpu, both"),
        (lambda d: Detector("yunet", d), TypeError, "must be a Context"),
        (lambda d: Detector([d]), TypeError, "must hold Models"),
        (lambda d: Detector("a\0b"), ValueError, "null character"),
        (lambda d: Detector("absent"), Error, "apunn-fetch absent"),
        (lambda d: Runner(d), TypeError, "bytes-like"),
        (lambda d: Runner(b"not a model"), Error, "model"),
        (lambda d: Runner.run_all([d]), TypeError, "not a Runner"),
        (lambda d: Runner.run(d, RGB), AttributeError, "set_inputs"),
        (lambda d: Runner.layers(d), AttributeError, "_inner"),
        (lambda d: Detector.cancel(difference()), ctypes.ArgumentError, "Detector"),
        (lambda d: Detector.__new__(Detector).cancel(), Error, "closed"),
        (lambda d: copy.copy(d), TypeError, "cannot be copied"),
        (lambda d: pickle.dumps(Frame(RGB)), TypeError, "cannot be copied"),
        (lambda d: apunn.fetch("absent"), Error, "has no absent; it has yunet"),
    ],
)
def test_a_mistake_raises_with_its_cause(detector, call, kind, cause):
    with pytest.raises(kind, match=cause):
        call(detector)
    assert detector.detect(RGB)


def test_a_runner_takes_arrays_in_order_or_by_name():
    runner = difference()
    first, second = (declared.name for declared in runner.model.inputs)
    x = np.arange(6).reshape(3, 2).T

    np.testing.assert_array_equal(runner.run(x, np.ones((2, 3)))[0], x - 1)
    np.testing.assert_array_equal(runner.run({second: x, first: [[1.0] * 3] * 2})[0], 1 - x)
    with pytest.raises(ValueError, match=f"no input 'y': it has {first}, {second}"):
        runner.run({"y": x})
    with pytest.raises(ValueError, match="no input 2"):
        runner.run(x, x, x)
    with pytest.raises(TypeError, match="takes float32, not complex128"):
        runner.run(x * 1j, x)


def test_what_is_lent_or_borrowed_keeps_its_owner_alive(detector, network_file):
    other = Detector(Model(network_file("yunet")), Context(threads=2))
    other.detect(RGB, native=True)
    plan, runner = other.runners()[0], difference()
    runner.set_inputs(np.full((2, 3), 7, np.float32), np.ones((2, 3), np.float32))
    other.close()
    del other
    gc.collect()

    litter = [np.zeros((2, 3), np.float32) for _ in range(9)]
    assert plan.layers() and litter
    assert runner.run()[0].tolist() == [[6] * 3] * 2


def test_threads_can_share_one_detector_and_close_it(detector):
    expected = detector.detect(RGB)

    def work(turn):
        try:
            return detector.close() if turn == 20 else detector.detect(RGB)
        except Error as error:
            assert "Detector is closed" in str(error)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(40)))
    assert results[0] == expected and results[-1] is None
    assert all(faces in (expected, None) for faces in results)


def test_another_thread_runs_during_a_call_and_can_cancel_it(detector):
    done = threading.Event()

    def keep_cancelling():
        while not done.wait(0.001):
            detector.cancel()

    with ThreadPoolExecutor(1) as pool, pytest.raises(Error) as raised:
        pool.submit(keep_cancelling)
        try:
            for _ in range(100):
                detector.detect(np.zeros((2000, 2000), np.uint8), threshold=1)
        finally:
            done.set()
    assert raised.value.status == Status.CANCELLED


def test_a_signal_handler_cannot_enter_a_call_in_progress(detector):
    previous = signal.signal(signal.SIGALRM, lambda *_: detector.detect(RGB))
    try:
        with pytest.raises(Error, match="already in a call"):
            for _ in range(100):
                signal.setitimer(signal.ITIMER_REAL, 0.003)
                detector.detect(np.zeros((2000, 2000), np.uint8), threshold=1)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert detector.detect(RGB)


def test_a_forked_child_uses_old_and_new_detectors(detector, network_file):
    expected = detector.detect(RGB, max_faces=3)
    if not (child := os.fork()):
        try:
            new = Detector(network_file("yunet"), native=True, threshold=SEEDED_THRESHOLD)
            scores = [each.detect(RGB)[0].score for each in (detector, new)]
            os._exit(scores != pytest.approx([expected[0].score] * 2))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_the_librarys_messages_reach_the_logger(caplog):
    with caplog.at_level(logging.DEBUG, "apunn"):
        context = Context(opencl_library="/absent/libOpenCL.so", log_level="debug", cache_dir="")
        context.wait()

    assert "/absent/libOpenCL.so" in caplog.text
    assert [text for _, text in context.log] == caplog.messages


def test_all_that_is_public_has_a_docstring():
    for name in apunn.__all__:
        public = getattr(apunn, name)
        members = [
            value for key, value in vars(public).items() if not key.startswith(("_", "cache_"))
        ]
        for each in [public, *filter(inspect.isfunction, members)]:
            assert each.__doc__ and not each.__doc__.startswith(f"{name}("), each
