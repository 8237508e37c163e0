"""The operator suite and the random CNNs on the CPU, against onnxruntime."""

import pytest

from support.comparison import THREADS, TIERS, check, cpu_context, summary
from support.operator_suite import CASES
from support.random_cnn import random_cnn

# At this many times the height and width, layers divide among threads and chains go through rings.
LARGE = 7


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_case_becomes_its_layers(case):
    with cpu_context() as context:
        assert summary(check(context, case)) == sorted(case.layers.split())


@pytest.mark.parametrize("tier", TIERS)
def test_the_suite_on_a_tier(tier):
    with cpu_context(tier) as context:
        for case in CASES:
            check(context, case)
            check(context, case, scale=3)


@pytest.mark.parametrize("threads", THREADS)
def test_the_suite_at_a_size_that_threads_divide(threads):
    with cpu_context(threads=threads) as context:
        for case in CASES:
            check(context, case, LARGE)


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize("tier", TIERS)
def test_random_cnns(tier, threads):
    with cpu_context(tier, threads) as context:
        for seed in range(100):
            check(context, random_cnn(seed))


@pytest.mark.parametrize("threads", THREADS)
def test_random_cnns_that_stream(threads):
    chained = 0
    with cpu_context(threads=threads) as context:
        for seed in range(100, 140):
            steps = check(context, random_cnn(seed), LARGE)
            chained += len({step.chain for step in steps}) < len(steps)

    assert chained >= 20


@pytest.mark.slow
@pytest.mark.parametrize("tier", TIERS)
def test_more_random_cnns(tier):
    first = 1000 + 300 * TIERS.index(tier)
    for threads in (1, 2, 5):
        with cpu_context(tier, threads) as context:
            for seed in range(first, first + 300):
                check(context, random_cnn(seed), scale=1 + seed % 5)
