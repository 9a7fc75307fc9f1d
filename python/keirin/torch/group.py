"""The nodes of one of Keirin's turns, as the tracer of a graph at any size."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

import sympy
import torch
from torch.fx import Node

import keirin as kr

from .call import TYPES, Builder, cast
from .partition import Partition
from .sizes import Size, expression_of
from .translation import Translation, value_of


class Group:
    """A stage's inputs are `inputs`, then any sizes as one vector, and then any seed."""

    def __init__(
        self, partition: Partition, nodes: list[Node], orders: Mapping[Node, list[int] | None]
    ) -> None:
        """`orders` has the nodes that are read elsewhere, with the order of their axes if fixed."""
        self._steps: dict[Node, Translation | None] = {}  # None takes one of a node's results.
        inputs: dict[Node, None] = {}
        members = set(nodes)

        def include(node: Node) -> None:
            if node in self._steps:
                return
            if node not in members and not partition.is_view(node):
                inputs[node] = None
                return
            translation = partition.translations.get(node)
            for each in translation.inputs if translation else [node.args[0]]:
                include(each)
            self._steps[node] = translation

        for node in nodes:
            include(node)
        translations = [each for each in self._steps.values() if each]
        self.inputs = list(inputs)
        self.overwritten = {each.node: each.overwrites for each in translations if each.overwrites}
        self.outputs = [node for node in orders if node not in self.overwritten]
        self.layouts = [
            kr.any_layout if (order := orders[node]) is None else kr.ordered(order)
            for node in self.outputs
        ]
        self.draws = any(each.draws for each in translations)
        self._packs_weights = any(each.operator.packs_weights for each in translations)
        self._tables = {
            node
            for node in self.inputs
            if all(
                translation.operator.looks_up
                for reader, _ in partition.readers_of(node)
                if (translation := self._steps.get(reader))
            )
        }
        self._types = {node: TYPES[value_of(node).dtype] for node in self.outputs}

        # A symbol comes from an axis if it can, so that the library knows the two to be one.
        self._axes: dict[sympy.Symbol, tuple[Node, int]] = {}
        self.open_axes: dict[Node, list[int]] = {node: [] for node in self.inputs}
        for node in self.inputs:
            for axis, size in enumerate(value_of(node).shape):
                if isinstance(size, torch.SymInt):
                    self._axes.setdefault(expression_of(size), (node, axis))
                    self.open_axes[node].append(axis)
        symbols = {symbol for each in translations for symbol in each.symbols}
        self._other_symbols = sorted(symbols - self._axes.keys(), key=str)
        self.size_inputs = [partition.symbol_inputs[symbol] for symbol in self._other_symbols]

    def gains_by_constant(self, node: Node) -> bool:
        """Whether an input is worth a test at each call that it has not changed."""
        return (
            self._packs_weights
            and not self.open_axes[node]
            and node not in self.overwritten.values()
            and node not in self._tables
        )

    def trace(self, constants: Mapping[Node, kr.Constant], trace: kr.Trace) -> list[kr.Tensor]:
        """Build the graph, in which these inputs are constants, and so none of the stage's."""
        given = iter(trace.inputs)
        values: dict[Node, Any] = {
            node: trace.constant(node.name, constants[node]) if node in constants else next(given)
            for node in self.inputs
        }
        sizes: dict[sympy.Symbol, Size] = {
            symbol: values[node].shape[axis] for symbol, (node, axis) in self._axes.items()
        }
        if self._other_symbols:
            sizes.update(zip(self._other_symbols, trace.sizes_in(next(given)), strict=True))
        builder = Builder(trace, next(given, None))
        for node, translation in self._steps.items():
            values[node] = (
                translation.add(builder, sizes, values.__getitem__)
                if translation
                else operator.getitem(values[node.args[0]], node.args[1])
            )
        outputs = [cast(values[node], self._types[node]) for node in self.outputs]
        return outputs + [values[node] for node in self.overwritten]
