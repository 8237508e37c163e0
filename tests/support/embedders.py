"""The architectures of SFace and of facenet-pytorch's InceptionResnetV1, with seeded weights."""

import numpy as np

from tools.dev.networks.architectures import RECTIFIED, Seeded


def batch_norm(graph, source, output=""):
    channels = graph.channels[source]
    values = graph.random.uniform(0.8, 1.2, (4, channels)) - [[0], [1], [1], [0]]
    parameters = [graph.constant((channels,), row.astype("<f4").tobytes()) for row in values]
    return graph.keep(graph.node("BatchNormalization", source, *parameters, output=output), source)


def sface():
    """A MobileNet with PReLU, which normalises its own input."""
    graph = Seeded("sface")

    def unit(source, channels, side, stride=1):
        normalised = batch_norm(graph, graph.conv(source, channels, side, stride, RECTIFIED))
        shape = (graph.channels[normalised], 1, 1)
        slopes = graph.constant(shape, graph.draw(shape, 0.2))
        return graph.keep(graph.node("PRelu", normalised, slopes), normalised)

    centred = graph.node("Sub", "input", graph.floats(127.5))
    trunk = unit(graph.keep(graph.node("Mul", centred, graph.floats(1 / 128)), "input"), 32, 3)
    for index, channels in enumerate([64, 128, 128, 256, 256, *[512] * 6, 1024, 1024]):
        trunk = unit(unit(trunk, 0, 3, 2 if index in (1, 3, 5, 11) else 1), channels, 1)

    features = graph.node("Flatten", graph.node("Dropout", batch_norm(graph, trunk)))
    batch_norm(graph, graph.dense(features, 1024 * 7 * 7, 128), "output")
    return graph.model({"input": (1, 3, 112, 112)}, {"output": (1, 128)})


def inception_resnet_v1():
    graph = Seeded("inception_resnet_v1")

    def path(source, *layers):
        """Each layer is its channels, its filter, and "same", "valid" or "halve"."""
        for channels, height, width, mode in layers:
            shape = (channels, graph.channels[source], height, width)
            source = graph.node(
                "Conv",
                *(source, *graph.parameters(shape, RECTIFIED)),
                pads=(height // 2, width // 2) * 2 if mode == "same" else (0,) * 4,
                strides=(2, 2) if mode == "halve" else (1, 1),
            )
            graph.channels[source] = channels
            source = graph.relu(source)
        return source

    def square(channels, side=1, mode="same"):
        return (channels, side, side, mode)

    def join(*branches):
        joined = graph.node("Concat", *branches, axis=1)
        graph.channels[joined] = sum(graph.channels[branch] for branch in branches)
        return joined

    def residual(source, scale, *paths):
        branches = join(*(path(source, *layers) for layers in paths))
        change = graph.conv(branches, graph.channels[source], 1)
        return graph.add(source, graph.node("Mul", change, graph.floats(scale)))

    def crossed(channels, length):
        sides = [(channels, 1, length, "same"), (channels, length, 1, "same")]
        return [square(channels)], [square(channels), *sides]

    def reduce(source, *paths):
        return join(*(path(source, *layers) for layers in paths), graph.max_pool(source, 3))

    trunk = path("input", square(32, 3, "halve"), square(32, 3, "valid"), square(64, 3))
    trunk = graph.max_pool(trunk, 3)
    trunk = path(trunk, square(80), square(192, 3, "valid"), square(256, 3, "halve"))
    for _ in range(5):
        paths = [[square(32)] + [square(32, 3)] * depth for depth in range(3)]
        trunk = graph.relu(residual(trunk, 0.17, *paths))

    halve_256, halve_384 = square(256, 3, "halve"), square(384, 3, "halve")
    trunk = reduce(trunk, [halve_384], [square(192), square(192, 3), halve_256])
    for _ in range(10):
        trunk = graph.relu(residual(trunk, 0.1, *crossed(128, 7)))

    narrow = square(256)
    trunk = reduce(
        trunk, [narrow, halve_384], [narrow, halve_256], [narrow, square(256, 3), halve_256]
    )
    for _ in range(5):
        trunk = graph.relu(residual(trunk, 0.2, *crossed(192, 3)))

    trunk = residual(trunk, 1.0, *crossed(192, 3))
    features = graph.node("Flatten", graph.node("GlobalAveragePool", trunk))
    batch_norm(graph, graph.dense(features, 1792, 512), "output")
    return graph.model({"input": (1, 3, 160, 160)}, {"output": (1, 512)})


def pooled_picture(shape, softmax=False):
    """Gives the means of a picture's 4×4 parts, so that a test can see what the model saw."""
    graph = Seeded("pooled")
    channels_last = shape[3] == 3
    source = graph.node("Transpose", "input", perm=(0, 3, 1, 2)) if channels_last else "input"
    sides = shape[1:3] if channels_last else shape[2:]
    window = tuple(side // 4 if isinstance(side, int) else 56 for side in sides)

    means = graph.node("AveragePool", source, kernel_shape=window, strides=window)
    graph.node("Softmax" if softmax else "Identity", graph.node("Flatten", means), output="output")
    return graph.model({"input": shape}, {"output": (1, 48)})


def pooled(rgb):
    height, width, _ = rgb.shape
    return (
        np.reshape(rgb, (4, height // 4, 4, width // 4, 3)).mean((1, 3)).transpose(2, 0, 1).ravel()
    )
