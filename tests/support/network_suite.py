"""Seeded cases of the plain operators that each do the work of many, for onnxruntime to judge.

A sample's scale stretches one axis, as in plain_suite.py.
"""

import numpy as np

from support.nets import Case
from support.plain_suite import number, numbers, pick

FAMILIES = {}


def family(build):
    FAMILIES[build.__name__] = build
    return build


def network_case(name, seed):
    return Case(f"{name}_{seed}", FAMILIES[name], opset=23 if name == "attention" else 20)


def maybe(net, operand):
    return pick(net, None, operand)


@family
def grid_sample(net):
    mode = pick(net, "linear", "linear", "nearest", "cubic")
    axes = 2 if mode == "cubic" else pick(net, 2, 2, 3)
    batch = number(net, 1, 2)
    x = net.tensor(batch, pick(net, 1, 3, 8), *(number(net, 2, 7) for _ in range(axes)))
    points = [number(net, 1, 5) for _ in range(axes - 1)] + [3 * net.scale]
    return net.GridSample(
        x,
        net.tensor(batch, *points, axes, deviation=pick(net, 0.5, 2)),
        mode=mode,
        padding_mode=pick(net, "zeros", "border", "reflection"),
        align_corners=number(net, 0, 1),
    )


@family
def roi_align(net):
    count = number(net, 1, 4)
    corners = net.random.uniform(-4, 16, (count, 2))
    boxes = np.hstack([corners, corners + net.random.uniform(0.2, 14, (count, 2))])
    return net.RoiAlign(
        net.tensor(2, 3 * net.scale, number(net, 1, 9), number(net, 1, 9)),
        net.feed(boxes.astype(np.float32)),
        net.feed(net.random.integers(0, 2, count)),
        mode=pick(net, "avg", "max"),
        coordinate_transformation_mode=pick(net, "half_pixel", "output_half_pixel"),
        output_height=number(net, 1, 7),
        output_width=number(net, 1, 7),
        sampling_ratio=number(net, 0, 2),
        spatial_scale=0.5,
    )


def random_equation(random):
    """Gives an equation of one to three terms, and the shapes of its operands."""
    sizes = {letter: int(random.choice([1, 2, 3, 5, 9])) for letter in "abcdE"}
    stack = random.integers(1, 4, random.integers(0, 3)).tolist() if random.random() < 0.3 else None
    terms, shapes = [], []
    for _ in range(random.integers(1, 4)):
        letters = random.choice(list(sizes), random.integers(1, 5), replace=random.random() < 0.2)
        at = random.integers(len(letters) + 1)
        dots, own = ("", []) if stack is None else ("...", [random.choice([1, n]) for n in stack])
        terms.append("".join([*letters[:at], dots, *letters[at:]]))
        shapes.append([*map(sizes.get, letters[:at]), *own, *map(sizes.get, letters[at:])])

    used = sorted(set("".join(terms)) - {"."})
    kept = "".join(random.permutation(used)[: random.integers(len(used) + 1)])
    return ", ".join(terms) + (f" -> {kept}{dots}" if random.random() < 0.8 else ""), shapes


@family
def einsum(net):
    equation = pick(net, "bchw,bnc->bnhw", "bmchw,bnmc->bmhwn", "bhid,bhjd->bhij", "ic,cd,dj->ij")
    sizes = {letter: number(net, 1, 6) for letter in "bcdhjmn"} | dict.fromkeys("iw", 7 * net.scale)
    kind = pick(net, "f4", "f4", "f4", "f8", "i8")
    terms = equation.split("->")[0].split(",")
    operands = [numbers(net, [sizes[letter] for letter in term], kind) for term in terms]
    return net.Einsum(*operands, equation=equation)


ACTIVATIONS = {"Tanh": 0, "Sigmoid": 0, "Softsign": 0, "ScaledTanh": 2, "HardSigmoid": 2}
UNBOUNDED = {"Relu": 0, "Softplus": 0, "LeakyRelu": 1, "Elu": 1, "ThresholdedRelu": 1, "Affine": 2}


def activations(net, count):
    known = ACTIVATIONS | UNBOUNDED
    names = [pick(net, *known) for _ in range(count)]
    lists = {
        "activation_alpha": (net.positive(sum(known[name] > 0 for name in names)) / 2).tolist(),
        "activation_beta": (net.positive(sum(known[name] > 1 for name in names)) / 2).tolist(),
    }
    return {"activations": names} | {name: values for name, values in lists.items() if values}


def recurrent(net, operator, gates, functions, **attributes):
    direction = pick(net, "forward", "reverse", "bidirectional")
    ways = 2 if direction == "bidirectional" else 1
    steps, batch, depth = number(net, 1, 6), pick(net, 1, 2, 5), pick(net, 1, 7, 20)
    hidden = min(pick(net, 1, 5, 19) * net.scale, 150)

    def weights(*shape):
        return net.draw(ways, *shape, deviation=0.5 * shape[-1] ** -0.5)

    operands = [
        net.tensor(steps, batch, depth),
        weights(gates * hidden, depth),
        weights(gates * hidden, hidden),
        maybe(net, net.draw(ways, 2 * gates * hidden, deviation=0.3)),
        maybe(net, net.random.integers(0, steps + 1, batch, np.int32)),
        maybe(net, net.draw(ways, batch, hidden)),
    ]
    if operator == "LSTM":
        operands += [maybe(net, net.draw(ways, batch, hidden)), maybe(net, weights(3 * hidden))]
    if functions > 1:
        attributes |= pick(net, {}, activations(net, ways * functions))
    attributes |= pick(net, {}, {"clip": 0.7}) | {"direction": direction, "hidden_size": hidden}
    return net.node(operator, *operands, results=3 if operator == "LSTM" else 2, **attributes)


@family
def lstm(net):
    return recurrent(net, "LSTM", 4, 3, input_forget=pick(net, 0, 0, 1))


@family
def gru(net):
    return recurrent(net, "GRU", 3, 2, linear_before_reset=number(net, 0, 1))


@family
def rnn(net):
    return recurrent(net, "RNN", 1, 1)


@family
def attention(net):
    batch, shared, size, width = number(net, 1, 2), number(net, 1, 3), pick(net, 3, 16), 5
    heads = shared * pick(net, 1, 1, 2)
    queries, keys = (min(number(net, 1, 9) * net.scale, limit) for limit in (230, 150))
    past = pick(net, 0, 0, 4)
    shapes = [(heads, queries, size), (shared, keys, size), (shared, keys, width)]
    attributes = pick(net, {}, {"scale": 0.3}) | pick(net, {}, {"softcap": 2.0})
    if pick(net, False, True):
        shapes = [(positions, count * length) for count, positions, length in shapes]
        attributes |= {"q_num_heads": heads, "kv_num_heads": shared}

    mask = net.draw(*pick(net, (), (1, heads), (batch, 1)), queries, past + keys)
    mask[..., 0] = 1
    operands = [net.tensor(batch, *shape) for shape in shapes] + [pick(net, None, mask, mask > 0)]
    if past:
        operands += [net.tensor(batch, shared, past, length) for length in (size, width)]
    causal = number(net, 0, 1)
    return net.Attention(*operands, results=3 if past else 1, is_causal=causal, **attributes)
