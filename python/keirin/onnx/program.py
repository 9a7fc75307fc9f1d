"""An ONNX graph as plain Python values, parsed once and replayed for each new shape."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from .operators import Operand, Operator
from .values import Array


@dataclass
class Node:
    label: str  # For messages.
    operator: Operator | None  # None for an `If`, whose attributes are its branches.
    inputs: list[str]  # An omitted one is "".
    outputs: list[str]
    attributes: dict[str, Any]
    at_plan_time: bool = False  # Some shape depends on its results.

    @property
    def branches(self) -> Iterable[Program]:
        return () if self.operator else self.attributes.values()

    def operands(self) -> Iterable[tuple[str, Operand]]:
        return zip(self.inputs, self.operator.operands() if self.operator else [Operand.ARRAY])


@dataclass
class Program:
    constants: dict[str, Array]
    nodes: list[Node]
    outputs: list[str]

    def all_constants(self) -> Iterator[tuple[str, Array]]:
        """Those of its branches too."""
        yield from self.constants.items()
        for node in self.nodes:
            for branch in node.branches:
                yield from branch.all_constants()

    def prune(self) -> set[str]:
        """Drops the nodes and constants that no output needs. Returns the names that are read."""
        read = set(self.outputs)
        kept = []
        for node in reversed(self.nodes):
            if not read.isdisjoint(node.outputs):
                kept.append(node)
                read.update(node.inputs, *(branch.prune() for branch in node.branches))
        self.nodes = kept[::-1]
        self.constants = {name: array for name, array in self.constants.items() if name in read}
        return read

    def mark_plan_time(self, wanted_outputs: Iterable[str] = ()) -> set[str]:
        """Marks the nodes whose results planning needs. Returns the names of all such values."""
        wanted = set(wanted_outputs)
        for node in reversed(self.nodes):
            node.at_plan_time = not wanted.isdisjoint(node.outputs)
            for branch in node.branches:
                pairs = zip(branch.outputs, node.outputs)
                wanted |= branch.mark_plan_time([own for own, outer in pairs if outer in wanted])
            for name, operand in node.operands():
                feeds_result = node.at_plan_time and operand is not Operand.LIKE
                if feeds_result or operand in (Operand.ARRAY, Operand.INTS):
                    wanted.add(name)
        return wanted - {""}
