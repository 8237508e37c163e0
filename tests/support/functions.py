"""Models with functions of their own, in ONNX's text form."""

import onnx.parser

HEADER = '<ir_version: 10, opset_import: ["": 18, "own": 1]>'


def with_functions(nodes, *functions):
    """The nodes compute y from x. A function may start with its own header."""
    header = '<domain: "own", opset_import: ["": 18, "own": 1]>'
    texts = [text if text.lstrip().startswith("<") else header + text for text in functions]
    graph = f"main (float[1, 2, 3, 3] x) => (float[?, ?, ?, ?] y) {{ {nodes} }}"
    return onnx.parser.parse_model("\n".join([HEADER, graph, *texts]))


MODELS = {
    "names are a call's own": with_functions(
        "t = own.Twice(x) u = own.Twice(t) y = Sub(u, t)",
        "Twice (u) => (y) { t = Abs(u) y = Add(t, u) }",
    ),
    "attributes are handed on": with_functions(
        "t = own.Outer<slope = 0.5>(x) u = own.Outer(x) v = own.Inner(x) y = Sum(t, u, v)",
        "Outer <slope> (a) => (b) { b = own.Inner<leak: float = @slope>(a) }",
        "Inner <leak> (a) => (b) { b = LeakyRelu<alpha: float = @leak>(a) }",
    ),
    "attributes have defaults": with_functions(
        "t = own.Scale(x) y = own.Scale<by = float {-2}>(t)",
        """Scale <by: tensor = float {3}> (a) => (b) {
            factor = Constant<value: tensor = @by>() b = Mul(a, factor) }""",
    ),
    "inputs are left out": with_functions(
        'low = Constant<value_float = 0.1>() t, s = own.Limit(x, low) u, y = own.Limit(t, "", low)',
        "Limit (a, low, high) => (b, c) { b = Clip(a, low, high) c = Neg(b) }",
    ),
    "overloads differ": with_functions(
        "t = own.Map:first(x) y = own.Map:second(t)",
        '<domain: "own", overload: "second", opset_import: ["": 18]> Map (a) => (b) { b = Exp(a) }',
        '<domain: "own", overload: "first", opset_import: ["": 18]> Map (a) => (b) { b = Neg(a) }',
    ),
    "branches call and are called": with_functions(
        "t = own.Gate<leak = 0.3>(x) n = Neg(t) y = own.Gate<leak = 0.6>(n)",
        """Gate <leak> (a) => (b) {
            zero = Constant<value_float = 0.0>() sum = ReduceSum<keepdims = 0>(a)
            positive = Greater(sum, zero)
            b = If(positive) <then_branch = yes () => (float[?, ?, ?, ?] c) { c = own.Swap(a) },
                else_branch = no () => (float[?, ?, ?, ?] d) {
                    d = LeakyRelu<alpha: float = @leak>(a) }> }""",
        "Swap (a) => (b) { b = Transpose<perm = [0, 1, 3, 2]>(a) }",
    ),
}
