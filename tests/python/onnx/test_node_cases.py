"""ONNX's own node tests, for every operator that docs/onnx.md claims."""

import copy
import re
import warnings
from pathlib import Path

import keirin as kr
import numpy as np
import pytest
from keirin.onnx import Backend
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

CLAIMED = set(kr.onnx.operators())
STANDARD = {kind for kind in CLAIMED if not kind.startswith("com.microsoft.")}
TYPES = {"FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "BOOL"}
TYPES |= {f"{sign}INT{bits}" for sign in ("", "U") for bits in (4, 8, 16, 32, 64)}


def kinds_in(graph):
    for node in graph.node:
        yield f"{node.domain}.{node.op_type}" if node.domain else node.op_type
        for attribute in node.attribute:
            yield from kinds_in(attribute.g)


def has_our_types(case):
    ports = [*case.model.graph.input, *case.model.graph.output]
    return {TensorProto.DataType.Name(port.type.tensor_type.elem_type) for port in ports} <= TYPES


def trains(case):
    return "training" in case.name


def with_names(cases):
    return pytest.mark.parametrize("case", list(cases), ids=lambda case: case.name)


with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    ALL_CASES = load_model_tests(kind="node")
CASES = [case for case in ALL_CASES if set(kinds_in(case.model.graph)) <= STANDARD]
RUNNABLE = [case for case in CASES if has_our_types(case) and not trains(case)]
# Cases whose expected values do not follow from their graphs. They must go on failing, and
# test_semantics.py checks the operators against what does follow.
UNREACHABLE = {
    r"bernoulli.*_expanded": "they are NumPy's random numbers",
    r"cast(like)?_FLOAT(16)?_to_INT4": "floats out of range, which ONNX leaves undefined, give 0",
    r"dft_inverse(_opset19)?$": "they hold rounding errors beyond the tolerance, where 0 is exact",
}


def as_parameter(case):
    reasons = [why for name, why in UNREACHABLE.items() if re.match(f"test_{name}", case.name)]
    marks = [pytest.mark.xfail(reason=why, raises=AssertionError, strict=True) for why in reasons]
    return pytest.param(case, marks=marks)


def computes_in_f64(graph):
    types = [port.type.tensor_type.elem_type for port in graph.input]
    types += [each.i for node in graph.node for each in node.attribute if each.name == "to"]
    return TensorProto.DOUBLE in types


def as_arrays(values):
    return [numpy_helper.to_array(v) if isinstance(v, TensorProto) else v for v in values]


@pytest.fixture(scope="module")
def runtime():
    return kr.Runtime(threads=1, store="")


@with_names(map(as_parameter, RUNNABLE))
def test_gives_the_expected_outputs_on_fast_engines(case, runtime):
    engines = kr.Filter(exclude=[] if computes_in_f64(case.model.graph) else [kr.Note.reference])
    prepared = Backend.prepare(case.model, runtime=runtime, filter=engines)
    for inputs, expected in case.data_sets:
        outputs = prepared.run(as_arrays(inputs))
        Runner.assert_similar_outputs(as_arrays(expected), outputs, rtol=case.rtol, atol=case.atol)
        assert all(output.flags.c_contiguous for output in outputs)
        assert [output.shape for output in outputs] == [np.shape(v) for v in as_arrays(expected)]


@with_names([case for case in CASES if not has_our_types(case) or trains(case)])
def test_refuses_other_types_and_training(case, runtime):
    with pytest.raises(kr.Error, match=r"is not supported|unsupported operators: (Seq|Optional)"):
        Backend.run_model(case.model, as_arrays(case.data_sets[0][0]), runtime=runtime)


def test_an_outputs_type_is_inferred_rightly_or_not_at_all(runtime):
    unknown = set()
    for case in RUNNABLE:
        bare = copy.deepcopy(case.model)
        del bare.graph.value_info[:]
        for output in bare.graph.output:
            output.ClearField("type")
        codes = [output.type.tensor_type.elem_type for output in case.model.graph.output]
        try:
            inferred = [port.dtype for port in kr.onnx.load(bare, runtime).outputs]
        except kr.Error as error:
            assert "cannot be inferred; set its elem_type" in str(error)
            unknown.add(case.name)
        else:
            assert inferred == [*map(helper.tensor_dtype_to_np_dtype, codes)], case.name
    assert all(re.match("test_(attention|causal_conv|dropout|layer_norm)", it) for it in unknown), (
        unknown
    )


def test_every_standard_operator_has_a_case():
    """Those that ONNX has none for are in test_control_flow.py and test_semantics.py."""
    others = {"RandomNormal", "RandomNormalLike", "RandomUniform"}
    others |= {"SimplifiedLayerNormalization"}  # ONNX Runtime's own, but in ONNX's domain.
    others |= {"ConcatFromSequence", "SplitToSequence"}
    others |= {f"Sequence{it}" for it in ("At", "Construct", "Empty", "Erase", "Insert", "Length")}
    assert {kind for case in RUNNABLE for kind in kinds_in(case.model.graph)} | others == STANDARD


def test_a_claimed_operator_expands_to_claimed_ones():
    names = {case.name for case in CASES}
    expanded = {case.name for case in ALL_CASES if case.name.partition("_expanded")[0] in names}
    assert expanded == {name for name in names if name.partition("_expanded")[0] in names}


def test_the_manual_lists_the_claimed_operators():
    manual = (Path(__file__).parents[3] / "docs/onnx.md").read_text(encoding="utf-8")
    table = manual.partition("| Family | Operators |")[2].partition("\n\n")[0]
    assert sorted(re.findall(r"`(\w+)`", table)) == sorted(k.split(".")[-1] for k in CLAIMED)
