"""The function that runs a partitioned graph: calls of Keirin's groups, with PyTorch between."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from .group import Group
from .partition import Partition
from .sizes import axis_order, inverse_of
from .translation import could_be_result, value_of
from .weights import Runner, Settings

# The views that need their base to lie as PyTorch expects.
_RESHAPES = {"aten.view.default", "aten._unsafe_view.default", "aten.as_strided.default"}


@dataclass(frozen=True)
class Role:
    """What a graph is for, and what that says of its inputs and outputs."""

    name: str  # inference, forward or backward.
    weights: Collection[int] = ()  # The inputs that may be packed.
    # Any further outputs go only to the backward graph, which takes them in any layout.
    visible_outputs: int | None = None


class _Writer:
    """Writes the graph that PyTorch runs."""

    def __init__(self, module: GraphModule, partition: Partition, role: Role) -> None:
        self.graph = Graph()
        self._partition = partition
        self._role = role
        self._inputs = module.graph.find_nodes(op="placeholder")
        self._output = module.graph.output_node()
        self._visible = set(self._output.args[0][: role.visible_outputs])
        self._as_given = {node: self.graph.placeholder(node.name) for node in self._inputs}
        self._as_expected: dict[Node, Node] = {}
        for node in self._inputs:
            if node.name.startswith("tangents") and could_be_result(value_of(node)):
                self._as_given[node] = self.graph.call_function(_in_memory, (self._as_given[node],))

    def add_group(self, nodes: list[Node], settings: Settings) -> None:
        members = set(nodes)
        orders = {
            node: axis_order(value_of(node)) if self._needs_its_strides(node) else None
            for node in nodes
            if any(reader not in members for reader, _ in self._partition.readers_of(node))
        }
        group = Group(self._partition, nodes, orders)
        runner = Runner(group, {self._inputs[index] for index in self._role.weights}, settings)
        arguments = [self._given(node) for node in group.inputs + group.size_inputs]
        results = self.graph.call_function(runner.run, tuple(arguments))
        for index, node in enumerate(group.outputs):
            self._as_given[node] = self.graph.call_function(operator.getitem, (results, index))
        for node, target in group.overwritten.items():
            self._as_given[node] = self._as_given[target]

    def add_node(self, node: Node) -> None:
        self._as_given[node] = self.graph.node_copy(node, self._expected)

    def finish(self) -> None:
        self.add_node(self._output)

    def _needs_its_strides(self, node: Node) -> bool:
        for reader, view in self._partition.readers_of(node):
            if self._partition.is_keirins(reader):
                continue
            if reader is not self._output or view in self._visible:
                return True
            while view is not node:
                if str(view.target) in _RESHAPES:
                    return True
                view = view.args[0]
        return False

    def _given(self, node: Node) -> Node:
        if node not in self._as_given:  # A view, or a constant of the module.
            self.add_node(node)
        return self._as_given[node]

    def _expected(self, node: Node) -> Node:
        """Return it with the strides that PyTorch expects, which a saved tensor may not have."""
        value = value_of(node)
        is_saved = self._role.name == "backward" and node.op == "placeholder"
        if not is_saved or not could_be_result(value):
            return self._given(node)
        if node not in self._as_expected:
            arguments = (self._given(node), axis_order(value))
            self._as_expected[node] = self.graph.call_function(_laid_out, arguments)
        return self._as_expected[node]


def _in_memory(gradient: torch.Tensor) -> torch.Tensor:
    """Nothing guards a gradient, whose sign or whose being all zeros may be only a flag."""
    return gradient.clone() if gradient._is_zerotensor() else gradient.resolve_neg()


def _laid_out(tensor: torch.Tensor, order: list[int]) -> torch.Tensor:
    return tensor.permute(order).contiguous().permute(inverse_of(order))


def program_of(
    module: GraphModule, partition: Partition, role: Role, settings: Settings
) -> Callable[[list[Any]], Any]:
    """Return a function that takes a list of the inputs, and empties it."""
    writer = _Writer(module, partition, role)
    for nodes in partition.in_turns():
        if partition.is_keirins(nodes[0]):
            writer.add_group(nodes, settings)
            continue
        for node in nodes:
            writer.add_node(node)
    writer.finish()
    writer.graph.set_codegen(torch.fx.graph._BoxedCodeGen())
    forward: Callable[[list[Any]], Any] = GraphModule(module, writer.graph).forward
    return forward
