"""Cutting an ATen graph into turns, which Keirin and PyTorch take alternately.

Keirin has the even turns, and a node takes the earliest turn of its side that its inputs allow. So
independent work on either side of an operator that is left to PyTorch still shares one plan.

Views have no turn. Whichever side reads one makes it anew from its base, so only bases pass between
turns, nothing is copied for a view, and the graph's outputs alias what they do in PyTorch.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterator

import sympy
import torch
from torch.fx import Graph, Node

from .call import UnsupportedError
from .sizes import expression_of, has_hint, hint_of
from .translation import Translation, tensors_in, value_of


class Partition:
    """Which nodes Keirin does, why it does not do the others, and the order of the work."""

    def __init__(self, graph: Graph) -> None:
        self.translations: dict[Node, Translation] = {}
        self.refusals: dict[Node, str] = {}
        self.turns: dict[Node, int] = {}
        # The input that holds each symbol's value.
        self.symbol_inputs: dict[sympy.Symbol, Node] = {}
        for node in graph.find_nodes(op="placeholder"):
            value = value_of(node)
            if isinstance(value, torch.SymInt) and has_hint(value):
                self.symbol_inputs[expression_of(value)] = node
        self._hints = {key: hint_of(value_of(node)) for key, node in self.symbol_inputs.items()}
        self._latest_of_pytorch = 1
        self._earliest_of_keirin = 0
        for node in graph.nodes:
            if node.op == "call_function":
                self._place(node)

    def is_view(self, node: Node) -> bool:
        """Return whether it is a view that Keirin can make, or one part of such a split."""
        translation = self.translations.get(_whole_of(node))
        return translation is not None and translation.operator.is_view

    def base_of(self, node: Node) -> Node:
        while self.is_view(node):
            node = node.args[0]
        return node

    def readers_of(self, node: Node) -> Iterator[tuple[Node, Node]]:
        """Yield each node that reads this one through any views, with the last of those."""
        for user in node.users:
            if self.is_view(user) and user.args[0] is node:
                yield from self.readers_of(user)
            else:
                yield user, node

    def is_keirins(self, node: Node) -> bool:
        return self.turns.get(node, 1) % 2 == 0

    def in_turns(self) -> list[list[Node]]:
        turns = defaultdict(list)
        for node, turn in self.turns.items():
            turns[turn].append(node)
        return [turns[turn] for turn in sorted(turns)]

    def _place(self, node: Node) -> None:
        if _whole_of(node) in self.translations:
            if not self.is_view(node):
                self.turns[node] = self.turns[node.args[0]]
            return
        try:
            translation = Translation(node, self._hints)
            waits_for = translation.inputs + self._earlier_readers(translation)
        except UnsupportedError as refusal:
            self._leave(node, str(refusal))
            return
        self.translations[node] = translation
        if not translation.operator.is_view:
            turn = max(self._earliest_of_keirin, self._latest_of(waits_for))
            self.turns[node] = turn + turn % 2

    def _earlier_readers(self, translation: Translation) -> list[Node]:
        """Return those that must be done before a `copy_` overwrites its input."""
        if (target := translation.overwrites) is None:
            return []
        readers = [reader for reader, _ in self.readers_of(target) if reader in self.turns]
        if target.op != "placeholder" or any(
            user.op != "output" for user in translation.node.users
        ):
            raise UnsupportedError("it is not the last write to an input")
        if not all(self.is_keirins(each) or not tensors_in(value_of(each)) for each in readers):
            raise UnsupportedError("PyTorch reads what it overwrites")
        return readers

    def _leave(self, node: Node, reason: str) -> None:
        """PyTorch's nodes keep their order, and nothing passes one that writes into a tensor."""
        schema = getattr(node.target, "_schema", None)
        writes = schema is not None and schema.is_mutable
        waits_for = list(self.turns) if writes else node.all_input_nodes
        turn = max(self._latest_of_pytorch, self._latest_of(waits_for) | 1)
        self.turns[node] = self._latest_of_pytorch = turn
        if writes:
            self._earliest_of_keirin = turn + 1
        if tensors_in(value_of(node)) and node.target is not operator.getitem:
            self.refusals[node] = reason

    def _latest_of(self, nodes: list[Node]) -> int:
        return max((self.turns.get(self.base_of(node), 0) for node in nodes), default=0)


def _whole_of(node: Node) -> Node:
    return node.args[0] if node.target is operator.getitem else node
