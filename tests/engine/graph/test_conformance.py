"""ONNX's own conformance cases: each gives the right answer, or is refused by name."""

import importlib
import pkgutil
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnx.backend.test.case.node as generated
import pytest
from onnx.reference import ReferenceEvaluator

from support.operator_list import DOCUMENTED, full_name

from apunn import Context, Error, Model, Runner, Status

DEBIAN_DATA = Path("/usr/share/libonnx-testdata/data")

# All that docs/operators.md gives as a reason to refuse an operator that it lists.
LIMITS = re.compile(
    r"element type \w+ is not supported"
    r"|sequences, maps, optionals and sparse tensors are not supported"
    r"|\((Conv|ConvTranspose|\w+Pool)\): windows are 1-D or 2-D, not 3-D"
    r"|\((Dropout|BatchNormalization)\): (training mode is|\d outputs are) not supported"
    r"|\((Gemm|MatMul|(Log)?Softmax)\): only float32 and float16 are supported"
    r"|sequences are supported only as the parts of a split"
    r"|\(Scan\): its form before opset 9"
    r'|\(Scatter\w+\): reduction "mean"'
)


# These expect what their own graphs do not compute, so ONNX's evaluator answers. The first
# two are corrected in later releases of ONNX; the others expect log(1 + x) to keep an x below the
# type's precision.
CORRECTED_LATER = re.compile(r"test_resize_downsample_scales_(linear|cubic)_align_corners")
TOO_PRECISE = re.compile(r"test_logsoftmax_small_log_probability_float(32|64)_axis_.*_expanded.*")


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    inputs: list
    outputs: list
    relative: float = 1e-3
    absolute: float = 1e-7


def as_array(value):
    if isinstance(value, Path):
        value = onnx.load_tensor(value)
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def corrected(case, names):
    if not names.fullmatch(case.name):
        return case
    inputs = {case.model.graph.input[i].name: as_array(x) for i, x in enumerate(case.inputs)}
    return case._replace(outputs=ReferenceEvaluator(case.model).run(None, inputs))


def debian_cases():
    for suite in ("node", "pytorch-converted", "pytorch-operator"):
        for folder in sorted((DEBIAN_DATA / suite).iterdir()):
            data = folder / "test_data_set_0"
            inputs, outputs = (sorted(data.glob(f"{role}_*.pb")) for role in ("input", "output"))
            case = Case(folder.name, onnx.load(folder / "model.onnx"), inputs, outputs)
            yield corrected(case, CORRECTED_LATER)


def package_cases():
    """Importing a module makes its cases. Those of other operators take long, so are left out."""
    wanted = {name.lower() for name in DOCUMENTED} | {"rangeop"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for module in pkgutil.iter_modules(generated.__path__):
            if module.name.replace("_", "") in wanted:
                importlib.import_module(f"{generated.__name__}.{module.name}")

    for case in generated._NodeTestCases:
        case = Case(case.name, case.model, *case.data_sets[0], case.rtol, case.atol)
        yield corrected(case, TOO_PRECISE)


def with_constant_operands(case):
    """The same case with all inputs but the first as initializers, which brings in the layers."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    stored = {tensor.name for tensor in model.graph.initializer}
    fed = [value.name for value in model.graph.input if value.name not in stored]

    for name, value in zip(fed[1:], case.inputs[1:], strict=True):
        tensor = onnx.numpy_helper.from_array(np.asarray(as_array(value)), name)
        model.graph.initializer.append(tensor)
    return case._replace(model=model, inputs=case.inputs[:1])


def check_answer(context, case):
    with Model(case.model) as model, Runner(model, context) as runner:
        outputs = runner.run(*map(as_array, case.inputs))

    for actual, value in zip(outputs, case.outputs, strict=True):
        expected = np.asarray(as_array(value))
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, case.relative, case.absolute)
        else:
            np.testing.assert_array_equal(actual, expected)


def with_type_probes(case):
    """Loading works types out without running anything, which a CastLike of each output shows."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(1), "probe"))
    for index, output in enumerate(case.model.graph.output):
        name = f"probe {index}"
        model.graph.node.append(onnx.helper.make_node("CastLike", ["probe", output.name], [name]))
        model.graph.output[index].name = name
    return case._replace(
        model=model, outputs=[np.ones((), as_array(x).dtype) for x in case.outputs]
    )


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def check_refusal(case, error):
    assert error.status == Status.UNSUPPORTED, error.message

    lacking = {full_name(node) for node in all_nodes(case.model.graph)} - DOCUMENTED
    if lacking:
        assert set(error.message.split("unsupported operators: ")[1].split(", ")) == lacking
    else:
        assert LIMITS.search(error.message), error.message


def passes(context, case):
    try:
        check_answer(context, case)
    except Error as error:
        check_refusal(case, error)
        return False

    check_answer(context, with_type_probes(case))
    if len(case.inputs) > 1:
        check_answer(context, with_constant_operands(case))
    return True


def count_passes(cases):
    results, faults = [], []
    with Context(backend="cpu", threads=1) as context:
        for case in cases:
            try:
                results.append(passes(context, case))
            except (AssertionError, Error) as fault:
                faults.append(f"{case.name}: {' '.join(str(fault).split())[:300]}")

    print(f"{sum(results)} cases pass, and {results.count(False)} are refused by name")
    assert not faults, "\n".join(faults)
    return sum(results)


def test_the_cases_up_to_opset_17():
    if not DEBIAN_DATA.is_dir():
        pytest.skip("not installed: libonnx-testdata")

    assert count_passes(debian_cases()) >= 831


def test_the_cases_of_the_newest_opsets():
    passed = count_passes(package_cases())
    if tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 24):
        pytest.skip(f"no answer is wrong, but onnx {onnx.__version__} has fewer cases to count")

    assert passed >= 1428
