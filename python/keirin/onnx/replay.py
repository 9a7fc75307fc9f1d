"""Runs a program's nodes to build a graph, evaluating on the way what planning needs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

import keirin as kr

from .builder import Builder, Constants
from .program import Node, Program
from .values import Array, Value

Scope = dict[str, Any]  # Values by name, with None for "".

# What NumPy and the operators raise when a node's operands do not fit it.
MISFITS = (ValueError, IndexError, TypeError, AttributeError, ArithmeticError)


class Replay:
    def __init__(self, runtime: kr.Runtime, constants: Constants) -> None:
        self.builder = Builder(constants)
        self._runtime = runtime

    def run(self, program: Program, outer: Scope) -> list[Value]:
        """Returns the program's outputs."""
        scope: Scope = {"": None, **outer, **program.constants}
        for node in program.nodes:
            scope.update(zip(node.outputs, self._results(node, scope)))
        return [scope[name] for name in program.outputs]

    def fold(self, program: Program, outer: Scope) -> Program:
        """The same program, with constants in place of the nodes that give arrays at any shape."""
        known = {"": None, **outer, **program.constants}
        constants = dict(program.constants)
        fixed = set(known)  # These are the same for all inputs, though some are too large to know.
        nodes = []
        for node in program.nodes:
            if node.operator and fixed.issuperset(node.inputs):
                fixed.update(node.outputs)
                if "is_constant" in node.operator.keywords:
                    node = replace(node, attributes={**node.attributes, "is_constant": True})
            arrays = self._folded(node, known)
            if arrays:
                constants.update(arrays)
                known.update(arrays)
            elif node.operator:
                nodes.append(node)
            else:
                branches = {name: self.fold(each, known) for name, each in node.attributes.items()}
                nodes.append(replace(node, attributes=branches))
        return Program(constants, nodes, program.outputs)

    def _folded(self, node: Node, known: Scope) -> Scope:
        if node.operator and all(name in known for name in node.inputs):
            with suppress(kr.Error):  # It may lie in a branch that is never taken.
                results = self._results(node, known)
                if all(isinstance(result, np.ndarray) for result in results):
                    return dict(zip(node.outputs, results))
        return {}

    def _results(self, node: Node, scope: Scope) -> Sequence[Value]:
        operator = node.operator
        try:
            if operator is None:
                branch = "then_branch" if scope[node.inputs[0]] else "else_branch"
                return self.run(node.attributes[branch], scope)
            results = operator.call(self.builder, node.inputs, scope, node.attributes)
            if node.at_plan_time and kr.Tensor in map(type, results):
                builder = Builder({})
                results = operator.call(builder, node.inputs, scope, node.attributes)
                return self._compute(builder, results)
        except kr.Error as error:
            raise kr.Error(f"{node.label}: {error}", error.code) from error
        except KeyError as error:
            raise kr.Error(f"{node.label}: {error} is not supported") from error
        except MISFITS as error:
            raise kr.Error(f"{node.label}: {error}") from error
        return results

    def _compute(self, builder: Builder, values: Sequence[Value]) -> list[Array]:
        """Runs a graph that has no inputs."""
        for position, value in enumerate(values):
            builder.graph.output(str(position), builder.tensor(value), kr.row_major)
        results = self._runtime.plan(builder.graph)({})
        return [results[str(position)] for position in range(len(values))]
