"""Turns a ModelProto into a Program, which holds nothing of the protobuf."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, defs, helper

import keirin as kr

from .functions import inlined
from .operators import OPERATORS, Operator
from .operators.sequences import range_over_span
from .ordering import in_order, label_of
from .program import Node, Program
from .values import FLOATS, ONNX_TYPES, Array
from .weights import WeightReader

STANDARD_DOMAINS = ("", "ai.onnx")
# Older models load too, unless an operator that they use has since been dropped or redefined.
OLDEST_OPSET = 11
# In one of these, an error in the last bit of a value can grow to 1.
ROUNDING = frozenset({"Cast", "Ceil", "Floor", "Round"})
ARITHMETIC = frozenset({"Add", "Clip", "Div", "Log", "Max", "Min", "Mul", "Neg", "Sub", "Where"})


def parse(model: ModelProto, path: Path | None) -> Program:
    opsets = [each.version for each in model.opset_import if each.domain in STANDARD_DOMAINS]
    opset, newest = max(opsets, default=1), defs.onnx_opset_version()
    if opset > newest:
        raise kr.Error(f"the model has opset {opset}, but the onnx package knows {newest} at most")
    parser = _Parser(opset, WeightReader(path))
    graph = inlined(model)
    parser.check_operators(graph)
    if parser.unsupported:
        listed = ", ".join(sorted(parser.unsupported))
        if opset < OLDEST_OPSET:
            listed += f"; convert the model from opset {opset} to {OLDEST_OPSET} or later"
        raise kr.Error(f"unsupported operators: {listed}", kr.ErrorCode.unsupported)
    inputs = {each.name for each in model.graph.input}
    return parser.program(graph, parser.initializers(model.graph), inputs)


class _Parser:
    def __init__(self, opset: int, weights: WeightReader) -> None:
        self.unsupported: set[str] = set()
        self._opset = opset
        self._weights = weights

    def check_operators(self, graph: GraphProto) -> None:
        for node in graph.node:
            kind = _kind_of(node)
            if kind == "Resize" and self._opset < OLDEST_OPSET:
                self.unsupported.add(kind)
            elif kind in OPERATORS:
                unknown = {each.name for each in node.attribute} - OPERATORS[kind].keywords
                self.unsupported.update(f"{kind} with attribute {name}" for name in unknown)
            elif kind not in ("Constant", "If"):
                self.unsupported.add(kind)
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    self.check_operators(attribute.g)

    def initializers(self, graph: GraphProto) -> dict[str, Array]:
        dense = {each.name: self._weights.read(each) for each in graph.initializer}
        sparse = {each.values.name: self._weights.read(each) for each in graph.sparse_initializer}
        return dense | sparse

    def program(self, graph: GraphProto, constants: dict[str, Array], outer: set[str]) -> Program:
        defined = {"", *outer, *constants}
        own = {*constants, *(each.name for each in graph.input)}
        ordered = list(in_order(graph))
        rounded = _rounded_values(ordered)
        sums = {node.output[0]: list(node.input) for node in ordered if node.op_type == "Add"}
        nodes = []
        for node in ordered:
            label = label_of(node)
            _check_defined(label, list(node.input), defined)
            attributes = {each.name: self._attribute(each, defined) for each in node.attribute}
            for name in filter(None, node.output):
                if name in own:
                    raise kr.Error(f'{label} defines "{name}", which is defined already')
                own.add(name)
            defined.update(node.output)
            if node.op_type == "Constant":
                constants[node.output[0]] = _constant(label, attributes)
                continue
            operator = OPERATORS.get(_kind_of(node))
            if operator:
                attributes = self._context(operator, node, rounded) | attributes
            outputs = [name or " omitted" for name in node.output]
            inputs = list(node.input)
            if operator is OPERATORS["Range"] and (span := _span_of(inputs, sums, constants)):
                operator, inputs[1] = range_over_span, span
            nodes.append(Node(label, operator, inputs, outputs, attributes))
        outputs = [each.name for each in graph.output]
        _check_defined("an output", outputs, defined)
        return Program(constants, nodes, outputs)

    def _context(self, operator: Operator, node: NodeProto, rounded: set[str]) -> dict[str, Any]:
        """The facts about a node's surroundings that its operator asks for by keyword."""
        facts = {
            "opset": self._opset,
            "outputs": max((count for count, name in enumerate(node.output, 1) if name), default=0),
            "is_rounded": not rounded.isdisjoint(node.output),
        }
        return {name: fact for name, fact in facts.items() if name in operator.keywords}

    def _attribute(self, attribute: AttributeProto, defined: set[str]) -> Any:
        value = helper.get_attribute_value(attribute)
        if attribute.type in (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR):
            return self._weights.read(value)
        if attribute.type == AttributeProto.GRAPH:
            return self.program(value, self.initializers(value), defined)
        if attribute.type == AttributeProto.STRINGS:
            return [text.decode() for text in value]
        return value.decode() if attribute.type == AttributeProto.STRING else value


def _kind_of(node: NodeProto) -> str:
    return node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"


def _rounded_values(nodes: list[NodeProto]) -> set[str]:
    """Those that are rounded, at once or after further arithmetic."""
    rounded: set[str] = set()
    for node in reversed(nodes):
        to_float = any(a.name == "to" and ONNX_TYPES.get(a.i) in FLOATS for a in node.attribute)
        passes_on = (to_float or node.op_type in ARITHMETIC) and not rounded.isdisjoint(node.output)
        if passes_on or (node.op_type in ROUNDING and not to_float):
            rounded.update(node.input)
    return rounded


def _span_of(inputs: list[str], sums: dict[str, list[str]], constants: dict[str, Array]) -> str:
    """What a `Range` adds to its start to get its limit, if that sum is of integers."""
    if len(inputs) != 3:
        return ""
    start, limit, delta = inputs
    terms = sums.get(limit, [])
    is_whole = delta in constants and constants[delta].dtype.kind == "i"
    return terms[1 - terms.index(start)] if is_whole and len(terms) == 2 and start in terms else ""


def _check_defined(reader: str, names: list[str], defined: set[str]) -> None:
    for name in names:
        if name not in defined:
            raise kr.Error(f'{reader} reads "{name}", which nothing defines')


def _constant(label: str, attributes: dict[str, Any]) -> Array:
    for name, value in attributes.items():
        if isinstance(value, np.ndarray):
            return value
        if name.startswith(("value_int", "value_float")):
            return np.array(value, np.int64 if "int" in name else np.float32)
    raise kr.Error(f"{label}: only numbers are supported")
