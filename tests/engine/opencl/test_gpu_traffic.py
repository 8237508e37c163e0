"""What a frame asks of a Kalindi: submissions on its mock, launches and bytes on Oclgrind."""

import pytest

from support.rigs import require_rig
from tools.dev.bench import kalindi
from tools.dev.networks import NETWORKS
from tools.dev.rigs import RIGS, counts

pytestmark = pytest.mark.slow

# Oclgrind is slow, so it is given a picture with a twenty-fifth of the pixels of 640×480.
SMALL, SCALE = (1, 3, 96, 128), 25

# What version 0.1.0 stored at that size, with a launch for each layer.
MOBILENET_UNFUSED_BYTES = 6_550_944


def launches(name, **options):
    require_rig(RIGS["oclgrind"])
    return counts.launches(counts.Job(NETWORKS[name].build(), SMALL), **options)


@pytest.mark.parametrize("as_frame", [False, True], ids=["tensor", "frame"])
def test_a_steady_yunet_frame_is_a_few_submissions(as_frame):
    require_rig(RIGS["kalindi"])
    network = NETWORKS["yunet"]
    submissions = counts.submissions(counts.Job(network.build(), network.shape, as_frame))
    assert 1 <= min(submissions) <= max(submissions) <= 4


@pytest.mark.parametrize(("precision", "megabytes"), [("full", 24), ("half", 13)])
def test_yunet_stores_little_in_few_launches(precision, megabytes):
    counted = launches("yunet", precision=precision)
    assert 0 < len(counted) <= 25
    assert SCALE * sum(launch.stored for launch in counted) <= megabytes * 1e6


def test_fusing_spares_mobilenet_much_of_its_stores():
    stored = sum(launch.stored for launch in launches("mobilenet_v2"))
    assert 0 < stored <= 0.6 * MOBILENET_UNFUSED_BYTES


@pytest.mark.parametrize("name", NETWORKS)
def test_the_shipped_profile_agrees_with_the_estimate_for_kalindi(name):
    require_rig(RIGS["oclgrind"])
    estimate = kalindi.estimate(name)
    assert kalindi.predicted_ms(name) == pytest.approx(
        estimate.total_ms - estimate.overhead_ms, rel=0.15
    )
