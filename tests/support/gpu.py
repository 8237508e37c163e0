"""What the tests on the OpenCL rigs share: a small network, and the checks of a run."""

import contextlib
import functools

from support.reference import Reference, assert_outputs_close
from tools.dev.networks import NETWORKS
from tools.dev.networks.architectures import Seeded
from tools.dev.rigs import open_context

from apunn import Model, Runner

ZERO_COPY_ROUTES = ("fine-svm", "coarse-svm", "mapped")
ROUTES = (*ZERO_COPY_ROUTES, "copy")

# A probe is stored for each thread count, so with these options it is taken every time.
UNPROBED = {"backend": "auto", "device": None, "threads": 5, "cache_read_only": 1}

# Without the tiles and figures that other tests have measured, the choice of kernels is fixed.
UNTUNED = {"cache_dir": ""}

HEAVY_OPS = {"Conv", "Gemm", "MatMul", "MaxPool", "AveragePool", "GlobalAveragePool"}


def small_network():
    """The first layers of YuNet, so that it needs no programs of its own."""
    graph = Seeded("small")
    trunk = graph.conv(graph.relu(graph.conv("input", 16, 3, 2)), 16, 1)
    graph.node("Relu", graph.conv(trunk, 0, 3), output="output")
    return graph.model({"input": ("n", 3, "h", "w")}, {"output": ("n", 16, "rows", "columns")})


class Subject:
    """A network with inputs and their right outputs. Successive frames differ, so that what an
    earlier run left behind cannot pass for a result."""

    def __init__(self, name, shape):
        self.source = small_network() if name == "small" else NETWORKS[name].build()
        self.model = Model(self.source, name)
        reference = Reference(self.source)

        first = NETWORKS.get(name, NETWORKS["pnet"]).input(shape)
        self.frames = [(frame, reference.run(frame)) for frame in (first, first[..., ::-1].copy())]

    def next_frame(self):
        self.frames.reverse()
        return self.frames[0]

    def check(self, runner):
        frame, expected = self.next_frame()
        assert_outputs_close(runner.run(frame), expected)

    @contextlib.contextmanager
    def opened(self, **options):
        with open_context(**options) as context, Runner(self.model, context) as runner:
            yield context, runner


@functools.cache
def subject(name="small", shape=(1, 3, 64, 48)):
    return Subject(name, shape)


def check_pyramid(runners):
    """Runs the small network on as many sizes at once as there are runners."""
    sizes = [(1, 3, 90 - 17 * level, 70 - 9 * level) for level in range(len(runners))]
    levels = list(
        zip(runners, (subject("small", size).next_frame() for size in sizes), strict=True)
    )

    for runner, (frame, _) in levels:
        runner.set_input(0, frame)
    Runner.run_all(runners)
    for runner, (_, expected) in levels:
        assert_outputs_close(runner.outputs(), expected)


def assert_no_fallback(context, runner):
    state = context.state()
    assert (runner.counters().fallbacks, state.gpu) == (0, "ready"), (state, context.log)


def assert_heavy_layers_on(runner, *backends):
    heavy = [layer for layer in runner.layers() if layer.op in HEAVY_OPS]
    strays = [(layer.name, layer.reason) for layer in heavy if layer.backend not in backends]
    assert not strays, strays


def favour_gpu(context):
    """Makes `auto` take the GPU for immensely fast, and hand-offs for free."""
    names = [name for name in context.figures() if name.startswith("gpu.")]
    rates = {name: 1e6 for name in names if name.endswith("gflops")}
    context.assume(rates | {name: 0 for name in names if "_us" in name})


@functools.cache
def fill_cache():
    """Stores the programs and settings of a warm-up, so that later ones are quick."""
    with subject().opened(backend="auto") as (context, _):
        context.wait()


def spread(growth):
    """Numbers from 1, each larger than the last by 1 and by that share of it."""
    number = 1
    while True:
        yield number
        number += 1 + int(number * growth)
