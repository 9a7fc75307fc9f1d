"""ONNX's own node tests, for every operator that docs/onnx.md claims."""

import re
import warnings
from pathlib import Path

import keirin as kr
import numpy as np
import pytest
from keirin.onnx import Backend
from onnx import TensorProto, numpy_helper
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
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    ALL_CASES = load_model_tests(kind="node")
CASES = [case for case in ALL_CASES if set(kinds_in(case.model.graph)) <= STANDARD]
RUNNABLE = [case for case in CASES if has_our_types(case) and not trains(case)]


def as_arrays(values):
    return [numpy_helper.to_array(v) if isinstance(v, TensorProto) else v for v in values]


@pytest.fixture(scope="module")
def runtime():
    return kr.Runtime(threads=1, store="")


@with_names(RUNNABLE)
def test_gives_the_expected_outputs_on_fast_engines(case, runtime):
    is_f64 = any(
        port.type.tensor_type.elem_type == TensorProto.DOUBLE for port in case.model.graph.input
    )
    engines = kr.Filter(exclude=[] if is_f64 else [kr.Note.reference])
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


def test_every_standard_operator_has_a_case():
    assert {kind for case in RUNNABLE for kind in kinds_in(case.model.graph)} == STANDARD


def test_the_manual_lists_the_claimed_operators():
    manual = (Path(__file__).parents[3] / "docs/onnx.md").read_text(encoding="utf-8")
    table = manual.partition("| Family | Operators |")[2].partition("\n\n")[0]
    assert sorted(re.findall(r"`(\w+)`", table)) == sorted(k.split(".")[-1] for k in CLAIMED)
