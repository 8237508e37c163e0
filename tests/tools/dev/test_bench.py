"""The benchmark's machinery: its networks, its check of outputs, its turns and its reports."""

import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from tools.dev.bench import chart, inputs, race, tables, timing
from tools.dev.bench.peers import APUNN, LITERT, ONNXRUNTIME
from tools.dev.bench.workers import WorkerError, hired

# Of the published networks, at the benchmark's shapes.
MEGAFLOP = {
    "yunet": 516,
    "pnet": 390,
    "rnet": 392,
    "onet": 413,
    "cifar10": 37,
    "mobilenet_v2": 602,
    "resnet18": 3628,
    "yolov8n": 8744,
    "mobilenet_v4": 372,
}


@pytest.fixture
def network_job(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "WORK", tmp_path)
    return inputs.network_job.__wrapped__


@pytest.mark.parametrize("name", MEGAFLOP)
def test_a_seeded_network_is_valid_and_does_the_published_work(network_job, name):
    job = network_job(name)

    onnx.checker.check_model(job.model)
    assert round(inputs.megaflop(job)) == MEGAFLOP[name]


@pytest.mark.parametrize("wrong", [[1, 2.01], [1, np.nan], [1, 2, 3]])
def test_wrong_outputs_are_not_timed(wrong):
    right = [np.array([[1.0, 2.0]])]
    race.check_outputs([np.array([1, 2.001])], right, race.PEER_TOLERANCE)

    with pytest.raises(WorkerError, match="reference"):
        race.check_outputs([np.array(wrong)], right, race.PEER_TOLERANCE)


def test_a_quantised_output_may_stray_three_times_as_far_as_another_right_one():
    right, other = [np.array([0, 250], np.uint8)], [np.array([1, 249], np.uint8)]
    race.check_outputs([np.array([4, 246], np.uint8)], right, 0, other)

    with pytest.raises(WorkerError, match="reference"):
        race.check_outputs([np.array([5, 246], np.uint8)], right, 0, other)


@pytest.mark.parametrize("name", ["yunet", "rnet", "cifar10"])
def test_litert_computes_the_same_network_from_its_translation(network_job, name):
    job = network_job(name)
    LITERT.convert(job)

    expected = ONNXRUNTIME.open(job, True).results()
    race.check_outputs(LITERT.open(job, True).results(), expected, race.OWN_TOLERANCE)


def test_turns_rotate_and_an_outlier_is_ignored():
    order = []

    def turn(name, *times):
        times = iter(times)
        return lambda: order.append(name) or next(times)

    turns = {"a": turn("a", 1, 90, 2), "b": turn("b", 5, 4, 6)}
    assert timing.alternate(turns, 3) == {"a": 2, "b": 5}
    assert "".join(order) == "abbaab"


def test_a_worker_is_frozen_between_its_turns(network_job):
    with hired([APUNN]) as workers:
        assert race.qualify(workers, network_job("cifar10"), []) == workers
        status = Path(f"/proc/{workers['apunn'].process.pid}/status")

        deadline = time.monotonic() + 30
        while "(stopped)" not in status.read_text():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert workers["apunn"].call("turn") > 0

    assert not status.exists()


def test_a_loss_is_reported_as_a_loss(capsys):
    times = {"apunn": 2.0, "fast": 1.0, "slow": 1234.5}
    tables.table(["Row", "Slow", "Lead"], [["net", times["slow"], tables.ratio(race.lead(times))]])
    drawing = ElementTree.fromstring(chart.draw(list(times), {"panel": {"a < b": times}}))

    assert capsys.readouterr().out.splitlines()[2] == "| net | 1,234 | 0.50× |"
    assert {"a < b", "0.50× (2 ms)"} <= {element.text for element in drawing.iter()}
